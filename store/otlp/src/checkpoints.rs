//! Export checkpoints, which record what an endpoint has accepted so that nothing is sent to it twice.
//!
//! Each endpoint and signal has one append-only file in `.exported/`, with one JSON line for each checkpoint.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use parking_lot::{Mutex, MutexGuard};
use runs::Location;
use runs::layout::EXPORTED_FOLDER;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Where an exporter keeps the record of what it has sent.
pub struct CheckpointOptions {
    /// Checkpoints are read from all of these folders, and written to the first one that is writable.
    folders: Vec<PathBuf>,
    /// If true, existing checkpoints are not read, so everything is sent again.
    resends_all: bool,
}

impl CheckpointOptions {
    /// Returns the options for a backfill of `location`. With `resends_all`, earlier exports are ignored.
    ///
    /// Checkpoints go in the root, so that they move with the runs. If the root is not ours or cannot be
    /// written, they go in `fallback`.
    pub fn for_backfill(location: &Location, fallback: PathBuf, resends_all: bool) -> Self {
        let mut folders = Vec::new();
        let mut others = existing_folders_around(location);
        if location.confined_to.is_empty() {
            let in_root = location.root.join(EXPORTED_FOLDER);
            others.remove(&in_root);
            folders.push(in_root);
        }
        folders.push(fallback);
        folders.extend(others);
        Self { folders, resends_all }
    }

    /// Returns the options for a backfill of the team store at `address`.
    ///
    /// A reader may have no right to write to the store, so each store gets a folder of its own in `parent`.
    pub fn for_team_store(address: &str, parent: &Path, resends_all: bool) -> Self {
        // A shared folder has the same checkpoints however its path is written.
        let canonical = fs::canonicalize(address).unwrap_or_else(|_| address.into());
        let key = derive_key(canonical.as_os_str().as_encoded_bytes(), 0);
        Self { folders: vec![parent.join(format!("store-{}", hex::encode(&key[..8])))], resends_all }
    }

    /// Returns the options for runs that are being recorded in `root`, or that are not recorded at all.
    pub(crate) fn for_live_runs(root: Option<&Path>) -> Self {
        Self { folders: Vec::from_iter(root.map(|root| root.join(EXPORTED_FOLDER))), resends_all: false }
    }

    pub(crate) fn main_folder(&self) -> Option<&Path> {
        self.folders.first().map(PathBuf::as_path)
    }
}

/// Finds the checkpoint folders in, above and below the root. Any of them may have been exported on its own.
fn existing_folders_around(location: &Location) -> BTreeSet<PathBuf> {
    let mut parents = BTreeSet::from([location.root.clone()]);
    for entry in location.entries().entries {
        if let Some((parent, _)) = entry.path.rsplit_once('/') {
            parents.insert(location.root.join(parent));
        }
    }
    let ancestors: BTreeSet<_> = parents.iter().flat_map(|parent| parent.ancestors()).collect();
    ancestors.into_iter().map(|dir| dir.join(EXPORTED_FOLDER)).filter(|folder| folder.is_dir()).collect()
}

/// Identifies what a checkpoint is about. It is a trace id, or a hash that [`derive_key`] made.
pub(crate) type CheckpointKey = [u8; 16];

/// Returns the key for one version of something, such as a resumption of a run or a state of a folder.
pub(crate) fn derive_key(name: &[u8], version: u64) -> CheckpointKey {
    let digest = Sha256::new().chain_update(name).chain_update(version.to_le_bytes()).finalize();
    digest[..16].try_into().expect("a digest is longer than a key")
}

/// As the end of a range of steps, this value covers all remaining steps and the run's own span.
pub(crate) const END_OF_RUN: u32 = u32::MAX;

/// Records that the steps at the positions `from..to` have been accepted.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct ExportCheckpoint {
    #[serde(with = "hex_key")]
    pub key: CheckpointKey,
    pub from: u32,
    pub to: u32,
    /// The id of the [`LiveLock`] of the process that exports this run while it records it.
    #[serde(rename = "live", default, skip_serializing_if = "Option::is_none")]
    pub live_exporter: Option<NonZeroU32>,
    /// True if the checkpoint covers all runs of an entry, which is a run or a suite run in the root.
    #[serde(skip)]
    pub covers_entry: bool,
}

mod hex_key {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::CheckpointKey;

