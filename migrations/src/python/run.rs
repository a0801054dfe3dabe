//! Imports a run or a case. Its trace gives the steps, and its other files give the first and the last event.

use events::{
    Body, Case, Event, Json, Origin, Problem, RunFiles, RunStarted, TRACE_LOG, Timestamp, Usage,
    UsageAdjusted,
};
use serde_json::json;
use serde_json_borrow::{OwnedValue, Value};
use sha2::{Digest, Sha256};

use super::device_ops::PhoneFacts;
use super::line::{SplitTrace, TraceLine};
use super::side_file::{existing, items, or_null, read_object, text};
use super::trace::{TraceTranslator, TranslatedTrace};
use super::verdict::{VerdictSources, find_verdict};
use super::{FORMAT, SuiteFiles, folder_name, from_unix, is_recent};
use crate::{ImportedRun, META_FILE};

pub(super) fn import_run(files: &RunFiles, trace: &str, suite: Option<&SuiteFiles>) -> ImportedRun {
    let mut problems = Vec::new();
    let folder = folder_name(files.dir());
    let stored_meta = read_object(files, META_FILE, &mut problems);
    let meta_is_missing = stored_meta.is_none() && problems.is_empty();
    let meta = or_null(&stored_meta);
    let finished_row = suite.and_then(|suite| suite.finished_row(&folder));
    let row = finished_row.or_else(|| suite?.planned_row(&folder)).unwrap_or(&Value::Null);

    let trace = SplitTrace::new(trace);
    let lines = trace.parse_lines(&mut problems);
    if lines.is_empty() && stored_meta.is_some() {
        problems.push(Problem::in_file(TRACE_LOG, "has no events, so the steps are unknown"));
    }
    if let Some(version) = meta.get("schema_version").as_str().filter(|version| !version.starts_with("1.")) {
        problems
            .push(Problem::in_file(META_FILE, format!("is of version {version}, and was read as version 1")));
    }
    let run_uid = run_uid(&folder, &lines);
    let meta_time = |key: &str| meta.get("timestamps").get(key).as_f64().and_then(from_unix);
    let first_time = lines.iter().filter_map(|line| line.time).chain(meta_time("started_at_unix")).min();
    let started_at = first_time.unwrap_or_else(|| modified_at(files));
    let serial = [
        meta.get("device").get("serial"),
        meta.get("run").get("device_serial"),
        finished_row.unwrap_or(&Value::Null).get("device_serial"),
    ];
    let phone = PhoneFacts::new(serial.into_iter().find_map(text), &lines);
    let has_outcome = meta.get("outcome").is_object() || finished_row.is_some();
    // Outside a suite, `meta.json` names client classes instead of models.
    let models = if meta.get("test_case_id").is_string() { meta.get("models") } else { &Value::Null };
    let TranslatedTrace { mut events, screens, phone, ending } =
        TraceTranslator::new(files, models, phone, started_at, &mut problems).translate(lines, has_outcome);

    let case = case_of(meta, row, &folder, suite);
    let started = RunStarted {
        run_uid,
        origin: if case.is_some() { Origin::Test } else { Origin::Run },
        goal: [meta.get("user_instruction"), meta.get("test_case_title"), row.get("title")]
            .into_iter()
            .find_map(text)
            .or_else(|| goal_from_console(files)),
        device: phone.serial,
        device_model: phone.model,
        app: text(meta.get("app_package")).or_else(|| suite?.app()),
        model: text(models.get("fast_agent")),
        producer: text(meta.get("harmonyrun_version"))
            .map(|version| format!("harmonyrun (Python) {version}")),
        config: existing(meta, "run").map(Json::of),
        case,
        ..RunStarted::default()
    };
    let extra =
        stored_meta.as_ref().map(|meta| Json::of(&std::collections::BTreeMap::from([("meta", meta)])));
    events.insert(
        0,
        Event { seq: 0, ts: started_at, step: None, body: Body::RunStarted(Box::new(started)), extra },
    );

    let last_time =
        events.iter().map(|event| event.ts).chain(meta_time("finished_at_unix")).max().unwrap_or(started_at);
    let finished = find_verdict(&VerdictSources {
        meta: stored_meta.as_ref().map(OwnedValue::get_value),
        row: finished_row,
        events: &events,
        ending: &ending,
    });
    let is_live = stored_meta.is_none() && !suite.is_some_and(SuiteFiles::has_ended) && is_recent(last_time);
    if meta_is_missing && finished.is_some() && !is_live {
        problems.push(Problem::in_file(
            META_FILE,
            "is missing; the verdict and the totals come from the other files",
        ));
    }
    let adjustment = usage_missing_from_trace(meta.get("llm_usage"), &events);
    let mut add =
        |body, extra| events.push(Event { seq: events.len() as u64, ts: last_time, step: None, body, extra });
    if let Some(adjustment) = adjustment {
        add(Body::UsageAdjusted(adjustment), None);
    }
    if let Some(finished) = finished {
        let row_facts = finished_row
            .map(|row| json!({"duration_seconds": row.get("duration_seconds"), "error": row.get("error")}));
        add(Body::RunFinished(finished), row_facts.map(Json::from));
    }
    ImportedRun { format: FORMAT, events, screens, problems, is_live }
}

