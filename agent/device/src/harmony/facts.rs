//! Reads a phone's model, system version, screens and posture.

use crate::error::ignore_unless_lost;
use crate::hdc::{Command, Shell};
use crate::parsers::display::{self, DisplayPosture};
use crate::{DeviceFacts, Result};

pub(crate) async fn read_facts(shell: &Shell) -> Result<(DeviceFacts, DisplayPosture)> {
    shell.check_alive().await?;
    let parameter = |name| read_parameter(shell, name);
    let (model, name, device_type, os_version, api_level, cpu, emulator, panels, posture) = tokio::try_join!(
        parameter("const.product.model"),
        parameter("const.product.name"),
        parameter("const.product.devicetype"),
        parameter("const.product.software.version"),
        parameter("const.ohos.apiversion"),
        parameter("const.product.cpu.abilist"),
        parameter("ohos.qemu.hvd.name"),
        async {
            ignore_unless_lost(shell.run_for_text(Command::new("hidumper -s RenderService -a screen")).await)
        },
        async { ignore_unless_lost(read_posture(shell).await) },
    )?;
    let posture = posture.unwrap_or_default();
    let facts = DeviceFacts {
        serial: shell.serial.clone(),
        model,
        name,
        device_type,
        os_version,
        api_level: api_level.and_then(|level| level.parse().ok()),
        cpu,
        emulator,
        foldable: posture.fold.is_some(),
        screens: panels.as_deref().map(display::parse_panels).unwrap_or_default(),
        has_pin: false,
    };
    Ok((facts, posture))
}

/// Returns the value of a system parameter, or `None` if the phone does not have it.
pub(crate) async fn read_parameter(shell: &Shell, name: &str) -> Result<Option<String>> {
    let value = ignore_unless_lost(shell.run_for_text(Command::new("param get").arg(name)).await)?;
    Ok(value.filter(|value| !value.is_empty() && !value.contains("fail! errNum")))
}

pub(super) async fn read_posture(shell: &Shell) -> Result<DisplayPosture> {
    Ok(DisplayPosture::parse(
        &shell.run_for_text(Command::new("hidumper -s DisplayManagerService -a -a")).await?,
    ))
}
