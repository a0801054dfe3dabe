//! Options that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use device::Mode;

use config::{Config, RecordingOptions, SaveTrajectory};

/// From a pair such as `--debug` and `--no-debug`.
pub fn apply_switch(setting: &mut bool, on: bool, off: bool) {
    *setting = on || (*setting && !off);
}

/// Such as `45s`, `1h30m` or `7d`.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    const EXPECTED: &str = "give a length such as 45s, 90m, 1h30m or 7d";
    const UNITS: [(char, f64); 4] = [('d', 86_400.0), ('h', 3600.0), ('m', 60.0), ('s', 1.0)];
    let mut seconds = 0.0;
    for part in text.to_lowercase().split_inclusive(UNITS.map(|(unit, _)| unit)) {
        let unit = UNITS.into_iter().find_map(|(unit, length)| Some((part.strip_suffix(unit)?, length)));
        let (number, length) = unit.ok_or(EXPECTED)?;
        seconds += number.trim().parse::<f64>().map_err(|_| EXPECTED)? * length;
    }
    Duration::try_from_secs_f64(seconds).ok().filter(|_| seconds > 0.0 && seconds < 1e9).ok_or(EXPECTED)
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

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum SaveChoice {
    None,
    Step,
    Action,
}

#[derive(clap::Args, Clone, Default)]
pub struct RecordingArguments {
    /// The config file [default: HARMONYRUN_CONFIG, else ~/.config/harmonyrun/config.yaml]
    #[arg(short, long, value_name = "PATH")]
    pub config: Option<PathBuf>,
    /// `none` records nothing; `step` and `action` record the same
    #[arg(long, value_enum, ignore_case = true, value_name = "WHAT")]
    pub save_trajectory: Option<SaveChoice>,
    /// Also keep raw layouts and unmarked screenshots
    #[arg(long, overrides_with = "no_save_uitest_raw")]
    save_uitest_raw: bool,
    #[arg(long, hide = true)]
    no_save_uitest_raw: bool,
    /// Also write report.html, which opens with no server, as each run ends
    #[arg(long)]
    pub html: bool,
    /// Add a label to the record, such as build=412; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_name_value)]
    label: Vec<(String, String)>,
    /// A folder of skills, besides those installed; may be repeated
    #[arg(long, value_name = "DIR")]
    skills: Vec<PathBuf>,
}

pub fn parse_name_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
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
