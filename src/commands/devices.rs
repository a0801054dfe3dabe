//! `harmonyrun devices`, `connect` and `disconnect`.

use config::EnvVariables;
use device::{ConnectionError, DeviceError, Hdc};
use query::printable;

use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{print_stderr, print_stdout};

fn hdc() -> CliResult<Hdc> {
    Ok(config::hdc(&EnvVariables::load()?)?)
}

fn to_cli_error(error: DeviceError) -> CliError {
    match error {
        DeviceError::Invalid(_) => CliError::usage(error),
        DeviceError::Lost(lost) => CliError::error(&lost).help(lost.remedy()),
        _ => CliError::error(error),
    }
}

pub async fn list() -> CliResult {
    let targets = hdc()?.list_devices().await.map_err(to_cli_error)?;
    let width = targets.iter().map(|target| target.serial.len()).max().unwrap_or(0);
    for target in &targets {
        print_stdout(format_args!("{:width$}  {}", printable(&target.serial), target.state.as_str()));
    }
    if targets.is_empty() {
        print_stderr(format_args!("No phone is connected. {}.", ConnectionError::NoPhone.remedy()));
    }
    Ok(Exit::Passed)
}

pub async fn connect(serial: &str) -> CliResult {
    print_stdout(format_args!("{}  connected", hdc()?.choose(Some(serial)).await.map_err(to_cli_error)?));
    Ok(Exit::Passed)
}

pub async fn disconnect(serial: &str) -> CliResult {
    hdc()?.disconnect(serial).await.map_err(to_cli_error)?;
    print_stdout(format_args!("{serial}  disconnected"));
    Ok(Exit::Passed)
}