    pub fn serialize<S: Serializer>(key: &CheckpointKey, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(key))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<CheckpointKey, D::Error> {
        hex::FromHex::from_hex(<&str>::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

/// The checkpoints of one endpoint and one signal. The default value keeps them only in memory.
#[derive(Default)]
pub(crate) struct ExportCheckpoints {
    read_paths: Vec<PathBuf>,
    output: Option<(PathBuf, File)>,
    state: Mutex<ExportProgress>,
}

#[derive(Default)]
struct ExportProgress {
    claims: HashMap<CheckpointKey, RunExportClaim>,
    bytes_read: HashMap<PathBuf, u64>,
}

#[derive(Clone, Copy, Default)]
struct RunExportClaim {
    /// The number of leading steps that have been accepted, or that this process has queued.
    steps: u32,
    live_exporter: Option<NonZeroU32>,
}

/// Another process holds the backfill lock of the same folder, endpoint and signal.
#[derive(Debug)]
pub(crate) struct AlreadyLocked;

fn open_for_append(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    File::options().create(true).read(true).append(true).open(path)
}

impl ExportCheckpoints {
    /// Opens the files named `file_name`. Their content is not read until [`Self::refresh`] is called.
    pub fn open(options: &CheckpointOptions, file_name: &str) -> Self {
        let paths: Vec<_> = options.folders.iter().map(|folder| folder.join(file_name)).collect();
        let output = paths.iter().find_map(|path| Some((path.clone(), open_for_append(path).ok()?)));
        if output.is_none()
            && let Some(path) = paths.first()
        {
            tracing::warn!("cannot write {}, so what is sent now will be sent again", path.display());
        }
        let read_paths = if options.resends_all { Vec::new() } else { paths };
        Self { read_paths, output, state: Mutex::default() }
    }

    /// Takes the lock that keeps other backfills away. Returns `None` if there can be no lock file.
    pub fn lock_for_backfill(&self) -> Result<Option<File>, AlreadyLocked> {
        let Some((path, _)) = &self.output else { return Ok(None) };
        let Ok(lock) = open_for_append(&path.with_extension("lock")) else { return Ok(None) };
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Err(AlreadyLocked),
            // A file system without locks must not prevent the export.
            Ok(()) | Err(TryLockError::Error(_)) => Ok(Some(lock)),
        }
    }

    fn state(&self) -> MutexGuard<'_, ExportProgress> {
        self.state.lock()
    }

    /// Reads the checkpoints that any process has added since the last call.
    pub fn refresh(&self) {
        let ExportProgress { claims, bytes_read } = &mut *self.state();
        for path in &self.read_paths {
            let Ok(mut file) = File::open(path) else { continue };
            let offset = bytes_read.entry(path.clone()).or_default();
            _ = file.seek(SeekFrom::Start(*offset));
            let mut reader = BufReader::new(file);
            let mut line = Vec::new();
            while reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
                *offset += line.len() as u64;
                if let Ok(checkpoint) = serde_json::from_slice::<ExportCheckpoint>(&line) {
                    let claim = claims.entry(checkpoint.key).or_default();
                    claim.live_exporter = checkpoint.live_exporter.or(claim.live_exporter);
                    // A checkpoint after a gap is ignored, so that the missing steps are sent again.
                    if checkpoint.from <= claim.steps {
                        claim.steps = claim.steps.max(checkpoint.to);
                    }
                }
                line.clear();
            }
        }
    }

    /// Returns true if everything under `key` has been accepted or queued.
    pub fn is_complete(&self, key: &CheckpointKey) -> bool {
        self.state().claims.get(key).is_some_and(|claim| claim.steps == END_OF_RUN)
    }

    /// Claims the steps before `to` that are neither accepted nor queued. Returns `None` if there are none.
    pub fn claim(&self, key: CheckpointKey, to: u32) -> Option<ExportCheckpoint> {
        let mut state = self.state();
        let claim = state.claims.entry(key).or_default();
        if claim.steps >= to {
            return None;
        }
        let from = std::mem::replace(&mut claim.steps, to);
        Some(ExportCheckpoint { key, from, to, ..ExportCheckpoint::default() })
    }

    /// Undoes a claim whose steps could not be queued.
    pub fn release(&self, checkpoint: &ExportCheckpoint) {
        self.state().claims.entry(checkpoint.key).or_default().steps = checkpoint.from;
    }

    /// Returns true if another process, which is still alive, exports the run while it records it.
    pub fn is_exported_live(&self, key: &CheckpointKey) -> bool {
        let claim = self.state().claims.get(key).copied().unwrap_or_default();
        let Some(id) = claim.live_exporter else { return false };
        claim.steps < END_OF_RUN
            && self.read_paths.iter().any(|path| events::is_locked(&path.with_file_name(live_lock_name(id))))
    }

