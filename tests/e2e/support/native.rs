//! Runs in format 2, written with the product's own writer.

use std::path::Path;

use events::{
    Body, LlmReplied, LlmRequested, LogWriter, Mask, RunFinished, RunStarted, Status, StepFinished,
    StepStarted, Usage,
};

pub fn begin(dir: &Path, started: RunStarted) -> LogWriter {
    let mut log = LogWriter::open(&dir.join("trace.jsonl"), Mask::default()).unwrap();
    log.append(None, Body::RunStarted(Box::new(started))).unwrap();
    log
}

pub fn with_goal(goal: &str) -> RunStarted {
    RunStarted { run_uid: format!("uid of {goal}"), goal: Some(goal.to_owned()), ..RunStarted::default() }
}

pub fn step(log: &mut LogWriter, number: u32, input_tokens: u64, cost_usd: Option<f64>) {
    let call_id = format!("c{number}");
    let request =
        LlmRequested { call_id: call_id.clone(), model: Some("m-1".into()), ..LlmRequested::default() };
    let usage = Usage { input_tokens: Some(input_tokens), output_tokens: Some(1), ..Usage::default() };
    let reply = LlmReplied { call_id, usage, cost_usd, ..LlmReplied::default() };
    let bodies = [
        Body::StepStarted(StepStarted::default()),
        Body::LlmRequested(request),
        Body::LlmReplied(Box::new(reply)),
        Body::StepFinished(StepFinished::default()),
    ];
    bodies.into_iter().for_each(|body| _ = log.append(Some(number), body).unwrap());
}

pub fn finish(mut log: LogWriter, status: Status) {
    log.append(None, Body::RunFinished(RunFinished::new(status, None))).unwrap();
}

/// A passed run of one step.
pub fn passed(dir: &Path, goal: &str, input_tokens: u64) {
    let mut log = begin(dir, with_goal(goal));
    step(&mut log, 1, input_tokens, None);
    finish(log, Status::Passed);
}
