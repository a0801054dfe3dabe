//! Lock files that keep two processes on one computer from using the same phone.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Hdc, serial_suffix};

/// The exclusive use of a phone, which lasts until this value is dropped. If the lock file cannot be opened,
/// the reservation is granted without a lock.
pub struct Reservation {
    _lock: Option<File>,
    /// The file on which waiting processes hold a shared lock.
    queue: PathBuf,
}

impl Reservation {
    /// Returns true if another process is waiting for the phone.
    pub fn has_waiter(&self) -> bool {
        File::open(&self.queue).is_ok_and(|queue| is_held_by_another(&queue))
    }
}

impl Hdc {
    /// Reserves the phone without waiting. Returns `None` if it is in use, or if another process is waiting
    /// for it.
    pub fn try_reserve(&self, serial: &str) -> Option<Reservation> {
        self.lock(serial).filter(|reservation| !reservation.has_waiter())
    }

    /// Returns `None` if another process holds the phone's lock.
    fn lock(&self, serial: &str) -> Option<Reservation> {
        let lock = match open(&self.lock_file(serial, "lock")) {
            Ok(file) if is_held_by_another(&file) => return None,
            Ok(file) => Some(file),
            Err(error) => {
                tracing::warn!("{serial} cannot be locked against other runs: {error}");
                None
            }
        };
        Some(Reservation { _lock: lock, queue: self.lock_file(serial, "queue") })
    }

    /// Waits until the phone is free, and reserves it. If it has to wait, it first calls `on_waiting`.
    pub async fn reserve(&self, serial: &str, on_waiting: impl FnOnce()) -> Reservation {
        let mut on_waiting = Some(on_waiting);
        let mut queue = None;
        loop {
            if let Some(reservation) = self.lock(serial) {
                return reservation;
            }
            if let Some(on_waiting) = on_waiting.take() {
                on_waiting();
            }
            if queue.is_none() {
                queue =
                    open(&self.lock_file(serial, "queue")).ok().filter(|file| file.try_lock_shared().is_ok());
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    fn lock_file(&self, serial: &str, ending: &str) -> PathBuf {
        let name = serial_suffix(&format!("{} {serial}", self.address().replace("localhost", "127.0.0.1")));
        shared_folder().join(format!("harmonyrun-{name}.{ending}"))
    }
}

/// Creates or opens a lock file. Another user's file can only be opened for reading, which is enough to lock
/// it.
fn open(path: &Path) -> std::io::Result<File> {
    File::create_new(path).or_else(|_| File::open(path))
}

/// Tries to lock `file`, and returns true if another holder prevents that. On success, the file stays locked.
fn is_held_by_another(file: &File) -> bool {
    matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

/// Returns a folder that all users of the computer share. On macOS and Windows, each user has their own
/// temporary folder.
fn shared_folder() -> PathBuf {
    if cfg!(windows) {
        std::env::var_os("ProgramData").map_or_else(std::env::temp_dir, PathBuf::from)
    } else {
        "/tmp".into()
    }
}
