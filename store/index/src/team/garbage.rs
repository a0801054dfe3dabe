//! Deletes the objects that no record needs any more.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use chrono::{TimeDelta, Utc};

use super::StoreError;
use super::bucket::Bucket;
use super::orphans::OrphanList;
use crate::catalogue::{
    Catalogue, CatalogueRecord, ENTRIES_FOLDER, MERGED_PREFIX, PruneState, Segment, TABLES_FOLDER,
};
use crate::objects::{MAX_CONCURRENT_REQUESTS, ObjectInfo, ObjectStorage};
use crate::pipeline::{for_each_in_order, try_map};

pub(super) struct GarbageReport {
    pub bytes_freed: u64,
    /// True if some replaced records are still within their grace period.
    pub has_leftovers: bool,
}

/// The objects that some records name.
#[derive(Default)]
struct NamedObjects {
    names: HashSet<String>,
    /// The keys of the entries that have media in those records.
    keys_with_media: HashSet<String>,
}

/// Deletes pruned files, abandoned orphans, and whatever was replaced more than `grace` ago.
#[tracing::instrument(name = "delete garbage", level = "debug", skip_all)]
pub(super) fn collect(
    bucket: &Bucket,
    catalogue: &Catalogue,
    grace: Duration,
) -> Result<GarbageReport, StoreError> {
    let records = &catalogue.records;
    let replaced = read_replaced_records(bucket, catalogue)?;

    // A replaced record expires when the record that replaced it is older than the grace period.
    let grace = TimeDelta::from_std(grace).unwrap_or(TimeDelta::MAX);
    let mut expired = HashSet::new();
    for (name, record) in replaced.iter().chain(&records.live) {
        let is_past_grace = grace.is_zero() || Utc::now() - records.listed[name].modified > grace;
        if name.starts_with(MERGED_PREFIX) && is_past_grace {
            expired.extend(record.replaces.iter().filter(|name| replaced.contains_key(*name)));
        }
    }
    let (obsolete, in_grace): (Vec<_>, Vec<_>) =
        replaced.iter().partition(|(name, _)| expired.contains(name));
    let mut needed = NamedObjects::default();
    needed.add(bucket, records.live.values(), true)?;
    let mut in_grace_period = NamedObjects::default();
    in_grace_period.add(bucket, in_grace.into_iter().map(|(_, record)| record), false)?;
    let mut old = NamedObjects::default();
    old.add(bucket, obsolete.into_iter().map(|(_, record)| record), false)?;
    needed.names.extend(in_grace_period.names);
    old.keys_with_media.extend(in_grace_period.keys_with_media);
    old.names.retain(|name| !needed.names.contains(name));

    let mut orphans = OrphanList::read(bucket)?;
    let mut is_garbage = |object: &ObjectInfo| {
        !needed.names.contains(&object.name)
            && (old.names.contains(&object.name) || orphans.is_abandoned(object))
    };
    let mut garbage = bucket.list(TABLES_FOLDER)?;
    garbage.retain(&mut is_garbage);
    let folders = folders_that_may_have_garbage(bucket, catalogue, &old)?;
    let listings =
        try_map(&folders, MAX_CONCURRENT_REQUESTS, |(key, _)| bucket.list(&format!("runs/{key}")))?;
    for ((_, pruned), mut objects) in folders.iter().zip(listings) {
        objects.retain(|object| match (pruned, object.name.contains("/media/")) {
            (Some(PruneState::All), _) | (Some(PruneState::Media), true) => true,
            // Records do not name media files, so those of a live entry are never orphans.
            (Some(PruneState::None), true) => false,
            (Some(PruneState::None | PruneState::Media), false) | (None, _) => is_garbage(object),
        });
        garbage.extend(objects);
    }
    let mut lists = bucket.list(ENTRIES_FOLDER)?;
    lists.retain(is_garbage);

    // The lists and records are deleted last, because an interrupted collection needs them to find the files again.
    let expired_records = expired.iter().map(|name| records.listed[*name].clone()).collect();
    let bytes_freed = bucket.delete(garbage)? + bucket.delete(lists)? + bucket.delete(expired_records)?;
    orphans.save(bucket)?;
    Ok(GarbageReport { bytes_freed, has_leftovers: expired.len() < replaced.len() })
}

