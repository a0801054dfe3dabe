//! Finds and reads the config file. The first file found is used, and files are never merged.

use std::io;
use std::path::{Path, PathBuf};

use crate::error::{ConfigError, Result, warn_once};
use crate::variables::CONFIG_PATH;
use crate::{Config, EnvVariables, text_file, yaml};

const TEMPLATE: &str = include_str!("template.yaml");

/// The config and the variables that a command works with.
#[derive(Clone)]
pub struct LoadedConfig {
    /// The values of the file's keys. A command may change them for its options.
    pub config: Config,
    /// The config file, which error messages name. It may not exist.
    pub path: PathBuf,
    /// The environment and the `.env` files.
    pub variables: EnvVariables,
    /// The credentials among the OTLP headers, which must be redacted. The caller that knows OTLP fills this in.
    pub otlp_secrets: Vec<String>,
    /// If a project's `.env` chose the file, the file may use only that project's keys.
    pub(crate) is_chosen_by_project: bool,
}

impl LoadedConfig {
    /// Wraps a config that is fully trusted, such as one that the program made itself.
    pub fn new(config: Config, path: PathBuf, variables: EnvVariables) -> Self {
        Self { config, path, variables, otlp_secrets: Vec::new(), is_chosen_by_project: false }
    }

    /// Loads the file of `--config`, of `HARMONYRUN_CONFIG` or of the user folder. The last is created on first use.
    pub fn load(config_option: Option<&Path>) -> Result<Self> {
        let mut loaded = Self::without_config()?;
        if !loaded.read_explicit_file(config_option)? {
            loaded.config = Config::read_or_create(&loaded.path)?;
        }
        let retired = loaded.config.retired_keys().join(", ");
        if !retired.is_empty() {
            tracing::warn!("{}: these keys are retired and have no effect: {retired}", loaded.path.display());
        }
        let streams =
            loaded.variables.get("HARMONYRUN_STREAM_SCREENSHOTS").unwrap_or_default().to_lowercase();
        loaded.config.logging.stream_screenshots |= matches!(streams.as_str(), "1" | "true" | "yes" | "on");
        Ok(loaded)
    }

    /// Loads the config for a command that can work without a file. It creates no file.
    pub fn load_if_present(config_option: Option<&Path>) -> Result<Self> {
        let mut loaded = Self::without_config()?;
        if !loaded.read_explicit_file(config_option)? {
            let existing = if loaded.path.is_file() { Some(loaded.path.clone()) } else { find_legacy_file() };
            if let Some(path) = existing {
                loaded.config = Config::read(&path)?;
                loaded.path = path;
            }
        }
        Ok(loaded)
    }

    /// Loads only the variables, and uses the default config.
    pub fn without_config() -> Result<Self> {
        let variables = EnvVariables::load()?;
        Ok(Self::new(Config::default(), variables.user_folder.join("config.yaml"), variables))
    }

    /// Reads the file that `--config` or `HARMONYRUN_CONFIG` names. Returns false if neither is given.
    fn read_explicit_file(&mut self, config_option: Option<&Path>) -> Result<bool> {
        let (path, source) = match (config_option, self.variables.get(CONFIG_PATH)) {
            (Some(path), _) => (path.to_owned(), "--config"),
            (None, Some(path)) => (expand_home(Path::new(&path)), CONFIG_PATH),
            (None, None) => return Ok(false),
        };
        if !path.exists() {
            return Err(ConfigError::new(format!("{source} names {}, which does not exist", path.display())));
        }
        self.config = Config::read(&path)?;
        self.is_chosen_by_project = config_option.is_none() && self.variables.is_from_project(CONFIG_PATH);
        if self.is_chosen_by_project {
            self.config.remove_program_paths(&path);
        }
        self.path = path;
        Ok(true)
    }

    /// Returns true if HTML files should be in Chinese. Unlike the viewer, a file cannot ask the browser.
    pub fn prefers_chinese(&self) -> bool {
        let locale = ["LC_ALL", "LANG"].iter().find_map(|name| self.variables.get(name));
        self.config.agent.prompt_language == runtime::PromptLanguage::Zh
            || locale.is_some_and(|locale| locale.starts_with("zh"))
    }
}

