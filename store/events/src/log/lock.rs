//! The lock file beside a log, which shows whether the log has a live writer.
//!
//! The lock is on a separate file because Windows would keep readers out of a locked log. The operating
//! system releases it when its process dies, so no heartbeat is needed.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::RunFiles;

fn lock_path(log: &Path) -> PathBuf {
    log.with_extension("lock")
}

/// Returns true if a [`LogWriter`](crate::LogWriter) has ever opened `log`. The lock file stays after the
/// lock is released.
pub fn has_had_a_writer(log: &Path) -> bool {
    lock_path(log).is_file()
}

/// Returns true if a live process holds `log` open for writing.
pub fn is_being_written(log: &Path) -> bool {
    is_locked(&lock_path(log))
}

/// Returns true if a live process holds an exclusive lock on the file `lock`.
pub fn is_locked(lock: &Path) -> bool {
    lock.is_file() && File::open(lock).is_ok_and(|file| is_held(&file))
}

fn is_held(lock: &File) -> bool {
    matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock))
}

impl RunFiles {
    /// Returns true if a live process holds the log `name` open for writing.
    pub fn is_being_written(&self, name: &str) -> bool {
        self.open(&lock_path(Path::new(name)).to_string_lossy()).is_ok_and(|(lock, _)| is_held(&lock))
    }
}

/// Takes the lock of `log`, or returns `None` if another writer keeps it.
///
/// A reader, or a writer that only adds a note, holds the lock for just an instant. So this waits briefly for it.
pub(super) fn acquire(log: &Path) -> io::Result<Option<File>> {
    const MAX_WAIT: Duration = Duration::from_secs(3);
    let file = File::options().create(true).write(true).truncate(false).open(lock_path(log))?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) if started.elapsed() < MAX_WAIT => {
                std::thread::sleep(Duration::from_millis(2))
            }
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}
