//! Converts one run to an ATIF trajectory. Facts that ATIF has no field for go in its `extra` objects.

use std::path::Path;
use std::{fs, io};

use events::{
    AgentNoticeKind, LlmCall, Run, RunFiles, ScreenSeen, Step, Timed, ToolUse, Totals, format_with_offset,
};
use runs::OpenedRun;
use serde_json::{Value, json};

/// We need nothing from version 1.8, and some importers warn about it.
const SCHEMA_VERSION: &str = "ATIF-v1.7";

/// Writes the trajectory to `path`, and copies the screenshots from `files` to a folder beside it.
///
/// An existing file is replaced only if we exported it.
pub(super) fn write(opened: &OpenedRun, files: &RunFiles, path: &Path) -> io::Result<()> {
    if fs::read(path).is_ok_and(|existing| !is_our_export(&existing)) {
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, "a file that we did not export is there"));
    }
    let output_dir = path.with_file_name("");
    fs::create_dir_all(&output_dir)?;
    let image_folder = format!("{}.images", path.file_stem().unwrap_or_default().to_string_lossy());
    let screens = ScreenWriter { opened, files, output_dir: &output_dir, image_folder };
    let run = &opened.run;

    let mut message = vec![text_part(&task_text(run))];
    message.extend(screens.write(run.steps.first().and_then(|step| step.screen.as_ref()))?);
    let mut steps = vec![
        json!({"source": "user", "timestamp": run.started_at().map(format_with_offset), "message": message}),
    ];
    steps.extend(user_and_system_steps(&run.outside_steps));
    for (position, step) in run.steps.iter().enumerate() {
        let screen_after = match run.steps.get(position + 1) {
            Some(next) => &next.screen,
            None => &run.final_screen,
        };
        steps.extend(agent_steps(run, step, screens.write(screen_after.as_ref())?));
        steps.extend(user_and_system_steps(step));
    }
    steps.extend(agent_steps(run, &run.outside_steps, Vec::new()));
    for (step, id) in steps.iter_mut().zip(1..) {
        step["step_id"] = id.into();
    }

    let mut trajectory = to_trajectory(run, steps);
    remove_nulls(&mut trajectory);
    fs::write(path, format!("{trajectory:#}\n"))
}

fn is_our_export(file: &[u8]) -> bool {
    serde_json::from_slice::<Value>(file).is_ok_and(|json| json["extra"]["harmonyrun"].is_object())
}

fn to_trajectory(run: &Run, steps: Vec<Value>) -> Value {
    let started = &run.started;
    let totals = run.totals();
    let producer = started.producer.as_deref().unwrap_or("harmonyrun");
    let (name, version) = producer.rsplit_once(' ').unwrap_or((producer, "unknown"));
    json!({
        "schema_version": SCHEMA_VERSION,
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
            "status": run.status(),
            "failure_kind": run.failure_kind(),
            "reason": run.reason(),
            "duration_ms": run.duration_ms(),
            "device": started.device,
            "device_model": started.device_model,
            "app": run.app(),
            "app_version": run.app_version(),
            "case": started.case,
            "labels": started.labels,
        }},
        "steps": steps,
    })
}

/// Removes null fields at every depth, except inside a tool's arguments, which stay as the model wrote them.
fn remove_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                remove_nulls(item);
            }
        }
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for (key, field) in fields {
                if key != "arguments" {
                    remove_nulls(field);
                }
            }
        }
        _ => {}
    }
}

/// Returns the goal, followed by the texts of the test case if the run has one.
fn task_text(run: &Run) -> String {
    let mut texts = vec![&run.started.goal];
    if let Some(case) = &run.started.case {
        texts.extend([&case.preconditions, &case.steps, &case.expected_result]);
    }
    texts.into_iter().filter_map(Option::as_deref).collect::<Vec<_>>().join("\n\n")
}

/// Returns the messages of the user and the system. Only a run that was imported from ATIF has them.
fn user_and_system_steps(step: &Step) -> impl Iterator<Item = Value> {
    step.agent_notices
        .iter()
        .map(|notice| &notice.value)
        .filter(|notice| [AgentNoticeKind::User, AgentNoticeKind::System].contains(&notice.kind))
        .map(|notice| json!({"source": notice.kind, "message": notice.text}))
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

struct ScreenWriter<'a> {
    opened: &'a OpenedRun,
    files: &'a RunFiles,
    output_dir: &'a Path,
    /// The name of the folder in `output_dir` that gets the screenshots.
    image_folder: String,
}

impl ScreenWriter<'_> {
    /// Copies the screen's screenshot, and returns the content parts for its text and its image.
    fn write(&self, seen: Option<&Timed<ScreenSeen>>) -> io::Result<Vec<Value>> {
        let mut parts = Vec::new();
        let Some(seen) = seen else { return Ok(parts) };
        if let Some(text) = self.opened.screen(seen).and_then(|screen| screen.text.as_deref()) {
            parts.push(text_part(text));
        }
        let name = seen.value.screenshot.as_deref().unwrap_or("");
        let format = name.rsplit('.').next().unwrap_or("").to_lowercase().replace("jpg", "jpeg");
        if ["jpeg", "png", "webp", "gif"].contains(&format.as_str())
            && let Ok(image) = self.files.read(name)
        {
            let path = format!("{}/{:05}.{format}", self.image_folder, seen.seq);
            fs::create_dir_all(self.output_dir.join(&self.image_folder))?;
            fs::write(self.output_dir.join(&path), image)?;
            parts.push(
                json!({"type": "image", "source": {"media_type": format!("image/{format}"), "path": path}}),
            );
        }
        Ok(parts)
    }
}

