//! The `memory` folder, which has the same layout as the Python tool's.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use events::{RunStarted, write_atomically};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::CardCandidate;
use runs::folder_name;

const MAX_NOTES_PER_TASK: usize = 20;

/// A folder of notes on earlier runs, and of drafts of app cards.
#[derive(Clone, Debug)]
pub struct Memory {
    /// The folder, which is created when the first note is written.
    pub folder: PathBuf,
    /// How many notes a run is shown.
    pub top_n: usize,
}

/// A summary of one run of a task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MemoryNote {
    /// The task's key: `SUITE/CASE` for a case, and a hash for a goal.
    pub memory_key: String,
    /// The goal's text, which cannot be read from its key. A case has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    /// The summary, as a model wrote it.
    pub text: String,
    /// Where the note came from. This program writes only `summary`; the Python tool also has others, such as
    /// `feedback`.
    pub source: String,
    /// Whether the run passed, if that is known.
    pub success: Option<bool>,
    /// This is `high` if the run passed with no failed step, and otherwise `cautionary`.
    pub trust: String,
    /// When the note was written, in seconds since 1970.
    pub created_at: f64,
    /// The bundle name of the run's app.
    pub app_package: Option<String>,
    /// The unique id of the run.
    pub run_id: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct NotesFile {
    records: Vec<MemoryNote>,
}

/// Identifies a task, which is a case of one suite and app, or a goal.
pub(super) struct TaskKey {
    pub name: String,
    file: String,
    /// The Python tool names a case's file by its id alone.
    python_file: Option<String>,
}

/// Returns the first `count` hex digits of the SHA-256 of `text`.
fn hash_prefix(text: &str, count: usize) -> String {
    Sha256::digest(text)[..count / 2].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn key_of_goal(goal: &str) -> String {
    hash_prefix(&goal.trim().to_lowercase(), 16)
}

impl TaskKey {
    pub fn of(started: &RunStarted) -> Self {
        let Some(case) = &started.case else {
            let name = key_of_goal(started.goal.as_deref().unwrap_or(""));
            return Self { file: name.clone(), name, python_file: None };
        };
        let name = format!("{}/{}", case.suite_id.as_deref().unwrap_or(""), case.case_id);
        let hash = hash_prefix(&serde_json::json!([case.suite_id, started.app, case.case_id]).to_string(), 8);
        let python_file = Some(case.case_id.clone()).filter(|id| folder_name(id) == *id);
        Self { file: format!("{}_{hash}", folder_name(&name)), name, python_file }
    }
}

fn error_at(path: &Path, error: impl ToString) -> io::Error {
    io::Error::other(format!("{}: {}", path.display(), error.to_string()))
}

fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    match fs::read(path) {
        Ok(bytes) => {
            serde_json::from_str(&events::decode_text(&bytes).0).map_err(|error| error_at(path, error))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error_at(path, error)),
    }
}

fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    write_atomically(path, serde_json::to_vec_pretty(value)?).map_err(|error| error_at(path, error))
}

impl Memory {
    fn file(&self, kind: &str, name: &str) -> PathBuf {
        self.folder.join(kind).join(format!("{name}.json"))
    }

    /// Reads each JSON file in the subfolder `kind`. A damaged file is skipped with a warning.
    fn read_all<T: DeserializeOwned>(&self, kind: &str) -> Vec<(PathBuf, T)> {
        let Ok(entries) = self.folder.join(kind).read_dir() else { return Vec::new() };
        let children = entries.flatten().map(|entry| entry.path());
        let mut files: Vec<_> =
            children.filter(|path| path.extension().is_some_and(|ending| ending == "json")).collect();
        files.sort();
        let open = |path: PathBuf| {
            read(&path).inspect_err(|error| tracing::warn!("{error}")).ok()?.map(|value| (path, value))
        };
        files.into_iter().filter_map(open).collect()
    }

    /// Locks the folder against other writers until the returned file is dropped.
    fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder).map_err(|error| error_at(&self.folder, error))?;
        let lock = File::options().create(true).write(true).truncate(false).open(self.folder.join("lock"))?;
        lock.lock().map(|()| lock)
    }

    pub(super) fn notes_on(&self, key: &TaskKey) -> io::Result<Vec<MemoryNote>> {
        let mut notes = Vec::new();
        for name in [&key.file].into_iter().chain(&key.python_file) {
            notes.extend(read::<NotesFile>(&self.file("cases", name))?.unwrap_or_default().records);
        }
        Ok(notes)
    }

    /// Adds `note` and drops the task's oldest notes. If the file is damaged, this fails and leaves it as it is.
    pub(super) fn add(&self, key: &TaskKey, note: MemoryNote) -> io::Result<()> {
        let _lock = self.lock()?;
        let path = self.file("cases", &key.file);
        let mut notes: NotesFile = read(&path)?.unwrap_or_default();
        notes.records.push(note);
        notes.records.drain(..notes.records.len().saturating_sub(MAX_NOTES_PER_TASK));
        write(&path, &notes)
    }

    /// Returns the notes on every task. Damaged files are skipped with a warning.
    pub fn notes(&self) -> Vec<MemoryNote> {
        self.read_all::<NotesFile>("cases").into_iter().flat_map(|(_, notes)| notes.records).collect()
    }

    /// Deletes the notes on `query`, which is a key, a case's id in any suite, or a goal. Returns how many there
    /// were.
    pub fn forget(&self, query: &str) -> io::Result<usize> {
        let _lock = self.lock()?;
        let mut count = 0;
        let matches_query = |MemoryNote { memory_key: key, .. }: &MemoryNote| {
            let is_case_of = |long: &str, id: &str| long.split_once('/').is_some_and(|(_, case)| case == id);
            key == query || is_case_of(key, query) || is_case_of(query, key) || *key == key_of_goal(query)
        };
        for (path, notes) in self
            .read_all::<NotesFile>("cases")
            .into_iter()
            .filter(|(_, notes)| notes.records.iter().any(matches_query))
        {
            fs::remove_file(&path).map_err(|error| error_at(&path, error))?;
            count += notes.records.len();
        }
        Ok(count)
    }

    /// Returns the drafts of app cards. Damaged files are skipped with a warning.
    pub fn candidates(&self) -> Vec<CardCandidate> {
        self.read_all("candidates").into_iter().map(|(_, candidate)| candidate).collect()
    }

    /// Saves a draft of an app card, in place of any earlier draft for the same app.
    pub fn propose(&self, candidate: &CardCandidate) -> io::Result<()> {
        write(&self.file("candidates", &folder_name(&candidate.app_package)), candidate)
    }
}
