//! Options that several commands share.

use std::path::PathBuf;

use config::{Config, RecordingOptions, SaveTrajectory};
pub use config::{parse_duration, parse_name_value};

/// Changes `setting` for a pair of options such as `--debug` and `--no-debug`.
pub fn apply_switch(setting: &mut bool, on: bool, off: bool) {
    *setting = on || (*setting && !off);
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum PerceptionMode {
    A11y,
    Screenshot,
    Both,
}

impl From<PerceptionMode> for device::PerceptionMode {
    fn from(mode: PerceptionMode) -> Self {
        match mode {
            PerceptionMode::A11y => Self::A11y,
            PerceptionMode::Screenshot => Self::Screenshot,
            PerceptionMode::Both => Self::Both,
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum SaveChoice {
    None,
    Step,
    Action,
}

#[derive(clap::Args, Clone, Default)]
pub struct RecordingArguments {
    /// The config file [default: HARMONYRUN_CONFIG, or else ~/.config/harmonyrun/config.yaml]
    #[arg(short, long, value_name = "PATH")]
    pub config: Option<PathBuf>,
    /// Whether to record the run. `none` records nothing; `step` and `action` both record everything
    #[arg(long, value_enum, ignore_case = true, value_name = "WHAT")]
    pub save_trajectory: Option<SaveChoice>,
    /// Also save raw layouts, and screenshots without boxes
    #[arg(long, overrides_with = "no_save_uitest_raw")]
    save_uitest_raw: bool,
    #[arg(long, hide = true)]
    no_save_uitest_raw: bool,
    /// Also write a report.html for each run, which opens without a server
    #[arg(long)]
    pub html: bool,
    /// Add a label to the run, such as build=412; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_name_value)]
    label: Vec<(String, String)>,
    /// Also look for skills in this folder; may be repeated
    #[arg(long, value_name = "DIR")]
    skills: Vec<PathBuf>,
}

impl RecordingArguments {
    pub fn options(&self) -> RecordingOptions {
        RecordingOptions {
            save_trajectory: self.save_trajectory.map(|choice| match choice {
                SaveChoice::None => SaveTrajectory::None,
                SaveChoice::Step => SaveTrajectory::Step,
                SaveChoice::Action => SaveTrajectory::Action,
            }),
            save_uitest_raw: (self.save_uitest_raw || self.no_save_uitest_raw)
                .then_some(self.save_uitest_raw),
            labels: self.label.clone(),
            skills: self.skills.clone(),
        }
    }

    pub fn apply(&self, config: &mut Config) {
        self.options().apply(config);
    }
}
