use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// A temporary working folder and home folder. Commands run there without the user's environment variables.
pub struct Sandbox {
    dir: TempDir,
    pub variables: Vec<(String, String)>,
}

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }
}

impl Sandbox {
    pub fn new() -> Self {
        // The name has the characters that often break code for paths and URLs.
        let dir = tempfile::Builder::new().prefix("测试 [a] #%20 ").tempdir().unwrap();
        ["work", "temp"].iter().for_each(|name| std::fs::create_dir(dir.path().join(name)).unwrap());
        Self { dir, variables: Vec::new() }
    }

    pub fn home(&self) -> PathBuf {
        self.dir.path().join("home")
    }

    /// Returns a path inside the working folder.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join("work").join(relative)
    }

    /// Returns the file that collects the stderr of this sandbox's servers.
    pub fn server_log(&self) -> PathBuf {
        self.dir.path().join("servers.log")
    }

    pub fn root(&self) -> PathBuf {
        self.path("trajectories")
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.variables.push((name.to_owned(), value.to_string()));
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        // `HARMONYRUN_UNDER_TEST` selects another binary, so that long fault tests can use a release build.
        let mut command = Command::new(
            std::env::var_os("HARMONYRUN_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_harmonyrun").into()),
        );
        command.args(arguments).current_dir(self.path("")).env_clear().stdin(Stdio::null());
        command.envs(std::env::var_os("SystemRoot").map(|root| ("SystemRoot", root)));
        command
            .env("HOME", self.home())
            .env("USERPROFILE", self.home())
            .env("TZ", "UTC")
            .envs(["TMPDIR", "TMP"].map(|name| (name, self.dir.path().join("temp"))))
            .envs(self.variables.clone());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap().into()
    }

    #[track_caller]
    pub fn sql(&self, query: &str) -> Vec<Value> {
        serde_json::from_str(&self.run(&["sql", query, "--format", "json"]).exits(0).stdout).unwrap()
    }

    /// Runs a query and returns each row as an array, for comparing with `json!([[…], […]])`.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Value {
        self.sql(query)
            .iter()
            .map(|row| row.as_object().unwrap().values().cloned().collect::<Value>())
            .collect()
    }
}
