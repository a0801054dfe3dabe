//! `harmonyrun doctor`.

use std::path::PathBuf;

use config::{Config, EnvVariables, LoadedConfig};
use console::style;
use device::{CheckStatus, DoctorCheck};
use runner::doctor;

use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stdout, printable_lines, show_debug_lines};

#[derive(clap::Args)]
pub struct Arguments {
    /// The phone's serial or address:port [default: device.serial, or else the first phone]
    #[arg(short, long, value_name = "SERIAL")]
    device: Option<String>,
    /// The config file
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
    /// Print details of each check
    #[arg(long, overrides_with = "no_debug")]
    debug: bool,
    #[arg(long, hide = true)]
    no_debug: bool,
}

/// Prints each check as it ends, and keeps it for the list of remedies.
#[derive(Default)]
pub(super) struct DoctorReport(Vec<DoctorCheck>);

impl DoctorReport {
    fn add(&mut self, check: DoctorCheck) {
        let mark = match check.status {
            CheckStatus::Pass => style("pass").green(),
            CheckStatus::Warn => style("warn").yellow(),
            CheckStatus::Fail => style("FAIL").red().bold(),
        };
        print_stdout(format_args!("{mark}  {:<13} {}", check.name, printable_lines(&check.detail)));
        self.0.push(check);
    }

    pub fn pass(&mut self, name: &'static str, detail: impl ToString) {
        self.add(doctor::passed(name, detail));
    }

    /// Returns the value of `result`, or adds a failed check and returns `None`.
    pub fn require<T>(&mut self, name: &'static str, result: Result<T, impl Into<CliError>>) -> Option<T> {
        let fail = |error: CliError| self.add(doctor::failed(name, error.message, error.help));
        result.map_err(Into::into).map_err(fail).ok()
    }

    /// Prints the totals and the remedies, with those for failures first.
    pub fn close(mut self) -> Exit {
        let count = |verdict| self.0.iter().filter(|check| check.status == verdict).count();
        let failures = count(CheckStatus::Fail);
        let warnings = counted(count(CheckStatus::Warn), "warning");
        print_stdout(format_args!("\n{}, {warnings}", counted(failures, "failure")));
        self.0.sort_by_key(|check| std::cmp::Reverse(check.status));
        for check in &self.0 {
            let Some(remedy) = &check.remedy else { continue };
            print_stdout(format_args!("- {}: {}", check.name, printable_lines(remedy)));
        }
        if failures > 0 { Exit::Failed } else { Exit::Passed }
    }
}

pub async fn run(arguments: Arguments) -> CliResult {
    show_debug_lines(arguments.debug);
    let mut report = DoctorReport::default();
    report.pass("Version", concat!("harmonyrun v", env!("CARGO_PKG_VERSION")));
    let loaded = report.require("Config", crate::settings::load(arguments.config.as_deref()));
    let loaded = loaded.filter(|loaded| report.require("Config", doctor::check_config(loaded)).is_some());
    if let Some(loaded) = &loaded {
        report.pass("Config", loaded.path.display());
    }
    report.pass("Platform", "harmony");
    // The phone can be checked even if the config is invalid.
    let defaults =
        LoadedConfig::new(Config::default(), PathBuf::new(), EnvVariables::load().unwrap_or_default());
    check_phone(&mut report, loaded.as_ref().unwrap_or(&defaults), arguments.device.as_deref()).await;
    if let Some(loaded) = &loaded {
        doctor::check_models(loaded, |check| report.add(check)).await;
    }
    Ok(report.close())
}

pub(super) async fn check_phone(report: &mut DoctorReport, loaded: &LoadedConfig, serial: Option<&str>) {
    doctor::check_phone(loaded, serial, |check| report.add(check)).await;
}
