//! Finds the entries of a folder that are copies of one run, so that the run counts once.
//!
//! Every copy keeps its rows, because it counts again once the others are deleted, or are outside a query's scope.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use runs::RunId;

use crate::StoreError;
use crate::catalogue::{CatalogueEntry, EntryChange, Segment, StoredNote, checksum, parts_to_keep};
use crate::objects::ObjectStorage;
use crate::pipeline::{core_count, for_each_in_order};
use crate::snapshot::{HiddenCopy, RedundantRows};

/// A search caches the entry lists that it reads if there are at most this many. The search after each new run stays
/// within this limit.
pub(super) const MAX_CACHED_LISTS: usize = 8;

/// Adds to `copies` the entries of `added` that are copies, and the entries of `segments` that they are copies of.
#[tracing::instrument(name = "look for copies", level = "debug", skip_all)]
pub(super) fn add_copies(
    objects: &dyn ObjectStorage,
    copies: &mut Vec<CatalogueEntry>,
    added: &[Segment],
    segments: &[Segment],
) -> Result<(), StoreError> {
    let is_near = |segment: &&Segment| added.iter().any(|new| segment.overlaps(new.summary.times));
    let searched: Vec<_> = segments.iter().filter(is_near).chain(added).collect();
    let visit_all = |visit: &mut dyn FnMut(&CatalogueEntry)| {
        let read = |segment: &&Segment| {
            if searched.len() <= MAX_CACHED_LISTS {
                segment.entries(objects)
            } else {
                segment.read_entries(objects)
            }
        };
        for_each_in_order(&searched, core_count(), read, |entries| {
            entries.map(|all| all.iter().for_each(&mut *visit))
        })
    };
    let mut seen = HashSet::new();
    let mut repeated = HashSet::new();
    visit_all(&mut |entry| repeated.extend(hashes(entry).filter(|hash| !seen.insert(*hash))))?;
    if !repeated.is_empty() {
        visit_all(&mut |entry| {
            if hashes(entry).any(|hash| repeated.contains(&hash)) {
                copies.push(CatalogueEntry { problems: Vec::new(), files: None, ..entry.clone() });
            }
        })?;
    }
    copies.sort_by(|left, right| left.path.cmp(&right.path));
    copies.dedup_by(|left, right| left.path == right.path);
    *copies = group(copies.iter()).into_iter().flatten().cloned().collect();
    Ok(())
}

/// Returns the hashes of the entry's key, identity and uids. Two copies share at least one.
fn hashes(entry: &CatalogueEntry) -> impl Iterator<Item = u64> {
    let identity = Some(&entry.identity).filter(|identity| **identity != entry.key);
    identity
        .into_iter()
        .chain([&entry.key])
        .map(|text| checksum(text.as_bytes()))
        .chain(entry.run_uids.iter().copied())
}

/// Returns the groups of two or more entries that are one run, by the rule that a push follows.
fn group<'a>(entries: impl Iterator<Item = &'a CatalogueEntry> + Clone) -> Vec<Vec<&'a CatalogueEntry>> {
    let originals = entries.clone().filter(|entry| !entry.is_renamed);
    let keys_by_identity: HashMap<_, _> = originals.map(|entry| (&entry.identity, &entry.key)).collect();
    let key_of = |entry: &'a CatalogueEntry| {
        keys_by_identity.get(&entry.identity).filter(|_| entry.is_renamed).copied().unwrap_or(&entry.key)
    };
    let mut keys_by_uid = HashMap::new();
    for entry in entries.clone().filter(|entry| !entry.is_exported_copy) {
        keys_by_uid.extend(entry.run_uids.iter().map(|uid| (uid, key_of(entry))));
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        let of_original =
            entry.run_uids.first().filter(|_| entry.is_exported_copy).and_then(|uid| keys_by_uid.get(uid));
        groups.entry(of_original.copied().unwrap_or_else(|| key_of(entry))).or_default().push(entry);
    }
    groups.into_values().filter(|group| group.len() > 1).collect()
}

/// Returns the rows under `scope` that another copy has too.
///
/// The copy that counts is the most complete one. Among equals, it is the one with most notes, and then the original.
pub(super) fn redundant_rows(
    copies: &[CatalogueEntry],
    notes: &[StoredNote],
    scope: &RunId,
) -> RedundantRows {
    let mut note_counts = HashMap::<&str, usize>::new();
    for note in notes {
        *note_counts.entry(&note.key).or_default() += 1;
    }
    let mut redundant = RedundantRows::default();
    for mut versions in group(copies.iter().filter(|entry| entry.path.is_at_or_under(scope))) {
        versions.sort_by_key(|entry| {
            let preference = (entry.completeness(), note_counts.get(entry.path.as_str()));
            (entry.is_exported_copy, Reverse(preference), entry.is_renamed, entry.path.len(), &entry.path)
        });
        let originals = versions.iter().filter(|entry| !entry.is_exported_copy).count().max(1);
        let changes = parts_to_keep(&versions[..originals])
            .into_iter()
            .chain(std::iter::repeat_with(|| EntryChange::Remove));
        for (entry, change) in versions.iter().zip(changes) {
            let remainder = match &change {
                EntryChange::Keep => continue,
                EntryChange::Remove => None,
                EntryChange::Replace(remainder) => Some(&**remainder),
            };
            redundant.excluded.add_difference(entry, remainder);
            redundant.run_count += entry.runs - remainder.map_or(0, |remainder| remainder.runs);
            redundant
                .hidden_copies
                .push(HiddenCopy { path: entry.path.clone(), counted_path: versions[0].path.clone() });
        }
    }
    redundant
}
