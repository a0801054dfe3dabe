//! Formats verdicts, durations and totals.

use std::path::Path;

use console::{Style, StyledObject};
use events::{FailureKind, Status, Totals};
use indicatif::HumanCount;

/// Returns the status in capitals, in its colour.
pub fn status(status: Status) -> StyledObject<String> {
    let style = match status {
        Status::Passed => Style::new().green(),
        Status::Failed => Style::new().red(),
        Status::Error => Style::new().yellow(),
        Status::Interrupted | Status::Running | Status::Skipped | Status::Unjudged => Style::new(),
    };
    style.bold().apply_to(status.as_str().to_uppercase())
}

/// Returns a suffix such as ` (step_limit)`, or an empty string.
pub fn failure_kind(kind: Option<FailureKind>) -> String {
    kind.map(|kind| format!(" ({kind})")).unwrap_or_default()
}

/// Returns the suffix for the way in which a run failed, or an empty string.
pub fn kind(run: &events::Run) -> String {
    failure_kind(run.failure_kind())
}

pub fn seconds(millis: Option<f64>) -> String {
    match millis.map(|millis| millis / 1000.0) {
        Some(seconds @ 100.0..) => format!("{} min {:02} s", seconds as u64 / 60, seconds as u64 % 60),
        Some(seconds) => format!("{seconds:.1} s"),
        None => "time unknown".to_owned(),
    }
}

/// Returns the tokens and the cost, and says so if either is unknown.
pub fn usage(totals: &Totals) -> String {
    let (Some(input), Some(output)) = (totals.usage.input_tokens, totals.usage.output_tokens) else {
        return "tokens not reported".to_owned();
    };
    let at_least = if totals.unmetered_calls > 0 { "at least " } else { "" };
    let cached = match totals.usage.cached_tokens {
        Some(cached @ 1..) => &format!(" ({} cached)", HumanCount(cached)),
        _ => "",
    };
    let cost = match totals.cost_usd {
        Some(dollars) => &format!(", ${dollars:.4}"),
        None if input > 0 => ", cost unknown",
        None => "",
    };
    format!("{at_least}{} tokens in{cached}, {} out{cost}", HumanCount(input), HumanCount(output))
}

/// Returns the duration, the usage, and the tokens that a replay saved.
pub fn totals(millis: Option<f64>, totals: &Totals, saved_tokens: Option<i64>) -> String {
    let text = format!("{}, {}", seconds(millis), usage(totals));
    match saved_tokens {
        Some(saved @ 0..) => format!("{text}; replay saved {} tokens", HumanCount(saved.unsigned_abs())),
        _ => text,
    }
}

/// Returns the command that opens `dir` in the viewer.
pub fn view_command(dir: &Path) -> String {
    format!("harmonyrun view {}", export::shell_argument(dir))
}
