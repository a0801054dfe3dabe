//! Deletes the objects that no record needs any more.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;

use super::orphans::Orphans;
use super::record::{MERGED_PREFIX, PruneState, Record};
use super::{Catalogue, CatalogueEntry, MAX_CONCURRENT_REQUESTS, StoreClient, TeamStoreError};

pub(super) struct GarbageReport {
    pub bytes_freed: u64,
    /// True if some replaced records are still within their grace period.
    pub has_leftovers: bool,
}

/// Deletes pruned files, abandoned orphans, and whatever was replaced more than `grace` ago.
pub(super) async fn collect(
    client: &StoreClient,
    catalogue: &Catalogue,
    grace: Duration,
) -> Result<GarbageReport, TeamStoreError> {
    let replaced = read_replaced_records(client, catalogue).await?;
    let live = catalogue.records.iter().map(|(name, record)| (name, &**record));
    let all_records: Vec<_> = replaced.iter().chain(live).collect();

    // A replaced record expires when the record that replaced it is older than the grace period.
    let grace = TimeDelta::from_std(grace).unwrap_or(TimeDelta::MAX);
    let mut expired = HashSet::new();
    for &(name, record) in &all_records {
        let is_past_grace = grace.is_zero() || Utc::now() - catalogue.listed[name].last_modified > grace;
        if name.starts_with(MERGED_PREFIX) && is_past_grace {
            expired.extend(record.replaces.iter().filter(|name| replaced.contains_key(*name)));
        }
    }
    let mut needed = HashSet::new();
    let mut obsolete = HashSet::new();
    for &(name, record) in &all_records {
        let objects = if expired.contains(name) { &mut obsolete } else { &mut needed };
        objects.extend(objects_named_by(record));
    }
    obsolete.retain(|name| !needed.contains(name));

    let mut orphans = Orphans::read(client).await?;
    let mut is_garbage = |name: &String, object: &ObjectMeta| {
        !needed.contains(name) && (obsolete.contains(name) || orphans.is_abandoned(name, object))
    };
    let mut garbage = Vec::new();
    for (name, object) in client.list("index").await? {
        if is_garbage(&name, &object) {
            garbage.push(object);
        }
    }
    let keys = keys_that_may_have_garbage(client, catalogue, &replaced, &obsolete).await?;
    let list = |key: String| async move {
        let objects = client.list(&format!("runs/{key}")).await?;
        Ok::<_, TeamStoreError>((key, objects))
    };
    let listings = futures::stream::iter(keys).map(list).buffer_unordered(MAX_CONCURRENT_REQUESTS);
    for (key, objects) in listings.try_collect::<Vec<_>>().await? {
        let pruned = catalogue.entry(&key).map(|entry| entry.pruned);
        for (name, object) in objects {
            let is_media = name.contains("/media/");
            let should_delete = match pruned {
                Some(PruneState::All) => true,
                Some(PruneState::Media) if is_media => true,
                // Records do not name media files, so those of a live entry are never orphans.
                Some(PruneState::None) if is_media => false,
                _ => is_garbage(&name, &object),
            };
            if should_delete {
                garbage.push(object);
            }
        }
    }

    // The records are deleted last, because an interrupted collection needs them to find the files again.
    let expired_records = expired.iter().map(|name| catalogue.listed[*name].clone()).collect();
    let bytes_freed = delete(client, garbage).await? + delete(client, expired_records).await?;
    orphans.save(client).await?;
    Ok(GarbageReport { bytes_freed, has_leftovers: expired.len() < replaced.len() })
}

/// Reads the records that are still listed but have been replaced. One that is already deleted counts as empty.
async fn read_replaced_records(
    client: &StoreClient,
    catalogue: &Catalogue,
) -> Result<HashMap<String, Record>, TeamStoreError> {
    let read = |name: String| async move {
        match Record::read(client, &name).await {
            Err(TeamStoreError::Missing { .. }) => Ok((name, Record::default())),
            record => Ok((name, record?)),
        }
    };
    let names: Vec<_> =
        catalogue.listed.keys().filter(|name| !catalogue.records.contains_key(*name)).cloned().collect();
    futures::stream::iter(names).map(read).buffer_unordered(MAX_CONCURRENT_REQUESTS).try_collect().await
}

/// Returns the names of the Parquet files and the zips of logs that `record` refers to.
fn objects_named_by(record: &Record) -> impl Iterator<Item = String> {
    record.segments.iter().flat_map(|segment| {
        let tables = segment.files.keys().map(|table| segment.object(table));
        let with_logs = segment.entries.iter().filter(|entry| entry.was_pushed_with_logs());
        tables.chain(with_logs.map(CatalogueEntry::logs_object))
    })
}

/// Returns the keys of the entries whose folders are worth listing, which takes a request for each.
///
/// The records decide which files are obsolete. A listing cannot, because a later push may already have begun.
async fn keys_that_may_have_garbage(
    client: &StoreClient,
    catalogue: &Catalogue,
    replaced: &HashMap<String, Record>,
    obsolete: &HashSet<String>,
) -> Result<Vec<String>, TeamStoreError> {
    let has_obsolete_logs: HashSet<_> =
        obsolete.iter().filter_map(|name| name.strip_prefix("runs/")?.split('/').next()).collect();
    let had_media: HashSet<_> = replaced
        .values()
        .flat_map(|record| &record.segments)
        .flat_map(|segment| &segment.entries)
        .filter(|entry| entry.media_bytes > 0)
        .map(|entry| &entry.key)
        .collect();
    let mut keys = client.list_folders("runs").await?;
    keys.retain(|key| match catalogue.entry(key).map(|entry| entry.pruned) {
        None | Some(PruneState::All) => true,
        Some(PruneState::Media) => has_obsolete_logs.contains(key.as_str()) || had_media.contains(key),
        Some(PruneState::None) => has_obsolete_logs.contains(key.as_str()),
    });
    Ok(keys)
}

/// Deletes the objects, and returns their total size.
async fn delete(client: &StoreClient, objects: Vec<ObjectMeta>) -> Result<u64, TeamStoreError> {
    let bytes = objects.iter().map(|object| object.size).sum();
    client.delete(objects.into_iter().map(|object| object.location).collect()).await?;
    Ok(bytes)
}
