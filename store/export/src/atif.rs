//! A run as an ATIF trajectory. What the format has no field for goes in `extra`.

use std::path::Path;
use std::{fs, io};

use events::{
    AgentNoticeKind, LlmCall, Run, RunFiles, ScreenSeen, Step, Timed, Timestamp, ToolUse, Totals,
    format_with_offset,
};
use runs::OpenedRun;
use serde_json::{Value, json};

/// Nothing of 1.8 is needed, and some importers warn of it.
const VERSION: &str = "ATIF-v1.7";

/// Writes `file`, and the run's screenshots into a folder beside it. `files` are the run's own.
pub fn write_atif(opened: &OpenedRun, files: &RunFiles, file: &Path) -> io::Result<()> {
    let is_anothers = |text: Vec<u8>| {
        !serde_json::from_slice::<Value>(&text).is_ok_and(|there| there["extra"]["harmonyrun"].is_object())
    };
    if fs::read(file).is_ok_and(is_anothers) {
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, "a file that we did not export is there"));
    }
    let folder = format!("{}.images", file.file_stem().unwrap_or_default().to_string_lossy());
    fs::create_dir_all(file.with_file_name(""))?;
    let (run, writer) = (&opened.run, Writer { opened, files, file, folder });
    let first_screen = writer.screen(run.steps.first().and_then(|step| step.screen.as_ref()))?;
    let message = [vec![text_part(&task(run))], first_screen].concat();
    let mut steps = vec![
        json!({"source": "user", "timestamp": run.started_at().map(format_with_offset), "message": message}),
    ];
    steps.extend(said_by_others(&run.outside_steps));
    for (position, step) in run.steps.iter().enumerate() {
        let after =
            run.steps.get(position + 1).map_or(run.final_screen.as_ref(), |next| next.screen.as_ref());
        steps.extend(turns(run, step, writer.screen(after)?));
        steps.extend(said_by_others(step));
    }
    steps.extend(turns(run, &run.outside_steps, Vec::new()));
    for (step, id) in steps.iter_mut().zip(1..) {
        step["step_id"] = id.into();
    }
    fs::write(file, format!("{:#}\n", without_nulls(trajectory(run, steps))))
}

fn trajectory(run: &Run, steps: Vec<Value>) -> Value {
    let (started, totals) = (&run.started, run.totals());
    let producer = started.producer.as_deref().unwrap_or("harmonyrun");
    let (name, version) = producer.rsplit_once(' ').unwrap_or((producer, "unknown"));
    json!({
        "schema_version": VERSION,
        "session_id": started.run_uid,
        "agent": {"name": name, "version": version, "model_name": run.model()},
        "final_metrics": {
            "total_prompt_tokens": totals.usage.input_tokens,
            "total_completion_tokens": totals.usage.output_tokens,
            "total_cached_tokens": totals.usage.cached_tokens,
            "total_cost_usd": totals.cost_usd,
            "total_steps": steps.len(),
            "extra": {"unmetered_calls": totals.unmetered_calls},
        },
        "extra": {"harmonyrun": {
            "status": run.status(), "failure_kind": run.failure_kind(), "reason": run.reason(), "duration_ms": run.duration_ms(),
            "device": started.device, "device_model": started.device_model, "app": run.app(), "app_version": run.app_version(),
            "case": started.case, "labels": started.labels,
        }},
        "steps": steps,
    })
}

/// A tool's arguments are the model's own, and stay as they are.
fn without_nulls(mut value: Value) -> Value {
    match &mut value {
        Value::Array(items) => items.iter_mut().for_each(|item| *item = without_nulls(item.take())),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            let ours = fields.iter_mut().filter(|(key, _)| *key != "arguments");
            ours.for_each(|(_, field)| *field = without_nulls(field.take()));
        }
        _ => {}
    }
    value
}

fn task(run: &Run) -> String {
    let of_case =
        run.started.case.iter().flat_map(|case| [&case.preconditions, &case.steps, &case.expected_result]);
    [&run.started.goal]
        .into_iter()
        .chain(of_case)
        .filter_map(Option::as_deref)
        .collect::<Vec<_>>()
        .join("\n\n")
}

/// What the user and the system said in a run that came from ATIF.
fn said_by_others(step: &Step) -> impl Iterator<Item = Value> {
    let notices = step
        .agent_notices
        .iter()
        .map(|notice| &notice.what)
        .filter(|notice| [AgentNoticeKind::User, AgentNoticeKind::System].contains(&notice.kind));
    notices.map(|notice| json!({"source": notice.kind, "message": notice.text}))
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

struct Writer<'a> {
    opened: &'a OpenedRun,
    files: &'a RunFiles,
    file: &'a Path,
    folder: String,
}

