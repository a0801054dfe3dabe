//! Verdicts and totals in a line.

use console::{Style, StyledObject};
use events::{Run, Status, Totals};
use indicatif::HumanCount;

pub fn status(status: Status) -> StyledObject<String> {
    let style = match status {
        Status::Passed => Style::new().green(),
        Status::Failed => Style::new().red(),
        Status::Error => Style::new().yellow(),
        Status::Interrupted | Status::Running | Status::Skipped | Status::Unjudged => Style::new(),
    };
    style.bold().apply_to(status.as_str().to_uppercase())
}

/// ` (step_limit)`, or nothing.
pub fn kind(run: &Run) -> String {
    run.failure_kind().map(|kind| format!(" ({kind})")).unwrap_or_default()
}

pub fn seconds(millis: Option<f64>) -> String {
    match millis.map(|millis| millis / 1000.0) {
        Some(seconds @ 100.0..) => format!("{} min {:02} s", seconds as u64 / 60, seconds as u64 % 60),
        Some(seconds) => format!("{seconds:.1} s"),
        None => "time unknown".to_owned(),
    }
}

pub fn usage(totals: &Totals) -> String {
    let (Some(input), Some(output)) = (totals.usage.input_tokens, totals.usage.output_tokens) else {
        return "tokens not reported".to_owned();
    };
    let at_least = if totals.unmetered_calls > 0 { "at least " } else { "" };
    let cached = totals
        .usage
        .cached_tokens
        .filter(|cached| *cached > 0)
        .map(|cached| format!(" ({} cached)", HumanCount(cached)));
    let cost = totals
        .cost_usd
        .map(|dollars| format!(", ${dollars:.4}"))
        .or((input > 0).then(|| ", cost unknown".to_owned()));
    format!(
        "{at_least}{} tokens in{}, {} out{}",
        HumanCount(input),
        cached.unwrap_or_default(),
        HumanCount(output),
        cost.unwrap_or_default()
    )
}

/// `; replay saved 12,345 tokens`, or nothing.
pub fn saving(tokens: Option<i64>) -> String {
    let saved = tokens.and_then(|tokens| u64::try_from(tokens).ok());
    saved.map(|saved| format!("; replay saved {} tokens", HumanCount(saved))).unwrap_or_default()
}
