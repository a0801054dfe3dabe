//! Rewrites a report on its own thread, so that no phone waits for it.

use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

/// Writes a report after each update, and a last time when it is dropped. The drop waits for that write.
pub struct BackgroundWriter {
    /// The value is `None` only during the drop.
    worker: Option<(SyncSender<()>, JoinHandle<()>)>,
}

impl BackgroundWriter {
    /// Starts the thread. Only the last write decides whether the report exists, so only its error is reported.
    pub fn start(
        mut write: impl FnMut() -> io::Result<()> + Send + 'static,
        on_error: impl FnOnce(io::Error) + Send + 'static,
    ) -> Self {
        let (sender, updates) = sync_channel(1);
        let thread = std::thread::spawn(move || {
            while updates.recv().is_ok() {
                _ = write();
            }
            if let Err(error) = write() {
                on_error(error);
            }
        });
        Self { worker: Some((sender, thread)) }
    }

    /// Asks for a write, and returns at once. All updates that arrive during a write cause one more write.
    pub fn update(&self) {
        if let Some((sender, _)) = &self.worker {
            _ = sender.try_send(());
        }
    }
}

impl Drop for BackgroundWriter {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.worker.take() {
            drop(sender);
            _ = thread.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_drop_writes_once_more_and_reports_only_that_error() {
        let (sender, errors) = sync_channel(9);
        let mut count = 0;
        let write = move || {
            count += 1;
            Err(io::Error::other(format!("write {count}")))
        };
        let writer = BackgroundWriter::start(write, move |error| sender.send(error.to_string()).unwrap());
        writer.update();
        drop(writer);
        assert_eq!(errors.try_iter().collect::<Vec<_>>(), ["write 2"]);
    }
}
