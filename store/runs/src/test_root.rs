//! Writes small folders of runs for tests.

use std::fs;
use std::path::PathBuf;

use chrono::{TimeDelta, Utc};
use events::{Body, Event, RunFinished, Status};

pub(crate) struct TestRoot {
    pub path: PathBuf,
    _guard: tempfile::TempDir,
}

impl TestRoot {
    pub fn new() -> Self {
        let guard = tempfile::tempdir().unwrap();
        Self { path: dunce::canonicalize(guard.path()).unwrap(), _guard: guard }
    }

    pub fn write(&self, name: &str, contents: &str) {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn write_log(&self, name: &str, days_ago: i64, bodies: impl IntoIterator<Item = Body>) {
        let ts = Utc::now() - TimeDelta::days(days_ago);
        let events = (0..).zip(bodies).map(|(seq, body)| Event { seq, ts, step: None, body, extra: None });
        self.write(
            name,
            &events.map(|event| serde_json::to_string(&event).unwrap() + "\n").collect::<String>(),
        );
    }

    /// Writes a run that passed.
    pub fn write_run(&self, id: &str, days_ago: i64) {
        let bodies =
            [Body::RunStarted(Box::default()), Body::RunFinished(RunFinished::new(Status::Passed, None))];
        self.write_log(&format!("{id}/trace.jsonl"), days_ago, bodies);
    }
}
