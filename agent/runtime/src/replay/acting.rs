//! Making a recorded move on the screen as it is now.

use std::time::Duration;

use device::{Aim, Perception};
use events::{Action, Body, Bounds, Element, FailureKind, Point, ToolCalled, ToolReturned};
use replay::{Cue, Move, Spot, Stroke, Target, Touch};
use serde_json::json;

use super::waiting::page_mismatch;
use super::{ReplayStop, Replayer};
use crate::ManualAction;
use crate::verdict::Verdict;

fn on(screen: &Perception, spot: Spot) -> Point {
    let (x, y) = spot.within(Bounds {
        left: 0,
        top: 0,
        right: screen.size.width as i32,
        bottom: screen.size.height as i32,
    });
    Point::new(x, y)
}

/// Where to touch, and the element if it has a name. One that is known only by its place must keep its class and text.
fn locate<'a>(target: &Target, screen: &'a Perception, aim: Aim) -> Option<(Point, Option<&'a Element>)> {
    if target.selector.is_none() {
        let point = on(screen, target.spot);
        let is_alike = |was: &Element, now: &Element| {
            was.class == now.class
                && (was.text == now.text || was.is_editable() || !replay::is_steady(&was.text))
        };
        let is_as_before = target
            .element
            .as_ref()
            .is_none_or(|was| screen.element_at(point).is_some_and(|now| is_alike(was, now)));
        return is_as_before.then_some((point, None));
    }
    let element = target.find(&screen.elements.elements)?;
    let middle = screen.tap_point(element.index?, aim).ok()?;
    let exact = target.offset.map(|offset| offset.within(element.bounds)).map(|(x, y)| Point::new(x, y));
    Some(exact.map_or((middle, Some(element)), |exact| (exact, None)))
}

fn diverged(why: String) -> ReplayStop {
    ReplayStop::Divergence(FailureKind::Diverged, why)
}

impl Replayer<'_, '_> {
    pub(super) async fn make(&mut self, made: &Move, cue: &Cue) -> Result<(), ReplayStop> {
        let screen = self.reach(made.target(), cue).await?;
        if let Move::Touch(_, target) = made
            && let Some(is_on) = target.is_switched_otherwise(&screen.elements.elements)
        {
            let why = format!(
                "{target} is {} already, so the phone began in another state",
                if is_on { "on" } else { "off" }
            );
            return Err(ReplayStop::Divergence(FailureKind::Unconfirmed, why));
        }
        let done = if let Move::Wait { seconds } = made {
            self.wait(*seconds).await
        } else {
            self.toasts.note_action(cue.step);
            match self.act(self.deed(made, &screen)?).await {
                Err(ReplayStop::Divergence(_, why)) if matches!(made, Move::Type { may_fail: true, .. }) => {
                    why
                }
                done => done?,
            }
        };
        self.history.push(format!("{} {done}", cue.thought.as_deref().unwrap_or("")).trim().to_owned());
        Ok(())
    }

    /// The expected page, with the target in reach.
    async fn reach(&mut self, target: Option<&Target>, cue: &Cue) -> Result<Perception, ReplayStop> {
        let (place, aim) = (cue.place.as_ref(), self.session.setup.settings.aim);
        let has_target =
            |screen: &Perception| target.is_none_or(|target| locate(target, screen, aim).is_some());
        let is_here = |screen: &Perception| page_mismatch(place, screen).is_none();
        if let Some(list) =
            target.filter(|target| target.selector.is_some()).and_then(|target| target.scroller.as_ref())
        {
            let can_scroll =
                |screen: &Perception| screen.elements.elements.iter().any(|element| element.scrollable);
            let arrived = self
                .wait_for_target(target, |now, _| {
                    is_here(&now.perception) && (has_target(&now.perception) || can_scroll(&now.perception))
                })
                .await?;
            if let Some(why) = page_mismatch(place, &arrived.perception) {
                return Err(diverged(why));
            }
            let scrolled = self.scroll_until(arrived, Some(list), has_target).await?.perception;
            if is_here(&scrolled) && has_target(&scrolled) {
                return Ok(scrolled);
            }
        }
        let screen = self
            .wait_for_target(target, |now, _| is_here(&now.perception) && has_target(&now.perception))
            .await?
            .perception;
        let missing =
            target.filter(|_| !has_target(&screen)).map(|target| format!("{target} is not on the screen"));
        page_mismatch(place, &screen).or(missing).map_or(Ok(screen), |why| Err(diverged(why)))
    }

    fn deed<'s>(&self, made: &Move, shown: &'s Perception) -> Result<ManualAction<'s>, ReplayStop> {
        let located = made.target().and_then(|target| locate(target, shown, self.session.setup.settings.aim));
        let (point, index) =
            (located.map(|(point, _)| point), located.and_then(|(_, element)| element?.index));
        let ends = |stroke: &Stroke| (on(shown, stroke.from), on(shown, stroke.to), stroke.duration_ms);
        let refused = |why: String| ReplayStop::from(Verdict::failure(FailureKind::Setup, why));
        Ok(ManualAction::Plain(match made {
            Move::Touch(touch, target) => match (touch, index, point.unwrap_or(on(shown, target.spot))) {
                (Touch::Tap, Some(index), _) => return Ok(ManualAction::Tap { index, shown }),
                (Touch::Tap, None, point) => Action::Tap(point),
                (Touch::DoubleTap, _, point) => Action::DoubleTap(point),
                (Touch::LongPress, _, point) => Action::LongPress(point),
            },
            Move::Type { text, clear, .. } => {
                match (self.session.recorder.text_to_type(text).map_err(refused)?, index) {
                    (text, Some(index)) => {
                        return Ok(ManualAction::TypeInto { index, shown, text, clear: *clear });
                    }
                    (text, None) => Action::InputText { text, into: point, clear: *clear },
                }
            }
            Move::Swipe { stroke, fast } => {
                let (from, to, duration_ms) = ends(stroke);
                Action::Swipe { from, to, duration_ms, fast: *fast }
            }
            Move::Drag(stroke) => {
                let (from, to, duration_ms) = ends(stroke);
                Action::Drag { from, to, duration_ms }
            }
            Move::Pinch { centre, scale_percent } => {
                Action::Pinch { centre: on(shown, *centre), scale_percent: *scale_percent }
            }
            // No tool of a model's does these, and a recording may have come from anyone.
            Move::Plain(Action::ClearAppData { .. } | Action::InstallApp { .. }) | Move::Wait { .. } => {
                return Err(refused("a replay neither installs an app nor wipes one in mid-run".to_owned()));
            }
            Move::Plain(action) => action.clone(),
        }))
    }

    /// What was waited for may be the very thing under test, so it is not cut short.
    async fn wait(&mut self, seconds: f64) -> String {
        let (recorder, done) = (self.session.recorder, format!("Waited {seconds} s."));
        let (call_id, args) = (recorder.new_id("t"), json!({"duration": seconds}).into());
        let call =
            ToolCalled { call_id: call_id.clone(), name: "wait".to_owned(), args, ..ToolCalled::default() };
        recorder.emit(Body::ToolCalled(Box::new(call)));
        tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
        let duration_ms = Some(seconds * 1000.0);
        recorder.emit(Body::ToolReturned(ToolReturned {
            call_id,
            ok: true,
            result: Some(done.clone()),
            duration_ms,
        }));
        recorder.finish_step();
        self.screen = None;
        done
    }
}
