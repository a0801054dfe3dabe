//! Keeping the screen current while the model thinks, so that no action is aimed at an outdated one.

use std::time::{Duration, Instant};

use device::Perception;
use events::Run;
use tokio_util::sync::CancellationToken;

use crate::screen_observer::{RecordedScreen, ScreenObserver};
use crate::verdict::UntilVerdict;

/// A read counts as current for this long, or for as long as another read would take if that is longer.
const MIN_READ_LIFETIME: Duration = Duration::from_secs(1);
/// A read is timed to end when this share of the model's last thinking time has passed.
const SHARE_OF_THE_WAIT: f64 = 0.95;

/// What is known of the screen when the model's reply arrives.
pub(super) enum ScreenStatus {
    /// The model was shown a screen that had not settled. This is the settled one.
    Moved(Box<RecordedScreen>),
    /// The model was shown the settled screen.
    Settled(LastRead),
}

/// The latest read of the screen, and how long it can be trusted.
pub(super) struct LastRead {
    /// The newer screen. It is `None` if the last read gave the screen that the model saw, or confirmed that
    /// screen.
    screen: Option<Box<Perception>>,
    current_until: Instant,
}

impl LastRead {
    /// Returns the current screen, or `None` if the screen that the model saw still counts as current.
    pub async fn current(self, observer: &ScreenObserver<'_>) -> UntilVerdict<Option<Perception>> {
        if Instant::now() < self.current_until {
            Ok(self.screen.map(|screen| *screen))
        } else {
            Ok(Some(observer.capture_unrecorded().await?))
        }
    }
}

/// Returns how long the model took for the run's last step, which is the best guess at its next reply.
pub(super) fn last_reply_time(run: &Run) -> Duration {
    let last = run.steps.iter().rev().find_map(|step| step.llm_calls.first()?.duration_ms());
    Duration::from_secs_f64(last.unwrap_or(0.0) / 1000.0)
}

/// Confirms that `shown` had settled, and reads the screen again just before the model is expected to reply.
///
/// `replied` is cancelled when the reply arrives. A read that has not begun by then is left out.
pub(super) async fn watch_screen(
    observer: &ScreenObserver<'_>,
    shown: &RecordedScreen,
    expected_wait: Duration,
    replied: &CancellationToken,
) -> UntilVerdict<ScreenStatus> {
    let began = Instant::now();
    if let Some(settled) = observer.confirm(shown).await? {
        return Ok(ScreenStatus::Moved(Box::new(settled)));
    }
    let read_time = Duration::from_secs_f64(shown.event.duration_ms.unwrap_or(0.0) / 1000.0);
    let lifetime = MIN_READ_LIFETIME.max(read_time);
    let mut last_read = LastRead { screen: None, current_until: Instant::now() + lifetime };
    let read_at = began + expected_wait.mul_f64(SHARE_OF_THE_WAIT).saturating_sub(read_time);
    let needs_another_read = began + expected_wait > last_read.current_until && read_at > Instant::now();
    if needs_another_read
        && replied.run_until_cancelled(tokio::time::sleep_until(read_at.into())).await.is_some()
    {
        let screen = observer.capture_unrecorded().await?;
        last_read = LastRead { screen: Some(Box::new(screen)), current_until: Instant::now() + lifetime };
    }
    Ok(ScreenStatus::Settled(last_read))
}
