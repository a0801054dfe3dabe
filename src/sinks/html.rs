//! `--html`: a `report.html` in each run's folder, and one for their suite run.

use std::io;
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use runs::Location;
use viewer::{REPORT_FILE, Report};

use crate::error::report_write_error;
use config::LoadedConfig;

fn report_of(dir: &Path, loaded: &LoadedConfig) -> io::Result<Report> {
    Ok(Report::new(
        Location::of(dir).map_err(io::Error::other)?,
        loaded.prefers_chinese(),
        loaded.known_secrets(),
    ))
}

fn report_failure(dir: &Path, written: io::Result<()>) {
    if let Err(error) = written {
        report_write_error(dir.join(REPORT_FILE).display(), error);
    }
}

pub fn write_run_report(dir: &Path, loaded: &LoadedConfig) {
    report_failure(dir, report_of(dir, loaded).and_then(|report| report.write_run(&dir.join(REPORT_FILE))));
}

/// Written on a thread of its own, so that no phone waits for it, and a last time when it is dropped.
pub struct SuiteReport(Option<(SyncSender<()>, JoinHandle<()>)>);

impl SuiteReport {
    pub fn start(dir: &Path, loaded: &LoadedConfig) -> Self {
        let (changes, changed) = sync_channel(1);
        let (dir, report) = (dir.to_owned(), report_of(dir, loaded));
        let keep_up = move |dir: &Path| {
            let mut report = report?;
            while changed.recv().is_ok() {
                // Only the last attempt decides whether the report is there.
                _ = report.write_suite_run(dir);
            }
            report.write_suite_run(dir)
        };
        let thread = std::thread::spawn(move || report_failure(&dir, keep_up(&dir)));
        Self(Some((changes, thread)))
    }

    /// Changes that come while it is being written are caught up with in one go.
    pub fn update(&self) {
        self.0.iter().for_each(|(changes, _)| _ = changes.try_send(()));
    }
}

impl Drop for SuiteReport {
    fn drop(&mut self) {
        if let Some((changes, thread)) = self.0.take() {
            drop(changes);
            _ = thread.join();
        }
    }
}
