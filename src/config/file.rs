//! Finding and reading the config file. The first one found is used, and files are never merged.

use std::path::{Path, PathBuf};

use super::{Config, Variables, text_file, yaml};
use crate::failure::{Failure, Outcome};

impl Config {
    /// For commands that can do without a file, and so create none.
    pub fn load_if_present(named: Option<&Path>, variables: &Variables) -> Outcome<Self> {
        let path = chosen(named, variables)?
            .or_else(|| Some(users_own(variables)).filter(|path| path.is_file()))
            .or_else(older_home);
        path.map_or_else(|| Ok(Self::default()), |path| Self::read(&path))
    }

    fn read(path: &Path) -> Outcome<Self> {
        let mut config: Self =
            yaml::parse::<Option<Self>>(path, &text_file::read(path)?)?.unwrap_or_default();
        let paths = [
            &mut config.agent.prompts_dir,
            &mut config.device.harmony_sdk_path,
            &mut config.device.uitest_agent_path,
        ];
        for named in paths.into_iter().flatten() {
            *named = path.with_file_name("").join(with_home(named));
        }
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
fn chosen(named: Option<&Path>, variables: &Variables) -> Outcome<Option<PathBuf>> {
    let by_variable =
        || Some((with_home(Path::new(&variables.get("HARMONYRUN_CONFIG")?)), "HARMONYRUN_CONFIG"));
    match named.map(|path| (path.to_owned(), "--config")).or_else(by_variable) {
        Some((path, source)) if !path.exists() => {
            Err(Failure::usage(format!("{source} names {}, which does not exist", path.display())))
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
