//! Keeping the processes of one computer off each other's phones.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Hdc, serial_suffix};

/// The phone is ours until this is dropped. Where no lock can be had, work goes on without one.
pub struct Reservation {
    _lock: Option<File>,
    /// Locked by whoever waits for the phone.
    queue: PathBuf,
}

impl Reservation {
    /// Whether another process is waiting for the phone.
    pub fn has_waiter(&self) -> bool {
        File::open(&self.queue).is_ok_and(|queue| is_held_by_another(&queue))
    }
}

impl Hdc {
    /// `None` if the phone is in use, or another process is waiting for it.
    pub fn try_reserve(&self, serial: &str) -> Option<Reservation> {
        self.lock(serial).filter(|reservation| !reservation.has_waiter())
    }

    fn lock(&self, serial: &str) -> Option<Reservation> {
        let lock = open(&self.lock_file(serial, "lock"))
            .map_err(|error| tracing::warn!("{serial} cannot be locked against other runs: {error}"))
            .ok();
        let is_taken = lock.as_ref().is_some_and(is_held_by_another);
        (!is_taken).then(|| Reservation { _lock: lock, queue: self.lock_file(serial, "queue") })
    }

    /// Waits for the phone, and calls `on_waiting` first if it has to.
    pub async fn reserve(&self, serial: &str, on_waiting: impl FnOnce()) -> Reservation {
        let mut on_waiting = Some(on_waiting);
        let mut queue = None;
        loop {
            if let Some(reservation) = self.lock(serial) {
                return reservation;
            }
            on_waiting.take().into_iter().for_each(|tell| tell());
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

/// Another user's file can only be read, which is enough to lock it.
fn open(path: &Path) -> std::io::Result<File> {
    File::create_new(path).or_else(|_| File::open(path))
}

/// Takes the lock if it can.
fn is_held_by_another(file: &File) -> bool {
    matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

/// One for all of a computer's users, which the temporary folder is not on macOS or Windows.
fn shared_folder() -> PathBuf {
    if cfg!(windows) {
        std::env::var_os("ProgramData").map_or_else(std::env::temp_dir, PathBuf::from)
    } else {
        "/tmp".into()
    }
}
