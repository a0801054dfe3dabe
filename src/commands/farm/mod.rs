//! Implements `harmonyrun farm`.

mod options;
mod serve;

use std::sync::Arc;
use std::time::{Duration, Instant};

use device::{CaptureOptions, ScreenCapture, SettleOptions};
use farm::FarmPool;
pub use options::FarmOptions;
use query::printable;
use runtime::Connector;

use super::doctor::DoctorReport;
use super::options::parse_duration;
use super::run;
use crate::error::{CliError, CliResult, Exit};
use crate::settings::load_if_present;
use crate::terminal::{counted, print_stderr, print_stdout};

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Lend this computer's phones over HTTP until stopped
    Serve(serve::Arguments),
    /// Run a goal on a farm's phone; model calls and the recorded run stay on this computer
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
    /// Lease a phone, and measure how long it takes to read its UI tree and a screenshot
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
        Arguments::Devices(farms) => list_devices(&farms.open(&load_if_present(None)?)?).await,
        Arguments::Doctor { farms, device } => {
            let farms = farms.open(&load_if_present(None)?)?;
            let mut report = DoctorReport::default();
            check_farms(&mut report, &farms, device.as_deref()).await;
            farms.close().await;
            Ok(report.close())
        }
    }
}

async fn list_devices(farms: &FarmPool) -> CliResult {
    let phones = farms.list_phones().await?;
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

/// Adds each check to `report`, and returns `None` at the first one that fails.
async fn check_farms(report: &mut DoctorReport, farms: &FarmPool, serial: Option<&str>) -> Option<()> {
    let phones = report.require("Farm", farms.list_phones().await)?;
    let free = phones.iter().filter(|phone| !phone.listed.in_use).count();
    report.pass("Farm", format!("{}, {free} free", counted(phones.len(), "phone")));
    let started = Instant::now();
    let lease = farms.lease(serial, Duration::ZERO, |_| Ok::<_, CliError>(())).await;
    let lease = report.require("Lease", lease)?;
    let phone = report.require("Lease", lease.connect(Arc::new(drop)).await.map_err(CliError::error))?;
    report.pass("Lease", format!("{} in {} ms", printable(&lease.name), started.elapsed().as_millis()));
    for (name, with_screenshot) in [("Tree", false), ("Screenshot", true)] {
        let started = Instant::now();
        let snapshot = phone.snapshot(with_screenshot, SettleOptions::default()).await;
        let millis = started.elapsed().as_millis();
        let capture = snapshot.and_then(|snapshot| ScreenCapture::of(snapshot, &CaptureOptions::default()));
        let ScreenCapture { perception, snapshot, .. } =
            report.require(name, capture.map_err(CliError::error))?;
        let summary = match snapshot.screenshot {
            Some(jpeg) => format!("{} KB, with a tree,", jpeg.len().div_ceil(1000)),
            None => counted(perception.elements.elements.len(), "element"),
        };
        report.pass(name, format!("{summary} in {millis} ms"));
    }
    Some(())
}