impl Config {
    /// Parses the text of a config file. `path` appears in errors, and relative paths start at its folder.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let mut config: Self = yaml::parse::<Option<Self>>(path, text)?.unwrap_or_default();
        let resolve = |written: &Path| path.with_file_name("").join(expand_home(written));
        let optional_paths = [
            &mut config.agent.prompts_dir,
            &mut config.device.harmony_sdk_path,
            &mut config.device.uitest_agent_path,
        ];
        for written in optional_paths.into_iter().flatten().chain(&mut config.skills.paths) {
            *written = resolve(written);
        }
        config.team.url.take_if(|url| url.trim().is_empty());
        if let Some(folder) = config.team.url.as_mut().filter(|url| !url.contains("://")) {
            *folder = resolve(Path::new(folder)).to_string_lossy().into_owned();
        }
        config.device.serial.take_if(|serial| serial.trim().is_empty());
        config.logging.trajectory_path = expand_home(&config.logging.trajectory_path);
        Ok(config)
    }

    fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &text_file::read(path)?)
    }

    fn read_or_create(path: &Path) -> Result<Self> {
        if path.exists() {
            return Self::read(path);
        }
        let legacy_file = find_legacy_file();
        let text = match &legacy_file {
            Some(file) => text_file::read(file)?,
            None => TEMPLATE.to_owned(),
        };
        match (create_user_files(path, &text), &legacy_file) {
            (Ok(()), Some(file)) => {
                tracing::info!("copied {} to {}, where the config now lives", file.display(), path.display())
            }
            (Ok(()), None) => tracing::info!("wrote a config to start from: {}", path.display()),
            (Err(error), _) => tracing::warn!("cannot write {}: {error}", path.display()),
        }
        Self::parse(legacy_file.as_deref().unwrap_or(path), &text)
    }

    /// Removes every path from which a program could be started, and warns about each.
    fn remove_program_paths(&mut self, config_file: &Path) {
        let device_paths = [self.device.harmony_sdk_path.take(), self.device.uitest_agent_path.take()];
        for path in device_paths.into_iter().flatten().chain(self.skills.paths.drain(..)) {
            warn_once(format!(
                "{} is ignored, because a config that a project's .env chooses may not supply a program; \
                 to trust it, pass -c {}",
                path.display(),
                config_file.display()
            ));
        }
    }
}

/// Creates the config file, and an empty list of app cards beside it.
fn create_user_files(config_file: &Path, text: &str) -> io::Result<()> {
    let cards_folder = config_file.with_file_name("app_cards");
    std::fs::create_dir_all(&cards_folder)?;
    let card_list = cards_folder.join("app_cards.json");
    if !card_list.exists() {
        std::fs::write(card_list, "{}\n")?;
    }
    // A temporary file is private, which matters if the user adds a key. Renaming it also means that another
    // process never reads half a config.
    let temporary = tempfile::NamedTempFile::new_in(config_file.with_file_name(""))?;
    std::fs::write(&temporary, text)?;
    temporary.persist(config_file)?;
    Ok(())
}

/// Replaces a leading `~` by the home folder.
fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

/// Looks for a config in the folders that early versions of the Python tool used.
fn find_legacy_file() -> Option<PathBuf> {
    let home = std::env::home_dir()?;
    let folders = ["Library/Application Support", "AppData/Local", "AppData/Roaming"];
    folders.iter().map(|folder| home.join(folder).join("harmonyrun/config.yaml")).find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::variables::tests::load;

    #[test]
    fn a_config_that_a_project_chooses_cannot_supply_programs() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("config.yaml");
        std::fs::write(&file, "device: {harmony_sdk_path: sdk}\nskills: {paths: [skills]}").unwrap();
        let choice = format!("{CONFIG_PATH}={}", file.display());
        let check = |variables: EnvVariables, config_option: Option<&Path>, is_trusted: bool| {
            let mut loaded = LoadedConfig::new(Config::default(), PathBuf::new(), variables);
            assert!(loaded.read_explicit_file(config_option).unwrap());
            assert_eq!(loaded.is_chosen_by_project, !is_trusted);
            assert_eq!(loaded.config.device.harmony_sdk_path, is_trusted.then(|| folder.path().join("sdk")));
            assert_eq!(loaded.config.skills.paths.len(), usize::from(is_trusted));
        };
        check(load("", &choice, ""), None, false);
        check(load("", &choice, ""), Some(&file), true);
        check(load(&choice, &choice, ""), None, true);
        check(load("", "", &choice), None, true);
    }

    #[test]
    fn the_template_is_valid_and_names_every_role_of_a_run() {
        let mut config = Config::parse(Path::new("config.yaml"), TEMPLATE).unwrap();
        config.agent.reasoning = true;
        config.agent.memory.enabled = true;
        for role in LoadedConfig::new(config, PathBuf::new(), EnvVariables::default()).roles(true) {
            assert!(TEMPLATE.contains(role.as_str()), "{}", role.as_str());
        }
    }
}
