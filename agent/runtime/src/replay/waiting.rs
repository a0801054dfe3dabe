//! Waiting for a screen, and scrolling through one.

use std::time::{Duration, Instant};

use device::{Capture, CaptureOptions, Perception, Settle};
use events::{Action, FailureKind, Point};
use replay::{Place, RecentToasts, Scroller, Spot, Target, scroller_in};

use super::{ReplayStop, Replayer};
use crate::screen_observer::is_same_screen;
use crate::{ManualAction, ManualActionError};

const POLL_INTERVAL: Duration = Duration::from_millis(300);
/// In each direction. A feed has no end.
const MAX_SWIPES: usize = 30;
/// Half the list, so that nothing goes by unseen.
const UPWARDS: [Spot; 2] = [Spot { x: 0.5, y: 0.75 }, Spot { x: 0.5, y: 0.25 }];
const SWIPE_MS: u32 = 600;

/// Why `screen` is not at `place`, if it is not.
pub(super) fn page_mismatch(place: Option<&Place>, screen: &Perception) -> Option<String> {
    let now = Place { app: screen.app.clone().unwrap_or_default(), page: screen.page.to_string() };
    place
        .filter(|place| !place.is_at(&now))
        .map(|place| format!("the phone should show {place}, and shows {now}"))
}

impl Replayer<'_, '_> {
    pub(super) async fn observe(&mut self) -> Result<Capture, ReplayStop> {
        self.wait_for(|_, _| true).await
    }

    /// Looks until `is_ready` or patience runs out, and records the last look alone.
    pub(super) async fn wait_for(
        &mut self,
        is_ready: impl Fn(&Capture, &RecentToasts) -> bool,
    ) -> Result<Capture, ReplayStop> {
        self.wait_for_target(None, is_ready).await
    }

    /// Does the same, but takes a slow phone's first read as settled if `target` has arrived at its recorded place.
    pub(super) async fn wait_for_target(
        &mut self,
        target: Option<&Target>,
        is_ready: impl Fn(&Capture, &RecentToasts) -> bool,
    ) -> Result<Capture, ReplayStop> {
        let (observer, began) = (&self.session.observer, Instant::now());
        let usual = CaptureOptions { always_screenshot: true, ..observer.settings.capture.clone() };
        let settle =
            Settle { may_be_early: target.is_some(), may_be_recent: self.screen.is_some(), ..usual.settle };
        let mut options = CaptureOptions { settle, ..usual.clone() };
        observer.recorder.ensure_step_open();
        loop {
            let looked = Instant::now();
            let capture = observer
                .capture_with_retries(
                    &std::mem::replace(&mut options, usual.clone()),
                    &observer.recorder.redactor(),
                )
                .await?;
            let notices = observer.take_notices().await?;
            self.toasts.add(&notices);
            let is_alive = self.case.as_mut().map_or(Ok(()), |case| case.check_notices(&notices));
            let has_arrived = || target.is_some_and(|target| self.has_arrived(target, &capture.perception));
            if is_alive.is_ok()
                && capture.snapshot.is_unconfirmed
                && !(has_arrived() && is_ready(&capture, &self.toasts))
            {
                continue;
            }
            if is_alive.is_err()
                || began.elapsed() >= self.replay.patience
                || is_ready(&capture, &self.toasts)
            {
                let known = self.screen.replace(capture.perception.clone());
                observer.record_if_new(known.as_ref(), &capture, looked).await;
                return Ok(is_alive.map(|()| capture)?);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// The recording was made on a settled screen, so an element that is exactly where it was then has stopped moving.
    /// That counts only if the last action has had its effect, because the screen before it may have the element too.
    fn has_arrived(&self, target: &Target, screen: &Perception) -> bool {
        let (recorded, found) = (target.element.as_ref(), target.find(&screen.elements.elements));
        recorded.zip(found).is_some_and(|(recorded, found)| recorded.bounds == found.bounds)
            && self.acted_on.as_ref().is_none_or(|before| !is_same_screen(before, screen))
    }

    pub(super) async fn act(&mut self, deed: ManualAction<'_>) -> Result<String, ReplayStop> {
        let screen = self.screen.take();
        self.acted_on.clone_from(&screen);
        self.case.iter_mut().for_each(|case| case.note_action(""));
        deed.execute(&self.session.observer, screen.as_ref()).await.map_err(|refusal| match refusal {
            ManualActionError::Device(error)
                if error.is_lost() || error == device::DeviceError::PinRefused =>
            {
                error.into()
            }
            refusal => {
                ReplayStop::Divergence(FailureKind::Diverged, format!("the action did not work: {refusal}"))
            }
        })
    }

    /// Scrolls one way to the end and then the other, until `is_there`. Returns the last screen.
    pub(super) async fn scroll_until(
        &mut self,
        mut capture: Capture,
        recorded: Option<&Scroller>,
        mut is_there: impl FnMut(&Perception) -> bool,
    ) -> Result<Capture, ReplayStop> {
        let [low, high] = UPWARDS;
        let went_back = recorded.and_then(|list| list.swipe).is_some_and(|swipe| swipe.to.y > swipe.from.y);
        for ends in if went_back { [[high, low], [low, high]] } else { [[low, high], [high, low]] } {
            for _ in 0..MAX_SWIPES {
                let before = capture.perception.clone();
                let list = scroller_in(&before.elements.elements, recorded).filter(|_| !is_there(&before));
                let Some(list) = list else { return Ok(capture) };
                let [from, to] = ends.map(|spot| spot.within(list.bounds)).map(|(x, y)| Point::new(x, y));
                self.act(ManualAction::Plain(Action::Swipe { from, to, duration_ms: SWIPE_MS, fast: false }))
                    .await?;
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
