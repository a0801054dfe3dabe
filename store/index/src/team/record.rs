//! Defines the records of the catalogue. Each push, note and compaction writes records, and none is ever changed.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use events::{Event, Timestamp};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::segment::TableFile;
use super::{StoreClient, TeamStoreError};
use crate::{FEEDBACK, INDEX_VERSION};

pub(super) const CATALOGUE_FOLDER: &str = "catalogue";
/// The name of a record that replaces other records starts with this prefix.
pub(super) const MERGED_PREFIX: &str = "merged-";
const MAX_RECORD_BYTES: u64 = 4 << 30;

/// One file of the catalogue, stored as gzipped JSON.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    /// The names of the records that this one makes obsolete.
    pub replaces: Vec<String>,
    pub segments: Vec<Segment>,
    /// The tombstones of pruned entries. They have no rows or files, and stop a later push from restoring them.
    pub pruned: Vec<CatalogueEntry>,
    pub notes: Vec<Note>,
}

/// Describes a segment's files, and the entries whose rows they hold.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Segment {
    pub id: String,
    pub index_version: u32,
    /// Maps each table's name to the size and the time range of its file.
    pub files: BTreeMap<String, (u64, Option<[i64; 2]>)>,
    pub entries: Vec<CatalogueEntry>,
}

/// Says how much of a run is stored. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DetailLevel {
    /// The rows of the tables, which are enough for SQL and for lists.
    Rows,
    /// The logs and other text files, which a run's page needs.
    Logs,
    /// The screenshots and recordings.
    Media,
}

/// Says how much of an entry has been pruned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum PruneState {
    #[default]
    None,
    Media,
    All,
}

/// Orders the versions of one entry, by comparing these fields in turn. The greatest version is the live one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pruned: PruneState,
    last_event_micros: i64,
    runs: usize,
    detail: DetailLevel,
    screenshot_count: usize,
}

/// Describes a single run, or a suite run with its cases, in a team store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CatalogueEntry {
    /// The entry's id, which is the same whichever computer pushes it.
    pub key: String,
    /// A digest of the facts that do not change when the entry's folder is renamed.
    pub(super) identity: String,
    /// The path within the store, as SQL and the viewer show it.
    pub path: String,
    /// True if the folder had been renamed before its first push. Such an entry is never pruned.
    pub is_renamed: bool,
    /// The number of runs, counting each attempt at a case.
    pub runs: usize,
    /// The start time, or `None` if the logs have none.
    pub started_at: Option<Timestamp>,
    /// The size of the zip of logs.
    pub logs_bytes: u64,
    /// The total size of the screenshots and recordings.
    pub media_bytes: u64,
    #[serde(rename = "pictures")]
    pub(super) screenshot_count: usize,
    /// A digest of the local path and of the files' sizes and times. It lets a later push skip the entry unread.
    #[serde(rename = "source")]
    pub(super) fingerprint: String,
    /// The time of the last event. Resuming a run increases it.
    #[serde(rename = "progress")]
    pub(super) last_event_micros: i64,
    pub(super) detail: DetailLevel,
    #[serde(default, rename = "loss")]
    pub(super) pruned: PruneState,
    pub(super) suite: Option<SuiteSummary>,
}

/// Says enough about a suite run to find a case's latest pass without fetching other suite runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SuiteSummary {
    pub id: String,
    /// The ids of the cases that passed.
    pub passed: Vec<String>,
    pub has_healed: bool,
}

/// A person's note or review on a run.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Note {
    /// The key of the run's entry.
    pub key: String,
    /// The run's path after the entry's path. It is empty, or `/cases/` and a folder name.
    #[serde(rename = "within")]
    pub path_suffix: String,
    /// The event, as a line of `feedback.jsonl`.
    pub line: String,
}

pub(super) fn digest(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..12])
}

/// Returns a unique id. Later ids sort after earlier ones, as far as the computers' clocks agree.
fn new_id() -> String {
    let time = chrono::Utc::now().format("%Y%m%dT%H%M%S%3f");
    format!("{time}-{}", &uuid::Uuid::new_v4().simple().to_string()[..16])
}

impl CatalogueEntry {
    pub(super) fn rank(&self) -> Rank {
        let &Self { pruned, last_event_micros, runs, detail, screenshot_count, .. } = self;
        Rank { pruned, last_event_micros, runs, detail, screenshot_count }
    }