/// Returns one ATIF step for each model call in `step`. The last one also has the step's observations.
fn agent_steps(run: &Run, step: &Step, screen_after: Vec<Value>) -> Vec<Value> {
    // The retries of a call have the same id, and belong to the same ATIF step.
    let mut calls: Vec<_> = step.llm_calls.chunk_by(|left, right| left.call_id == right.call_id).collect();
    if calls.is_empty() {
        if step.number == 0 && step.tools.is_empty() {
            return Vec::new();
        }
        calls.push(&[]);
    }
    let last = calls.len() - 1;
    let caller_position = |tool: &ToolUse| {
        let is_caller = |call: &LlmCall| Some(&call.call_id) == tool.call.parent.as_ref();
        calls.iter().position(|attempts| attempts.iter().any(is_caller)).unwrap_or(last)
    };
    let mut steps = Vec::new();
    for (position, attempts) in calls.iter().enumerate() {
        let tools: Vec<_> = step.tools.iter().filter(|tool| caller_position(tool) == position).collect();
        let mut results = tool_results(&tools);
        if position == last {
            results.extend(observations(step, &screen_after));
        }
        steps.push(agent_step(run, step, attempts, &tools, results));
    }
    steps
}

fn tool_results(tools: &[&ToolUse]) -> Vec<Value> {
    let outcomes = tools.iter().filter_map(|tool| tool.outcome.as_ref());
    outcomes
        .map(|outcome| {
            json!({
                "source_call_id": outcome.call_id,
                "content": outcome.result,
                "extra": {"ok": outcome.ok, "duration_ms": outcome.duration_ms},
            })
        })
        .collect()
}

/// Returns what the agent saw after the step, apart from the results of its tools.
fn observations(step: &Step, screen_after: &[Value]) -> Vec<Value> {
    let mut observations = Vec::new();
    for notice in &step.agent_notices {
        if notice.value.kind == AgentNoticeKind::Observation {
            observations.push(json!({"content": notice.value.text}));
        }
    }
    for notice in &step.device_notices {
        let text = notice.value.text.as_deref().unwrap_or("");
        observations.push(json!({"content": format!("{}: {text}", notice.value.kind)}));
    }
    if !screen_after.is_empty() {
        observations.push(json!({"content": screen_after}));
    }
    observations
}

fn to_tool_call(tool: &ToolUse) -> Value {
    let arguments = tool.call.args.to_value();
    let arguments = if arguments.is_object() { arguments } else { json!({"unparsed": arguments}) };
    json!({"tool_call_id": tool.call.call_id, "function_name": tool.call.name, "arguments": arguments})
}

/// Returns the ATIF step for the `attempts` at one model call. Its null fields are removed later.
fn agent_step(
    run: &Run,
    step: &Step,
    attempts: &[LlmCall],
    tools: &[&ToolUse],
    results: Vec<Value>,
) -> Value {
    let last = attempts.last();
    let reply = last.and_then(|call| call.reply.as_ref());
    let started_at = run.known_time(attempts.first().map_or(step.started_at, |call| call.started_at));
    let failed_attempts = attempts.iter().filter(|call| call.answered == 0).count();
    let tool_calls: Vec<_> = tools.iter().map(|tool| to_tool_call(tool)).collect();
    let has_usage = attempts.iter().any(|call| call.usage().is_reported());
    let Totals { usage, cost_usd, llm_calls, .. } = Totals::of(attempts);
    let metrics = json!({
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "cached_tokens": usage.cached_tokens,
        "cost_usd": cost_usd,
        "extra": {
            "cache_creation_input_tokens": usage.cache_write_tokens,
            "reasoning_tokens": usage.reasoning_tokens,
        },
    });
    json!({
        "source": "agent",
        "timestamp": started_at.map(format_with_offset),
        "model_name": last.map(|call| &call.model),
        "message": reply.and_then(|reply| reply.text.as_deref()).unwrap_or(""),
        "reasoning_content": reply.map(|reply| &reply.reasoning),
        "tool_calls": if tool_calls.is_empty() { None } else { Some(tool_calls) },
        "observation": if results.is_empty() { None } else { Some(json!({"results": results})) },
        "metrics": if has_usage { Some(metrics) } else { None },
        "llm_call_count": llm_calls.max(attempts.len() as u64),
        "extra": {
            "step": if step.number > 0 { Some(step.number) } else { None },
            "phase": step.phase,
            "failed_attempts": if failed_attempts > 0 { Some(failed_attempts) } else { None },
            "role": last.map(|call| &call.role),
            "duration_ms": last.map(LlmCall::duration_ms),
            "error": last.and_then(|call| call.failure.as_ref()).map(|failure| &failure.error),
        },
    })
}
