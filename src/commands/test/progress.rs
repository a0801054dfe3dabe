//! Passes the runner's progress on to the terminal, the report files and OTLP.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use events::{Body, CaseFinished, Slot, Status};
use parking_lot::{RwLock, RwLockReadGuard};
use query::printable;
use runner::{PhoneStatus, RunnerError, SuiteObserver, SuiteRunWriter, WriteThrottle};
use runtime::Listener;

use super::TestCommand;
use crate::error::report_write_error;
use crate::sinks::{SuiteReport, Telemetry};
use crate::terminal::{ConsoleLog, PhoneLines, RunPrinter, counted, wording};

pub(super) struct SuiteProgress {
    command: TestCommand,
    /// The outputs are empty until the suite runs begin.
    outputs: RwLock<ProgressOutputs>,
}

#[derive(Default)]
struct ProgressOutputs {
    phone_lines: PhoneLines,
    suite_runs: Vec<SuiteRunOutput>,
    telemetry: Telemetry,
}

struct SuiteRunOutput {
    log: ConsoleLog,
    html: Option<SuiteReport>,
    /// The name of each planned result, which includes its repeat and its phone.
    names: HashMap<Slot, String>,
    throttle: WriteThrottle,
}

impl SuiteProgress {
    pub fn new(command: TestCommand) -> Self {
        Self { command, outputs: RwLock::default() }
    }

    fn outputs(&self) -> RwLockReadGuard<'_, ProgressOutputs> {
        self.outputs.read()
    }

    /// Sends the last telemetry, writes the last HTML reports and clears the phones' lines.
    pub async fn finish(&self) {
        let outputs = std::mem::take(&mut *self.outputs.write());
        outputs.telemetry.finish().await;
    }
}

impl SuiteObserver for SuiteProgress {
    fn prepare(&self) -> Result<(), RunnerError> {
        super::summary::prepare_files(&self.command.arguments)
    }

    fn begin(&self, writers: &[SuiteRunWriter], serials: &[String]) {
        let TestCommand { arguments, loaded, is_quiet, .. } = &self.command;
        let output = |writer: &SuiteRunWriter| SuiteRunOutput {
            log: ConsoleLog::in_folder(Some(&writer.dir)),
            html: arguments.recording.html.then(|| SuiteReport::start(&writer.dir, loaded)),
            names: writer.fold().results.iter().map(|each| (each.planned.case.slot(), each.name())).collect(),
            throttle: WriteThrottle::default(),
        };
        *self.outputs.write() = ProgressOutputs {
            telemetry: Telemetry::start(loaded, Some(&loaded.config.logging.trajectory_path)),
            suite_runs: writers.iter().map(output).collect(),
            phone_lines: PhoneLines::new(if *is_quiet { &[] } else { serials }),
        };
    }

    fn phone_status(&self, serial: &str, status: PhoneStatus) {
        self.outputs().phone_lines.set_status(serial, status);
    }

    fn case_listener(&self, serial: &str, dir: Option<&Path>) -> Arc<dyn Listener> {
        let outputs = self.outputs();
        let printer = RunPrinter::new(ConsoleLog::in_folder(dir), false);
        outputs.telemetry.wrap_listener(Arc::new(outputs.phone_lines.case_listener(serial, printer)), dir)
    }

    fn on_logged(&self, position: usize, writer: &SuiteRunWriter) {
        let Some(event) = writer.last_event().map(|event| &event.body) else { return };
        let output = &self.outputs().suite_runs[position];
        output.throttle.write_if_due(event, || {
            tokio::task::block_in_place(|| write_files(writer, matches!(event, Body::SuiteFinished(_))));
            if let Some(html) = &output.html {
                html.update();
            }
        });
        let line = match event {
            Body::SuiteStarted(started) => format!(
                "{}: {} on {}. Follow it with: {}",
                printable(started.name.as_deref().unwrap_or("")),
                counted(started.cases.len(), "case"),
                started.devices.join(", "),
                wording::view_command(&writer.dir)
            ),
            Body::DeviceRetired(retired) => {
                format!("{} is out of the pool: {}", retired.device, printable(&retired.reason))
            }
            Body::CaseFinished(attempt) => {
                describe_attempt(output.names.get(&attempt.slot).unwrap_or(&attempt.slot.case_id), attempt)
            }
            _ => return,
        };
        if self.command.is_quiet { output.log.append(&line) } else { output.log.print_stderr(&line) }
    }
}

fn describe_attempt(name: &str, attempt: &CaseFinished) -> String {
    let mut line = format!("{:<7} {}", wording::status(attempt.status).for_stderr(), printable(name));
    if let Some(serial) = &attempt.device {
        let number = if attempt.attempt > 1 { &format!(", attempt {}", attempt.attempt) } else { "" };
        line += &format!(" ({serial}, {}{number})", wording::seconds(attempt.duration_ms));
    }
    let is_plain_pass = attempt.status == Status::Passed && attempt.healed.is_none();
    match &attempt.reason {
        Some(reason) if !is_plain_pass => format!("{line}: {}", printable(reason)),
        _ => line,
    }
}

/// These files can be made again from the log, so an error stops no case. Only the final write affects the exit code.
fn write_files(writer: &SuiteRunWriter, is_final: bool) {
    for (path, error) in export::write_suite_reports(&writer.fold(), &writer.dir) {
        if is_final {
            report_write_error(path.display(), error);
        } else {
            config::warn_once(format!("cannot write {}: {error}", path.display()));
        }
    }
}
