//! Compacts a store: one record replaces all others, and small segments are merged into larger ones.
//!
//! Pruning is a compaction that also drops some entries, or their media.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};

use super::catalogue::LiveSegment;
use super::record::{PruneState, Record, Segment};
use super::{
    Catalogue, CatalogueEntry, MAX_CONCURRENT_REQUESTS, StoreClient, TeamStoreError, garbage, segment,
};
use crate::{INDEX_VERSION, TABLES};

/// The target size of all files of a segment, which is some thousand runs. It bounds a compaction's memory.
const SEGMENT_BYTES: u64 = 32 << 20;

/// Says what a compaction prunes. The default prunes nothing.
#[derive(Default)]
pub struct PrunePlan {
    /// The entries to prune, by key, as they were when they were chosen.
    pub entries: HashMap<String, CatalogueEntry>,
    /// If true, only the entries' screenshots and recordings are deleted.
    pub media_only: bool,
    /// If true, entries that have notes are pruned too.
    pub reviewed_too: bool,
}

impl PrunePlan {
    /// Returns false for an entry that has been resumed or reviewed since it was chosen.
    fn prunes(&self, entry: &CatalogueEntry, catalogue: &Catalogue) -> bool {
        self.entries.get(&entry.key).is_some_and(|chosen| chosen.last_event_micros == entry.last_event_micros)
            && (self.reviewed_too || !catalogue.has_notes(entry))
    }

    fn keys_to_prune<'a>(&self, catalogue: &'a Catalogue) -> HashSet<&'a str> {
        let entries = catalogue.entries().filter(|entry| self.prunes(entry, catalogue));
        entries.map(|entry| entry.key.as_str()).collect()
    }

    /// Returns `entry` as it will be after the compaction.
    fn apply(&self, entry: &CatalogueEntry, catalogue: &Catalogue) -> CatalogueEntry {
        let entry = entry.clone();
        if !self.prunes(&entry, catalogue) {
            entry
        } else if self.media_only {
            CatalogueEntry { pruned: entry.pruned.max(PruneState::Media), media_bytes: 0, ..entry }
        } else {
            CatalogueEntry { pruned: PruneState::All, logs_bytes: 0, media_bytes: 0, suite: None, ..entry }
        }
    }
}

/// The result of [`compact`].
pub struct CompactionReport {
    /// The number of live segments before the compaction.
    pub segments_before: usize,
    /// The number of live segments after it.
    pub segments_after: usize,
    /// The total size of the deleted objects.
    pub bytes_freed: u64,
    /// The keys of the entries that were pruned.
    pub pruned_keys: HashSet<String>,
    /// True if replaced files remain for the grace period, because a reader may still be using them.
    pub has_leftovers: bool,
}

/// Compacts and prunes the store, and deletes the files that were replaced more than `grace` ago.
pub async fn compact(
    client: &StoreClient,
    plan: &PrunePlan,
    grace: Duration,
) -> Result<CompactionReport, TeamStoreError> {
    let before = loop {
        let catalogue = Catalogue::read(client).await?;
        match try_replace_records(client, &catalogue, plan).await {
            Ok(true) => break catalogue,
            Ok(false) => {}
            // Another compaction has deleted a file that this one wanted to merge.
            Err(TeamStoreError::Missing { .. })
                if Catalogue::read(client).await?.stamp() != catalogue.stamp() => {}
            Err(error) => return Err(error),
        }
    };
    let after = before.clone().refresh(client).await?;
    let collected = garbage::collect(client, &after, grace).await?;
    Ok(CompactionReport {
        segments_before: before.segments().len(),
        segments_after: after.segments().len(),
        bytes_freed: collected.bytes_freed,
        pruned_keys: plan.keys_to_prune(&before).into_iter().map(str::to_owned).collect(),
        has_leftovers: collected.has_leftovers,
    })
}

