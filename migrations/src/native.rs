//! Imports format 2, which this release writes and which needs no translation.

use std::io::ErrorKind;
use std::path::Path;

use events::{
    Body, Log, Problem, RunFiles, SUITE_LOG, Screens, TRACE_LOG, Timestamp, has_had_a_writer, read_log,
};
use serde::Deserialize;

use crate::screens::load_screen;
use crate::{
    Format, ImportedRun, ImportedSuiteRun, Importer, RunSource, RunStorage, SuiteRunState, read_problem,
    role_of_class,
};

pub(crate) struct NativeImporter;

/// The fields of a line that show which format it is in.
#[derive(Deserialize)]
struct FormatFields {
    v: Option<u64>,
    #[serde(rename = "type")]
    kind: Option<String>,
}

impl Importer for NativeImporter {
    fn storage(&self) -> &'static [RunStorage] {
        &[RunStorage::Folder { log: TRACE_LOG }]
    }

    /// The first line that can be read decides. A log without such a line is ours if it has our lock file.
    fn recognizes(&self, path: &Path, text: &str) -> bool {
        let mut envelopes =
            Log::lines(text).filter_map(|(_, line)| serde_json::from_str::<FormatFields>(line).ok());
        match envelopes.find(|envelope| envelope.v.is_some() || envelope.kind.is_some()) {
            Some(envelope) => envelope.v.is_some_and(|version| version > 1),
            None => has_had_a_writer(path),
        }
    }

    fn import_runs(&self, source: &RunSource) -> Result<Vec<ImportedRun>, Problem> {
        let Log { mut events, mut problems } =
            read_log(source.name, source.bytes).map_err(|newer| Problem::in_file(source.name, newer))?;
        let mut screens = Screens::new();
        for event in &mut events {
            if let Body::ToolCalled(call) = &mut event.body
                && let Some(target) = &mut call.target
            {
                target.role = role_of_class(&target.class);
            }
            if let Body::ScreenSeen(seen) = &mut event.body {
                screens.insert(event.seq, load_screen(source.files, seen, &mut problems));
            }
        }
        let is_live = source.is_locked;
        if !is_live && !events.iter().any(|event| matches!(event.body, Body::RunStarted(_))) {
            problems.push(Problem::in_file(
                source.name,
                "has no run_started, so the goal and the phone are unknown",
            ));
        }
        Ok(vec![ImportedRun { format: Format::CURRENT, events, screens, problems, is_live }])
    }

    fn import_suite_run(&self, files: &RunFiles) -> Option<ImportedSuiteRun> {
        let lock = SuiteLogLock { is_held: files.is_being_written(SUITE_LOG) };
        let log = match files.read(SUITE_LOG) {
            Ok(bytes) => read_log(SUITE_LOG, &bytes).map_err(|newer| Problem::in_file(SUITE_LOG, newer)),
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Err(error) => Err(read_problem(SUITE_LOG, &error)),
        };
        let Log { events, problems } =
            log.unwrap_or_else(|problem| Log { events: Vec::new(), problems: vec![problem] });
        Some(ImportedSuiteRun { events, problems, state: Some(Box::new(lock)) })
    }
}

/// A suite run in our own format is live for as long as its log is locked.
struct SuiteLogLock {
    is_held: bool,
}

impl SuiteRunState for SuiteLogLock {
    fn is_live(&self, _last_case_event: Option<Timestamp>) -> bool {
        self.is_held
    }
}

#[cfg(test)]
mod tests {
    use events::{ElementRole, LogWriter, Redactor};
    use serde_json::json;

    use super::*;
    use crate::test_files::{TestFolder, json_lines, problems_of};

    const TIME: &str = "2026-01-02T03:04:05Z";

    #[test]
    fn the_first_readable_line_decides_the_format() {
        let ours = json!({"v": 2, "seq": 0, "ts": TIME, "type": "run_started", "run_uid": "a"}).to_string();
        for (log, has_lock_file, format) in [
            (format!("garbage\n{ours}"), false, "2"),
            (format!("{{\"type\": \"ErrorEvent\"}}\n{ours}"), true, "1.0"),
            (String::new(), true, "2"),
            (String::new(), false, "1.0"),
        ] {
            let folder = TestFolder::new().with("trace.jsonl", &log);
            let folder = if has_lock_file { folder.with("trace.lock", "") } else { folder };
            assert_eq!(folder.import(None).unwrap().format.as_str(), format, "{log}");
        }
    }

    #[test]
    fn a_newer_or_missing_log_cannot_be_imported() {
        let newer = TestFolder::new().with("trace.jsonl", json!({"v": 3})).import(None);
        assert_eq!(newer.err().unwrap().file, "trace.jsonl");
        assert_eq!(TestFolder::new().import(None).err().unwrap().to_string(), "trace.jsonl: is missing");
    }

    #[test]
    fn screens_are_loaded_in_pixels_and_with_roles() {
        let seen = |seq: u64, text: &str, elements: &str| json!({"v": 2, "seq": seq, "ts": TIME, "type": "screen_seen", "text_file": text, "elements_file": elements});
        let field = json!({"className": "TextInput", "bounds": "0,0,500,1000"});
        let elements = json!({"screen_width": 200, "screen_height": 400, "coordinates_normalized": true, "elements": [field]});
        let folder = TestFolder::new()
            .with("trace.jsonl", json_lines([seen(0, "a.txt", "a.json"), seen(1, "lost.txt", "cut.json")]))
            .with("a.txt", "App: shop\r\nModal: dialog")
            .with("a.json", elements)
            .with("cut.json", "{");
        let imported = folder.import(None).unwrap();
        let screen = &imported.screens[&0];
        assert_eq!((screen.text.as_deref(), screen.has_dialog), (Some("App: shop\nModal: dialog"), true));
        assert_eq!(screen.elements[0].bounds.to_string(), "0,0,100,400");
        assert_eq!(screen.elements[0].role, ElementRole::Field);
        assert_eq!(
            problems_of(&imported),
            [
                "lost.txt: is missing",
                "cut.json:1: is cut short",
                "trace.jsonl: has no run_started, so the goal and the phone are unknown"
            ]
        );
    }

    #[test]
    fn a_run_or_suite_run_is_live_while_its_log_is_locked() {
        let folder = TestFolder::new();
        let are_live = || {
            (folder.import(None).unwrap().is_live, crate::import_suite_run(&folder.files("")).is_live(None))
        };
        let writers = ["trace.jsonl", SUITE_LOG]
            .map(|log| LogWriter::open(&folder.path(log), Redactor::default()).unwrap());
        assert_eq!(are_live(), (true, true));
        drop(writers);
        assert_eq!(are_live(), (false, false));
    }
}
