//! A record of the catalogue: what one push, note, compaction or pruning has made so.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use events::{Event, Timestamp};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use futures::future::try_join_all;
use query::{INDEX_VERSION, TableFile};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Error, Place};

pub(crate) const CATALOGUE: &str = "catalogue";
/// Of the names of records that replace others.
pub(crate) const MERGED: &str = "merged-";
const LARGEST_UNPACKED: u64 = 4 << 30;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    /// The names of the records that no longer count.
    pub replaces: Vec<String>,
    pub segments: Vec<Segment>,
    /// They have no rows or files, and keep a later push from bringing them back.
    pub pruned: Vec<Entry>,
    pub notes: Vec<Note>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub id: String,
    pub index_version: u32,
    /// By table: its file's size, and the span of its times.
    pub files: BTreeMap<String, (u64, Option<[i64; 2]>)>,
    pub entries: Vec<Entry>,
}

/// How much of a run is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    Rows,
    Logs,
    Media,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Loss {
    #[default]
    None,
    Media,
    All,
}

pub(crate) type Rank = (Loss, i64, usize, Detail, usize);

/// A run, or a suite run with its cases.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The same wherever it is pushed from.
    pub key: String,
    /// A digest of what stays when its folder is renamed.
    pub(crate) identity: String,
    pub path: String,
    /// It did not have a recorded name when it was first pushed, and so is never pruned.
    pub is_renamed: bool,
    pub runs: usize,
    pub started_at: Option<Timestamp>,
    pub logs_bytes: u64,
    pub media_bytes: u64,
    pub(crate) pictures: usize,
    /// A digest of its path and its files' sizes and times where it was pushed from, by which it is known again unread.
    pub(crate) source: String,
    /// The time of its last event, in microseconds, which a resumed run moves on.
    pub(crate) progress: i64,
    pub(crate) detail: Detail,
    #[serde(default)]
    pub(crate) loss: Loss,
    pub(crate) suite: Option<SuiteFacts>,
}

/// Of a suite run: enough to find a case's latest pass without fetching any other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SuiteFacts {
    pub id: String,
    /// The ids of those cases.
    pub passed: Vec<String>,
    pub has_healed: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Note {
    pub key: String,
    /// What follows the entry's path in that of the note's run: nothing, or `/cases/` and a folder.
    pub within: String,
    /// As in `feedback.jsonl`.
    pub line: String,
}

pub(crate) fn digest(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..12])
}

/// Later ones sort after earlier ones, as far as clocks agree.
pub(crate) fn new_id() -> String {
    format!(
        "{}-{}",
        chrono::Utc::now().format("%Y%m%dT%H%M%S%3f"),
        &uuid::Uuid::new_v4().simple().to_string()[..16]
    )
}

impl Entry {
    /// Of two with one key, the greater counts.
    pub(crate) fn rank(&self) -> Rank {
        (self.loss, self.progress, self.runs, self.detail, self.pictures)
    }

    /// Takes over from an earlier push of the same run: links to it go on working, and what was pruned stays so.
    pub(crate) fn follow(&mut self, known: &Self) {
        (self.key, self.path, self.is_renamed) = (known.key.clone(), known.path.clone(), known.is_renamed);
        (self.loss, self.media_bytes) = (known.loss, known.media_bytes);
        if known.loss != Loss::None {
            (self.detail, self.pictures) = (self.detail.min(known.detail.max(Detail::Logs)), known.pictures);
        }
    }

    pub(crate) fn folder(&self) -> String {
        format!("runs/{}", self.key)
    }

    pub(crate) fn logs_object(&self) -> String {
        format!("{}/logs-{}.zip", self.folder(), self.source)
    }

    /// A run's own names may be too long for a store, or hold anything.
    pub(crate) fn media_object(&self, name: &str) -> String {
        format!("{}/media/{}", self.folder(), digest(&[name]))
    }

    pub(crate) fn has_media(&self) -> bool {
        (self.detail, self.loss) == (Detail::Media, Loss::None)
    }
}

impl Note {
    pub fn of(entry: &Entry, within: &str, event: &Event) -> Self {
        Self {
            key: entry.key.clone(),
            within: within.to_owned(),
            line: serde_json::to_string(event).expect("an event has a JSON form"),
        }
    }

    pub fn event(&self) -> Option<Event> {
        let mut event = events::read_log("", format!("{}\n", self.line).as_bytes()).ok()?.events.pop()?;
        // An older release may have stored a password that the note states.
        events::Mask::default().apply(&mut event);
        Some(event)
    }
}

impl Segment {
    pub fn object(&self, table: &str) -> String {
        format!("index/{table}/{}.parquet", self.id)
    }

    pub fn bytes(&self) -> u64 {
        self.files.values().map(|(size, _)| size).sum()
    }

    pub fn new(entries: Vec<Entry>) -> Self {
        Self { id: new_id(), index_version: INDEX_VERSION, files: BTreeMap::new(), entries }
    }

    /// Notes are kept in the catalogue, so their table needs no file.
    pub async fn upload(&mut self, place: &Place, mut files: Vec<TableFile>) -> Result<(), Error> {
        files.retain(|file| file.table.name != "feedback");
        self.files.extend(
            files.iter().map(|file| (file.table.name.to_owned(), (file.bytes.len() as u64, file.span))),
        );
        let this = &*self;
        try_join_all(
            files
                .into_iter()
                .map(|file| async move { place.put(&this.object(file.table.name), file.bytes).await }),
        )
        .await
        .map(drop)
    }
}

impl Record {
    /// From this moment, what it names is there for every reader. Returns the record's name.
    pub async fn commit(&self, place: &Place) -> Result<String, Error> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::default());
        let written = packed
            .write_all(&serde_json::to_vec(self).expect("a record has a JSON form"))
            .and_then(|()| packed.finish());
        let name = format!("{}{}.json.gz", if self.replaces.is_empty() { "" } else { MERGED }, new_id());
        place.put(&format!("{CATALOGUE}/{name}"), written.expect("memory can be written to").into()).await?;
        Ok(name)
    }

    pub async fn read(place: &Place, name: &str) -> Result<Self, Error> {
        let (packed, mut json) = (place.get(&format!("{CATALOGUE}/{name}")).await?, Vec::new());
        let unpacked = GzDecoder::new(&packed[..]).take(LARGEST_UNPACKED).read_to_end(&mut json);
        let record = unpacked.and_then(|_| Ok(serde_json::from_slice(&json)?));
        record.map_err(|error| {
            Error::Wrong(format!(
                "{}: {CATALOGUE}/{name} is damaged ({error}); delete it, and push its runs again",
                place.name
            ))
        })
    }
}
