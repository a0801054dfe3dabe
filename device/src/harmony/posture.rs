//! Turning and folding the screen. The phone confirms neither, so both are read back.

use std::process::Stdio;
use std::time::Duration;

use tokio::time::timeout;

use super::facts::read_posture;
use super::{Phone, watch_until};
use crate::hdc::Command;
use crate::output::display::Posture;
use crate::{DeviceError, Fold, Orientation, Result, Size};

/// How the phone was before we first changed it.
#[derive(Clone, Copy, Default)]
pub(super) struct Original {
    orientation: Option<Orientation>,
    expanded: Option<bool>,
    /// What the screen is since, if the phone's own status does not say so.
    pub switched_to: Option<Fold>,
}

impl Phone {
    pub(super) async fn rotate(&self, wanted: Orientation) -> Result<()> {
        let failed =
            |reason| DeviceError::failed(format!("turning the screen to {}", wanted.as_str()), reason);
        let start = self
            .posture()
            .await?
            .orientation
            .ok_or_else(|| failed("the phone does not report its orientation"))?;
        if start == wanted {
            return Ok(());
        }
        self.state().original.orientation.get_or_insert(start);
        // Some panels are mounted turned, so each of the sensor's four positions is tried.
        for turn in 0..4 {
            if !self.tell_emulator("-rotation", "right").await? {
                self.fake_sensor((wanted as u8 + turn) % 4).await?;
            }
            if self.await_posture(|now| now.orientation == Some(wanted)).await? {
                return Ok(());
            }
        }
        // An emulator has come full circle; a phone would otherwise turn under the next app.
        if self.emulator().is_none() {
            self.fake_sensor(start as u8).await?;
        }
        Err(failed("the app in front does not allow it, or auto-rotate is off"))
    }

    pub(super) async fn fold(&self, expanded: bool) -> Result<()> {
        if !self.facts.foldable {
            return Err(DeviceError::Invalid("this phone does not fold".into()));
        }
        let wanted = if expanded { Fold::Expanded } else { Fold::Folded };
        let start = self.posture().await?;
        // Switching to the other panel may leave the hinge's status as it was.
        let now = self.state().original.switched_to.or(start.fold);
        if now == Some(wanted) {
            return Ok(());
        }
        self.state().original.expanded.get_or_insert(now != Some(Fold::Folded));
        let area = |size: Size| u64::from(size.width) * u64::from(size.height);
        let has_switched = |now: &Posture| {
            let sizes = now.size.map(area).zip(start.size.map(area));
            (now.fold == Some(wanted) && start.fold != now.fold)
                || sizes.is_some_and(|(now, was)| now != was && (now > was) == expanded)
        };
        if self.tell_emulator("-foldedState", if expanded { "open" } else { "close" }).await? {
            if self.await_posture(has_switched).await? {
                return Ok(());
            }
        } else {
            // First the choice of panel, then the faked hinge.
            for switch in if expanded { ["-f", "-y"] } else { ["-m", "-p"] } {
                self.tell_display(switch).await?;
                if self.await_posture(has_switched).await? {
                    let mut state = self.state();
                    let is_reported = state.posture.is_some_and(|posture| posture.fold == Some(wanted));
                    state.original.switched_to = (!is_reported).then_some(wanted);
                    return Ok(());
                }
            }
        }
        let needs = match self.facts.emulator {
            Some(_) => "DevEco's Emulator program; name it in HARMONYRUN_EMULATOR_BINARY",
            None => "developer mode",
        };
        Err(DeviceError::failed(
            "folding",
            format!("the screen did not become {}, which needs {needs}", wanted.as_str()),
        ))
    }

    pub(super) async fn restore_posture(&self) -> Result<()> {
        let Original { orientation, expanded, .. } = self.state().original;
        let mut restored = Ok(());
        if let Some(expanded) = expanded {
            restored = self.fold(expanded).await;
        }
        if let Some(orientation) = orientation {
            // An upright launcher hides a sensor that is still turned.
            if self.emulator().is_none() {
                self.fake_sensor(orientation as u8).await?;
                self.await_posture(|now| now.orientation == Some(orientation)).await?;
            }
            restored = restored.and(self.rotate(orientation).await);
        }
        restored
    }

    async fn posture(&self) -> Result<Posture> {
        let posture = read_posture(&self.shell).await?;
        let mut state = self.state();
        state.size = posture.size.or(state.size);
        state.posture = Some(posture);
        Ok(posture)
    }

    async fn await_posture(&self, is_wanted: impl Fn(&Posture) -> bool) -> Result<bool> {
        let posture = watch_until(self.settings.effect_timeout / 4, || self.posture(), &is_wanted).await?;
        Ok(is_wanted(&posture))
    }

    async fn fake_sensor(&self, position: u8) -> Result<()> {
        self.tell_display(&format!("-motion,{position}")).await
    }

    async fn tell_display(&self, switch: &str) -> Result<()> {
        self.shell.run(Command::new("hidumper -s DisplayManagerService -a").arg(switch)).await.map(drop)
    }

    fn emulator(&self) -> Option<(&std::path::Path, &str)> {
        self.settings.emulator_program.as_deref().zip(self.facts.emulator.as_deref())
    }

    /// False if this is no emulator, or its program is not known.
    async fn tell_emulator(&self, option: &str, value: &str) -> Result<bool> {
        const LIMIT: Duration = Duration::from_secs(30);
        let Some((program, name)) = self.emulator() else { return Ok(false) };
        let mut command = tokio::process::Command::new(program);
        command.args(["-instance", name, option, value]).stdin(Stdio::null()).kill_on_drop(true);
        let reason = match timeout(LIMIT, command.output()).await {
            Ok(Ok(output)) if output.status.success() => return Ok(true),
            Ok(Ok(output)) => {
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned()
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("it did not end within {LIMIT:?}"),
        };
        Err(DeviceError::failed(format!("`{} {option}`", program.display()), reason))
    }
}
