//! Reads the records of a team store of format 1, which list every entry themselves.

use std::collections::{BTreeMap, HashMap};

use runs::RunId;
use serde::Deserialize;

use super::note::parse_line;
use super::{CatalogueEntry, CatalogueRecord, Partition, Segment, SegmentFile, StoredNote};
use crate::INDEX_VERSION;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Format1Record {
    replaces: Vec<String>,
    segments: Vec<SegmentV1>,
    /// The tombstones of pruned entries.
    pruned: Vec<CatalogueEntry>,
    notes: Vec<NoteV1>,
}

#[derive(Deserialize)]
struct SegmentV1 {
    id: String,
    index_version: u32,
    /// Maps each table's name to the size and the time range of its file.
    files: BTreeMap<String, (u64, Option<[i64; 2]>)>,
    entries: Vec<CatalogueEntry>,
}

#[derive(Deserialize)]
struct NoteV1 {
    key: String,
    /// The run's path after the entry's path. It is empty, or `/cases/` and a folder name.
    within: String,
    line: String,
}

/// Converts a record. Its notes do not know their entries' paths yet, so their `run_id` is only the end of the id.
pub(super) fn convert(stored: Format1Record) -> CatalogueRecord {
    let mut segments = Vec::new();
    for SegmentV1 { id, index_version, files, entries } in stored.segments {
        let partition = entries.first().map(Partition::of_entry).unwrap_or_default();
        let convert_file = |(table, (size, time_range))| {
            (table, SegmentFile { size, time_range, checksum: None, modified: None })
        };
        let mut segment = Segment::new(partition, index_version, entries);
        segment.id = id;
        segment.files = files.into_iter().map(convert_file).collect();
        segments.push(segment);
    }
    let mut tombstones = BTreeMap::<_, Vec<_>>::new();
    for entry in stored.pruned {
        tombstones.entry(Partition::of_entry(&entry)).or_default().push(entry);
    }
    segments
        .extend(tombstones.into_iter().map(|(month, entries)| Segment::new(month, INDEX_VERSION, entries)));

    let convert_note = |note: NoteV1| {
        StoredNote::new((&note.key, ""), note.within.into(), None, &parse_line(&note.line)?, None)
    };
    let notes = stored.notes.into_iter().filter_map(convert_note).collect();
    CatalogueRecord { replaces: stored.replaces, segments, notes, folder: None }
}

/// Returns `note` with its whole run id, or `None` if no entry has its key.
pub(super) fn with_entry_path(
    note: &StoredNote,
    paths_by_key: &HashMap<String, RunId>,
) -> Option<StoredNote> {
    let mut note = note.clone();
    note.run_id = format!("{}{}", paths_by_key.get(&note.key)?, note.run_id).into();
    Some(note)
}
