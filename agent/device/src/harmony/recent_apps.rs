//! Shows the list of running apps. A system that ignores the key for it still answers "No Error", so the screen
//! is checked, and the navigation gesture is used if the key had no effect.

use events::Key;

use super::{SharedPhone, poll_until};
use crate::hdc::Command;
use crate::uitest::Transport;
use crate::{DeviceError, Result};

/// OpenHarmony's `key_event.h` dates the key from this API level.
const FIRST_API_WITH_KEY: u32 = 18;
const SWIPE_MILLIS: u32 = 300;
/// The finger rests this long at the end of the swipe. Without that pause, the phone shows its home screen.
const HOLD_MILLIS: u32 = 800;

impl SharedPhone {
    pub(super) async fn show_recent_apps(&self) -> Result<Transport> {
        let before = self.read_scene().await?;
        // On the lock screen, the gesture would begin to unlock the phone.
        if before.is_locked() {
            return Err(DeviceError::Locked);
        }
        if self.facts.api_level.is_none_or(|level| level >= FIRST_API_WITH_KEY) {
            let transport = self.press(&[Key::RECENT_APPS]).await?;
            let has_changed = || async { Ok(self.read_scene().await?.fingerprint() != before.fingerprint()) };
            if poll_until(self.settings.effect_timeout / 4, has_changed, |has_changed| *has_changed).await? {
                return Ok(transport);
            }
        }
        if self.has_basic_uinput() {
            let reason = "HarmonyOS 5.0.0 has no key for them, and its `uinput` cannot hold a swipe";
            return Err(DeviceError::failed("showing the recent apps", reason));
        }
        let size = before.layout.size;
        let (x, bottom, middle) = (size.width / 2, size.height - size.height / 128, size.height * 55 / 100);
        let swipe = Command::new("uinput -T -m").args([x, bottom, x, middle]);
        self.run_uinput(swipe.arg("-k").args([HOLD_MILLIS, SWIPE_MILLIS])).await
    }
}
