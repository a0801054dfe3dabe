//! The contents of `meta.json` and of the files in `log/`. They have the Python tool's fields, because people's
//! scripts read those.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use events::{Body, Event, Run, Status, Timestamp, format_with_offset};
use runs::layout::RAW_SCREENS_FOLDER;
use serde_json::{Value, json};

use crate::ModelRole;

/// Returns the contents of `meta.json` for the finished `run`, whose folder is `dir`.
pub(super) fn meta(run: &Run, dir: &Path) -> Value {
    let started = &run.started;
    let config = started.config.as_ref().map(events::Json::to_value).unwrap_or_default();
    let screens: Vec<_> = run
        .steps
        .iter()
        .filter_map(|step| step.screen.as_ref())
        .chain(&run.final_screen)
        .map(|screen| &screen.value)
        .collect();
    let screenshots = screens.iter().filter(|screen| screen.screenshot.is_some()).count();
    let apps: BTreeSet<_> = screens.iter().filter_map(|screen| screen.app.as_ref()).collect();
    let pages: BTreeSet<_> = screens.iter().filter_map(|screen| screen.page.as_ref()).collect();
    let final_app = screens.last().map(|screen| &screen.app);
    let final_page = screens.last().map(|screen| &screen.page);
    let unix = |time: Option<Timestamp>| time.map(|time| time.timestamp_micros() as f64 / 1e6);
    let model_of = |role: ModelRole| {
        run.steps_with_outside()
            .flat_map(|step| &step.llm_calls)
            .find(|call| call.role.as_deref() == Some(role.as_str()))
            .map(|call| &call.model)
    };
    let roles = [ModelRole::FastAgent, ModelRole::Manager, ModelRole::Executor, ModelRole::StructuredOutput];
    let mut meta = json!({
        "schema_version": "1.0",
        "harmonyrun_version": env!("CARGO_PKG_VERSION"),
        "user_instruction": started.goal,
        "trace_folder": dir.file_name().map(|name| name.to_string_lossy()),
        "timestamps": {
            "started_at_unix": unix(run.started_at()),
            "finished_at_unix": unix(run.last_event_at()),
            "started_at_iso_utc": run.started_at().map(format_with_offset),
            "finished_at_iso_utc": run.last_event_at().map(format_with_offset),
            "duration_wall_seconds": run.duration_ms().map(|millis| millis.round() / 1000.0),
        },
        "run": {
            "reasoning_mode": config["agent"]["reasoning"], "platform": "harmony", "runtype": "cli", "user_id": null,
            "save_traces": config["logging"]["save_trajectory"], "traces_path": config["logging"]["trajectory_path"],
            "max_steps": config["agent"]["max_steps"], "device_serial": started.device,
        },
        "outcome": {
            "success": run.status() == Status::Passed, "reason": run.reason(), "step_number": run.steps.len(),
            "status": run.status(), "failure_kind": run.failure_kind(),
        },
        "llm_usage": usage(run),
        "interactions": {"screenshot_frames": screenshots, "device_state_snapshots": screens.len(), "executor_actions_recorded": run.tool_calls()},
        "device_exploration": {
            "visited_packages_count": apps.len(), "visited_activities_count": pages.len(), "visited_packages": apps, "visited_activities": pages,
            "final_package": final_app, "final_activity": final_page,
        },
        "trace_artifacts": {
            "screenshots": screenshots, "device_state": screens.len(), "events_file": events::TRACE_LOG, "has_uitest_raw": dir.join(RAW_SCREENS_FOLDER).is_dir(),
        },
        "models": BTreeMap::from(roles.map(|role| (role.as_str(), model_of(role)))),
        "output_model": null,
        "output": run.finished.as_ref().map(|finished| &finished.output),
        "environment": {"os": std::env::consts::OS, "machine": std::env::consts::ARCH},
        "device": {"serial": started.device, "platform": "harmony", "model": started.device_model, "final_package": final_app, "final_activity": final_page},
        "failures": failures(run),
        "device_ops_summary": device_ops(run),
        "app_version": run.app_version(),
        "labels": started.labels,
    });
    if let (Some(case), Value::Object(fields)) = (&started.case, &mut meta) {
        let case_fields = [
            ("schema_version", json!("1.1")),
            ("test_case_id", json!(case.case_id)),
            ("test_case_title", json!(started.goal)),
            ("test_level", json!(case.level)),
            ("app_package", json!(started.app)),
            ("agent_goal", json!(case.steps)),
            ("preconditions", json!(case.preconditions)),
            ("test_steps", json!(case.steps)),
            ("expected_result", json!(case.expected_result)),
            ("postconditions", json!(case.postconditions)),
            ("verify", case.verify.as_ref().map_or(json!([]), events::Json::to_value)),
        ];
        fields.extend(case_fields.map(|(key, value)| (key.to_owned(), value)));
    }
    meta
}

