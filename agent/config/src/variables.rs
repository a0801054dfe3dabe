//! Variables from the environment and from `.env` files.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::error::Result;
use crate::{dotenv, text_file, trust};

/// The variable that names the GitHub repository in which `feedback` opens issues.
pub const ISSUE_REPOSITORY: &str = "HARMONYRUN_GITHUB_REPO";
/// The variable that names the GitHub repository to which `feedback` uploads bundles.
pub const STORAGE_REPOSITORY: &str = "HARMONYRUN_FEEDBACK_STORAGE_REPO";
/// The variable that holds the default farm's address.
pub const FARM_URL: &str = "HARMONYRUN_FARM_URL";
/// The variable that holds a farm's token, for both its server and its clients.
pub const FARM_TOKEN: &str = "HARMONYRUN_FARM_TOKEN";
/// The variable that holds the token for MCP over HTTP.
pub const MCP_TOKEN: &str = "HARMONYRUN_MCP_TOKEN";
/// The variable that holds the chat bot's address. It overrides `webhook.url`.
pub const WEBHOOK_URL: &str = "HARMONYRUN_WEBHOOK_URL";
pub(crate) const WEBHOOK_SECRET: &str = "HARMONYRUN_WEBHOOK_SECRET";
pub(crate) const CONFIG_PATH: &str = "HARMONYRUN_CONFIG";
pub(crate) const OTLP_ENDPOINTS: [&str; 4] = [
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT",
    "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT",
];

type VariableValues = HashMap<String, String>;

/// The variables of the process, of the project's `.env` and of the user's `.env`, in that order of priority.
#[derive(Clone, Default)]
pub struct EnvVariables {
    /// The folder that holds the user's `config.yaml`, `.env` and `app_cards/`.
    pub user_folder: PathBuf,
    process: VariableValues,
    project: VariableValues,
    user: VariableValues,
    /// The names and values that were given to [`Self::add_secret`].
    pub(crate) added_secrets: Vec<(String, String)>,
}

impl EnvVariables {
    /// Returns the variables of this process. The files are read only once, so that their warnings appear once.
    pub fn load() -> Result<Self> {
        static LOADED: OnceLock<EnvVariables> = OnceLock::new();
        if let Some(loaded) = LOADED.get() {
            return Ok(loaded.clone());
        }
        let environment = env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let variables = Self::only(environment).with_dotenv_files(&env::current_dir().unwrap_or_default())?;
        Ok(LOADED.get_or_init(|| variables).clone())
    }

    /// Returns only the given variables, for a run that must not depend on the user's.
    pub fn only(values: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { process: normalize_names(values), ..Self::default() }
    }

    /// Adds the user's `.env`, and the nearest `.env` in `working_folder` or above it.
    pub(crate) fn with_dotenv_files(mut self, working_folder: &Path) -> Result<Self> {
        let config_home = match self.get("XDG_CONFIG_HOME") {
            Some(folder) => PathBuf::from(folder),
            None => env::home_dir().unwrap_or_default().join(".config"),
        };
        self.user_folder = config_home.join("harmonyrun");
        let user_file = self.user_folder.join(".env");
        if user_file.is_file() {
            self.user = self.read_dotenv(&user_file)?;
        }
        let nearest =
            working_folder.ancestors().map(|folder| folder.join(".env")).find(|file| file.is_file());
        if let Some(file) = nearest.filter(|file| *file != user_file) {
            let mut values = self.read_dotenv(&file)?;
            // A value that the environment overrides is never used, so it needs no check and no notice.
            values.retain(|name, value| {
                non_empty(&self.process, name).is_some() || trust::allow_from_project(name, value, &file)
            });
            self.project = values;
        }
        Ok(self)
    }

    fn read_dotenv(&self, file: &Path) -> Result<VariableValues> {
        let text = text_file::read(file)?;
        let parsed = dotenv::parse(&text, |name| self.process.get(&normalize_name(name)).cloned());
        // The line itself is not shown, because it may hold a key.
        for line in parsed.invalid_lines {
            tracing::warn!("{}:{line}: skipped, as it is not NAME=value", file.display());
        }
        Ok(normalize_names(parsed.values))
    }