    /// Appends `checkpoints` to the file. A failure is only a warning, because at worst it causes a resend.
    pub fn record(&self, checkpoints: &[ExportCheckpoint]) {
        let Some(mut file) = self.output.as_ref().map(|(_, file)| file) else { return };
        if checkpoints.is_empty() {
            return;
        }
        // The first line break ends any partial line that a killed process has left.
        let mut lines = b"\n".to_vec();
        for checkpoint in checkpoints {
            serde_json::to_writer(&mut lines, checkpoint).expect("a checkpoint has a JSON form");
            lines.push(b'\n');
        }
        if let Err(error) = file.write_all(&lines) {
            tracing::warn!("cannot record what was exported, so it will be sent again: {error}");
        }
    }
}

fn live_lock_name(id: NonZeroU32) -> String {
    format!("live-{id}.lock")
}

/// A file lock which shows other processes that this one is still exporting the runs that it records.
pub(crate) struct LiveLock {
    pub id: NonZeroU32,
    path: PathBuf,
    _file: File,
}

impl LiveLock {
    pub fn acquire(folder: &Path) -> Option<Self> {
        // The id is random, because two containers that share the folder may have the same process id.
        let id = NonZeroU32::new(uuid::Uuid::new_v4().as_fields().0)?;
        let path = folder.join(live_lock_name(id));
        let file = open_for_append(&path).ok()?;
        file.try_lock().ok()?;
        Some(Self { id, path, _file: file })
    }
}

impl Drop for LiveLock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: CheckpointKey = [0xab; 16];

    fn open(dir: &Path, resends_all: bool) -> ExportCheckpoints {
        let options = CheckpointOptions { folders: vec![dir.to_owned()], resends_all };
        let checkpoints = ExportCheckpoints::open(&options, "sent.jsonl");
        checkpoints.refresh();
        checkpoints
    }

    fn steps(from: u32, to: u32) -> ExportCheckpoint {
        ExportCheckpoint { key: KEY, from, to, ..ExportCheckpoint::default() }
    }

    /// Returns the position of the first step that an export would send.
    fn first_unsent(checkpoints: &ExportCheckpoints) -> Option<u32> {
        checkpoints.claim(KEY, END_OF_RUN).map(|checkpoint| checkpoint.from)
    }

    #[test]
    fn the_file_keeps_its_format() {
        let dir = tempfile::tempdir().unwrap();
        let live = ExportCheckpoint { live_exporter: NonZeroU32::new(7), ..steps(0, 0) };
        open(dir.path(), false).record(&[live, steps(0, END_OF_RUN)]);
        let expected = r#"
{"key":"abababababababababababababababab","from":0,"to":0,"live":7}
{"key":"abababababababababababababababab","from":0,"to":4294967295}
"#;
        assert_eq!(fs::read_to_string(dir.path().join("sent.jsonl")).unwrap(), expected);
    }

    #[test]
    fn an_export_resumes_at_the_first_gap() {
        #[track_caller]
        fn check(recorded: &[ExportCheckpoint], expected: Option<u32>) {
            let dir = tempfile::tempdir().unwrap();
            fs::write(dir.path().join("sent.jsonl"), r#"{"key":"a line that was cut o"#).unwrap();
            open(dir.path(), false).record(recorded);
            assert_eq!(first_unsent(&open(dir.path(), false)), expected);
            assert_eq!(first_unsent(&open(dir.path(), true)), Some(0));
        }
        check(&[], Some(0));
        check(&[steps(0, 2), steps(2, 5)], Some(5));
        check(&[steps(0, 5), steps(0, 2)], Some(5));
        check(&[steps(0, 2), steps(3, END_OF_RUN)], Some(2));
        check(&[steps(0, 2), steps(2, END_OF_RUN)], None);
    }

    #[test]
    fn only_one_backfill_holds_the_lock() {
        let dir = tempfile::tempdir().unwrap();
        let lock = open(dir.path(), false).lock_for_backfill().unwrap();
        assert!(open(dir.path(), false).lock_for_backfill().is_err());
        drop(lock);
        assert!(open(dir.path(), false).lock_for_backfill().is_ok());
    }

    #[test]
    fn a_run_is_left_to_its_live_exporter_until_that_exits() {
        let dir = tempfile::tempdir().unwrap();
        let lock = LiveLock::acquire(dir.path()).unwrap();
        open(dir.path(), false).record(&[ExportCheckpoint { live_exporter: Some(lock.id), ..steps(0, 0) }]);
        let checkpoints = open(dir.path(), false);
        assert!(checkpoints.is_exported_live(&KEY));
        drop(lock);
        assert!(!checkpoints.is_exported_live(&KEY));
    }
}
