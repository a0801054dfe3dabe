//! Deleting what no record needs.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;

use crate::orphans::Orphans;
use crate::record::{Loss, MERGED, Record};
use crate::{Catalogue, Detail, Entry, Error, Place, REQUESTS_AT_ONCE};

/// Returns the bytes that it freed, and whether replaced records remain.
pub(crate) async fn collect(
    place: &Place,
    catalogue: &Catalogue,
    grace: Duration,
) -> Result<(u64, bool), Error> {
    let is_older =
        |object: &ObjectMeta, age: TimeDelta| age.is_zero() || Utc::now() - object.last_modified > age;
    let grace = TimeDelta::from_std(grace).unwrap_or(TimeDelta::MAX);
    let read = |name: String| async move {
        match Record::read(place, &name).await {
            Err(Error::Missing(_)) => Ok((name, Record::default())),
            record => Ok((name, record?)),
        }
    };
    let replaced: Vec<_> =
        catalogue.listed.keys().filter(|name| !catalogue.records.contains_key(*name)).cloned().collect();
    let replaced: HashMap<_, _> =
        futures::stream::iter(replaced).map(read).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await?;
    let all = || replaced.iter().chain(catalogue.records.iter().map(|(name, record)| (name, &**record)));
    let settled =
        all().filter(|(name, _)| name.starts_with(MERGED) && is_older(&catalogue.listed[*name], grace));
    let expired: HashSet<_> = settled
        .flat_map(|(_, record)| &record.replaces)
        .filter(|name| replaced.contains_key(*name))
        .collect();

    let (mut needed, mut outdated) = (HashSet::new(), HashSet::new());
    for (name, record) in all() {
        let objects = if expired.contains(name) { &mut outdated } else { &mut needed };
        for segment in &record.segments {
            objects.extend(segment.files.keys().map(|table| segment.object(table)));
            objects.extend(
                segment.entries.iter().filter(|entry| entry.detail > Detail::Rows).map(Entry::logs_object),
            );
        }
    }
    let mut orphans = Orphans::read(place).await?;
    let mut is_garbage = |name: &String, object: &ObjectMeta| {
        !needed.contains(name) && (outdated.contains(name) || orphans.is_abandoned(name, object))
    };
    let mut doomed: Vec<_> =
        place.list("index").await?.into_iter().filter(|(name, object)| is_garbage(name, object)).collect();

    // Only a run that has something to lose is looked into. Its files are known by their record, as a later push may have begun.
    let has_been_replaced: HashSet<_> = outdated
        .difference(&needed)
        .filter_map(|name| name.strip_prefix("runs/")?.split('/').next())
        .collect();
    let had_media: HashSet<_> = replaced
        .values()
        .flat_map(|record| &record.segments)
        .flat_map(|segment| &segment.entries)
        .filter(|entry| entry.media_bytes > 0)
        .map(|entry| &entry.key)
        .collect();
    let mut keys = place.folders_in("runs").await?;
    keys.retain(|key| match catalogue.chosen.get(key).map(|(entry, _)| entry.loss) {
        None | Some(Loss::All) => true,
        Some(loss) => {
            has_been_replaced.contains(key.as_str()) || (loss == Loss::Media && had_media.contains(key))
        }
    });
    let listings = futures::stream::iter(keys)
        .map(|key| async move { Ok::<_, Error>((place.list(&format!("runs/{key}")).await?, key)) });
    for (objects, key) in listings.buffer_unordered(REQUESTS_AT_ONCE).try_collect::<Vec<_>>().await? {
        let loss = catalogue.chosen.get(&key).map(|(entry, _)| entry.loss);
        doomed.extend(objects.into_iter().filter(|(name, object)| match (loss, name.contains("/media/")) {
            (Some(Loss::All), _) | (Some(Loss::Media), true) => true,
            (Some(_), true) => false,
            _ => is_garbage(name, object),
        }));
    }
    // The records go last, as they are what tells of the files.
    let mut freed = 0;
    for objects in [
        doomed.into_iter().map(|(_, object)| object).collect(),
        expired.iter().map(|name| catalogue.listed[*name].clone()).collect::<Vec<_>>(),
    ] {
        freed += objects.iter().map(|object| object.size).sum::<u64>();
        place.delete(objects.into_iter().map(|object| object.location).collect()).await?;
    }
    orphans.save(place).await?;
    Ok((freed, expired.len() < replaced.len()))
}
