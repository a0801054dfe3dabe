//! A run told line by line, as it happens.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use console::style;
use events::{Body, Event, PASSWORD_PLACEHOLDER, Run};
use query::printable;
use runtime::Listener;

use super::{ConsoleLog, print_stderr, printable_lines, wording};

pub struct RunPrinter {
    pub log: ConsoleLog,
    /// Cases that run side by side are told only to their own files.
    is_on_the_terminal: bool,
    /// Some of the reply's words are on the terminal already.
    is_mid_reply: AtomicBool,
}

impl RunPrinter {
    pub fn new(log: ConsoleLog, is_on_the_terminal: bool) -> Self {
        Self { log, is_on_the_terminal, is_mid_reply: AtomicBool::new(false) }
    }
}

impl Listener for RunPrinter {
    fn event(&self, event: &Event, run: &Run) {
        if let Body::DeviceOp(op) = &event.body {
            tracing::debug!(
                "{} in {:.0} ms: {}",
                op.op,
                op.duration_ms.unwrap_or(f64::NAN),
                op.error.as_deref().unwrap_or("ok")
            );
        }
        let ends_a_reply =
            matches!(event.body, Body::LlmReplied(_) | Body::LlmFailed(_) | Body::StepFinished(_));
        let was_streamed = ends_a_reply && self.is_mid_reply.swap(false, Ordering::Relaxed);
        if was_streamed {
            print_stderr("");
        }
        // A goal may hold a password that is recognised only once it is typed. A file can be mended then, and a terminal cannot.
        if let Body::RunStarted(started) = &event.body {
            started.goal.iter().for_each(|goal| self.log.keep(&format!("Goal: {}", indented(goal))));
        }
        let Some(line) = line_for(event, run) else { return };
        self.log.keep(&line);
        let is_shown_already = was_streamed && matches!(event.body, Body::LlmReplied(_));
        if self.is_on_the_terminal && !is_shown_already {
            print_stderr(line);
        }
    }

    fn words(&self, words: &str) {
        if self.is_on_the_terminal {
            let indent = if self.is_mid_reply.swap(true, Ordering::Relaxed) { "" } else { "  " };
            let parts: Vec<_> = words.split('\n').map(printable).collect();
            _ = write!(std::io::stderr(), "{indent}{}", parts.join("\n  "));
        }
    }
}

fn indented(text: &str) -> String {
    printable_lines(text.trim()).replace('\n', "\n  ")
}

fn line_for(event: &Event, run: &Run) -> Option<String> {
    let known = |text: &Option<String>| printable(text.as_deref().unwrap_or("")).into_owned();
    let remark = |label: &str, text: &str| {
        format!("  {} {}", style(format!("{label}:")).yellow().for_stderr(), indented(text))
    };
    let mark = |ok| if ok { style("✓").green().for_stderr() } else { style("✗").red().for_stderr() };
    Some(match &event.body {
        Body::RunStarted(started) => {
            let replaying = started.replay_of.as_ref().map(|original| {
                format!("Replaying {}", printable(original.run_id.as_ref().unwrap_or(&original.run_uid)))
            });
            let phone = started
                .device
                .as_ref()
                .map(|_| format!("Phone: {} {}", known(&started.device), known(&started.device_model)));
            let model = started.model.as_ref().map(|_| format!("Model: {}", known(&started.model)));
            [replaying, phone, model].into_iter().flatten().reduce(|all, next| format!("{all}\n{next}"))?
        }
        Body::PhaseStarted(started) => format!("[{}]", started.phase),
        Body::ScreenSeen(seen) => {
            let place = style(format!("{} {}", known(&seen.app), known(&seen.page))).dim().for_stderr();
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
            if outcome.ok && matches!(call.name.as_str(), "complete" | "checkpoint") {
                return None;
            }
            let result = style(known(&outcome.result)).dim().for_stderr();
            format!(
                "  {} {} {} {result}",
                mark(outcome.ok),
                printable(&call.name),
                printable(&args.to_string())
            )
        }
        Body::CheckpointJudged(judged) => format!(
            "  {} {}: {} {}",
            if judged.unconfirmed { style("?").yellow().for_stderr() } else { mark(judged.passed) },
            printable(&judged.checkpoint),
            known(&judged.evidence),
            style(format!("[basis: {}]", judged.basis())).dim().for_stderr()
        ),
        Body::DeviceNotice(notice) => {
            remark(notice.kind.as_str(), notice.text.as_deref().or(notice.app.as_deref()).unwrap_or(""))
        }
        Body::AgentNotice(notice) => remark(notice.kind.as_str(), &notice.text),
        _ => return None,
    })
}
