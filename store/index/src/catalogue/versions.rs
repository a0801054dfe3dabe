//! Chooses between the versions of one run, so that each attempt counts exactly once.
//!
//! The best version is used whole. Another version is used only for the cases that no better one has. That happens
//! when two copies of a suite run were each resumed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use runs::RunId;

use super::{CatalogueEntry, EntryChange, Segment};
use crate::StoreError;
use crate::objects::{MAX_CONCURRENT_REQUESTS, ObjectStorage};
use crate::pipeline::try_map;
use crate::segments::read_run_ids;

/// Returns whether to keep, remove or replace each of `versions`. The best version must come first.
pub(crate) fn parts_to_keep(versions: &[&CatalogueEntry]) -> Vec<EntryChange> {
    let [best, others @ ..] = versions else { return Vec::new() };
    let mut known: HashSet<_> = best.cases.iter().flatten().collect();
    let mut changes = vec![EntryChange::Keep];
    for other in others {
        // A copy with the same events has no further attempt, even if one of its folders was renamed.
        let has_diverged =
            !best.is_tombstone() && best.cases.is_some() && other.completeness() != best.completeness();
        let cases = other.cases.iter().flatten().filter(|name| has_diverged && known.insert(name));
        let cases: Vec<_> = cases.cloned().collect();
        changes.push(if cases.is_empty() {
            EntryChange::Remove
        } else if other.is_partial && cases.len() == other.runs {
            EntryChange::Keep
        } else {
            let partial = CatalogueEntry {
                runs: cases.len(),
                cases: Some(cases),
                is_partial: true,
                ..(*other).clone()
            };
            EntryChange::Replace(Box::new(partial))
        });
    }
    changes
}

/// Joins the segments of several records, and removes each version that a better one replaces.
///
/// Only the lists of segments that overlap a segment of another record are read. The result does not depend on the
/// order of the records. Also returns a map from key to path for the entries that had several versions.
pub(super) fn resolve(
    objects: &dyn ObjectStorage,
    records: &[&[Segment]],
) -> Result<(Vec<Segment>, HashMap<String, RunId>), StoreError> {
    let mut segments = Vec::new();
    let mut overlapping = Vec::new();
    for (position, record) in records.iter().enumerate() {
        for segment in *record {
            let mut others = records[..position].iter().chain(&records[position + 1..]).copied().flatten();
            if others.any(|other| other.overlaps(segment.summary.times)) {
                overlapping.push(segments.len());
            }
            segments.push(segment.clone());
        }
    }
    let lists = try_map(&overlapping, MAX_CONCURRENT_REQUESTS, |index| segments[*index].entries(objects))?;
    let mut versions_by_key = HashMap::<&str, Vec<_>>::new();
    for (&index, list) in overlapping.iter().zip(&lists) {
        for (position, entry) in list.iter().enumerate() {
            versions_by_key.entry(&entry.key).or_default().push((entry, index, position));
        }
    }

    let mut changes = HashMap::<usize, HashMap<usize, EntryChange>>::new();
    let mut case_lists = HashMap::<usize, HashMap<usize, EntryChange>>::new();
    let mut paths_by_key = HashMap::new();
    for mut versions in versions_by_key.into_values().filter(|versions| versions.len() > 1) {
        // The segment's id breaks a tie, so that every reader chooses the same version.
        versions.sort_by_key(|(entry, index, _)| std::cmp::Reverse((entry.rank(), &segments[*index].id)));
        let best = versions[0].0;
        paths_by_key.insert(best.key.clone(), best.path.clone());
        let mut listed: Vec<_> = versions.iter().map(|(entry, ..)| (*entry).clone()).collect();
        if needs_case_lists(listed.iter()) {
            for (entry, (_, index, position)) in listed.iter_mut().zip(&versions) {
                *entry = entries_with_cases(objects, &segments[*index])?[*position].clone();
            }
        }
        let parts = parts_to_keep(&listed.iter().collect::<Vec<_>>());
        for (((entry, index, position), listed), change) in versions.iter().zip(listed).zip(parts) {
            if listed.cases != entry.cases {
                case_lists
                    .entry(*index)
                    .or_default()
                    .insert(*position, EntryChange::Replace(Box::new(listed)));
            }
            changes.entry(*index).or_default().insert(*position, change);
        }
    }
    // An entry of format 1 gets its list of cases first, because only the rows of a listed case can be excluded.
    for (index, mut changes) in case_lists.into_iter().chain(changes) {
        let change = |position, _: &CatalogueEntry| changes.remove(&position).unwrap_or(EntryChange::Keep);
        segments[index].change_entries(objects, change)?;
    }
    segments.retain(|segment| segment.summary.entry_count > 0);
    Ok((segments, paths_by_key))
}

/// Returns the entries of `segment`. A suite run of format 1 gets its list of cases from its rows, unless they are lost.
pub(crate) fn entries_with_cases(
    objects: &dyn ObjectStorage,
    segment: &Segment,
) -> Result<Arc<Vec<CatalogueEntry>>, StoreError> {
    let mut entries = segment.entries(objects)?;
    if !entries.iter().any(CatalogueEntry::has_unlisted_cases) {
        return Ok(entries);
    }
    let run_ids = match read_run_ids(objects, segment) {
        Err(error) if error.is_lost_object() => return Ok(entries),
        run_ids => run_ids?,
    };
    let mut cases_by_suite_run = HashMap::<_, Vec<_>>::new();
    for id in run_ids.keys() {
        if let Some(suite_run) = id.suite_run() {
            cases_by_suite_run.entry(suite_run).or_default().push(id.name().to_owned());
        }
    }
    for entry in Arc::make_mut(&mut entries).iter_mut().filter(|entry| entry.has_unlisted_cases()) {
        entry.cases = cases_by_suite_run.remove(&entry.path);
    }
    Ok(entries)
}

/// Returns true if a version of format 1 and a later version may each have attempts that the other lacks.
fn needs_case_lists<'a>(versions: impl Iterator<Item = &'a CatalogueEntry> + Clone) -> bool {
    let progress = |entry: &CatalogueEntry| (entry.last_event_micros, entry.runs);
    let mut unlisted = versions.clone().filter(|entry| entry.has_unlisted_cases());
    unlisted.any(|old| versions.clone().any(|new| new.cases.is_some() && progress(new) != progress(old)))
}
