//! A small run and a small suite run for the unit tests.

use std::fs;
use std::path::{Path, PathBuf};

use events::{SuiteRun, read_log};
use serde_json::{Value, json};

/// Makes a log from `events`, one second apart.
fn to_log(events: Vec<Value>) -> String {
    let mut log = String::new();
    for (seq, mut event) in events.into_iter().enumerate() {
        event["v"] = json!(2);
        event["seq"] = json!(seq);
        event["ts"] = json!(format!("2026-12-31T06:00:{seq:02}Z"));
        log += &format!("{event}\n");
    }
    log
}

/// Returns a suite run with one case of each outcome. Some of its texts contain markup.
pub(crate) fn suite_run() -> SuiteRun {
    let planned = ["login", "pay", "search", "cart", "share", "logout"]
        .map(|id| json!({"title": format!("Try {id}"), "case": {"case_id": id}}));
    let mut events = vec![
        json!({"type": "suite_started", "suite_id": "shop", "name": "Shop", "cases": planned, "labels": {"build": "412"}}),
    ];
    let attempts = [
        ("login", 1, "passed", None, None),
        ("pay", 1, "failed", Some("expectation"), Some("<b>@all</b> | no *receipt*")),
        ("search", 1, "failed", Some("stuck"), Some("No results")),
        ("search", 2, "passed", None, None),
        ("cart", 1, "failed", Some("assertion"), Some("The cart is empty")),
        ("share", 1, "error", Some("device"), Some("The phone went offline")),
    ];
    for (id, attempt, status, failure_kind, reason) in attempts {
        events.push(json!({
            "type": "case_finished", "folder": format!("{id}_{attempt}"), "slot": {"case_id": id, "repeat": 1},
            "attempt": attempt, "device": "SIM1", "status": status, "failure_kind": failure_kind,
            "reason": reason, "duration_ms": 1500.0,
        }));
    }
    events.push(json!({"type": "device_retired", "device": "SIM1", "reason": "offline"}));
    events.push(json!({"type": "suite_finished"}));
    SuiteRun::fold(&read_log("", to_log(events).as_bytes()).unwrap().events, &[], false)
}

/// Writes a failed run of one step to `root/run1`, and returns that folder. Its goal states a password.
pub(crate) fn write_run(root: &Path) -> PathBuf {
    let events = vec![
        json!({"type": "run_started", "run_uid": "u1", "goal": "Sign in with password Zq7secretWx9", "producer": "harmonyrun 1.2"}),
        json!({"type": "step_started", "step": 1}),
        json!({"type": "screen_seen", "step": 1, "app": "com.shop", "screenshot": "screenshots/0000.jpg"}),
        json!({"type": "llm_requested", "step": 1, "call_id": "c1", "model": "qwen"}),
        json!({"type": "llm_replied", "step": 1, "call_id": "c1", "text": "I tap it.", "usage": {"input_tokens": 1200, "output_tokens": 30}}),
        json!({"type": "tool_called", "step": 1, "call_id": "t1", "parent": "c1", "name": "click", "args": {"index": 4, "hint": null}}),
        json!({"type": "tool_returned", "step": 1, "call_id": "t1", "ok": true, "result": "Tapped."}),
        json!({"type": "step_finished", "step": 1, "duration_ms": 6000.0}),
        json!({"type": "run_finished", "status": "failed", "failure_kind": "stuck", "reason": "Nothing changed."}),
    ];
    let dir = root.join("run1");
    fs::create_dir_all(dir.join("screenshots")).unwrap();
    fs::write(dir.join("screenshots/0000.jpg"), "image").unwrap();
    fs::write(dir.join(events::TRACE_LOG), to_log(events)).unwrap();
    dir
}
