//! Wakes the phone, unlocks it, and keeps its screen on.

use std::sync::Arc;
use std::time::Duration;

use events::{Action, Key, Point};
use tokio::time::sleep;

use super::journal::PhoneChange;
use super::{SharedPhone, poll_until};
use crate::error::ignore_unless_lost;
use crate::geometry::BoundsGeometry;
use crate::hdc::Command;
use crate::parsers::display;
use crate::perception::LayeredLayout;
use crate::{DeviceError, LayoutNode, Pin, Result, Visibility};

/// The screen timeout while connected. It is finite, because a run that is killed cannot restore it.
const SCREEN_TIMEOUT: Duration = Duration::from_secs(30 * 60);
pub(super) const RESTORE_TIMEOUT: &str = "power-shell timeout -r";
const KEYPAD_ID: &str = "Digital_PSD_Input_Tip";
/// How long to wait for the phone to unlock before pressing Enter. The phone checks a PIN of a fixed length
/// at its last digit, and any other PIN only after Enter.
const PIN_CHECK_TIMEOUT: Duration = Duration::from_millis(1500);

impl SharedPhone {
    /// Wakes and unlocks the phone if `auto_wake` is set. A phone that stays locked because no PIN is set
    /// only causes a warning, since many operations still work.
    pub(super) async fn wake_if_enabled(&self) -> Result<()> {
        if self.settings.auto_wake && !self.is_ready().await? {
            match self.act(&Action::Unlock).await {
                Err(error) if error.is_lost() || error == DeviceError::PinRefused => return Err(error),
                Err(error) => tracing::warn!("{}: {error}", self.facts.serial),
                Ok(_) => {}
            }
        }
        Ok(())
    }

    async fn is_ready(&self) -> Result<bool> {
        let (awake, locked) = tokio::try_join!(self.is_awake(), self.is_locked())?;
        Ok(awake && !locked)
    }

    pub(super) async fn unlock(&self) -> Result<()> {
        let limit = self.settings.effect_timeout;
        if !self.is_awake().await? {
            self.wake().await?;
            if !poll_until(limit, || self.is_awake(), |awake| *awake).await? {
                return Err(DeviceError::failed("waking the phone", "its screen stays off"));
            }
        }
        if !self.is_locked().await? {
            return Ok(());
        }
        let mut scene = self.read_scene().await?;
        if !asks_for_pin(&scene) {
            let x = scene.layout.size.width as i32 / 2;
            let height = scene.layout.size.height as i32;
            self.swipe(Point::new(x, height * 4 / 5), Point::new(x, height / 4), 300, false).await?;
            let read = || async { Ok((self.read_scene().await?, self.is_locked().await?)) };
            let locked;
            (scene, locked) =
                poll_until(limit, read, |(scene, locked)| !locked || asks_for_pin(scene)).await?;
            if !locked {
                return Ok(());
            }
        }
        let pin = self.settings.pin.as_ref().ok_or(DeviceError::Locked)?;
        // Repeated wrong PINs lock the owner out, so the PIN counts as refused until the phone unlocks.
        if !self.shell.hdc.refused_pins().insert(self.facts.serial.clone()) {
            return Err(DeviceError::PinRefused);
        }
        self.enter_pin(pin, &scene).await.map_err(|error| match error {
            lost @ DeviceError::Lost(_) => lost,
            // The phone's error message may quote the PIN, or the positions of its digits.
            _ => DeviceError::failed("unlocking", "the PIN could not be entered"),
        })?;
        if poll_until(limit, || self.is_locked(), |locked| !locked).await? {
            return Err(DeviceError::PinRefused);
        }
        self.shell.hdc.refused_pins().remove(&self.facts.serial);
        Ok(())
    }

