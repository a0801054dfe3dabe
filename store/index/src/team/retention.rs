//! Applies a retention policy to a team store.

use std::collections::{HashMap, HashSet};

use runs::retention::{RetentionCandidate, RetentionPlan, RetentionPolicy};

use super::bucket::Bucket;
use super::{StoreClient, StoreError, spawn_blocking};
use crate::CatalogueEntry;
use crate::catalogue::{Catalogue, EntryChange, PruneState, Segment};

/// Chooses what `policy` deletes from the store. It deletes nothing.
pub async fn plan_retention(
    client: &StoreClient,
    policy: &RetentionPolicy,
) -> Result<RetentionPlan<CatalogueEntry>, StoreError> {
    let bucket = Bucket::new(client.clone());
    let read = move || {
        let catalogue = bucket.read_catalogue()?;
        Ok::<_, StoreError>((catalogue.entries()?, catalogue))
    };
    let (entries, catalogue) = spawn_blocking(read).await?;
    let index_bytes: u64 = catalogue.segments.iter().map(Segment::bytes).sum();
    let index_bytes_per_run = index_bytes / catalogue.run_count().max(1) as u64;
    let size = |entry: &CatalogueEntry| {
        entry.logs_bytes + entry.media_bytes + index_bytes_per_run * entry.runs as u64
    };
    let total_bytes = entries.iter().map(size).sum();
    let to_candidate = |entry: CatalogueEntry| {
        Some(RetentionCandidate { id: entry.path.clone(), started_at: entry.started_at?, entry })
    };
    let candidates = entries.into_iter().filter(|entry| !entry.is_renamed).filter_map(to_candidate);
    let protected = policy.protected_entries();
    Ok(policy.plan(candidates.collect(), total_bytes, |entry| {
        if protected.contains(&entry.path)
            || (!policy.reviewed_too && !catalogue.notes_on(&entry.key).is_empty())
        {
            None
        } else if policy.media_only {
            Some(entry.media_bytes).filter(|bytes| *bytes > 0)
        } else {
            Some(size(entry))
        }
    }))
}

/// Says what a compaction prunes. The default prunes nothing.
#[derive(Default)]
pub struct PrunePlan {
    /// The entries to prune, as they were when they were chosen.
    pub entries: Vec<CatalogueEntry>,
    /// If true, only the entries' screenshots and recordings are deleted.
    pub media_only: bool,
    /// If true, entries that have notes are pruned too.
    pub reviewed_too: bool,
}

impl PrunePlan {
    /// Returns the keys of the chosen entries, except those that have been resumed or reviewed since.
    pub(super) fn keys_in(&self, catalogue: &Catalogue) -> Result<HashSet<String>, StoreError> {
        let chosen: HashMap<_, _> =
            self.entries.iter().map(|entry| (&entry.key, entry.last_event_micros)).collect();
        let mut keys = HashSet::new();
        catalogue.visit_entries(
            |_| !chosen.is_empty(),
            |entry| {
                let is_unchanged = chosen.get(&entry.key) == Some(&entry.last_event_micros);
                let is_reviewed = || !self.reviewed_too && !catalogue.notes_on(&entry.key).is_empty();
                if is_unchanged && !entry.is_partial && !entry.is_tombstone() && !is_reviewed() {
                    keys.insert(entry.key.clone());
                }
            },
        )?;
        Ok(keys)
    }

    /// Prunes the entries from `segments`, which are those of `catalogue`, and returns their keys.
    pub(super) fn apply(
        &self,
        catalogue: &Catalogue,
        segments: &mut Vec<Segment>,
    ) -> Result<HashSet<String>, StoreError> {
        let keys = self.keys_in(catalogue)?;
        if keys.is_empty() {
            return Ok(keys);
        }
        for segment in segments.iter_mut() {
            let change = |_, entry: &CatalogueEntry| {
                if keys.contains(&entry.key) { self.prune(entry) } else { EntryChange::Keep }
            };
            segment.change_entries(catalogue.objects(), change)?;
        }
        segments.retain(|segment| segment.summary.entry_count > 0);
        Ok(keys)
    }

    fn prune(&self, entry: &CatalogueEntry) -> EntryChange {
        let mut pruned = CatalogueEntry { pruned: PruneState::Media, media_bytes: 0, ..entry.clone() };
        if !self.media_only {
            if entry.is_partial {
                return EntryChange::Remove;
            }
            pruned.pruned = PruneState::All;
            pruned.logs_bytes = 0;
            pruned.suite = None;
            pruned.cases = None;
            pruned.content_digests.clear();
        }
        EntryChange::Replace(Box::new(pruned))
    }
}
