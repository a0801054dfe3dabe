//! What one endpoint has taken of one signal: a file of receipts, a JSON line each, that only grows.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

/// A trace's id, or a hash of an entry's path and stamp, which spares opening its runs again.
pub(super) type Key = [u8; 16];

/// As the end of a receipt: all the steps, and the run's own span.
pub(super) const WHOLE: u32 = u32::MAX;

/// For the steps at the positions `from..to`. An empty one says that a run is being sent as it happens.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Receipt {
    #[serde(with = "in_hex")]
    pub key: Key,
    pub from: u32,
    pub to: u32,
    #[serde(skip)]
    pub is_of_an_entry: bool,
}

mod in_hex {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(key: &super::Key, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(key))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<super::Key, D::Error> {
        hex::FromHex::from_hex(<&str>::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    /// All are read, and the first is written.
    paths: Vec<PathBuf>,
    file: Option<File>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How far each run has been taken, or is on its way.
    claimed: HashMap<Key, Claim>,
    bytes_read: HashMap<PathBuf, u64>,
}

#[derive(Clone, Copy, Default)]
struct Claim {
    steps: u32,
    is_sent_live: bool,
}

fn open_to_add(path: &Path) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    File::options().create(true).read(true).append(true).open(path)
}

impl Ledger {
    /// The file `name`, in the first of `folders` that can be written. With `forgets`, nothing is read.
    pub fn open(folders: &[PathBuf], name: &str, forgets: bool) -> Self {
        let paths: Vec<_> = folders.iter().map(|folder| folder.join(name)).collect();
        let file = paths.iter().find_map(|path| open_to_add(path).ok());
        if let Some(path) = paths.first().filter(|_| file.is_none()) {
            tracing::warn!("cannot write {}, so what is sent now will be sent again", path.display());
        }
        Self { paths: if forgets { Vec::new() } else { paths }, file, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads what has been added since the last time, by any process. A receipt after a gap counts for nothing.
    pub fn catch_up(&self) {
        let State { claimed, bytes_read } = &mut *self.state();
        for path in &self.paths {
            let (Ok(mut file), read) = (File::open(path), bytes_read.entry(path.clone()).or_default()) else {
                continue;
            };
            _ = file.seek(SeekFrom::Start(*read));
            let (mut reader, mut line) = (BufReader::new(file), Vec::new());
            while reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
                *read += line.len() as u64;
                if let Ok(Receipt { key, from, to, .. }) = serde_json::from_slice(&line) {
                    let claim = claimed.entry(key).or_default();
                    claim.is_sent_live |= to == 0;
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
        (from < to).then_some(Receipt { key, from, to, is_of_an_entry: false })
    }

    /// A run that a live process is still sending is left to it.
    pub fn is_anothers(&self, key: &Key) -> bool {
        let is_begun =
            self.state().claimed.get(key).is_some_and(|claim| claim.is_sent_live && claim.steps < WHOLE);
        let is_held = |path: &PathBuf| File::open(lock_of(path)).is_ok_and(|lock| lock.try_lock().is_err());
        is_begun && self.paths.iter().any(is_held)
    }

    pub fn record(&self, receipts: &[Receipt]) {
        // The first line break ends a line that a killed process left torn.
        let mut lines = b"\n".to_vec();
        for receipt in receipts {
            serde_json::to_writer(&mut lines, receipt).expect("a receipt has a JSON form");
            lines.push(b'\n');
        }
        if let Some(Err(error)) =
            self.file.as_ref().filter(|_| !receipts.is_empty()).map(|mut file| file.write_all(&lines))
        {
            tracing::warn!("cannot note what was exported, so it will be sent again: {error}");
        }
    }
}

fn lock_of(ledger: &Path) -> PathBuf {
    ledger.with_file_name("live.lock")
}

/// Says, for as long as it is held, that runs in `folder` are being sent as they happen.
pub(super) fn hold_live(folder: &Path) -> Option<File> {
    open_to_add(&lock_of(&folder.join("ledger"))).ok().filter(|lock| lock.lock_shared().is_ok())
}
