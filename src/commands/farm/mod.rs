//! `harmonyrun farm`.

mod options;
mod serve;

use std::sync::Arc;
use std::time::{Duration, Instant};

use device::{Capture, CaptureOptions, Settle};
use farm::FarmPool;
pub use options::FarmOptions;
use query::printable;
use runtime::Connector;

use super::doctor::DoctorReport;
use super::options::parse_duration;
use super::run;
use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stderr, print_stdout};

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Lend this computer's phones over HTTP until stopped
    Serve(serve::Arguments),
    /// Have the agent reach a goal on a farm's phone; the model and the record stay here
    Run {
        #[command(flatten)]
        farms: FarmOptions,
        /// How long to wait for a free phone
        #[arg(long, value_name = "LENGTH", value_parser = parse_duration, default_value = "10m")]
        wait: Duration,
        #[command(flatten)]
        run: Box<run::Arguments>,
    },
    /// List a farm's phones
    Devices(FarmOptions),
    /// Lease a phone, and time a screenshot and a tree
    Doctor {
        #[command(flatten)]
        farms: FarmOptions,
        /// The phone to lease [default: any]
        #[arg(short, long, value_name = "SERIAL")]
        device: Option<String>,
    },
}

pub async fn run(arguments: Arguments) -> CliResult {
    match arguments {
        Arguments::Serve(arguments) => serve::run(arguments).await,
        Arguments::Run { farms, wait, run } => run::run(*run, Some((farms, wait))).await,
        Arguments::Devices(options) => {
            devices(&options.open(&crate::settings::load_if_present(None)?)?).await
        }
        Arguments::Doctor { farms, device } => {
            let (farms, mut report) =
                (farms.open(&crate::settings::load_if_present(None)?)?, DoctorReport::default());
            examine(&mut report, &farms, device.as_deref()).await;
            farms.close().await;
            Ok(report.close())
        }
    }
}

async fn devices(farms: &FarmPool) -> CliResult {
    let phones = farms.phones().await?;
    let width = phones.iter().map(|phone| phone.name.len()).max().unwrap_or(0);
    for phone in &phones {
        let state = if phone.listed.in_use { "busy" } else { "free" };
        print_stdout(format_args!("{:width$}  {state}  {}", printable(&phone.name), phone.farm));
    }
    if phones.is_empty() {
        print_stderr("The farm has no phone online.");
    }
    Ok(Exit::Passed)
}

async fn examine(report: &mut DoctorReport, farms: &FarmPool, wanted: Option<&str>) -> Option<()> {
    let phones = report.require("Farm", farms.phones().await)?;
    let free = phones.iter().filter(|phone| !phone.listed.in_use).count();
    report.pass("Farm", format!("{}, {free} free", counted(phones.len(), "phone")));
    let began = Instant::now();
    let loan =
        report.require("Lease", farms.borrow(wanted, Duration::ZERO, |_| Ok::<_, CliError>(())).await)?;
    let phone = report.require("Lease", loan.connect(Arc::new(drop)).await.map_err(CliError::error))?;
    report.pass("Lease", format!("{} in {} ms", printable(&loan.name), began.elapsed().as_millis()));
    for (name, with_screenshot) in [("Tree", false), ("Screenshot", true)] {
        let began = Instant::now();
        let snapshot = phone.snapshot(with_screenshot, Settle::default()).await;
        let millis = began.elapsed().as_millis();
        let read = snapshot.and_then(|snapshot| Capture::of(snapshot, &CaptureOptions::default()));
        let Capture { perception, snapshot, .. } = report.require(name, read.map_err(CliError::error))?;
        let what = match snapshot.screenshot {
            Some(jpeg) => format!("{} KB, with a tree,", jpeg.len().div_ceil(1000)),
            None => counted(perception.elements.elements.len(), "element"),
        };
        report.pass(name, format!("{what} in {millis} ms"));
    }
    Some(())
}
