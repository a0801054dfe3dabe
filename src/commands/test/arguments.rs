//! The options of `test`.

use std::path::PathBuf;
use std::time::Duration;

use config::{parse_deadline, parse_dollars, parse_level};

use crate::commands::farm::FarmOptions;
use crate::commands::options::RecordingArguments;

const EXIT_CODES: &str = "Exit codes:
    0  At least one case of each suite passed, and the others passed or were skipped
    1  A case failed
    2  An option, a suite or the config is invalid
    3  No case failed, but a case ended in error or was not run, or no case of a suite was judged
   70  HarmonyRun crashed
  130  The command was interrupted";

#[derive(Clone, clap::Parser)]
#[command(after_help = EXIT_CODES)]
pub struct Arguments {
    /// Suite files in JSON or YAML, or folders of them. All suites share one pool of phones
    #[arg(required = true, value_name = "SUITE")]
    paths: Vec<PathBuf>,
    /// Only check the suite files. This needs no phone, model or config
    #[arg(long)]
    pub check: bool,
    /// Run only this case; may be repeated
    #[arg(long, value_name = "ID")]
    case: Vec<String>,
    /// Run only the cases from L0 up to this level
    #[arg(long, value_name = "L0…L5", value_parser = parse_level)]
    level: Option<u8>,
    /// Use this phone; may be repeated [default: device.serial, or else every phone]
    #[arg(short, long, value_name = "SERIAL")]
    device: Vec<String>,
    /// Run every case on each phone, instead of once on any free phone
    #[arg(long)]
    each_device: bool,
    /// First install this package, or this folder of an app's modules, on every phone; may be repeated. With --remote, the path is on the farm
    #[arg(long, value_name = "APP.hap")]
    install: Vec<PathBuf>,
    /// Retry a case up to N times after a failure or an error. A pass after a failure is reported as flaky
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=100))]
    retries: u32,
    /// Run each case N times, and report each result separately
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Run only the cases that did not pass in the suite's newest run, or in a suite run given as SUITE
    #[arg(long)]
    rerun_failed: bool,
    /// Continue the suite's newest run, or a suite run given as SUITE, in the same folder and on the same phones
    #[arg(long, conflicts_with_all = ["rerun_failed", "case", "level", "repeat", "each_device"])]
    resume: bool,
    /// Replay each case's latest pass without a model. The model runs only the cases that have no recording for their current steps
    #[arg(long)]
    replay: bool,
    /// With --replay, let the agent take over when the screen differs from the recording
    #[arg(long, requires = "replay")]
    heal: bool,
    /// Stop after this duration (90m, 2h, 45s) or at this time of day (06:30)
    #[arg(long, value_name = "WHEN", value_parser = parse_deadline)]
    deadline: Option<Duration>,
    /// Start no more cases after this many tokens have been used
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_tokens: Option<u64>,
    /// Start no more cases after this many US dollars have been spent
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    max_cost: Option<f64>,
    /// Append the summary as Markdown to this file, such as $GITHUB_STEP_SUMMARY
    #[arg(long, value_name = "FILE")]
    pub summary: Option<PathBuf>,
    /// Also write the results of all suites to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Allow a suite's `file:` references to name this file, or any file in this folder; may be repeated
    #[arg(long, value_name = "PATH")]
    allow_file: Vec<PathBuf>,
    /// With --remote, lease at most this many phones at once
    #[arg(long, value_name = "N", requires = "remote", value_parser = clap::value_parser!(u16).range(1..))]
    max_phones: Option<u16>,
    #[command(flatten)]
    pub farms: FarmOptions,
    #[command(flatten)]
    pub recording: RecordingArguments,
}

impl Arguments {
    pub fn options(&self) -> runner::SuiteOptions {
        runner::SuiteOptions {
            paths: self.paths.clone(),
            case_ids: self.case.clone(),
            serials: self.device.clone(),
            packages: self.install.clone(),
            allowed_files: self.allow_file.clone(),
            max_level: self.level,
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