/// Derives an id that stays the same when the run's folder is moved, and while its trace grows.
fn run_uid(folder: &str, lines: &[TraceLine]) -> String {
    let first_timed = lines.iter().find(|line| line.time.is_some()).map_or("", |line| line.text);
    hex::encode(
        &Sha256::new().chain_update(folder).chain_update("\n").chain_update(first_timed).finalize()[..16],
    )
}

fn modified_at(files: &RunFiles) -> Timestamp {
    let modified = files.dir().join(TRACE_LOG).metadata().and_then(|metadata| metadata.modified());
    modified.map(Timestamp::from).unwrap_or_default()
}

fn case_of(meta: &Value, row: &Value, folder: &str, suite: Option<&SuiteFiles>) -> Option<Case> {
    let either = |in_meta: &str, in_row: &str| text(meta.get(in_meta)).or_else(|| text(row.get(in_row)));
    let case_id =
        either("test_case_id", "id").or_else(|| suite.map(|_| SuiteFiles::case_name(folder).to_owned()))?;
    Some(Case {
        suite_id: suite.map(|suite| suite.id.clone()),
        case_id,
        level: either("test_level", "level"),
        repeat: None,
        attempt: None,
        for_device: None,
        preconditions: either("preconditions", "preconditions"),
        steps: either("test_steps", "test_steps"),
        expected_result: either("expected_result", "expected_result"),
        postconditions: either("postconditions", "postconditions"),
        verify: [meta.get("verify"), row.get("verify")]
            .into_iter()
            .find(|verify| !items(verify).is_empty())
            .map(Json::of),
    })
}

/// Reads the goal, which may have several lines, from the beginning of `console.log`.
fn goal_from_console(files: &RunFiles) -> Option<String> {
    let console = files.read_text("console.log").ok()?;
    let mut lines = console.lines().skip_while(|line| line.trim().is_empty());
    let (_, first) = lines.next()?.split_once("Starting: ")?;
    let rest: Vec<_> = lines.take(200).collect();
    let goal_lines = rest.iter().position(|line| line.contains("Agent mode:")).unwrap_or(0);
    Some([&[first], &rest[..goal_lines]].concat().join("\n"))
}

/// Returns the usage that only `meta.json` counts. When the manager asks the model again, the trace gets no
/// line.
fn usage_missing_from_trace(summary: &Value, events: &[Event]) -> Option<UsageAdjusted> {
    let mut calls = 0;
    let mut traced = Usage::default();
    let mut had_manager = false;
    for event in events {
        match &event.body {
            Body::LlmReplied(reply) => {
                calls += 1;
                traced = traced.plus(reply.usage);
            }
            Body::LlmRequested(request) => had_manager |= request.role.as_deref() == Some("manager"),
            _ => {}
        }
    }
    let missing =
        |key: &str, traced: Option<u64>| Some(summary.get(key).as_u64()?.saturating_sub(traced.unwrap_or(0)));
    let usage = Usage {
        input_tokens: missing("prompt_tokens", traced.input_tokens),
        output_tokens: missing("completion_tokens", traced.output_tokens),
        cached_tokens: missing("cache_read_tokens", traced.cached_tokens),
        cache_write_tokens: missing("cache_creation_tokens", traced.cache_write_tokens),
        reasoning_tokens: None,
    };
    // The summary has 0 for a count that was never reported.
    let has_tokens = usage.input_tokens > Some(0) || usage.output_tokens > Some(0);
    let calls = u32::try_from(missing("model_interactions", Some(calls))?).ok()?;
    let role = had_manager.then(|| "manager".to_owned());
    (calls > 0 || has_tokens).then_some(UsageAdjusted {
        calls,
        role,
        usage: if has_tokens { usage } else { Usage::default() },
    })
}
