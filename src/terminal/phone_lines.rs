//! A line for each phone of a pool, which stays at the bottom of the terminal.

use std::collections::HashMap;
use std::sync::LazyLock;

use events::{Body, Event, Run};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use query::printable;
use runtime::Listener;

use super::{RunPrinter, wording};

/// All else is written above it.
pub(super) static BOTTOM: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

#[derive(Default)]
pub struct PhoneLines(HashMap<String, ProgressBar>);

impl PhoneLines {
    pub fn new(serials: &[String]) -> Self {
        let style =
            ProgressStyle::with_template("{prefix:.bold}  {wide_msg}").expect("the template is valid");
        let line = |serial: &String| {
            let bar =
                ProgressBar::no_length().with_style(style.clone()).with_finish(ProgressFinish::AndClear);
            (serial.clone(), BOTTOM.add(bar.with_prefix(serial.clone()).with_message("getting ready")))
        };
        Self(serials.iter().map(line).collect())
    }

    pub fn set(&self, serial: &str, message: String) {
        self.0.get(serial).into_iter().for_each(|line| line.set_message(message.clone()));
    }

    /// Tells a case to `narrator`, and how far it is to its phone's line.
    pub fn following(&self, serial: &str, narrator: RunPrinter) -> impl Listener + use<> {
        CaseLine { line: self.0.get(serial).cloned(), narrator }
    }
}

struct CaseLine {
    line: Option<ProgressBar>,
    narrator: RunPrinter,
}

impl Listener for CaseLine {
    fn event(&self, event: &Event, run: &Run) {
        self.narrator.event(event, run);
        let message = match &event.body {
            Body::RunFinished(_) => {
                self.narrator.log.keep(&format!(
                    "{}{}: {}",
                    wording::status(run.status()),
                    wording::kind(run),
                    run.reason().unwrap_or("")
                ));
                "idle".to_owned()
            }
            Body::PhaseStarted(_) | Body::StepStarted(_) => {
                let case = run.started.case.as_ref().map_or("", |case| &case.case_id);
                let phase = run.phases.last().map_or("", |phase| phase.name.as_str());
                format!("{}: {phase}, step {}", printable(case), run.steps.len())
            }
            _ => return,
        };
        self.line.iter().for_each(|line| line.set_message(message.clone()));
    }
}
