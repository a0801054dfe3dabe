//! Rotates and folds the screen. The phone confirms neither command, so the posture is read back afterwards.

use std::process::Stdio;
use std::time::Duration;

use events::Orientation;
use tokio::time::timeout;

use super::facts::read_posture;
use super::journal::PhoneChange;
use super::{SharedPhone, poll_until};
use crate::error::ignore_unless_lost;
use crate::hdc::Command;
use crate::parsers::display::{DisplayPosture, quarter_turns};
use crate::{DeviceError, FoldState, Result, Size};

/// The API level of OpenHarmony 5.0.1, whose display service has no switch that fakes the rotation sensor.
const LAST_API_WITHOUT_SENSOR_SWITCH: u32 = 13;
/// Before version 6.0, the display service fakes the sensor and the hinge only after this command.
const ALLOW_SWITCHES: &str = "`hdc shell param set dms.hidumper.supportdebug true`";

/// The posture to restore. A field is `None` if this connection has not changed that part of the posture.
#[derive(Clone, Copy, Default)]
pub(super) struct OriginalPosture {
    pub orientation: Option<Orientation>,
    pub expanded: Option<bool>,
    /// The panel to which the display was switched, if the fold state that the phone reports does not show
    /// it.
    pub switched_to: Option<FoldState>,
}

impl SharedPhone {
    pub(super) async fn rotate(&self, wanted: Orientation) -> Result<()> {
        let failed =
            |reason| DeviceError::failed(format!("turning the screen to {}", wanted.as_str()), reason);
        let Some(start) = self.posture().await?.orientation else {
            return Err(failed("the phone does not report its orientation"));
        };
        if start == wanted {
            return Ok(());
        }
        if self.state().original.orientation.is_none() {
            self.state().original.orientation = Some(start);
            self.record_change(PhoneChange::TurnedFrom(start)).await?;
        }
        // Some panels are mounted at an angle, so each of the sensor's four positions is tried.
        for turn in 0..4 {
            if !self.run_emulator_command("-rotation", "right").await? {
                self.request_rotation((quarter_turns(wanted) + turn) % 4).await?;
            }
            if self.await_posture(|now| now.orientation == Some(wanted)).await? {
                return Ok(());
            }
        }
        // An emulator has now turned a full circle. A phone's sensor must be reset, or the next app would
        // rotate.
        if self.emulator().is_none() {
            self.request_rotation(quarter_turns(start)).await?;
        }
        if self.lacks_sensor_switch() && self.uitest.lock().await.port().is_none() {
            return Err(failed("this system is too old to be turned without the uitest socket"));
        }
        Err(failed("the app in front does not allow it, or auto-rotate is off"))
    }

    pub(super) async fn fold(&self, expanded: bool) -> Result<()> {
        if !self.facts.foldable {
            return Err(DeviceError::Invalid("this phone does not fold".into()));
        }
        let wanted = if expanded { FoldState::Expanded } else { FoldState::Folded };
        let start = self.posture().await?;
        // Switching to the other panel may leave the reported fold state unchanged.
        let now = self.state().original.switched_to.or(start.fold);
        if now == Some(wanted) {
            return Ok(());
        }
        if self.state().original.expanded.is_none() {
            let was_expanded = now != Some(FoldState::Folded);
            self.state().original.expanded = Some(was_expanded);
            self.record_change(PhoneChange::FoldedFrom { was_expanded }).await?;
        }
        let mut is_allowed = true;
        let area = |size: Size| u64::from(size.width) * u64::from(size.height);
        let has_switched = |now: &DisplayPosture| {
            let sizes = now.size.map(area).zip(start.size.map(area));
            (now.fold == Some(wanted) && start.fold != now.fold)
                || sizes.is_some_and(|(now, was)| now != was && (now > was) == expanded)
        };
        if self.run_emulator_command("-foldedState", if expanded { "open" } else { "close" }).await? {
            if self.await_posture(has_switched).await? {
                return Ok(());
            }
        } else {
            // The first switch chooses the panel. If that has no effect, the second fakes the hinge.
            for switch in if expanded { ["-f", "-y"] } else { ["-m", "-p"] } {
                // The switches that choose a panel work even if the reply says that switches are turned off.
                is_allowed = self.send_display_switch(switch).await?;
                if self.await_posture(has_switched).await? {
                    return self.record_panel_switch(wanted).await;
                }
            }
        }
        let needs = match self.facts.emulator {
            Some(_) => "DevEco's Emulator program; name it in HARMONYRUN_EMULATOR_BINARY",
            None if is_allowed => "developer mode",
            None => ALLOW_SWITCHES,
        };
        Err(DeviceError::failed(
            "folding",
            format!("the screen did not become {}, which needs {needs}", wanted.as_str()),
        ))
    }

