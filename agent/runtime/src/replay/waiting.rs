//! Waiting for a screen during a replay, acting on it, and scrolling through it.

use std::time::{Duration, Instant};

use device::{CaptureOptions, Perception, ScreenCapture, SettleOptions};
use events::FailureKind;
use replay::{PageRef, RecentToasts, RecordedTarget, ScrollContainer, find_scroll_container};

use super::{ReplayStop, Replayer};
use crate::screen_observer::is_same_screen;
use crate::tools::{MAX_SWIPES, ScrollDirection};
use crate::{ManualAction, ManualActionError};

const POLL_INTERVAL: Duration = Duration::from_millis(300);

/// Describes how `screen` differs from the recorded page `place`. Returns `None` if it is that page.
pub(super) fn page_mismatch(expected_page: Option<&PageRef>, screen: &Perception) -> Option<String> {
    let now = PageRef { app: screen.app.clone().unwrap_or_default(), page: screen.page.to_string() };
    expected_page
        .filter(|expected_page| !expected_page.matches(&now))
        .map(|expected_page| format!("the phone should show {expected_page}, and shows {now}"))
}

impl Replayer<'_, '_> {
    pub(super) async fn observe(&mut self) -> Result<ScreenCapture, ReplayStop> {
        self.wait_for(|_, _| true).await
    }

    /// Reads the screen until `is_ready` returns true or the time is up. Only the last read is recorded.
    pub(super) async fn wait_for(
        &mut self,
        is_ready: impl Fn(&ScreenCapture, &RecentToasts) -> bool,
    ) -> Result<ScreenCapture, ReplayStop> {
        self.wait_for_target(None, is_ready).await
    }

    /// Works like [`Self::wait_for`], but accepts a slow phone's first read if `target` is at its recorded
    /// position.
    pub(super) async fn wait_for_target(
        &mut self,
        target: Option<&RecordedTarget>,
        is_ready: impl Fn(&ScreenCapture, &RecentToasts) -> bool,
    ) -> Result<ScreenCapture, ReplayStop> {
        let observer = &self.session.observer;
        let began = Instant::now();
        let defaults = CaptureOptions { always_screenshot: true, ..observer.settings.capture.clone() };
        let settle = SettleOptions {
            may_be_early: target.is_some(),
            may_be_recent: self.screen.is_some(),
            ..defaults.settle
        };
        let mut options = CaptureOptions { settle, ..defaults.clone() };
        observer.recorder.ensure_step_open();
        loop {
            let read_began = Instant::now();
            let capture = observer.capture_with_retries(&options, &observer.recorder.redactor()).await?;
            // Only the first read may be an early or a recent one.
            options.settle = defaults.settle;
            let notices = observer.take_notices().await?;
            self.toasts.add(&notices);
            let crash_check = self.case.as_mut().map_or(Ok(()), |case| case.check_notices(&notices));
            let has_arrived = || target.is_some_and(|target| self.has_arrived(target, &capture.perception));
            if crash_check.is_ok()
                && capture.snapshot.is_unconfirmed
                && !(has_arrived() && is_ready(&capture, &self.toasts))
            {
                continue;
            }
            if crash_check.is_err()
                || began.elapsed() >= self.replay.patience
                || is_ready(&capture, &self.toasts)
            {
                let known = self.screen.replace(capture.perception.clone());
                observer.record_if_new(known.as_ref(), &capture, read_began).await;
                return Ok(crash_check.map(|()| capture)?);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Returns true if `target` is exactly where it was on the recording's settled screen, and so has stopped
    /// moving.
    ///
    /// That counts only once the last action has had its effect, because the screen before it may have the element
    /// too.
    fn has_arrived(&self, target: &RecordedTarget, screen: &Perception) -> bool {
        let found = target.find(&screen.elements.elements);
        target.element.as_ref().zip(found).is_some_and(|(recorded, found)| recorded.bounds == found.bounds)
            && self.acted_on.as_ref().is_none_or(|before| !is_same_screen(before, screen))
    }

    pub(super) async fn act(&mut self, action: ManualAction<'_>) -> Result<String, ReplayStop> {
        let screen = self.screen.take();
        self.acted_on.clone_from(&screen);
        if let Some(case) = &mut self.case {
            case.note_action(None);
        }
        action.execute(&self.session.observer, screen.as_ref()).await.map_err(|error| match error {
            ManualActionError::Device(error)
                if error.is_lost() || error == device::DeviceError::PinRefused =>
            {
                error.into()
            }
            error => {
                ReplayStop::Divergence(FailureKind::Diverged, format!("the action did not work: {error}"))
            }
        })
    }

    /// Scrolls to one end of the list and then to the other, until `is_there` returns true. Returns the last
    /// screen.
    pub(super) async fn scroll_until(
        &mut self,
        mut capture: ScreenCapture,
        recorded: Option<&ScrollContainer>,
        mut is_there: impl FnMut(&Perception) -> bool,
    ) -> Result<ScreenCapture, ReplayStop> {
        let went_up = recorded.and_then(|list| list.swipe).is_some_and(|swipe| swipe.to.y > swipe.from.y);
        let mut directions = [ScrollDirection::Down, ScrollDirection::Up];
        if went_up {
            directions.reverse();
        }
        for direction in directions {
            for _ in 0..MAX_SWIPES {
                let before = capture.perception.clone();
                let list =
                    find_scroll_container(&before.elements.elements, recorded).filter(|_| !is_there(&before));
                let Some(list) = list else { return Ok(capture) };
                self.act(ManualAction::Plain(direction.swipe_in(list.bounds))).await?;
                capture = self.observe().await?;
                if replay::shown_texts(&before.elements.elements)
                    .eq(replay::shown_texts(&capture.perception.elements.elements))
                {
                    break;
                }
            }
        }
        Ok(capture)
    }
}