impl Writer<'_> {
    fn screen(&self, seen: Option<&Timed<ScreenSeen>>) -> io::Result<Vec<Value>> {
        let Some(seen) = seen else { return Ok(Vec::new()) };
        let text = self.opened.screen(seen).and_then(|screen| screen.text.as_deref());
        let mut parts = Vec::from_iter(text.map(text_part));
        let name = seen.what.screenshot.as_deref().unwrap_or("");
        let ending = name.rsplit('.').next().unwrap_or("").to_lowercase().replace("jpg", "jpeg");
        if ["jpeg", "png", "webp", "gif"].contains(&ending.as_str())
            && let Ok(image) = self.files.read(name)
        {
            let path = format!("{}/{:05}.{ending}", self.folder, seen.seq);
            fs::create_dir_all(self.file.with_file_name(&self.folder))?;
            fs::write(self.file.with_file_name("").join(&path), image)?;
            parts.push(
                json!({"type": "image", "source": {"media_type": format!("image/{ending}"), "path": path}}),
            );
        }
        Ok(parts)
    }
}

/// One for each model call of `step`, with its retries. The last observes the screen that followed.
fn turns(run: &Run, step: &Step, screen_after: Vec<Value>) -> Vec<Value> {
    let mut calls: Vec<_> = step.llm_calls.chunk_by(|left, right| left.call_id == right.call_id).collect();
    if calls.is_empty() && (step.number > 0 || !step.tools.is_empty()) {
        calls.push(&[]);
    }
    let caller_of = |tool: &ToolUse| {
        let asked = |attempts: &&[LlmCall]| {
            attempts.iter().any(|call| Some(&call.call_id) == tool.call.parent.as_ref())
        };
        calls.iter().position(asked).unwrap_or(calls.len() - 1)
    };
    let turn_at = |(position, attempts): (usize, &&[LlmCall])| {
        let tools: Vec<_> = step.tools.iter().filter(|tool| caller_of(tool) == position).collect();
        let observed = step
            .agent_notices
            .iter()
            .filter(|notice| notice.what.kind == AgentNoticeKind::Observation)
            .map(|notice| json!(notice.what.text));
        let toasts = step.device_notices.iter().map(|notice| {
            json!(format!("{}: {}", notice.what.kind, notice.what.text.as_deref().unwrap_or("")))
        });
        let seen = observed.chain(toasts).chain((!screen_after.is_empty()).then(|| json!(screen_after)));
        let seen =
            seen.filter(|_| position + 1 == calls.len()).map(|content| json!({"content": content})).collect();
        turn(
            step,
            attempts,
            &tools,
            seen,
            run.known_time(attempts.first().map_or(step.started_at, |call| call.started_at)),
        )
    };
    calls.iter().enumerate().map(turn_at).collect()
}

fn turn(
    step: &Step,
    attempts: &[LlmCall],
    tools: &[&ToolUse],
    seen: Vec<Value>,
    time: Option<Timestamp>,
) -> Value {
    let (last, Totals { usage, cost_usd, llm_calls, .. }) = (attempts.last(), Totals::of(attempts));
    let reply = last.and_then(|call| call.reply.as_ref());
    let calls = tools.iter().map(|tool| {
        let arguments = tool.call.args.to_value();
        let arguments = if arguments.is_object() { arguments } else { json!({"unparsed": arguments}) };
        json!({"tool_call_id": tool.call.call_id, "function_name": tool.call.name, "arguments": arguments})
    });
    let outcomes = tools.iter().filter_map(|tool| tool.outcome.as_ref()).map(|outcome| {
        json!({"source_call_id": outcome.call_id, "content": outcome.result, "extra": {"ok": outcome.ok, "duration_ms": outcome.duration_ms}})
    });
    let results: Vec<_> = outcomes.chain(seen).collect();
    let metrics = json!({
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "cached_tokens": usage.cached_tokens,
        "cost_usd": cost_usd,
        "extra": {"cache_creation_input_tokens": usage.cache_write_tokens, "reasoning_tokens": usage.reasoning_tokens},
    });
    json!({
        "source": "agent",
        "timestamp": time.map(format_with_offset),
        "model_name": last.map(|call| &call.model),
        "message": reply.and_then(|reply| reply.text.as_deref()).unwrap_or(""),
        "reasoning_content": reply.map(|reply| &reply.reasoning),
        "tool_calls": (!tools.is_empty()).then(|| calls.collect::<Value>()),
        "observation": (!results.is_empty()).then(|| json!({"results": results})),
        "metrics": attempts.iter().any(|call| call.usage().is_reported()).then_some(metrics),
        "llm_call_count": llm_calls.max(attempts.len() as u64),
        "extra": {
            "step": Some(step.number).filter(|number| *number > 0),
            "phase": step.phase,
            "failed_attempts": Some(attempts.iter().filter(|call| call.answered == 0).count()).filter(|count| *count > 0),
            "role": last.map(|call| &call.role),
            "duration_ms": last.map(LlmCall::duration_ms),
            "error": last.and_then(|call| call.failure.as_ref()).map(|failure| &failure.error),
        },
    })
}
