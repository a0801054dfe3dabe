//! What one endpoint has taken of one signal: a file of receipts, a JSON line each, that only grows.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A trace's id; or a hash of a run's unfinished state, or of an entry's path and stamp.
pub(super) type Key = [u8; 16];

pub(super) fn key_of(what: &[u8], state: u64) -> Key {
    let digest = Sha256::new().chain_update(what).chain_update(state.to_le_bytes()).finalize();
    digest[..16].try_into().expect("a digest is longer than a key")
}

/// As the end of a receipt: all the steps, and the run's own span.
pub(super) const WHOLE: u32 = u32::MAX;

/// For the steps at the positions `from..to`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Receipt {
    #[serde(with = "in_hex")]
    pub key: Key,
    pub from: u32,
    pub to: u32,
    /// The process that sends the run as it happens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live: Option<NonZeroU32>,
    #[serde(skip)]
    pub is_of_an_entry: bool,
}

mod in_hex {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(key: &super::Key, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(key))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<super::Key, D::Error> {
        hex::FromHex::from_hex(<&str>::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    read_from: Vec<PathBuf>,
    written_to: Option<(PathBuf, File)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    claimed: HashMap<Key, Claim>,
    bytes_read: HashMap<PathBuf, u64>,
}

/// How far a run has been taken, or is on its way.
#[derive(Clone, Copy, Default)]
struct Claim {
    steps: u32,
    live: Option<NonZeroU32>,
}

fn open_to_add(path: &Path) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    File::options().create(true).read(true).append(true).open(path)
}

impl Ledger {
    /// The file `name`, in the first of `folders` that can be written. With `forgets`, nothing is read.
    pub fn open(folders: &[PathBuf], name: &str, forgets: bool) -> Self {
        let paths: Vec<_> = folders.iter().map(|folder| folder.join(name)).collect();
        let written_to = paths.iter().find_map(|path| Some((path.clone(), open_to_add(path).ok()?)));
        if let Some(path) = paths.first().filter(|_| written_to.is_none()) {
            tracing::warn!("cannot write {}, so what is sent now will be sent again", path.display());
        }
        Self { read_from: if forgets { Vec::new() } else { paths }, written_to, state: Mutex::default() }
    }

    /// Keeps other exports of the folder away while it is held. The error is that one is under way.
    pub fn reserve(&self) -> Result<Option<File>, ()> {
        let lock =
            self.written_to.as_ref().and_then(|(path, _)| open_to_add(&path.with_extension("lock")).ok());
        match lock.as_ref().map(File::try_lock) {
            Some(Err(TryLockError::WouldBlock)) => Err(()),
            _ => Ok(lock),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads what has been added since the last time, by any process. A receipt after a gap counts for nothing.
    pub fn catch_up(&self) {
        let State { claimed, bytes_read } = &mut *self.state();
        for path in &self.read_from {
            let Ok(mut file) = File::open(path) else { continue };
            let read = bytes_read.entry(path.clone()).or_default();
            _ = file.seek(SeekFrom::Start(*read));
            let (mut reader, mut line) = (BufReader::new(file), Vec::new());
            while reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
                *read += line.len() as u64;
                if let Ok(Receipt { key, from, to, live, .. }) = serde_json::from_slice(&line) {
                    let claim = claimed.entry(key).or_default();
                    claim.live = live.or(claim.live);
                    claim.steps = claim.steps.max(if from <= claim.steps { to } else { 0 });
                }
                line.clear();
            }
        }
    }

    pub fn has(&self, key: &Key) -> bool {
        self.state().claimed.get(key).is_some_and(|claim| claim.steps == WHOLE)
    }

    /// Takes on the steps up to `to` that nobody has yet.
    pub fn claim(&self, key: Key, to: u32) -> Option<Receipt> {
        let mut state = self.state();
        let claim = state.claimed.entry(key).or_default();
        let from = claim.steps;
        claim.steps = from.max(to);
        (from < to).then_some(Receipt { key, from, to, ..Receipt::default() })
    }

    /// For what was claimed, but cannot go now.
    pub fn release(&self, receipt: &Receipt) {
        self.state().claimed.entry(receipt.key).or_default().steps = receipt.from;
    }

    /// A run that a live process is still sending is left to it.
    pub fn is_anothers(&self, key: &Key) -> bool {
        let process =
            self.state().claimed.get(key).filter(|claim| claim.steps < WHOLE).and_then(|claim| claim.live);
        process.is_some_and(|process| {
            self.read_from.iter().any(|path| events::is_held(&path.with_file_name(lock_name(process))))
        })
    }

    pub fn record(&self, receipts: &[Receipt]) {
        let Some(mut file) = self.written_to.as_ref().map(|(_, file)| file).filter(|_| !receipts.is_empty())
        else {
            return;
        };
        // The first line break ends a line that a killed process left torn.
        let mut lines = b"\n".to_vec();
        for receipt in receipts {
            serde_json::to_writer(&mut lines, receipt).expect("a receipt has a JSON form");
            lines.push(b'\n');
        }
        if let Err(error) = file.write_all(&lines) {
            tracing::warn!("cannot note what was exported, so it will be sent again: {error}");
        }
    }
}

fn lock_name(process: NonZeroU32) -> String {
    format!("live-{process}.lock")
}

/// Says, for as long as it is held, that this process is sending its runs as they happen.
pub(super) struct LiveLock {
    pub process: NonZeroU32,
    path: PathBuf,
    _file: File,
}

impl LiveLock {
    pub fn take(folder: &Path) -> Option<Self> {
        // Not the system's own id, which two containers that share the folder may both have.
        let process = NonZeroU32::new(uuid::Uuid::new_v4().as_fields().0)?;
        let path = folder.join(lock_name(process));
        Some(Self { process, _file: open_to_add(&path).ok().filter(|file| file.try_lock().is_ok())?, path })
    }
}

impl Drop for LiveLock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
