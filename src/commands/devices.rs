//! `harmonyrun devices`, `connect` and `disconnect`.

use device::{DeviceError, Hdc, Lost};
use query::printable;

use crate::failure::{Exit, Failure, Outcome};
use crate::terminal::{say, tell};
use config::Variables;

fn hdc() -> Outcome<Hdc> {
    Ok(config::hdc(&Variables::load()?)?)
}

fn failure(error: DeviceError) -> Failure {
    match error {
        DeviceError::Invalid(_) => Failure::usage(error),
        DeviceError::Lost(lost) => Failure::error(&lost).help(lost.remedy()),
        _ => Failure::error(error),
    }
}

pub async fn list() -> Outcome {
    let targets = hdc()?.targets().await.map_err(failure)?;
    let width = targets.iter().map(|target| target.serial.len()).max().unwrap_or(0);
    targets.iter().for_each(|target| {
        say(format_args!("{:width$}  {}", printable(&target.serial), target.state.as_str()))
    });
    if targets.is_empty() {
        tell(format_args!("No phone is connected. {}.", Lost::NoPhone.remedy()));
    }
    Ok(Exit::Passed)
}

pub async fn connect(serial: &str) -> Outcome {
    say(format_args!("{}  connected", hdc()?.choose(Some(serial)).await.map_err(failure)?));
    Ok(Exit::Passed)
}

pub async fn disconnect(serial: &str) -> Outcome {
    hdc()?.disconnect(serial).await.map_err(failure)?;
    say(format_args!("{serial}  disconnected"));
    Ok(Exit::Passed)
}
