//! Options that several commands share.

use std::path::PathBuf;

use device::Mode;

use crate::config::{Config, SaveTrajectory};

/// From a pair such as `--debug` and `--no-debug`.
pub fn switch(setting: &mut bool, on: bool, off: bool) {
    *setting = on || (*setting && !off);
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum PerceptionMode {
    A11y,
    Screenshot,
    Both,
}

impl From<PerceptionMode> for Mode {
    fn from(mode: PerceptionMode) -> Self {
        match mode {
            PerceptionMode::A11y => Self::A11y,
            PerceptionMode::Screenshot => Self::Screenshot,
            PerceptionMode::Both => Self::Both,
        }
    }
}

#[derive(clap::Args, Clone, Default)]
pub struct Recording {
    /// The config file [default: HARMONYRUN_CONFIG, else ~/.config/harmonyrun/config.yaml]
    #[arg(short, long, value_name = "PATH")]
    pub config: Option<PathBuf>,
    /// `none` records nothing; `step` and `action` record the same
    #[arg(long, value_enum, ignore_case = true, value_name = "WHAT")]
    pub save_trajectory: Option<SaveTrajectory>,
    /// Also keep raw layouts and unmarked screenshots
    #[arg(long, overrides_with = "no_save_uitest_raw")]
    save_uitest_raw: bool,
    #[arg(long, hide = true)]
    no_save_uitest_raw: bool,
    /// Add a label to the record, such as build=412; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

impl Recording {
    pub fn apply(&self, config: &mut Config) {
        let logging = &mut config.logging;
        logging.save_trajectory = self.save_trajectory.unwrap_or(logging.save_trajectory);
        switch(&mut logging.save_uitest_raw, self.save_uitest_raw, self.no_save_uitest_raw);
        logging.labels.extend(self.label.iter().cloned());
    }
}
