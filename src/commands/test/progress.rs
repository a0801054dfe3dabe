//! Passes the runner's progress on to the terminal, the report files and OTLP.

use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use config::LoadedConfig;
use runner::{RunnerError, SuiteObserver, SuiteRunWriter};
use runtime::Listener;

use super::reports::{self, Reports};
use super::{Arguments, TestCommand};
use crate::sinks::Telemetry;
use crate::terminal::{ConsoleLog, PhoneLines, RunPrinter};

pub(super) struct SuiteProgress {
    arguments: Arguments,
    loaded: LoadedConfig,
    is_quiet: bool,
    outputs: RwLock<Outputs>,
}

/// These are empty until the suite runs begin.
#[derive(Default)]
struct Outputs {
    lines: PhoneLines,
    reports: Vec<Reports>,
    telemetry: Telemetry,
}

impl SuiteProgress {
    pub fn new(command: &TestCommand) -> Self {
        Self {
            arguments: command.arguments.clone(),
            loaded: command.loaded.clone(),
            is_quiet: command.is_quiet,
            outputs: RwLock::default(),
        }
    }

    fn outputs(&self) -> std::sync::RwLockReadGuard<'_, Outputs> {
        self.outputs.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends the last telemetry, writes the last HTML reports and clears the phones' lines.
    pub async fn finish(&self) {
        let outputs = std::mem::take(&mut *self.outputs.write().unwrap_or_else(PoisonError::into_inner));
        outputs.telemetry.finish().await;
    }
}

impl SuiteObserver for SuiteProgress {
    fn prepare(&self) -> Result<(), RunnerError> {
        reports::prepare_files(&self.arguments)
    }

    fn begin(&self, batches: &[SuiteRunWriter], serials: &[String]) {
        let report = |batch| Reports::new(batch, &self.loaded, self.arguments.recording.html, self.is_quiet);
        *self.outputs.write().unwrap_or_else(PoisonError::into_inner) = Outputs {
            telemetry: Telemetry::start(&self.loaded, Some(&self.loaded.config.logging.trajectory_path)),
            reports: batches.iter().map(report).collect(),
            lines: PhoneLines::new(if self.is_quiet { &[] } else { serials }),
        };
    }

    fn phone_status(&self, serial: &str, status: String) {
        self.outputs().lines.set(serial, status);
    }

    fn case_listener(&self, serial: &str, dir: Option<&Path>) -> Arc<dyn Listener> {
        let outputs = self.outputs();
        let line = outputs.lines.following(serial, RunPrinter::new(ConsoleLog::in_folder(dir), false));
        outputs.telemetry.beside(Arc::new(line), dir)
    }

    fn logged(&self, position: usize, batch: &SuiteRunWriter) {
        self.outputs().reports[position].update(batch);
    }
}
