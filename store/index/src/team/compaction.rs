//! Replacing the catalogue's records by one, and its small segments by larger ones. Pruning is the same, with losses.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use query::{INDEX_VERSION, TABLES};

use crate::record::{Loss, Record, Segment};
use crate::{Catalogue, Entry, Error, Place, REQUESTS_AT_ONCE, garbage};

/// Of all of a segment's files, which is some thousand runs. It bounds a compaction's memory.
const SEGMENT_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub struct Losses {
    /// By key, as they were when they were chosen.
    pub entries: HashMap<String, Entry>,
    pub media_only: bool,
    pub reviewed_too: bool,
}

impl Losses {
    /// One that has been resumed or reviewed since it was chosen is spared.
    fn takes(&self, entry: &Entry, catalogue: &Catalogue) -> bool {
        self.entries.get(&entry.key).is_some_and(|chosen| chosen.progress == entry.progress)
            && (self.reviewed_too || !catalogue.has_notes(entry))
    }

    /// The keys of those that it would take now.
    fn among<'a>(&self, catalogue: &'a Catalogue) -> HashSet<&'a str> {
        catalogue
            .entries()
            .filter(|entry| self.takes(entry, catalogue))
            .map(|entry| entry.key.as_str())
            .collect()
    }
}

pub struct Compacted {
    pub segments_before: usize,
    pub segments_after: usize,
    pub bytes_freed: u64,
    /// The keys of the entries that were pruned.
    pub taken: HashSet<String>,
    /// Replaced files are still there, for readers who have not yet seen that.
    pub has_leftovers: bool,
}

type Part<'a> = (&'a Segment, Vec<String>);

/// Files that were replaced longer ago than `grace` are deleted.
pub async fn compact(place: &Place, losses: &Losses, grace: Duration) -> Result<Compacted, Error> {
    let before = loop {
        let catalogue = Catalogue::read(place).await?;
        match replace(place, &catalogue, losses).await {
            Ok(true) => break catalogue,
            // Another compaction was quicker.
            Ok(false) => {}
            Err(Error::Missing(_)) if Catalogue::read(place).await?.stamp() != catalogue.stamp() => {}
            Err(error) => return Err(error),
        }
    };
    let after = before.clone().refreshed(place).await?;
    let (bytes_freed, has_leftovers) = garbage::collect(place, &after, grace).await?;
    Ok(Compacted {
        segments_before: before.segments().len(),
        segments_after: after.segments().len(),
        bytes_freed,
        taken: losses.among(&before).into_iter().map(str::to_owned).collect(),
        has_leftovers,
    })
}

/// Whether its work stands.
async fn replace(place: &Place, catalogue: &Catalogue, losses: &Losses) -> Result<bool, Error> {
    let as_now = |entry: &Entry| match (losses.takes(entry, catalogue), losses.media_only) {
        (false, _) => entry.clone(),
        (true, true) => Entry { loss: entry.loss.max(Loss::Media), media_bytes: 0, ..entry.clone() },
        (true, false) => {
            Entry { loss: Loss::All, logs_bytes: 0, media_bytes: 0, suite: None, ..entry.clone() }
        }
    };
    let entries: HashMap<_, _> =
        catalogue.chosen.iter().map(|(key, (entry, _))| (key, as_now(entry))).collect();
    let mut parts = catalogue.segments();
    if parts.iter().any(|(segment, _)| segment.index_version > INDEX_VERSION) {
        return Err(Error::Wrong(format!(
            "a newer release has pushed to {}; upgrade harmonyrun to compact or prune it",
            place.name
        )));
    }
    for (segment, left_out) in &mut parts {
        left_out.extend(
            segment
                .entries
                .iter()
                .filter(|entry| entries[&entry.key].loss == Loss::All)
                .map(|entry| entry.path.clone()),
        );
    }
    let mut record = Record {
        replaces: catalogue.listed.keys().cloned().collect(),
        pruned: entries.values().filter(|entry| entry.loss == Loss::All).cloned().collect(),
        ..Record::default()
    };
    let notes = catalogue.notes.values().map(|(note, _)| note);
    record.notes = notes
        .filter(|note| entries.get(&note.key).is_none_or(|entry| entry.loss != Loss::All))
        .cloned()
        .collect();
    let mut has_merged = false;
    for group in groups(parts) {
        let counts = |segment: &Segment, entry: &Entry| {
            catalogue.chosen[&entry.key].1 == segment.id && entries[&entry.key].loss != Loss::All
        };
        let kept = group
            .iter()
            .flat_map(|(segment, _)| segment.entries.iter().filter(|entry| counts(segment, entry)));
        let kept: Vec<_> = kept.map(|entry| entries[&entry.key].clone()).collect();
        match &group[..] {
            _ if kept.is_empty() => {}
            [(only, left_out)] if left_out.is_empty() && only.index_version == INDEX_VERSION => {
                record.segments.push(Segment { entries: kept, ..(*only).clone() })
            }
            _ => {
                record.segments.push(merged(place, &group, kept).await?);
                has_merged = true;
            }
        }
    }
    if !has_merged && losses.entries.is_empty() && catalogue.records.len() <= 1 {
        return Ok(true);
    }
    // Its files may be deleted once a record has been replaced, so none that has may be carried on.
    let now = Catalogue::read(place).await?;
    if !catalogue.records.keys().all(|name| now.records.contains_key(name))
        || losses.among(&now) != losses.among(catalogue)
    {
        return Ok(false);
    }
    let name = record.commit(place).await?;
    // Nothing may be deleted by a listing that lacks the record which was just written.
    let after = Catalogue::read(place).await?;
    if after.listed.contains_key(&name) || after.records.values().any(|later| later.replaces.contains(&name))
    {
        return Ok(true);
    }
    Err(Error::Failed(format!("{} does not list all of its objects, so nothing is deleted", place.name)))
}

/// In order of time, so that a week's rows lie together. One that is large and whole stays alone.
fn groups(mut parts: Vec<Part>) -> Vec<Vec<Part>> {
    parts
        .sort_by_cached_key(|(segment, _)| segment.entries.iter().filter_map(|entry| entry.started_at).min());
    let (mut groups, mut room) = (Vec::<Vec<Part>>::new(), 0);
    for part in parts {
        let is_settled = part.0.bytes() > SEGMENT_BYTES / 2;
        if is_settled || part.0.bytes() > room {
            groups.push(Vec::new());
            room = if is_settled { 0 } else { SEGMENT_BYTES };
        }
        room = room.saturating_sub(part.0.bytes());
        groups.last_mut().expect("one has been pushed").push(part);
    }
    groups
}

async fn merged(place: &Place, group: &[Part<'_>], entries: Vec<Entry>) -> Result<Segment, Error> {
    let mut segment = Segment::new(entries);
    for table in TABLES {
        let having: Vec<_> =
            group.iter().filter(|(source, _)| source.files.contains_key(table.name)).collect();
        let objects: Vec<_> = having.iter().map(|(source, _)| source.object(table.name)).collect();
        let files = futures::stream::iter(objects).map(|object| async move { place.get(&object).await });
        let files: Vec<_> = files.buffered(REQUESTS_AT_ONCE).try_collect().await?;
        let file = query::merge(
            table,
            files.into_iter().zip(having.iter().map(|(_, left_out)| &left_out[..])).collect(),
        );
        segment
            .upload(
                place,
                vec![file.map_err(|error| {
                    Error::Failed(format!("{}: a file of {} is damaged: {error}", place.name, table.name))
                })?],
            )
            .await?;
    }
    Ok(segment)
}
