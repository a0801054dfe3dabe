//! Format 2, which needs no translation.

use events::{Body, Log, NewerFormat, Problem, RunFiles, Screens, TRACE_LOG, read_log};

use crate::Recording;
use crate::screens::load_screen;

/// Whether `log` has the envelope of format 2 or later. The first line that can be read decides.
pub fn is_native(log: &str) -> Option<bool> {
    #[derive(serde::Deserialize)]
    struct Marks {
        v: Option<u64>,
        #[serde(rename = "type")]
        kind: Option<String>,
    }
    let mut marks = Log::lines(log).filter_map(|(_, line)| serde_json::from_str::<Marks>(line).ok());
    marks
        .find(|marks| marks.v.is_some() || marks.kind.is_some())
        .map(|marks| marks.v.is_some_and(|version| version > 1))
}

pub fn read(files: &RunFiles, trace: &[u8], is_live: bool) -> Result<Recording, NewerFormat> {
    let Log { mut events, mut problems } = read_log(TRACE_LOG, trace)?;
    let mut screens = Screens::new();
    for event in &mut events {
        if let Body::ToolCalled(call) = &mut event.body
            && let Some(target) = &mut call.target
        {
            target.role = crate::role_of_class(&target.class);
        }
        if let Body::ScreenSeen(seen) = &mut event.body {
            screens.insert(event.seq, load_screen(files, seen, &mut problems));
        }
    }
    if !is_live && !events.iter().any(|event| matches!(event.body, Body::RunStarted(_))) {
        problems
            .push(Problem::in_file(TRACE_LOG, "has no run_started, so the goal and the phone are unknown"));
    }
    Ok(Recording { format: "2", events, screens, problems, is_live })
}