    /// Remembers that the panel `wanted` is in use, unless the phone reports that itself.
    async fn record_panel_switch(&self, wanted: FoldState) -> Result<()> {
        let is_reported = self.state().posture.is_some_and(|posture| posture.fold == Some(wanted));
        let panel = if is_reported { None } else { Some(wanted) };
        let earlier = std::mem::replace(&mut self.state().original.switched_to, panel);
        if earlier != panel {
            self.record_change(PhoneChange::SwitchedTo(panel)).await?;
        }
        Ok(())
    }

    pub(super) async fn restore_posture(&self) -> Result<()> {
        let OriginalPosture { orientation, expanded, .. } = self.state().original;
        let mut restored = Ok(());
        if let Some(expanded) = expanded {
            restored = self.fold(expanded).await;
        }
        if let Some(orientation) = orientation {
            // The launcher stays upright even while the sensor is turned, so the sensor is always reset.
            if self.emulator().is_none()
                && ignore_unless_lost(self.request_rotation(quarter_turns(orientation)).await)?.is_some()
            {
                self.await_posture(|now| now.orientation == Some(orientation)).await?;
            }
            restored = restored.and(self.rotate(orientation).await);
        }
        restored
    }

    async fn posture(&self) -> Result<DisplayPosture> {
        let posture = read_posture(&self.shell).await?;
        let mut state = self.state();
        state.size = posture.size.or(state.size);
        state.posture = Some(posture);
        Ok(posture)
    }

    /// Waits for a posture that `is_wanted` accepts. Returns false if none is seen in time.
    async fn await_posture(&self, is_wanted: impl Fn(&DisplayPosture) -> bool) -> Result<bool> {
        let posture = poll_until(self.settings.effect_timeout / 4, || self.posture(), &is_wanted).await?;
        Ok(is_wanted(&posture))
    }

    /// Fakes the rotation sensor if the system allows that. uitest is the second choice, because it also
    /// turns off the rotation lock and fixes the orientation, and neither setting can be read first in order
    /// to restore it.
    async fn request_rotation(&self, position: u8) -> Result<()> {
        let is_allowed = self.send_display_switch(&format!("-motion,{position}")).await?;
        if is_allowed && !self.lacks_sensor_switch() {
            return Ok(());
        }
        if self.uitest.lock().await.set_rotation(position).await? || is_allowed {
            return Ok(());
        }
        let reason = format!("before HarmonyOS 6, the system needs the uitest socket or {ALLOW_SWITCHES}");
        Err(DeviceError::failed("turning the screen", reason))
    }

    fn lacks_sensor_switch(&self) -> bool {
        self.facts.api_level.is_some_and(|level| level <= LAST_API_WITHOUT_SENSOR_SWITCH)
    }

    /// Sends a debug switch to the display service. Returns false if the service replies that these switches
    /// are turned off.
    async fn send_display_switch(&self, switch: &str) -> Result<bool> {
        let reply = self.shell.run(Command::new("hidumper -s DisplayManagerService -a").arg(switch)).await?;
        Ok(!reply.text().contains("supportdebug false"))
    }

    /// Returns the `Emulator` program and the emulator's name, if both are known.
    fn emulator(&self) -> Option<(&std::path::Path, &str)> {
        self.settings.emulator_program.as_deref().zip(self.facts.emulator.as_deref())
    }

    /// Runs the `Emulator` program on this emulator. Returns false, without doing anything, if the phone is
    /// not an emulator or the program is not known.
    async fn run_emulator_command(&self, option: &str, value: &str) -> Result<bool> {
        const LIMIT: Duration = Duration::from_secs(30);
        // The program exits with 0 even when it refuses, so only this line counts.
        const ACCEPTED: &str = "Scenario simulation success";
        let Some((program, name)) = self.emulator() else { return Ok(false) };
        let mut command = tokio::process::Command::new(program);
        command.args(["-instance", name, option, value]).stdin(Stdio::null()).kill_on_drop(true);
        let reason = match timeout(LIMIT, command.output()).await {
            Ok(Ok(output)) if String::from_utf8_lossy(&output.stdout).contains(ACCEPTED) => return Ok(true),
            Ok(Ok(output)) => {
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned()
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("it did not end within {LIMIT:?}"),
        };
        Err(DeviceError::failed(format!("`{} {option}`", program.display()), reason))
    }
}