/// Reads the records that are still listed but have been replaced. One that is deleted or damaged counts as empty.
fn read_replaced_records(
    bucket: &Bucket,
    catalogue: &Catalogue,
) -> Result<HashMap<String, Arc<CatalogueRecord>>, StoreError> {
    let records = &catalogue.records;
    let names: Vec<_> = records.listed.keys().filter(|name| !records.live.contains_key(*name)).collect();
    let read = |name: &&String| match CatalogueRecord::read(bucket, name) {
        Err(error) if error.is_lost_object() => Ok(((*name).clone(), Arc::default())),
        record => Ok::<_, StoreError>(((*name).clone(), Arc::new(record?))),
    };
    Ok(try_map(&names, MAX_CONCURRENT_REQUESTS, read)?.into_iter().collect())
}

impl NamedObjects {
    /// Adds the Parquet files, lists and zips of `records`. A lost list is an error only if the records are live.
    fn add<'a>(
        &mut self,
        bucket: &Bucket,
        records: impl Iterator<Item = &'a Arc<CatalogueRecord>>,
        are_live: bool,
    ) -> Result<(), StoreError> {
        let mut segments: Vec<_> = records.flat_map(|record| &record.segments).collect();
        // Several records may name one list, which is read only once.
        segments.retain(|segment| {
            let is_new_list = segment.list_object().is_none_or(|list| !self.names.contains(list));
            self.names.extend(segment.objects());
            is_new_list
        });
        let read = |segment: &&Segment| segment.read_entries(bucket);
        for_each_in_order(&segments, MAX_CONCURRENT_REQUESTS, read, |entries| {
            let entries = match entries {
                Err(error) if error.is_lost_object() && !are_live => return Ok(()),
                entries => entries?,
            };
            for entry in entries.iter().filter(|entry| entry.was_pushed_with_logs() && !entry.is_tombstone())
            {
                self.names.insert(entry.logs_object());
                if entry.media_bytes > 0 && !are_live {
                    self.keys_with_media.insert(entry.key.clone());
                }
            }
            Ok(())
        })
    }
}

/// Returns the key and the state of each entry whose folder is worth listing, which takes a request.
///
/// The records decide which files are obsolete. A listing cannot, because a later push may already have begun.
fn folders_that_may_have_garbage(
    bucket: &Bucket,
    catalogue: &Catalogue,
    obsolete: &NamedObjects,
) -> Result<Vec<(String, Option<PruneState>)>, StoreError> {
    let has_obsolete_logs: HashSet<_> =
        obsolete.names.iter().filter_map(|name| name.strip_prefix("runs/")?.split('/').next()).collect();
    let keys = bucket.block_on(bucket.client.list_folders("runs"))?;
    let mut states: HashMap<_, _> = keys.into_iter().map(|key| (key, None)).collect();
    let read = |segment: &Segment| segment.read_entries(bucket);
    for_each_in_order(&catalogue.segments, MAX_CONCURRENT_REQUESTS, read, |entries| {
        for entry in entries?.iter() {
            if let Some(state) = states.get_mut(&entry.key) {
                *state = Some(entry.pruned).max(*state);
            }
        }
        Ok::<_, StoreError>(())
    })?;
    states.retain(|key, state| match state {
        None | Some(PruneState::All) => true,
        Some(PruneState::Media) => {
            has_obsolete_logs.contains(key.as_str()) || obsolete.keys_with_media.contains(key)
        }
        Some(PruneState::None) => has_obsolete_logs.contains(key.as_str()),
    });
    Ok(states.into_iter().collect())
}
