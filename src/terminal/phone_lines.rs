//! A status line for each phone of a pool, which stays at the bottom of the terminal.

use std::collections::HashMap;
use std::sync::LazyLock;

use events::{Body, Event, Run};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use query::printable;
use runner::PhoneStatus;
use runtime::Listener;

use super::{RunPrinter, wording};

/// The status lines of the process. All other output is printed above them.
pub(super) static STATUS_LINES: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

#[derive(Default)]
pub struct PhoneLines(HashMap<String, ProgressBar>);

impl PhoneLines {
    pub fn new(serials: &[String]) -> Self {
        let style =
            ProgressStyle::with_template("{prefix:.bold}  {wide_msg}").expect("the template is valid");
        let line = |serial: &String| {
            let bar =
                ProgressBar::no_length().with_style(style.clone()).with_finish(ProgressFinish::AndClear);
            (serial.clone(), STATUS_LINES.add(bar.with_prefix(serial.clone()).with_message("getting ready")))
        };
        Self(serials.iter().map(line).collect())
    }

    pub fn set_status(&self, serial: &str, status: PhoneStatus) {
        let Some(line) = self.0.get(serial) else { return };
        line.set_message(match status {
            PhoneStatus::Waiting => "waiting".to_owned(),
            PhoneStatus::Installing(package) => format!("installing {}", package.display()),
            PhoneStatus::Idle => "idle".to_owned(),
            PhoneStatus::Retired => "out of the pool".to_owned(),
        });
    }

    /// Returns a listener that passes a case's events to `printer`, and shows its progress on its phone's line.
    pub fn case_listener(&self, serial: &str, printer: RunPrinter) -> impl Listener + use<> {
        CaseLine { line: self.0.get(serial).cloned(), printer }
    }
}

struct CaseLine {
    line: Option<ProgressBar>,
    printer: RunPrinter,
}

impl Listener for CaseLine {
    fn event(&self, event: &Event, run: &Run) {
        self.printer.event(event, run);
        let message = match &event.body {
            Body::RunFinished(_) => {
                let status = format!("{}{}", wording::status(run.status()), wording::kind(run));
                self.printer.log.append(&format!("{status}: {}", run.reason().unwrap_or("")));
                "idle".to_owned()
            }
            Body::PhaseStarted(_) | Body::StepStarted(_) => {
                let case = run.started.case.as_ref().map_or("", |case| &case.case_id);
                let phase = run.phases.last().map_or("", |phase| phase.name.as_str());
                format!("{}: {phase}, step {}", printable(case), run.steps.len())
            }
            _ => return,
        };
        if let Some(line) = &self.line {
            line.set_message(message);
        }
    }
}
