//! Keeping the screen current while the model thinks, so that no action is aimed at an outdated one.

use std::time::{Duration, Instant};

use device::Perception;
use events::Run;
use tokio_util::sync::CancellationToken;

use crate::screen_observer::{RecordedScreen, ScreenObserver};
use crate::verdict::UntilVerdict;

/// A read is current for this long, or for as long as another read would take.
const CURRENT_FOR: Duration = Duration::from_secs(1);
/// A read is timed to end when this share of the model's last thinking time has passed.
const SHARE_OF_THE_WAIT: f64 = 0.95;

/// What is known of the screen when the model's reply arrives.
pub(super) enum ScreenStatus {
    /// The model was shown a screen that had not settled. This is the settled one.
    Moved(Box<RecordedScreen>),
    Settled(LastRead),
}

pub(super) struct LastRead {
    /// It is `None` if the last read was the one that the model saw, or the one that confirmed it.
    screen: Option<Box<Perception>>,
    current_until: Instant,
}

impl LastRead {
    /// Returns the screen as it is now, or `None` if the one that the model saw still stands for that.
    pub async fn current(self, observer: &ScreenObserver<'_>) -> UntilVerdict<Option<Perception>> {
        if Instant::now() < self.current_until {
            Ok(self.screen.map(|screen| *screen))
        } else {
            Ok(Some(observer.capture_unrecorded().await?))
        }
    }
}

/// Returns how long the model took for the run's last step, which is the best guess at its next reply.
pub(super) fn thinking_time(run: &Run) -> Duration {
    let last = run.steps.iter().rev().find_map(|step| step.llm_calls.first()?.duration_ms());
    Duration::from_secs_f64(last.unwrap_or(0.0) / 1000.0)
}

/// Confirms `seen`, and reads the screen once more just before a reply that takes `expected` would arrive.
pub(super) async fn watch(
    observer: &ScreenObserver<'_>,
    seen: &RecordedScreen,
    expected: Duration,
    replied: &CancellationToken,
) -> UntilVerdict<ScreenStatus> {
    let began = Instant::now();
    if let Some(settled) = observer.confirm(seen).await? {
        return Ok(ScreenStatus::Moved(Box::new(settled)));
    }
    let read_time = Duration::from_secs_f64(seen.event.duration_ms.unwrap_or(0.0) / 1000.0);
    let read = |screen| LastRead { screen, current_until: Instant::now() + CURRENT_FOR.max(read_time) };
    let confirmed = read(None);
    let start = began + expected.mul_f64(SHARE_OF_THE_WAIT).saturating_sub(read_time);
    let is_needed = began + expected > confirmed.current_until && start > Instant::now();
    if is_needed && replied.run_until_cancelled(tokio::time::sleep_until(start.into())).await.is_some() {
        return Ok(ScreenStatus::Settled(read(Some(Box::new(observer.capture_unrecorded().await?)))));
    }
    Ok(ScreenStatus::Settled(confirmed))
}
