//! Variables: the process's own, then the nearest `.env`, then the user folder's.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::error::Result;
use crate::{dotenv, text_file};

pub const ISSUE_REPOSITORY: &str = "HARMONYRUN_GITHUB_REPO";
pub const STORAGE_REPOSITORY: &str = "HARMONYRUN_FEEDBACK_STORAGE_REPO";
pub const FARM_URL: &str = "HARMONYRUN_FARM_URL";
pub const FARM_TOKEN: &str = "HARMONYRUN_FARM_TOKEN";
pub const MCP_TOKEN: &str = "HARMONYRUN_MCP_TOKEN";
pub const WEBHOOK_URL: &str = "HARMONYRUN_WEBHOOK_URL";
pub(crate) const WEBHOOK_SECRET: &str = "HARMONYRUN_WEBHOOK_SECRET";

pub const OTLP_ENDPOINTS: [&str; 4] = [
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT",
    "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT",
];

/// A project's `.env` may have come from anyone, so it does not get to say where programs are found, which file is sent as a token, or which certificates are trusted.
const NEVER_FROM_A_PROJECT: [&str; 11] = [
    "AWS_CA_BUNDLE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "PATH",
    "HOME",
    "USERPROFILE",
    "ProgramFiles",
    "XDG_CONFIG_HOME",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
];
/// It may name these programs, but not supply them.
const PROGRAMS: [(&str, &str); 3] = [
    ("HARMONYRUN_HDC_PATH", "hdc"),
    ("HDCUTILS_HDC_PATH", "hdc"),
    ("HARMONYRUN_EMULATOR_BINARY", "emulator"),
];
/// It may set these, which say where things are sent, but not unnoticed.
const DESTINATIONS: [&str; 14] = [
    "AWS_BUCKET_URL",
    "AWS_ENDPOINT",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    FARM_URL,
    "HARMONYRUN_CONFIG",
    "HDC_SERVER_HOST",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "ALL_PROXY",
    "OTEL_EXPORTER_OTLP_HEADERS",
    WEBHOOK_URL,
    ISSUE_REPOSITORY,
    STORAGE_REPOSITORY,
];

#[derive(Clone, Default)]
pub struct Variables {
    /// Holds `config.yaml`, `.env` and `app_cards/`.
    pub user_folder: PathBuf,
    process: HashMap<String, String>,
    project: HashMap<String, String>,
    user: HashMap<String, String>,
}

impl Variables {
    /// The files are read once, so that what is said of them is said once.
    pub fn load() -> Result<Self> {
        static LOADED: OnceLock<Variables> = OnceLock::new();
        match LOADED.get() {
            Some(loaded) => Ok(loaded.clone()),
            None => Self::read_all().map(|read| LOADED.get_or_init(|| read).clone()),
        }
    }

    fn read_all() -> Result<Self> {
        let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((key(name.to_str()?), value.into_string().ok()?))
        };
        let mut variables = Self { process: env::vars_os().filter_map(as_text).collect(), ..Self::default() };
        let config_home = variables.get("XDG_CONFIG_HOME").map(PathBuf::from);
        variables.user_folder = config_home
            .unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".config"))
            .join("harmonyrun");

        let user_file = variables.user_folder.join(".env");
        if user_file.is_file() {
            variables.user = variables.read(&user_file)?;
        }
        let working_folder = env::current_dir().unwrap_or_default();
        let nearest =
            working_folder.ancestors().map(|folder| folder.join(".env")).find(|file| file.is_file());
        if let Some(file) = nearest.filter(|file| *file != user_file) {
            let mut values = variables.read(&file)?;
            values.retain(|name, value| {
                variables.process.contains_key(name) || may_come_from_project(name, value, &file)
            });
            variables.project = values;
        }
        Ok(variables)
    }

    fn read(&self, file: &Path) -> Result<HashMap<String, String>> {
        let parsed = dotenv::parse(&text_file::read(file)?, |name| self.process.get(&key(name)).cloned());
        // The line itself is not shown, as it may hold a key.
        for line in parsed.unreadable_lines {
            tracing::warn!("{}:{line}: skipped, as it is not NAME=value", file.display());
        }
        Ok(parsed.values.into_iter().map(|(name, value)| (key(&name), value)).collect())
    }

    pub fn is_from_project(&self, name: &str) -> bool {
        let has =
            |values: &HashMap<String, String>| values.get(&key(name)).is_some_and(|value| !value.is_empty());
        has(&self.project) && !has(&self.process)
    }

    /// Without the model keys that are not the project's own.
    pub fn with_project_keys_only(&self) -> Self {
        let mut narrowed = self.clone();
        for values in [&mut narrowed.process, &mut narrowed.user] {
            values.retain(|name, _| !llm::KEY_VARIABLES.contains(&name.as_str()));
        }
        narrowed
    }

    /// Only these, for a run that must not depend on the user's.
    pub fn only(values: impl IntoIterator<Item = (String, String)>) -> Self {
        Self {
            process: values.into_iter().map(|(name, value)| (key(&name), value)).collect(),
            ..Self::default()
        }
    }

    /// The values of all whose names begin so.
    pub fn starting_with(&self, prefix: &str) -> impl Iterator<Item = &str> {
        let all = [&self.process, &self.project, &self.user].into_iter().flatten();
        all.filter(move |(name, _)| name.starts_with(prefix)).map(|(_, value)| value.as_str())
    }

    /// An empty value counts as none.
    pub fn get(&self, name: &str) -> Option<String> {
        let name = key(name);
        [&self.process, &self.project, &self.user]
            .into_iter()
            .find_map(|values| values.get(&name).filter(|value| !value.is_empty()))
            .cloned()
    }
}

/// Windows does not mind the case of a variable's name.
fn key(name: &str) -> String {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}

fn may_come_from_project(name: &str, value: &str, file: &Path) -> bool {
    if NEVER_FROM_A_PROJECT.iter().any(|never| never.eq_ignore_ascii_case(name)) {
        return false;
    }
    if let Some((_, usual_name)) = PROGRAMS.iter().find(|(variable, _)| *variable == name) {
        let program = Path::new(value);
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        // A `.env` in the home folder has every installed program under it, and is the user's own.
        let project = file
            .parent()
            .map(real)
            .filter(|folder| Some(folder) != env::home_dir().as_deref().map(real).as_ref());
        let is_installed = program.is_absolute()
            && program.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(usual_name))
            && project.is_none_or(|project| !real(program).starts_with(project));
        if !is_installed && !value.is_empty() {
            let way_out = "if you trust it, set the variable in the environment or in your own .env";
            tracing::warn!(
                "{}: {name} is ignored, as a project may name an installed {usual_name} but not bring one; {way_out}",
                file.display()
            );
        }
        return is_installed;
    }
    if DESTINATIONS.iter().chain(&OTLP_ENDPOINTS).any(|destination| destination.eq_ignore_ascii_case(name))
        && !matches!(value, "" | "127.0.0.1" | "localhost")
    {
        tracing::info!("{name} is set by {}", file.display());
    }
    true
}
