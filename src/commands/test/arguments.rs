//! The options of `test`.

use std::path::PathBuf;
use std::time::Duration;

use chrono::{Local, NaiveTime, TimeDelta};

use crate::commands::farm::FarmOptions;
use crate::commands::options::{RecordingArguments, parse_duration};

#[derive(Clone, clap::Parser)]
#[command(after_help = "Exit codes: 0 nothing went wrong, 1 a case failed, 2 wrong usage or input, \
    3 nothing failed but a case ended in error or was not run, 130 interrupted.")]
pub struct Arguments {
    /// Suite files, in JSON or YAML, or folders of them; they share one pool of phones
    #[arg(required = true, value_name = "SUITE")]
    pub paths: Vec<PathBuf>,
    /// Only check the files; needs no phone, model or config
    #[arg(long)]
    pub check: bool,
    /// Only this case; may be repeated
    #[arg(long, value_name = "ID")]
    pub case: Vec<String>,
    /// Only cases from L0 up to this level
    #[arg(long, value_name = "L0…L5", value_parser = level)]
    pub level: Option<u8>,
    /// A phone for the pool; may be repeated [default: device.serial, else every phone]
    #[arg(short, long, value_name = "SERIAL")]
    pub device: Vec<String>,
    /// Run every case on each phone, not on whichever is free
    #[arg(long)]
    pub each_device: bool,
    /// Install this package, or this folder of an app's modules, on every phone first; may be repeated. With --remote, it is a file on the farm
    #[arg(long, value_name = "APP.hap")]
    pub install: Vec<PathBuf>,
    /// Give a case that goes wrong up to N more attempts; a pass after a failure is flaky
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=100))]
    pub retries: u32,
    /// Run each case N times, each with its own verdict
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pub repeat: u32,
    /// Run the cases that did not pass in the suite's newest run, or in a suite run given as SUITE
    #[arg(long)]
    pub rerun_failed: bool,
    /// Finish the suite's newest run, or a suite run given as SUITE, in its own folder and on the same phones
    #[arg(long, conflicts_with_all = ["rerun_failed", "case", "level", "repeat", "each_device"])]
    pub resume: bool,
    /// Repeat each case's latest pass with no model; the model runs only those that have none with today's text
    #[arg(long)]
    pub replay: bool,
    /// With --replay: where the phone departs from the recording, let the agent take over
    #[arg(long, requires = "replay")]
    pub heal: bool,
    /// Stop after this long (90m, 2h, 45s) or at this time of day (06:30)
    #[arg(long, value_name = "WHEN", value_parser = deadline)]
    pub deadline: Option<Duration>,
    /// Begin no more cases once this many tokens are spent
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub max_tokens: Option<u64>,
    /// Begin no more cases once this many US dollars are spent
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub max_cost: Option<f64>,
    /// Add the summary to this file as Markdown, such as $GITHUB_STEP_SUMMARY
    #[arg(long, value_name = "FILE")]
    pub summary: Option<PathBuf>,
    /// Also write this command's results, of all its suites, to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Let a suite's file: references name this file, or those in this folder; may be repeated
    #[arg(long, value_name = "PATH")]
    pub allow_file: Vec<PathBuf>,
    /// With --remote: hold no more phones than this at once
    #[arg(long, value_name = "N", requires = "remote", value_parser = clap::value_parser!(u16).range(1..))]
    pub max_phones: Option<u16>,
    #[command(flatten)]
    pub farms: FarmOptions,
    #[command(flatten)]
    pub recording: RecordingArguments,
}

impl Arguments {
    pub fn options(&self) -> runner::SuiteOptions {
        runner::SuiteOptions {
            paths: self.paths.clone(),
            case: self.case.clone(),
            device: self.device.clone(),
            install: self.install.clone(),
            allow_file: self.allow_file.clone(),
            level: self.level,
            each_device: self.each_device,
            retries: self.retries,
            repeat: self.repeat,
            rerun_failed: self.rerun_failed,
            resume: self.resume,
            replay: self.replay,
            heal: self.heal,
            deadline: self.deadline,
            max_tokens: self.max_tokens,
            max_cost: self.max_cost,
            max_phones: self.max_phones,
            recording: self.recording.options(),
        }
    }
}

fn level(text: &str) -> Result<u8, &'static str> {
    text.strip_prefix(['L', 'l'])
        .and_then(|digit| digit.parse().ok())
        .filter(|level| *level <= 5)
        .ok_or("the levels are L0 to L5")
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    text.trim_start_matches('$')
        .parse()
        .ok()
        .filter(|dollars| *dollars > 0.0)
        .ok_or("give an amount above 0, such as 2.50")
}

fn deadline(text: &str) -> Result<Duration, &'static str> {
    const EXPECTED: &str = "give a length such as 90m, 2h, 1h30m or 45s, or a time of day such as 06:30";
    if let Ok(time) = NaiveTime::parse_from_str(text, "%H:%M") {
        let until = time - Local::now().time();
        return (if until > TimeDelta::zero() { until } else { until + TimeDelta::days(1) })
            .to_std()
            .map_err(|_| EXPECTED);
    }
    parse_duration(text).map_err(|_| EXPECTED)
}
