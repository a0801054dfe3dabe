//! Compacts a team store: one record replaces all others, stale and broken segments are derived again from the
//! logs, and small segments are merged.
//!
//! Pruning is a compaction that also drops some entries, or their media.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use events::Redactor;
use runs::RunId;

use super::bucket::Bucket;
use super::repair::{SegmentRepairer, find_broken, keep_intact_tables, restore_lists};
use super::{PrunePlan, StoreClient, StoreError, garbage, spawn_blocking};
use crate::catalogue::{Catalogue, CatalogueRecord, Segment, is_format_1};
use crate::segments::{MergePolicy, merge_segments};
use crate::{Freshness, INDEX_VERSION};

/// A compaction gives up when other programs have changed the store under it this many times.
const MAX_LOST_RACES: usize = 20;

/// Says what [`compact`] does besides merging.
#[derive(Default)]
pub struct CompactionSettings {
    /// The default plan prunes nothing.
    pub prune: PrunePlan,
    /// Replaced files are kept this long, because a reader may still be using them.
    pub grace: Duration,
    /// If true, every Parquet file is downloaded and compared with its checksum.
    pub verifies_files: bool,
    /// These are redacted from the notes, and from the rows and logs that are derived again.
    pub secrets: Redactor,
}

/// The result of [`compact`].
#[derive(Default)]
pub struct CompactionReport {
    /// The number of live segments before the compaction.
    pub segments_before: usize,
    /// The number of live segments after it.
    pub segments_after: usize,
    /// The number of runs whose rows were stale, missing or damaged, and were derived again from their logs.
    pub runs_derived: usize,
    /// The entries that had neither usable rows nor logs. They have left the store, and can be pushed again.
    pub lost_entries: Vec<RunId>,
    /// The total size of the deleted objects.
    pub bytes_freed: u64,
    /// The keys of the entries that were pruned.
    pub pruned_keys: HashSet<String>,
    /// True if replaced files remain for the grace period.
    pub has_leftovers: bool,
}

/// Repairs, prunes and compacts the store, and deletes the files whose grace period is over.
pub async fn compact(
    client: &StoreClient,
    settings: CompactionSettings,
) -> Result<CompactionReport, StoreError> {
    let bucket = Bucket::new(client.clone());
    spawn_blocking(move || compact_bucket(&bucket, &settings)).await
}

#[tracing::instrument(name = "compact", level = "debug", skip_all)]
fn compact_bucket(
    bucket: &Arc<Bucket>,
    settings: &CompactionSettings,
) -> Result<CompactionReport, StoreError> {
    let mut catalogue = bucket.read_catalogue()?;
    let mut damaged_objects = HashSet::new();
    let mut lost_races = 0;
    let report = loop {
        if lost_races == MAX_LOST_RACES {
            return Err(StoreError::BadResponse(format!(
                "other programs kept changing {}, so it was not compacted; try again later",
                bucket.client.name
            )));
        }
        let outcome = try_replace_records(bucket, &catalogue, settings, &damaged_objects);
        let current = catalogue.refresh()?;
        let was_compacted = is_replaced(&catalogue, &current);
        catalogue = current;
        match outcome {
            Ok(Some(report)) => break report,
            Ok(None) => lost_races += 1,
            // Another compaction has deleted a file that this one wanted to merge.
            Err(error) if error.is_lost_object() && was_compacted => lost_races += 1,
            Err(error)
                if error.lost_object().is_some_and(|object| damaged_objects.insert(object.to_owned())) => {}
            Err(error) => return Err(error),
        }
    };
    let collected = garbage::collect(bucket, &catalogue, settings.grace)?;
    Ok(CompactionReport {
        segments_after: count_with_rows(&catalogue.segments),
        bytes_freed: collected.bytes_freed,
        has_leftovers: collected.has_leftovers,
        ..report
    })
}

fn count_with_rows(segments: &[Segment]) -> usize {
    segments.iter().filter(|segment| segment.summary.run_count > 0).count()
}

fn is_replaced(earlier: &Catalogue, current: &Catalogue) -> bool {
    earlier.records.live.keys().any(|name| !current.records.live.contains_key(name))
}