/// Writes one record that replaces all records of `catalogue`.
///
/// Returns false, and commits nothing, if another compaction came first or an entry to be pruned has changed.
async fn try_replace_records(
    client: &StoreClient,
    catalogue: &Catalogue,
    plan: &PrunePlan,
) -> Result<bool, TeamStoreError> {
    let entries: HashMap<_, _> =
        catalogue.entries_with_tombstones().map(|entry| (&entry.key, plan.apply(entry, catalogue))).collect();
    let is_tombstone = |key: &String| entries.get(key).is_some_and(CatalogueEntry::is_tombstone);

    let mut segments = catalogue.segments();
    if segments.iter().any(|live| live.segment.index_version > INDEX_VERSION) {
        return Err(TeamStoreError::Invalid(format!(
            "a newer release has pushed to {}; upgrade harmonyrun to compact or prune it",
            client.name
        )));
    }
    for LiveSegment { segment, excluded_paths } in &mut segments {
        let pruned = segment.entries.iter().filter(|entry| is_tombstone(&entry.key));
        excluded_paths.extend(pruned.map(|entry| entry.path.clone()));
    }
    let notes = catalogue.notes.values().map(|(note, _)| note);
    let mut record = Record {
        replaces: catalogue.listed.keys().cloned().collect(),
        segments: Vec::new(),
        pruned: entries.values().filter(|entry| entry.is_tombstone()).cloned().collect(),
        notes: notes.filter(|note| !is_tombstone(&note.key)).cloned().collect(),
    };

    let mut has_merged = false;
    for group in group_for_merging(segments) {
        let mut kept = Vec::new();
        for LiveSegment { segment, .. } in &group {
            for entry in &segment.entries {
                if catalogue.is_live_in(entry, segment) && !is_tombstone(&entry.key) {
                    kept.push(entries[&entry.key].clone());
                }
            }
        }
        if kept.is_empty() {
            continue;
        }
        if let [only] = &group[..]
            && only.excluded_paths.is_empty()
            && only.segment.index_version == INDEX_VERSION
        {
            record.segments.push(Segment { entries: kept, ..only.segment.clone() });
        } else {
            record.segments.push(merge_segments(client, &group, kept).await?);
            has_merged = true;
        }
    }
    if !has_merged && plan.entries.is_empty() && catalogue.records.len() <= 1 {
        return Ok(true);
    }

    // The files of a replaced record may be deleted, so the new record must not carry any of them over.
    let current = Catalogue::read(client).await?;
    let was_replaced = catalogue.records.keys().any(|name| !current.records.contains_key(name));
    if was_replaced || plan.keys_to_prune(&current) != plan.keys_to_prune(catalogue) {
        return Ok(false);
    }
    let name = record.commit(client).await?;
    check_is_listed(client, &name).await?;
    Ok(true)
}

/// Fails if the store does not list a record that was just written. Deleting by such a listing would lose data.
async fn check_is_listed(client: &StoreClient, name: &String) -> Result<(), TeamStoreError> {
    let catalogue = Catalogue::read(client).await?;
    let is_replaced = catalogue.records.values().any(|later| later.replaces.contains(name));
    if catalogue.listed.contains_key(name) || is_replaced {
        return Ok(());
    }
    Err(TeamStoreError::BadResponse(format!(
        "{} does not list all of its objects, so nothing is deleted",
        client.name
    )))
}

/// Groups the segments in order of time, so that a week's rows stay together. A large segment stays alone.
fn group_for_merging(mut segments: Vec<LiveSegment>) -> Vec<Vec<LiveSegment>> {
    segments
        .sort_by_cached_key(|live| live.segment.entries.iter().filter_map(|entry| entry.started_at).min());
    let mut groups: Vec<Vec<LiveSegment>> = Vec::new();
    let mut bytes_left = 0;
    for live in segments {
        let bytes = live.segment.bytes();
        let is_large = bytes > SEGMENT_BYTES / 2;
        match groups.last_mut() {
            Some(group) if !is_large && bytes <= bytes_left => group.push(live),
            _ => {
                groups.push(vec![live]);
                bytes_left = if is_large { 0 } else { SEGMENT_BYTES };
            }
        }
        bytes_left = bytes_left.saturating_sub(bytes);
    }
    groups
}

/// Uploads a new segment with the live rows of `group`, one table at a time to bound the memory.
async fn merge_segments(
    client: &StoreClient,
    group: &[LiveSegment<'_>],
    entries: Vec<CatalogueEntry>,
) -> Result<Segment, TeamStoreError> {
    let mut merged = Segment::new(entries);
    for table in TABLES {
        let sources: Vec<_> =
            group.iter().filter(|live| live.segment.files.contains_key(table.name)).collect();
        let objects: Vec<_> = sources.iter().map(|live| live.segment.object(table.name)).collect();
        let downloads = futures::stream::iter(objects).map(|object| async move { client.get(&object).await });
        let files: Vec<_> = downloads.buffered(MAX_CONCURRENT_REQUESTS).try_collect().await?;
        let excluded_paths = sources.iter().map(|live| &live.excluded_paths[..]);
        let file =
            segment::merge(table, files.into_iter().zip(excluded_paths).collect()).map_err(|error| {
                TeamStoreError::BadResponse(format!(
                    "{}: a file of {} is damaged: {error}",
                    client.name, table.name
                ))
            })?;
        merged.upload(client, vec![file]).await?;
    }
    Ok(merged)
}
