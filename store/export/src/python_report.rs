//! A suite run's `report.json` and `meta.json`, with the Python tool's fields and a few more.

use std::path::Path;

use events::{CaseResult, PhaseName, Status, SuiteRun, SuiteStatus, format_with_offset};
use serde_json::{Value, json};

/// `dir` is the suite run's folder, in full.
pub fn report_json(suite: &SuiteRun, dir: &Path) -> Value {
    json!({
        "schema_version": "1.0",
        "batch_name": suite.started.name,
        "suite_id": suite.started.suite_id,
        "app_package": suite.started.app,
        "status": status(suite),
        "summary": summary(suite),
        "timing": timing(suite),
        "devices_used": suite.started.devices,
        "labels": suite.started.labels,
        "usage": suite.totals,
        "results": suite.results.iter().map(|result| row(result, dir)).collect::<Value>(),
    })
}

pub fn suite_meta_json(suite: &SuiteRun, dir: &Path) -> Value {
    let case = |result: &CaseResult| {
        let row = row(result, dir);
        json!({
            "test_case_id": row["id"], "test_case_title": row["title"], "test_level": row["level"],
            "success": row["success"], "skipped": row["skipped"], "trajectory_path": row["trajectory_path"],
        })
    };
    let mut meta = json!({
        "schema_version": "1.1",
        "type": "test",
        "status": status(suite),
        "suite_id": suite.started.suite_id,
        "app_package": suite.started.app,
        "batch_name": suite.started.name,
        "devices_used": suite.started.devices,
        "started_at": suite.started_at.map(format_with_offset),
        "finished_at": timing(suite)["finished_at"],
        "aborted_reason": suite.finished.as_ref().map(|finished| &finished.reason),
        "summary": summary(suite),
        "timing": timing(suite),
    });
    let list = if suite.status == SuiteStatus::Completed { "case_trajectories" } else { "planned_cases" };
    meta[list] = suite.results.iter().map(case).collect();
    meta
}

fn status(suite: &SuiteRun) -> &'static str {
    if suite.status == SuiteStatus::Interrupted { "aborted" } else { suite.status.as_str() }
}

fn summary(suite: &SuiteRun) -> Value {
    json!({
        "total": suite.results.len(),
        "passed": suite.count(Status::Passed),
        "failed": suite.count(Status::Failed),
        "errors": suite.count(Status::Error),
        "skipped": suite.count(Status::Skipped),
        "pass_rate": suite.pass_rate().map(|rate| (rate * 1e4).round() / 100.0),
        "flaky": suite.flaky(),
        "interrupted": suite.count(Status::Interrupted),
        "not_run": suite.not_run(),
    })
}

fn seconds(millis: Option<f64>) -> Option<f64> {
    millis.map(|millis| (millis / 10.0).round() / 100.0)
}

fn timing(suite: &SuiteRun) -> Value {
    json!({
        "total_duration_seconds": seconds(suite.duration_ms()),
        "started_at": suite.started_at.map(format_with_offset),
        "finished_at": suite.last_event_at.filter(|_| suite.finished.is_some()).map(format_with_offset),
    })
}

fn row(result: &CaseResult, dir: &Path) -> Value {
    let (case, last, status) = (&result.planned.case, result.last(), result.status());
    let has_verdict = !matches!(status, None | Some(Status::Running | Status::Interrupted));
    let reason = last.and_then(|last| last.reason.as_deref());
    let folder = last.map(|last| dir.join("cases").join(&last.folder)).filter(|folder| folder.is_dir());
    let phase_name =
        |phase: PhaseName| if phase == PhaseName::Test { "test_execution" } else { phase.as_str() };
    json!({
        "id": case.case_id,
        "title": result.planned.title,
        "level": case.level,
        "preconditions": case.preconditions,
        "test_steps": case.steps,
        "expected_result": case.expected_result,
        "verify": case.verify.as_ref().map_or(json!([]), events::Json::to_value),
        "postconditions": case.postconditions,
        "agent_goal": case.steps,
        "success": has_verdict.then_some(status == Some(Status::Passed)),
        "skipped": status == Some(Status::Skipped),
        "reason": reason.unwrap_or(""),
        "steps": last.and_then(|last| last.steps),
        "duration_seconds": seconds(last.and_then(|last| last.duration_ms)),
        "device_serial": last.map(|last| &last.device),
        "device_platform": "harmony",
        "trajectory_path": folder.as_deref().map(Path::to_string_lossy),
        "error": reason.filter(|_| status == Some(Status::Error)),
        "failed_phase": last.and_then(|last| last.failed_phase).map(phase_name),
        "status": status.map_or("not_run", Status::as_str),
        "failure_kind": last.map(|last| last.failure_kind),
        "flaky": result.is_flaky(),
        "repeat": case.repeat.unwrap_or(1),
        "attempts": result.attempts.len(),
    })
}
