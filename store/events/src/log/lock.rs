//! The lock file beside a log. It is a file of its own because Windows would keep readers out of
//! a locked log, and it dies with its process, so no heartbeat is needed.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

fn lock_path(log: &Path) -> PathBuf {
    log.with_extension("lock")
}

/// Whether a writer of ours has ever opened `log`. The lock file stays after its lock has gone.
pub fn has_had_a_writer(log: &Path) -> bool {
    lock_path(log).is_file()
}

/// Whether a live process holds `log` open for writing.
pub fn is_being_written(log: &Path) -> bool {
    is_locked(&lock_path(log))
}

/// Whether a live process has locked this file.
pub fn is_locked(lock: &Path) -> bool {
    lock.is_file()
        && File::open(lock).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// `None` if another writer keeps the lock. Readers and note-takers hold it for an instant, so it
/// is worth a short wait.
pub(super) fn acquire(log: &Path) -> io::Result<Option<File>> {
    const PATIENCE: Duration = Duration::from_secs(3);
    let file = File::options().create(true).write(true).truncate(false).open(lock_path(log))?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) if started.elapsed() < PATIENCE => {
                std::thread::sleep(Duration::from_millis(2))
            }
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}