    /// Taps the PIN on the keypad if all of its characters are there, and otherwise types it.
    async fn enter_pin(&self, pin: &Pin, scene: &LayeredLayout) -> Result<()> {
        match pin.expose().chars().map(|digit| keypad_key(scene, digit)).collect::<Option<Vec<_>>>() {
            Some(keys) => {
                for key in keys {
                    self.tap(key).await?;
                }
            }
            None => {
                self.shell.run(Command::new("uinput -K -t").arg(pin.expose())).await?.succeeded()?;
            }
        }
        let limit = PIN_CHECK_TIMEOUT.min(self.settings.effect_timeout);
        if poll_until(limit, || self.is_locked(), |locked| !locked).await? {
            self.press(&[Key::ENTER]).await?;
        }
        Ok(())
    }

    /// Lengthens the screen timeout. The same round trip adds that change, and `other_change`, to the
    /// journal.
    pub(super) async fn hold_screen_on(&self, other_change: Option<PhoneChange>) -> Result<()> {
        self.state().holds_screen_on = true;
        let hold = Command::new("power-shell timeout -o").arg(SCREEN_TIMEOUT.as_millis());
        let mut changes = vec![PhoneChange::ScreenTimeout];
        changes.extend(other_change);
        match self.journal_id() {
            Some(id) => self.power(id.append(&changes).then(hold)).await,
            None => self.power(hold).await,
        }
    }

    /// Restores the screen timeout and removes the journal, in one round trip.
    pub(super) async fn release_screen_and_remove_journal(&self) -> Result<()> {
        let held = std::mem::take(&mut self.state().holds_screen_on);
        let journal = self.state().journal.take();
        let restore = Command::new(RESTORE_TIMEOUT);
        let command = match (held, &journal) {
            (true, Some(journal)) => restore.and(journal.id.remove()),
            (true, None) => restore,
            (false, Some(journal)) => journal.id.remove(),
            (false, None) => return Ok(()),
        };
        self.power(command).await
    }

    pub(super) async fn keep_awake_loop(self: Arc<Self>, interval: Duration) {
        loop {
            sleep(interval.max(super::POLL_INTERVAL)).await;
            if let Err(error) = self.wake().await {
                tracing::debug!("keeping the phone awake: {error}");
            }
        }
    }

    async fn wake(&self) -> Result<()> {
        self.power(Command::new("power-shell wakeup")).await
    }

    /// Runs a `power-shell` command. On failure, that tool prints its usual line with the word "failed"
    /// added.
    async fn power(&self, command: Command) -> Result<()> {
        let output = self.shell.run(command).await?.succeeded()?;
        if output.text().contains("failed") { Err(output.failure()) } else { Ok(()) }
    }

    /// A phone that does not report its power state is assumed to be awake.
    async fn is_awake(&self) -> Result<bool> {
        let dump = ignore_unless_lost(
            self.shell.run_for_text(Command::new("hidumper -s PowerManagerService -a -s")).await,
        )?;
        Ok(dump.as_deref().and_then(display::is_awake).unwrap_or(true))
    }

    async fn is_locked(&self) -> Result<bool> {
        let dump = ignore_unless_lost(
            self.shell.run_for_text(Command::new("hidumper -s ScreenlockService -a -all")).await,
        )?;
        match dump.as_deref().and_then(display::is_locked) {
            Some(locked) => Ok(locked),
            None => Ok(ignore_unless_lost(self.read_scene().await)?.is_some_and(|scene| scene.is_locked())),
        }
    }
}

fn asks_for_pin(scene: &LayeredLayout) -> bool {
    let takes_pin = |node: &LayoutNode| {
        node.visibility == Visibility::Visible && (node.id == KEYPAD_ID || node.is_editable())
    };
    scene.is_locked() && scene.nodes().iter().any(takes_pin)
}

/// Returns the position of the key for `digit`. Only the keypad is searched, because the lock screen's clock
/// has single digits too.
fn keypad_key(scene: &LayeredLayout, digit: char) -> Option<Point> {
    let keypad = scene.nodes().iter().position(|node| node.id == KEYPAD_ID)?;
    let is_key = |node: &&LayoutNode| {
        digit.is_ascii_digit() && node.visibility == Visibility::Visible && node.label().chars().eq([digit])
    };
    Some(scene.layout.subtree(keypad).iter().find(is_key)?.bounds.centre())
}
