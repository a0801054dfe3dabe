//! Writes a suite run's `report.json` and `meta.json`. They have the Python tool's fields, and a few more.

use std::path::Path;

use events::{CaseResult, PhaseName, Status, SuiteRun, SuiteStatus, format_with_offset};
use runs::layout::CASES_FOLDER;
use serde_json::{Value, json};

/// Returns the content of `report.json`. `dir` is the absolute path of the suite run's folder.
pub(crate) fn report_json(suite: &SuiteRun, dir: &Path) -> Value {
    json!({
        "schema_version": "1.0",
        "batch_name": suite.started.name,
        "suite_id": suite.started.suite_id,
        "app_package": suite.started.app,
        "status": python_status(suite),
        "summary": summary(suite),
        "timing": timing(suite),
        "devices_used": suite.started.devices,
        "labels": suite.started.labels,
        "usage": suite.totals,
        "results": suite.results.iter().map(|result| case_row(result, dir)).collect::<Value>(),
    })
}

/// Returns the content of a suite run's `meta.json`. `dir` is the absolute path of its folder.
pub(crate) fn suite_meta_json(suite: &SuiteRun, dir: &Path) -> Value {
    let case = |result: &CaseResult| {
        let row = case_row(result, dir);
        json!({
            "test_case_id": row["id"],
            "test_case_title": row["title"],
            "test_level": row["level"],
            "success": row["success"],
            "skipped": row["skipped"],
            "trajectory_path": row["trajectory_path"],
        })
    };
    let mut meta = json!({
        "schema_version": "1.1",
        "type": "test",
        "status": python_status(suite),
        "suite_id": suite.started.suite_id,
        "app_package": suite.started.app,
        "batch_name": suite.started.name,
        "devices_used": suite.started.devices,
        "started_at": suite.started_at.map(format_with_offset),
        "finished_at": finished_at(suite),
        "aborted_reason": suite.finished.as_ref().map(|finished| &finished.reason),
        "summary": summary(suite),
        "timing": timing(suite),
    });
    let list = if suite.status == SuiteStatus::Completed { "case_trajectories" } else { "planned_cases" };
    meta[list] = suite.results.iter().map(case).collect();
    meta
}

fn python_status(suite: &SuiteRun) -> &'static str {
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

/// Converts milliseconds to seconds with two decimal places.
fn to_seconds(millis: Option<f64>) -> Option<f64> {
    millis.map(|millis| (millis / 10.0).round() / 100.0)
}

fn finished_at(suite: &SuiteRun) -> Option<String> {
    if suite.finished.is_some() { suite.last_event_at.map(format_with_offset) } else { None }
}

fn timing(suite: &SuiteRun) -> Value {
    json!({
        "total_duration_seconds": to_seconds(suite.duration_ms()),
        "started_at": suite.started_at.map(format_with_offset),
        "finished_at": finished_at(suite),
    })
}

fn case_row(result: &CaseResult, dir: &Path) -> Value {
    let case = &result.planned.case;
    let last = result.last();
    let status = result.status();
    let has_verdict = !matches!(status, None | Some(Status::Running | Status::Interrupted));
    let reason = last.and_then(|last| last.reason.as_deref());
    let folder = last.map(|last| dir.join(CASES_FOLDER).join(&last.folder)).filter(|folder| folder.is_dir());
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
        "success": if has_verdict { Some(status == Some(Status::Passed)) } else { None },
        "skipped": status == Some(Status::Skipped),
        "reason": reason.unwrap_or(""),
        "steps": last.and_then(|last| last.steps),
        "duration_seconds": to_seconds(last.and_then(|last| last.duration_ms)),
        "device_serial": last.map(|last| &last.device),
        "device_platform": "harmony",
        "trajectory_path": folder.as_deref().map(Path::to_string_lossy),
        "error": if status == Some(Status::Error) { reason } else { None },
        "failed_phase": last.and_then(|last| last.failed_phase).map(phase_name),
        "status": status.map_or("not_run", Status::as_str),
        "failure_kind": last.map(|last| last.failure_kind),
        "flaky": result.is_flaky(),
        "repeat": case.repeat.unwrap_or(1),
        "attempts": result.attempts.len(),
    })
}