/// Writes one record that replaces all records of `catalogue`.
///
/// Returns `None`, and commits nothing, if another compaction came first or an entry to be pruned has changed.
fn try_replace_records(
    bucket: &Bucket,
    catalogue: &Arc<Catalogue>,
    settings: &CompactionSettings,
    damaged_objects: &HashSet<String>,
) -> Result<Option<CompactionReport>, StoreError> {
    let mut segments = catalogue.segments.clone();
    if segments.iter().any(|segment| segment.index_version > INDEX_VERSION) {
        return Err(StoreError::Invalid(format!(
            "a newer release has pushed to {}; upgrade harmonyrun to compact or prune it",
            bucket.client.name
        )));
    }
    let pruned_keys = settings.prune.apply(catalogue, &mut segments)?;
    let mut report = CompactionReport {
        segments_before: count_with_rows(&catalogue.segments),
        pruned_keys,
        ..Default::default()
    };
    let was_repaired = repair(bucket, &mut segments, settings, damaged_objects, &mut report)?;
    let has_merged = merge_segments(bucket, &mut segments, MergePolicy::Full)?;
    let mut notes: Vec<_> = catalogue.notes.iter().map(|note| note.redacted(&settings.secrets)).collect();
    let is_changed = was_repaired || has_merged || notes != catalogue.notes || !report.pruned_keys.is_empty();
    let records = &catalogue.records;
    let is_one_current_record = records.live.len() <= 1 && !records.live.keys().any(|name| is_format_1(name));
    if is_one_current_record && !is_changed {
        return Ok(Some(report));
    }

    notes.retain(|note| settings.prune.media_only || !report.pruned_keys.contains(&note.key));
    for segment in &mut segments {
        segment.save(bucket)?;
    }
    // The files of a replaced record may be deleted, so the new record must not carry any of them over.
    let current = catalogue.refresh()?;
    if is_replaced(catalogue, &current) || settings.prune.keys_in(&current)? != report.pruned_keys {
        return Ok(None);
    }
    let mut record =
        CatalogueRecord { replaces: records.listed.keys().cloned().collect(), segments, notes, folder: None };
    let name = bucket.commit(&mut record)?;
    check_is_listed(bucket, &*current.refresh()?, &name)?;
    Ok(Some(report))
}

/// Derives the stale and broken segments again, and stores them. Returns true if any segment has changed.
fn repair(
    bucket: &Bucket,
    segments: &mut Vec<Segment>,
    settings: &CompactionSettings,
    damaged_objects: &HashSet<String>,
    report: &mut CompactionReport,
) -> Result<bool, StoreError> {
    let freshness = if settings.verifies_files { Freshness::Verified } else { Freshness::FullScan };
    let broken = find_broken(bucket, segments, freshness)?;
    let repairer = SegmentRepairer { bucket, secrets: &settings.secrets, may_write: true };
    let mut is_changed = restore_lists(bucket, segments, freshness)?;
    for segment in std::mem::take(segments) {
        let is_broken =
            broken.contains(&segment.id) || segment.objects().any(|name| damaged_objects.contains(&name));
        if !is_broken && segment.index_version == INDEX_VERSION {
            segments.push(segment);
            continue;
        }
        let mut repaired = repairer.derive_again(&segment)?;
        is_changed |= is_broken || !repaired.derived.is_empty();
        for mut derived in repaired.derived {
            derived.save(bucket)?;
            report.runs_derived += derived.summary.run_count;
            segments.push(derived);
        }
        if is_broken {
            report.lost_entries.extend(keep_intact_tables(bucket, &mut repaired.remainder)?);
        }
        if repaired.remainder.summary.entry_count > 0 {
            segments.push(repaired.remainder);
        }
    }
    Ok(is_changed)
}

/// Fails if the store does not list a record that was just written. Deleting by such a listing would lose data.
fn check_is_listed(bucket: &Bucket, catalogue: &Catalogue, name: &String) -> Result<(), StoreError> {
    let is_replaced = catalogue.records.live.values().any(|later| later.replaces.contains(name));
    if catalogue.records.listed.contains_key(name) || is_replaced {
        return Ok(());
    }
    Err(StoreError::BadResponse(format!(
        "{} does not list all of its objects, so nothing is deleted",
        bucket.client.name
    )))
}
