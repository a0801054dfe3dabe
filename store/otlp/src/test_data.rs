//! A small run for the unit tests.

use std::path::Path;

use events::{Run, read_log};

/// The log of a run that passes after two steps.
pub(crate) const LOG: &str = r#"{"v":2,"seq":0,"ts":"2026-12-31T06:23:19Z","type":"run_started","run_uid":"a8f4b2c1d05e4f6a8b7c9d0e1f2a3b4c","goal":"Open OtlpSettings"}
{"v":2,"seq":1,"ts":"2026-12-31T06:23:19Z","type":"step_started","step":1}
{"v":2,"seq":2,"ts":"2026-12-31T06:23:19Z","type":"llm_requested","step":1,"call_id":"c1","role":"fast_agent","provider":"openai","model":"a \"quoted\" model"}
{"v":2,"seq":3,"ts":"2026-12-31T06:23:21Z","type":"llm_replied","step":1,"call_id":"c1","usage":{"input_tokens":1200,"output_tokens":30},"duration_ms":2000.0}
{"v":2,"seq":4,"ts":"2026-12-31T06:23:21Z","type":"step_finished","step":1,"duration_ms":2000.0}
{"v":2,"seq":5,"ts":"2026-12-31T06:23:21Z","type":"step_started","step":2}
{"v":2,"seq":6,"ts":"2026-12-31T06:23:22Z","type":"step_finished","step":2,"duration_ms":1000.0}
{"v":2,"seq":7,"ts":"2026-12-31T06:23:22Z","type":"run_finished","status":"passed","duration_ms":3000.0}
"#;

/// Returns the run as it was after its first `event_count` events.
pub(crate) fn run_after(event_count: usize) -> Run {
    Run::fold(&read_log("", LOG.as_bytes()).unwrap().events[..event_count])
}

/// Writes the whole run into a folder under `root`.
pub(crate) fn write_run(root: &Path) {
    let dir = root.join("run1");
    std::fs::create_dir_all(&dir).unwrap();
    std::fs::write(dir.join(events::TRACE_LOG), LOG).unwrap();
}
