//! Prints a run line by line as it happens.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use console::style;
use events::{Body, Event, PASSWORD_PLACEHOLDER, Run, ToolName};
use query::printable;
use runtime::Listener;

use super::{ConsoleLog, print_stderr, printable_lines, wording};

pub struct RunPrinter {
    pub log: ConsoleLog,
    /// This is false for the cases of a suite, which run side by side and so write only to their own files.
    uses_terminal: bool,
    /// This is true while a part of the model's reply has been printed.
    is_mid_reply: AtomicBool,
}

impl RunPrinter {
    pub fn new(log: ConsoleLog, uses_terminal: bool) -> Self {
        Self { log, uses_terminal, is_mid_reply: AtomicBool::new(false) }
    }
}

impl Listener for RunPrinter {
    fn event(&self, event: &Event, run: &Run) {
        if let Body::DeviceOp(op) = &event.body {
            let result = op.error.as_deref().unwrap_or("ok");
            tracing::debug!("{} in {:.0} ms: {result}", op.op, op.duration_ms.unwrap_or(f64::NAN));
        }
        let ends_a_reply =
            matches!(event.body, Body::LlmReplied(_) | Body::LlmFailed(_) | Body::StepFinished(_));
        let was_streamed = ends_a_reply && self.is_mid_reply.swap(false, Ordering::Relaxed);
        if was_streamed {
            print_stderr("");
        }
        // A password in the goal may be recognised only when it is typed. A file can be redacted then, but a
        // terminal cannot, so the goal goes only to the file.
        if let Body::RunStarted(started) = &event.body
            && let Some(goal) = &started.goal
        {
            self.log.append(&format!("Goal: {}", indented(goal)));
        }
        let Some(line) = line_for(event, run) else { return };
        self.log.append(&line);
        let is_shown_already = was_streamed && matches!(event.body, Body::LlmReplied(_));
        if self.uses_terminal && !is_shown_already {
            print_stderr(line);
        }
    }

    fn words(&self, words: &str) {
        if self.uses_terminal {
            let indent = if self.is_mid_reply.swap(true, Ordering::Relaxed) { "" } else { "  " };
            let parts: Vec<_> = words.split('\n').map(printable).collect();
            _ = write!(std::io::stderr(), "{indent}{}", parts.join("\n  "));
        }
    }
}

fn indented(text: &str) -> String {
    printable_lines(text.trim()).replace('\n', "\n  ")
}

/// Returns the text for `event`, or `None` if it is not shown.
fn line_for(event: &Event, run: &Run) -> Option<String> {
    let or_empty = |text: &Option<String>| printable(text.as_deref().unwrap_or("")).into_owned();
    let remark = |label: &str, text: &str| {
        format!("  {} {}", style(format!("{label}:")).yellow().for_stderr(), indented(text))
    };
    let mark = |ok| if ok { style("✓").green().for_stderr() } else { style("✗").red().for_stderr() };
    Some(match &event.body {
        Body::RunStarted(started) => {
            let mut lines = Vec::new();
            if let Some(original) = &started.replay_of {
                let name = original.run_id.as_ref().unwrap_or(&original.run_uid);
                lines.push(format!("Replaying {}", printable(name)));
            }
            if let Some(serial) = &started.device {
                lines.push(format!("Phone: {} {}", printable(serial), or_empty(&started.device_model)));
            }
            if let Some(model) = &started.model {
                lines.push(format!("Model: {}", printable(model)));
            }
            Some(lines.join("\n")).filter(|text| !text.is_empty())?
        }
        Body::PhaseStarted(started) => format!("[{}]", started.phase),
        Body::ScreenSeen(seen) => {
            let place = style(format!("{} {}", or_empty(&seen.app), or_empty(&seen.page))).dim().for_stderr();
            format!("{} {place}", style(format!("Step {}", event.step?)).bold().for_stderr())
        }
        Body::LlmReplied(reply) => {
            format!("  {}", indented(reply.text.as_deref().filter(|text| !text.trim().is_empty())?))
        }
        Body::LlmFailed(failure) => remark(
            "model",
            &format!("{}; trying again in {}", failure.error, wording::seconds(Some(failure.retry_in_ms?))),
        ),
        Body::ToolReturned(outcome) => {
            let call = &run.step(event.step?)?.tools.last()?.call;
            let mut args = call.args.to_value();
            if call.into_password_field && args.is_object() {
                args["text"] = PASSWORD_PLACEHOLDER.into();
            }
            if outcome.has_succeeded()
                && matches!(call.tool(), Some(ToolName::Complete | ToolName::Checkpoint))
            {
                return None;
            }
            let result = style(or_empty(&outcome.result)).dim().for_stderr();
            let call = printable(&format!("{} {args}", call.name)).into_owned();
            format!("  {} {call} {result}", mark(outcome.has_succeeded()))
        }
        Body::CheckpointJudged(judged) => format!(
            "  {} {}: {} {}",
            if judged.unconfirmed { style("?").yellow().for_stderr() } else { mark(judged.passed) },
            printable(&judged.checkpoint),
            or_empty(&judged.evidence),
            style(format!("[basis: {}]", judged.basis())).dim().for_stderr()
        ),
        Body::DeviceNotice(notice) => {
            remark(notice.kind.as_str(), notice.text.as_deref().or(notice.app.as_deref()).unwrap_or(""))
        }
        Body::AgentNotice(notice) => remark(notice.kind.as_str(), &notice.text),
        _ => return None,
    })
}
