//! Finding and reading the config file. The first one found is used, and files are never merged.

use std::path::{Path, PathBuf};

use crate::error::{ConfigError, Result};
use crate::{Config, Variables, text_file, yaml};

const TEMPLATE: &str = include_str!("template.yaml");

/// The config and the variables that a command works with.
#[derive(Clone)]
pub struct LoadedConfig {
    pub config: Config,
    pub path: PathBuf,
    pub variables: Variables,
    /// The file was chosen by a project's `.env`, so it may send only that project's keys.
    pub is_a_projects: bool,
    /// The credentials among the OTLP headers, which must be redacted. The caller that knows OTLP fills this in.
    pub otlp_secrets: Vec<String>,
}

impl LoadedConfig {
    /// On first use, this writes a config to start from.
    pub fn load(named: Option<&Path>) -> Result<Self> {
        let variables = Variables::load()?;
        let is_a_projects = named.is_none() && variables.is_from_project("HARMONYRUN_CONFIG");
        let (path, mut config) = match chosen(named, &variables)? {
            Some(path) => (path.clone(), Config::read(&path)?),
            None => (users_own(&variables), Config::read_or_create(&users_own(&variables))?),
        };
        if is_a_projects {
            config.drop_programs(&path);
        }
        let retired = config.retired_keys();
        if !retired.is_empty() {
            tracing::warn!(
                "{}: these keys are retired and have no effect: {}",
                path.display(),
                retired.join(", ")
            );
        }
        let is_on = |value: String| matches!(value.to_lowercase().as_str(), "1" | "true" | "yes" | "on");
        config.logging.stream_screenshots |=
            variables.get("HARMONYRUN_STREAM_SCREENSHOTS").is_some_and(is_on);
        Ok(Self { config, path, variables, is_a_projects, otlp_secrets: Vec::new() })
    }

    /// For commands that can do without a file, and so create none.
    pub fn load_if_present(named: Option<&Path>) -> Result<Self> {
        let variables = Variables::load()?;
        let is_a_projects = named.is_none() && variables.is_from_project("HARMONYRUN_CONFIG");
        let path = chosen(named, &variables)?
            .or_else(|| Some(users_own(&variables)).filter(|path| path.is_file()))
            .or_else(older_home);
        let mut config = path.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        path.iter().filter(|_| is_a_projects).for_each(|path| config.drop_programs(path));
        Ok(Self {
            config,
            path: path.unwrap_or_else(|| users_own(&variables)),
            variables,
            is_a_projects,
            otlp_secrets: Vec::new(),
        })
    }

    /// Loads the variables alone, with the default config.
    pub fn without_config() -> Result<Self> {
        let variables = Variables::load()?;
        Ok(Self {
            config: Config::default(),
            path: users_own(&variables),
            variables,
            is_a_projects: false,
            otlp_secrets: Vec::new(),
        })
    }

    /// For pages that are written to files, which have no browser to ask.
    pub fn prefers_chinese(&self) -> bool {
        let locale = ["LC_ALL", "LANG"].iter().find_map(|name| self.variables.get(name));
        self.config.agent.prompt_language == runtime::Language::Zh
            || locale.is_some_and(|locale| locale.starts_with("zh"))
    }
}

impl Config {
    fn drop_programs(&mut self, path: &Path) {
        let programs = [self.device.harmony_sdk_path.take(), self.device.uitest_agent_path.take()];
        for named in programs.into_iter().flatten().chain(self.skills.paths.drain(..)) {
            crate::warn_once(format!(
                "{} is ignored, as a config that a project chooses cannot bring a program; to trust it, pass -c {}",
                named.display(),
                path.display()
            ));
        }
    }

    fn read_or_create(path: &Path) -> Result<Self> {
        if path.exists() {
            return Self::read(path);
        }
        let older = older_home();
        let text = older.as_deref().map(text_file::read).transpose()?.unwrap_or_else(|| TEMPLATE.to_owned());
        let create = || {
            std::fs::create_dir_all(path.with_file_name("app_cards"))?;
            let cards = path.with_file_name("app_cards").join("app_cards.json");
            if !cards.exists() {
                std::fs::write(cards, "{}\n")?;
            }
            // A key may be written into it, and a second process may be reading it already.
            let draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
            std::fs::write(&draft, &text)?;
            draft.persist(path).map_err(|refused| refused.error)
        };
        match (create(), &older) {
            (Ok(_), Some(older)) => {
                tracing::info!("copied {} to {}, where the config now lives", older.display(), path.display())
            }
            (Ok(_), None) => tracing::info!("wrote a config to start from: {}", path.display()),
            (Err(error), _) => tracing::warn!("cannot write {}: {error}", path.display()),
        }
        Self::parse(older.as_deref().unwrap_or(path), &text)
    }

    fn read(path: &Path) -> Result<Self> {
        Self::parse(path, &text_file::read(path)?)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let mut config: Self = yaml::parse::<Option<Self>>(path, text)?.unwrap_or_default();
        let paths = [
            &mut config.agent.prompts_dir,
            &mut config.device.harmony_sdk_path,
            &mut config.device.uitest_agent_path,
        ];
        for named in paths.into_iter().flatten().chain(&mut config.skills.paths) {
            *named = path.with_file_name("").join(with_home(named));
        }
        config.team.url.take_if(|url| url.trim().is_empty());
        if let Some(folder) = config.team.url.as_mut().filter(|url| !url.contains("://")) {
            *folder =
                path.with_file_name("").join(with_home(Path::new(folder))).to_string_lossy().into_owned();
        }
        config.device.serial.take_if(|serial| serial.trim().is_empty());
        config.logging.trajectory_path = with_home(&config.logging.trajectory_path);
        Ok(config)
    }
}

fn with_home(path: &Path) -> PathBuf {
    path.strip_prefix("~")
        .ok()
        .zip(std::env::home_dir())
        .map_or_else(|| path.to_owned(), |(rest, home)| home.join(rest))
}

fn users_own(variables: &Variables) -> PathBuf {
    variables.user_folder.join("config.yaml")
}

/// By `-c`, or else by `HARMONYRUN_CONFIG`.
fn chosen(named: Option<&Path>, variables: &Variables) -> Result<Option<PathBuf>> {
    let by_variable =
        || Some((with_home(Path::new(&variables.get("HARMONYRUN_CONFIG")?)), "HARMONYRUN_CONFIG"));
    match named.map(|path| (path.to_owned(), "--config")).or_else(by_variable) {
        Some((path, source)) if !path.exists() => {
            Err(ConfigError::new(format!("{source} names {}, which does not exist", path.display())))
        }
        chosen => Ok(chosen.map(|(path, _)| path)),
    }
}

/// Where early versions of the Python tool kept the file.
fn older_home() -> Option<PathBuf> {
    let home = std::env::home_dir()?;
    let places = ["Library/Application Support", "AppData/Local", "AppData/Roaming"];
    places.iter().map(|place| home.join(place).join("harmonyrun/config.yaml")).find(|path| path.is_file())
}
