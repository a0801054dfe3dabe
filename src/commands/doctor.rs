//! `harmonyrun doctor`.

use std::path::{Path, PathBuf};

use console::style;
use device::{Check, Mode, Verdict, diagnose};
use runtime::{Prompts, Role};

use super::model_check::check_model;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stdout, printable_lines, show_debug_lines};
use config::{Config, LoadedConfig, Variables, hdc};

const SDK_VARIABLES: [&str; 4] = ["OHOS_SDK_HOME", "HARMONYOS_SDK_HOME", "DEVECO_SDK_HOME", "HARMONY_HOME"];
const SDK_FOLDERS: [&str; 4] =
    ["Library/Huawei/Sdk", "Library/OpenHarmony/Sdk", "Huawei/Sdk", "/Applications/DevEco-Studio.app"];

#[derive(clap::Args)]
pub struct Arguments {
    /// A serial, or address:port [default: device.serial, else the first phone]
    #[arg(short, long, value_name = "SERIAL")]
    device: Option<String>,
    /// The config file
    #[arg(short, long, value_name = "PATH")]
    config: Option<PathBuf>,
    /// Print more about each check
    #[arg(long, overrides_with = "no_debug")]
    debug: bool,
    #[arg(long, hide = true)]
    no_debug: bool,
}

#[derive(Default)]
pub(super) struct DoctorReport(Vec<Check>);

impl DoctorReport {
    fn add(&mut self, check: Check) {
        let mark = match check.verdict {
            Verdict::Pass => style("pass").green(),
            Verdict::Warn => style("warn").yellow(),
            Verdict::Fail => style("FAIL").red().bold(),
        };
        print_stdout(format_args!("{mark}  {:<13} {}", check.name, printable_lines(&check.detail)));
        self.0.push(check);
    }

    pub fn pass(&mut self, name: &'static str, detail: impl ToString) {
        self.add(Check { name, verdict: Verdict::Pass, detail: detail.to_string(), remedy: None });
    }

    pub fn require<T>(&mut self, name: &'static str, outcome: Result<T, impl Into<CliError>>) -> Option<T> {
        let outcome = outcome.map_err(Into::<CliError>::into);
        let fail = |CliError { message, help, .. }| {
            self.add(Check {
                name,
                verdict: Verdict::Fail,
                detail: message,
                remedy: help.or(Some("Correct that, and run doctor again".to_owned())),
            });
        };
        outcome.map_err(fail).ok()
    }

    pub fn close(self) -> Exit {
        let count = |verdict| self.0.iter().filter(|check| check.verdict == verdict).count();
        print_stdout(format_args!(
            "\n{}, {}",
            counted(count(Verdict::Fail), "failure"),
            counted(count(Verdict::Warn), "warning")
        ));
        let mut remedies: Vec<_> = self.0.iter().filter(|check| check.remedy.is_some()).collect();
        remedies.sort_by_key(|check| std::cmp::Reverse(check.verdict));
        remedies.iter().for_each(|check| {
            print_stdout(format_args!(
                "- {}: {}",
                check.name,
                printable_lines(check.remedy.as_deref().unwrap_or(""))
            ))
        });
        if count(Verdict::Fail) > 0 { Exit::Failed } else { Exit::Passed }
    }
}

pub async fn run(arguments: Arguments) -> CliResult {
    show_debug_lines(arguments.debug);
    let mut report = DoctorReport::default();
    report.pass("Version", concat!("harmonyrun v", env!("CARGO_PKG_VERSION")));
    let checked = crate::settings::load(arguments.config.as_deref()).and_then(|loaded| {
        loaded.check()?;
        loaded.cards()?;
        Prompts::load(loaded.config.agent.prompt_language, loaded.config.agent.prompts_dir.as_deref())
            .map_err(CliError::usage)?;
        Ok(loaded)
    });
    let loaded =
        report.require("Config", checked).inspect(|loaded| report.pass("Config", loaded.path.display()));
    report.pass("Platform", "harmony");

    // The phone can be checked without a config.
    let unconfigured = || LoadedConfig {
        config: Config::default(),
        path: PathBuf::new(),
        variables: Variables::load().unwrap_or_default(),
        is_a_projects: false,
        otlp_secrets: Vec::new(),
    };
    check_phone(&mut report, &loaded.clone().unwrap_or_else(unconfigured), arguments.device.as_deref()).await;
    if let Some(loaded) = &loaded
        && let Some(models) = report.require("Model", loaded.models(&loaded.roles(false)))
    {
        let others = models.others.iter().map(|(role, client)| (client, *role == Role::Executor));
        for (client, drives) in [(&models.main, true)].into_iter().chain(others) {
            let answered = check_model(
                client,
                loaded.config.call_options(),
                drives && loaded.config.agent.perception_mode != Mode::A11y,
            )
            .await;
            report.require("Model", answered).into_iter().for_each(|detail| report.pass("Model", detail));
        }
    }

    Ok(report.close())
}

pub(super) async fn check_phone(report: &mut DoctorReport, loaded: &LoadedConfig, serial: Option<&str>) {
    let named = SDK_VARIABLES.iter().filter_map(|name| loaded.variables.get(name).map(PathBuf::from));
    let usual = SDK_FOLDERS.iter().map(|folder| std::env::home_dir().unwrap_or_default().join(folder));
    let usual = usual.chain(
        loaded.variables.get("ProgramFiles").map(|folder| PathBuf::from(folder).join("Huawei/DevEco Studio")),
    );
    match loaded
        .config
        .device
        .harmony_sdk_path
        .clone()
        .into_iter()
        .chain(named)
        .chain(usual)
        .find(|folder| Path::is_dir(folder))
    {
        Some(sdk) => report.pass("Harmony Env", sdk.display()),
        None => report.add(Check {
            name: "Harmony Env",
            verdict: Verdict::Warn,
            detail: "no SDK folder was found".to_owned(),
            remedy: Some(
                "Only emulators need more of it than hdc; set DEVECO_SDK_HOME or device.harmony_sdk_path"
                    .to_owned(),
            ),
        }),
    }
    let usable = hdc(&loaded.variables).and_then(|hdc| loaded.phone(&hdc, "").map(|_| hdc));
    let Some(hdc) = report.require("HDC", usable) else { return };
    let settings =
        |serial: &str| loaded.phone(&hdc, serial).map(|phone| phone.settings.uitest).unwrap_or_default();
    diagnose(&hdc, serial.or(loaded.config.device.serial.as_deref()), settings)
        .await
        .into_iter()
        .for_each(|check| report.add(check));
}
