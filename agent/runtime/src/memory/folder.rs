//! The `memory` folder, in the Python tool's layout.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use events::{RunStarted, write_whole};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::CardCandidate;
use runs::folder_name;

const MAX_NOTES_PER_TASK: usize = 20;

#[derive(Clone, Debug)]
pub struct Memory {
    pub folder: PathBuf,
    /// How many notes a run is shown.
    pub top_n: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    pub memory_key: String,
    /// A goal's key is only its hash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    pub text: String,
    /// We write only `summary`.
    pub source: String,
    pub success: Option<bool>,
    /// `high` or `cautionary`.
    pub trust: String,
    /// In seconds since 1970.
    pub created_at: f64,
    pub app_package: Option<String>,
    pub run_id: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Notes {
    records: Vec<Note>,
}

/// A case of one suite and app, or a goal.
pub(super) struct TaskKey {
    pub name: String,
    file: String,
    /// The Python tool names a case's file by its id alone.
    python_file: Option<String>,
}

fn digits(text: &str, count: usize) -> String {
    Sha256::digest(text)[..count / 2].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn key_of_goal(goal: &str) -> String {
    digits(&goal.trim().to_lowercase(), 16)
}

impl TaskKey {
    pub fn of(started: &RunStarted) -> Self {
        let Some(case) = &started.case else {
            let name = key_of_goal(started.goal.as_deref().unwrap_or(""));
            return Self { file: name.clone(), name, python_file: None };
        };
        let name = format!("{}/{}", case.suite_id.as_deref().unwrap_or(""), case.case_id);
        let hash = digits(&serde_json::json!([case.suite_id, started.app, case.case_id]).to_string(), 8);
        let python_file = Some(case.case_id.clone()).filter(|id| folder_name(id) == *id);
        Self { file: format!("{}_{hash}", folder_name(&name)), name, python_file }
    }
}

fn named(path: &Path, error: impl ToString) -> io::Error {
    io::Error::other(format!("{}: {}", path.display(), error.to_string()))
}

fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    match fs::read(path) {
        Ok(bytes) => serde_json::from_str(&events::decode_text(&bytes).0).map_err(|error| named(path, error)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(named(path, error)),
    }
}

fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    write_whole(path, serde_json::to_vec_pretty(value)?).map_err(|error| named(path, error))
}

impl Memory {
    fn file(&self, kind: &str, name: &str) -> PathBuf {
        self.folder.join(kind).join(format!("{name}.json"))
    }

    /// One that is damaged is left out, with a warning.
    fn all<T: DeserializeOwned>(&self, kind: &str) -> Vec<(PathBuf, T)> {
        let children =
            self.folder.join(kind).read_dir().into_iter().flatten().flatten().map(|child| child.path());
        let mut files: Vec<_> =
            children.filter(|path| path.extension().is_some_and(|ending| ending == "json")).collect();
        files.sort();
        let open = |path: PathBuf| {
            read(&path).inspect_err(|error| tracing::warn!("{error}")).ok()?.map(|value| (path, value))
        };
        files.into_iter().filter_map(open).collect()
    }

    /// Keeps other writers out until it is dropped.
    fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder).map_err(|error| named(&self.folder, error))?;
        let lock = File::options().create(true).write(true).truncate(false).open(self.folder.join("lock"))?;
        lock.lock().map(|()| lock)
    }

    pub(super) fn notes_on(&self, key: &TaskKey) -> io::Result<Vec<Note>> {
        let mut notes = Vec::new();
        for name in [&key.file].into_iter().chain(&key.python_file) {
            notes.extend(read::<Notes>(&self.file("cases", name))?.unwrap_or_default().records);
        }
        Ok(notes)
    }

    /// A file that is damaged is left as it is.
    pub(super) fn add(&self, key: &TaskKey, note: Note) -> io::Result<()> {
        let (_lock, path) = (self.lock()?, self.file("cases", &key.file));
        let mut notes: Notes = read(&path)?.unwrap_or_default();
        notes.records.push(note);
        notes.records.drain(..notes.records.len().saturating_sub(MAX_NOTES_PER_TASK));
        write(&path, &notes)
    }

    pub fn notes(&self) -> Vec<Note> {
        self.all::<Notes>("cases").into_iter().flat_map(|(_, notes)| notes.records).collect()
    }

    /// `wanted` is a key, a case's id in any suite, or a goal. Returns how many notes went.
    pub fn forget(&self, wanted: &str) -> io::Result<usize> {
        let (_lock, mut count) = (self.lock()?, 0);
        let is_wanted = |Note { memory_key: key, .. }: &Note| {
            let is_case_of = |long: &str, id: &str| long.split_once('/').is_some_and(|(_, case)| case == id);
            key == wanted || is_case_of(key, wanted) || is_case_of(wanted, key) || *key == key_of_goal(wanted)
        };
        for (path, notes) in
            self.all::<Notes>("cases").into_iter().filter(|(_, notes)| notes.records.iter().any(is_wanted))
        {
            fs::remove_file(&path).map_err(|error| named(&path, error))?;
            count += notes.records.len();
        }
        Ok(count)
    }

    pub fn candidates(&self) -> Vec<CardCandidate> {
        self.all("candidates").into_iter().map(|(_, candidate)| candidate).collect()
    }

    pub fn propose(&self, candidate: &CardCandidate) -> io::Result<()> {
        write(&self.file("candidates", &folder_name(&candidate.app_package)), candidate)
    }
}
