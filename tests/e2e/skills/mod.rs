//! Skills and plans. The skills here are shell scripts.

mod broken;
mod examples;
mod in_runs;
mod packages;
mod plans;
mod resuming;
mod secrets;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::suite::with;
use crate::support::{Output, Sandbox, read, write};

/// Each request is added to `calls` in the working folder, and is in `$request`.
const PRELUDE: &str = r#"
    reply() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
    result() { reply "\"result\":$1"; }
    error() { reply "\"error\":{\"code\":$1,\"message\":\"$2\",\"data\":${3:-null}}"; }
    await() { while [ ! -e "../../$1" ]; do sleep 0.02; done; }
    next() {
        read -r request || exit 0
        printf '%s\n' "$request" >> ../../calls
        id=${request#*\"id\":}; id=${id%%,*}
        params=${request#*\"params\":}; params=${params%\}}
    }
    next
"#;

const ECHO: &str = r#"result "$params""#;

fn anything() -> Value {
    json!({"additionalProperties": true})
}

impl Sandbox {
    /// Writes a skill that takes and returns any object. `fields` replaces keys of its manifest.
    fn skill(&self, name: &str, fields: Value, script: &str) {
        let manifest = json!({"name": name, "version": "1.0.0", "description": "For a test", "command": ["/bin/sh", "main.sh"], "input": anything(), "output": anything()});
        write(self.path(&format!("skills/{name}/main.sh")), format!("{PRELUDE}\n{script}\n"));
        write(self.path(&format!("skills/{name}/skill.yaml")), format!("{:#}", with(manifest, fields)));
    }

    fn plan(&self, steps: &str, options: &[&str]) -> Output {
        write(self.path("plan.yaml"), format!("name: test\nsteps:{steps}"));
        self.run(&[&["plan", "run", "plan.yaml"], options].concat())
    }

    fn calls(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.path("calls")).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    fn methods_called(&self) -> Vec<String> {
        self.calls().iter().map(|call| call["method"].as_str().unwrap().to_owned()).collect()
    }

    fn newest_plan(&self) -> PathBuf {
        let rows = self.rows("SELECT path FROM runs WHERE origin = 'plan' ORDER BY started_at DESC");
        self.root().join(rows[0][0].as_str().unwrap())
    }

    /// Waits for the end of each process whose id a skill wrote to `pids`.
    fn see_no_process_left(&self) {
        let is_alive = |pid: &str| {
            let state =
                std::process::Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
            !state.trim_ascii().is_empty() && !state.contains(&b'Z')
        };
        let pids = read(self.path("pids"));
        assert!(pids.split_whitespace().count() >= 2);
        crate::support::wait_until(|| !pids.split_whitespace().any(is_alive));
    }
}

impl Output {
    #[track_caller]
    fn output(self) -> Value {
        serde_json::from_str(&self.exits(0).stdout).unwrap()
    }
}
