//! Creates test runs in format 2, using the product's own log writer.

use std::path::Path;

use chrono::{DateTime, TimeDelta, Utc};
use events::{
    Body, LlmReplied, LlmRequested, LogWriter, Redactor, RunFinished, RunStarted, Status, StepFinished,
    StepStarted, Usage,
};

use serde_json::{Value, json};

use super::{files_under, read, write};

pub fn begin(dir: &Path, started: RunStarted) -> LogWriter {
    let mut log = LogWriter::open(&dir.join("trace.jsonl"), Redactor::default()).unwrap();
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

/// Writes a passed run that has one step.
pub fn passed(dir: &Path, goal: &str, input_tokens: u64) {
    let mut log = begin(dir, with_goal(goal));
    step(&mut log, 1, input_tokens, None);
    finish(log, Status::Passed);
}

/// Moves the recorded times of a run or a suite run, and leaves its folder's name as it is.
pub fn shift(dir: &Path, by: TimeDelta) {
    for log in files_under(dir).iter().filter(|file| file.extension().is_some_and(|ending| ending == "jsonl"))
    {
        let shifted = |line: &str| {
            let mut event: Value = serde_json::from_str(line).unwrap();
            event["ts"] = json!(serde_json::from_value::<DateTime<Utc>>(event["ts"].take()).unwrap() + by);
            format!("{event}\n")
        };
        write(log, read(log).lines().map(shifted).collect::<String>());
    }
}