fn usage(run: &Run) -> Value {
    let totals = run.totals();
    let input = totals.usage.input_tokens;
    let cached = totals.usage.cached_tokens;
    json!({
        "prompt_tokens": input,
        "completion_tokens": totals.usage.output_tokens,
        "total_tokens": totals.tokens(),
        "model_interactions": totals.llm_calls,
        "cache_read_tokens": cached,
        "cache_creation_tokens": totals.usage.cache_write_tokens,
        "fresh_input_tokens": input.zip(cached).map(|(input, cached)| input.saturating_sub(cached)),
        "cache_hit_ratio": input.zip(cached).map(|(input, cached)| (cached as f64 / input as f64 * 1e4).round() / 1e4),
        "unmetered_calls": totals.unmetered_calls,
        "cost_usd": totals.cost_usd,
    })
}

fn failures(run: &Run) -> Value {
    let mut entries = Vec::new();
    let mut by_where = BTreeMap::new();
    for step in run.steps_with_outside() {
        let model_errors =
            step.llm_calls.iter().filter_map(|call| Some(("model", &call.failure.as_ref()?.error)));
        let device_errors =
            step.device_ops.iter().filter_map(|op| Some(("device", op.value.error.as_ref()?)));
        let step_index = if step.number > 0 { Some(step.number) } else { None };
        for (source, message) in model_errors.chain(device_errors) {
            *by_where.entry(source).or_insert(0) += 1;
            entries.push(json!({"where": source, "message": message, "step_index": step_index}));
        }
    }
    json!({"count": entries.len(), "by_where": by_where, "by_exception_type": {}, "entries": entries})
}

fn device_ops(run: &Run) -> Value {
    let ops: Vec<_> =
        run.steps_with_outside().flat_map(|step| &step.device_ops).map(|op| &op.value).collect();
    let mut by_op = BTreeMap::new();
    for op in &ops {
        *by_op.entry(&op.op).or_insert(0) += 1;
    }
    json!({
        "total": ops.len(),
        "failures": ops.iter().filter(|op| !op.ok).count(),
        "readonly": ops.len() - run.device_actions(),
        "mutating": run.device_actions(),
        "total_duration_ms": ops.iter().filter_map(|op| op.duration_ms).sum::<f64>().round(),
        "by_op": by_op,
    })
}

/// Returns the request and the response of the model call that `event` ends, or `None` if it ends none.
pub(super) fn call_log(event: &Event, run: &Run) -> Option<Value> {
    if !matches!(event.body, Body::LlmReplied(_) | Body::LlmFailed(_)) {
        return None;
    }
    let call = event.step.map_or(Some(&run.outside_steps), |number| run.step(number))?.llm_calls.last()?;
    let messages: Vec<_> = call
        .prompt
        .iter()
        .map(|block| json!({"role": block.role, "kind": block.kind, "content": block.text}))
        .collect();
    Some(json!({
        "schema_version": "1.0",
        "kind": "chat",
        "timestamp_iso_utc": format_with_offset(event.ts),
        "attempt": call.failure.as_ref().and_then(|failure| failure.attempt),
        "llm": {"class_name": call.provider, "model": call.model},
        "request": {"messages": messages},
        "response": call.reply.as_ref().map(|reply| json!({"role": "ai", "content": reply.text, "tool_calls": reply.tool_calls, "usage_metadata": reply.usage})),
        "error": call.failure.as_ref().map(|failure| &failure.error),
    }))
}