    /// Takes over from an earlier push of the same run, so that links keep working and pruned files stay pruned.
    pub(super) fn inherit_from(&mut self, earlier: &Self) {
        self.key = earlier.key.clone();
        self.path = earlier.path.clone();
        self.is_renamed = earlier.is_renamed;
        self.pruned = earlier.pruned;
        self.media_bytes = earlier.media_bytes;
        if earlier.pruned != PruneState::None {
            self.detail = self.detail.min(earlier.detail.max(DetailLevel::Logs));
            self.screenshot_count = earlier.screenshot_count;
        }
    }

    pub(super) fn object_folder(&self) -> String {
        format!("runs/{}", self.key)
    }

    pub(super) fn logs_object(&self) -> String {
        format!("{}/logs-{}.zip", self.object_folder(), self.fingerprint)
    }

    /// Names the object by a digest, because a file's own name may be too long for a store or hold any character.
    pub(super) fn media_object(&self, name: &str) -> String {
        format!("{}/media/{}", self.object_folder(), digest(&[name]))
    }

    pub(super) fn is_tombstone(&self) -> bool {
        self.pruned == PruneState::All
    }

    pub(super) fn was_pushed_with_logs(&self) -> bool {
        self.detail >= DetailLevel::Logs
    }

    pub(super) fn has_media(&self) -> bool {
        self.detail == DetailLevel::Media && self.pruned == PruneState::None
    }
}

impl Note {
    pub fn new(entry: &CatalogueEntry, path_suffix: &str, event: &Event) -> Self {
        Self {
            key: entry.key.clone(),
            path_suffix: path_suffix.to_owned(),
            line: serde_json::to_string(event).expect("an event has a JSON form"),
        }
    }

    /// Parses the note, or returns `None` if it is damaged.
    pub fn event(&self) -> Option<Event> {
        let mut event = events::read_log("", format!("{}\n", self.line).as_bytes()).ok()?.events.pop()?;
        // An older release may have stored a password that the note states.
        events::Redactor::default().redact_event(&mut event);
        Some(event)
    }
}

impl Segment {
    pub fn new(entries: Vec<CatalogueEntry>) -> Self {
        Self { id: new_id(), index_version: INDEX_VERSION, files: BTreeMap::new(), entries }
    }

    pub fn object(&self, table: &str) -> String {
        format!("index/{table}/{}.parquet", self.id)
    }

    pub fn bytes(&self) -> u64 {
        self.files.values().map(|(size, _)| size).sum()
    }

    /// Uploads the files, and adds them to this segment.
    pub async fn upload(
        &mut self,
        client: &StoreClient,
        files: Vec<TableFile>,
    ) -> Result<(), TeamStoreError> {
        let mut uploads = Vec::new();
        // The catalogue holds the notes, so their table needs no file.
        for file in files.into_iter().filter(|file| *file.table != FEEDBACK) {
            self.files.insert(file.table.name.to_owned(), (file.bytes.len() as u64, file.time_range));
            let object = self.object(file.table.name);
            uploads.push(async move { client.put(&object, file.bytes).await });
        }
        try_join_all(uploads).await?;
        Ok(())
    }
}

impl Record {
    /// Writes the record, which makes everything in it visible to readers. Returns the record's name.
    pub async fn commit(&self, client: &StoreClient) -> Result<String, TeamStoreError> {
        let prefix = if self.replaces.is_empty() { "" } else { MERGED_PREFIX };
        let name = format!("{prefix}{}.json.gz", new_id());
        let bytes = self.encode().expect("a record can be written to memory");
        client.put(&format!("{CATALOGUE_FOLDER}/{name}"), bytes.into()).await?;
        Ok(name)
    }

    pub async fn read(client: &StoreClient, name: &str) -> Result<Self, TeamStoreError> {
        let bytes = client.get(&format!("{CATALOGUE_FOLDER}/{name}")).await?;
        Self::decode(&bytes).map_err(|error| {
            TeamStoreError::Invalid(format!(
                "{}: {CATALOGUE_FOLDER}/{name} is damaged ({error}); delete it, and push its runs again",
                client.name
            ))
        })
    }

    fn encode(&self) -> io::Result<Vec<u8>> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&serde_json::to_vec(self)?)?;
        encoder.finish()
    }

    fn decode(bytes: &[u8]) -> io::Result<Self> {
        let mut json = Vec::new();
        GzDecoder::new(bytes).take(MAX_RECORD_BYTES).read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }
}
