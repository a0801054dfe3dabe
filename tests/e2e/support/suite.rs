use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Lab, Output, read, write};

/// Builds a case with one step. The step must be one that the simulated model understands.
pub fn case(id: &str, step: &str, expected: &str) -> Value {
    json!({"id": id, "title": format!("About {id}"), "level": "L1", "test_steps": step, "expected_result": expected})
}

pub fn passing(id: &str) -> Value {
    case(id, "Open the cart", "The page shows \"Cart\"")
}

pub fn failing(id: &str) -> Value {
    case(id, "Open the cart", "The page shows \"A free gift\"")
}

pub fn with(mut case: Value, fields: Value) -> Value {
    case.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    case
}

pub fn suite(id: &str, cases: impl IntoIterator<Item = Value>) -> Value {
    let header = json!({"id": id, "name": format!("Suite {id}"), "app_package": simulator::SHOP});
    json!({"suite": header, "test_cases": cases.into_iter().collect::<Value>()})
}

impl Lab {
    pub fn write_suite(&self, cases: impl IntoIterator<Item = Value>) {
        write(self.path("suite.json"), format!("{:#}", suite("shop", cases)));
    }

    pub fn test(&self, options: &[&str]) -> Output {
        self.run(&[&["test", "suite.json"], options].concat())
    }

    /// Returns the case id, status and failure kind of each final attempt.
    pub fn verdicts(&self) -> Value {
        self.rows(
            "SELECT case_id, status, failure_kind FROM runs WHERE is_final ORDER BY case_id, started_at",
        )
    }

    pub fn suite_dir(&self) -> PathBuf {
        self.root()
            .join(self.rows("SELECT path FROM suite_runs ORDER BY started_at DESC")[0][0].as_str().unwrap())
    }

    pub fn report(&self) -> Value {
        serde_json::from_str(&read(self.suite_dir().join("report.json"))).unwrap()
    }

    pub fn was_asked_about(&self, case: &str) -> bool {
        self.prompts().iter().any(|prompt| prompt.contains(&format!("<case>{case}:")))
    }

    #[track_caller]
    pub fn assert_no_phone_was_touched(&self) {
        assert!(self.simulator.phones().iter().all(|phone| phone.state().shell_lines.is_empty()));
        assert!(!self.root().exists());
    }
}