    /// Defines `${secret:NAME}` for this command only. Every run redacts the value, even one that does not
    /// declare it. If a name is added twice, the first value is used and both are redacted.
    pub fn add_secret(&mut self, name: &str, value: &str) {
        self.added_secrets.push((name.to_owned(), value.to_owned()));
    }

    /// Returns the value with the highest priority. An empty value counts as not set.
    pub fn get(&self, name: &str) -> Option<String> {
        if let Some((_, value)) = self.added_secrets.iter().find(|(added, _)| added == name) {
            return Some(value.clone());
        }
        self.sources().into_iter().find_map(|values| non_empty(values, name)).cloned()
    }

    /// Returns true if the value that [`Self::get`] returns comes from the project's `.env`.
    pub fn is_from_project(&self, name: &str) -> bool {
        non_empty(&self.project, name).is_some() && non_empty(&self.process, name).is_none()
    }

    /// Returns a copy without the user's model keys. Only the keys in the project's `.env` remain.
    pub(crate) fn with_project_keys_only(&self) -> Self {
        let mut narrowed = self.clone();
        for values in [&mut narrowed.process, &mut narrowed.user] {
            values.retain(|name, _| !llm::KEY_VARIABLES.contains(&name.as_str()));
        }
        narrowed
    }

    /// Returns the values of all variables whose names start with `prefix`, including overridden values.
    pub(crate) fn values_with_prefix(&self, prefix: &str) -> impl Iterator<Item = &str> {
        let all = self.sources().into_iter().flatten();
        all.filter(move |(name, _)| name.starts_with(prefix)).map(|(_, value)| value.as_str())
    }

    fn sources(&self) -> [&VariableValues; 3] {
        [&self.process, &self.project, &self.user]
    }
}

fn non_empty<'a>(values: &'a VariableValues, name: &str) -> Option<&'a String> {
    values.get(&normalize_name(name)).filter(|value| !value.is_empty())
}

/// Windows ignores the case of a variable's name.
fn normalize_name(name: &str) -> String {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}

fn normalize_names(values: impl IntoIterator<Item = (String, String)>) -> VariableValues {
    values.into_iter().map(|(name, value)| (normalize_name(&name), value)).collect()
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// Loads variables from an environment, a project's `.env` and a user's `.env`, each given as `.env` text.
    pub(crate) fn load(environment: &str, project: &str, user: &str) -> EnvVariables {
        let root = tempfile::tempdir().unwrap();
        for (folder, text) in [("project", project), ("harmonyrun", user)] {
            std::fs::create_dir(root.path().join(folder)).unwrap();
            std::fs::write(root.path().join(folder).join(".env"), text).unwrap();
        }
        let mut process = dotenv::parse(environment, |_| None).values;
        process.insert("XDG_CONFIG_HOME".to_owned(), root.path().to_str().unwrap().to_owned());
        EnvVariables::only(process).with_dotenv_files(&root.path().join("project/suites")).unwrap()
    }

    #[test]
    fn the_environment_wins_over_the_project_and_the_project_over_the_user() {
        let variables = load("A=process\nB=", "A=project\nB=project\nC=", "A=user\nB=user\nC=user");
        assert_eq!(["A", "B", "C"].map(|name| variables.get(name).unwrap()), ["process", "project", "user"]);
        assert_eq!(["A", "B", "C"].map(|name| variables.is_from_project(name)), [false, true, false]);
    }

    #[test]
    fn a_project_cannot_set_a_forbidden_variable_even_if_it_is_empty_in_the_environment() {
        for name in ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "HARMONYRUN_HDC_PATH"] {
            let project = format!("{name}=./untrusted");
            assert_eq!(load("", &project, "").get(name), None);
            assert_eq!(load(&format!("{name}="), &project, "").get(name), None);
            assert_eq!(load("", &project, &format!("{name}=own")).get(name).unwrap(), "own");
        }
    }

    #[test]
    fn a_projects_config_gets_only_the_projects_model_keys() {
        let variables =
            load("OPENAI_API_KEY=own\nOTHER=kept", "ANTHROPIC_API_KEY=project", "OPENAI_API_KEY=own");
        let narrowed = variables.with_project_keys_only();
        assert_eq!(narrowed.get("OPENAI_API_KEY"), None);
        assert_eq!(
            ["ANTHROPIC_API_KEY", "OTHER"].map(|name| narrowed.get(name).unwrap()),
            ["project", "kept"]
        );
    }
}
