//! The one fold: from events to a run or a suite run.

mod run;
mod step;
mod suite;
mod totals;

pub use run::{LAUNCHER, Phase, Run};
pub use step::{LlmCall, Step, Timed, ToolUse};
pub use suite::{CaseResult, SuiteRun, SuiteStatus};
pub use totals::Totals;
