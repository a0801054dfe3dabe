//! Repeating a recorded action on the current screen.

use std::time::Duration;

use device::{Perception, TapPlacement};
use events::{Action, Body, Element, FailureKind, Point, ToolCalled, ToolName, ToolReturned};
use replay::{Instruction, RecordedAction, RecordedTarget, RelativePoint, Stroke, TouchKind};
use serde_json::json;

use super::waiting::page_mismatch;
use super::{ReplayStop, Replayer};
use crate::ManualAction;
use crate::screen_observer::screen_bounds;
use crate::verdict::Verdict;

/// Converts a position that is relative to the screen into the phone's pixels.
fn to_point(screen: &Perception, position: RelativePoint) -> Point {
    let (x, y) = position.to_pixels(screen_bounds(screen));
    Point::new(x, y)
}

/// Returns the point to touch for `target`, and the element if it is to be touched by its index.
///
/// A target with no selector is known only by its position, so the element there must have kept its class and text.
fn locate<'a>(
    target: &RecordedTarget,
    screen: &'a Perception,
    aim: TapPlacement,
) -> Option<(Point, Option<&'a Element>)> {
    if target.selector.is_none() {
        let point = to_point(screen, target.position);
        let is_alike = |was: &Element, now: &Element| {
            was.class == now.class && (was.is_editable() || replay::is_same_label(&was.text, &now.text))
        };
        let is_as_before = target
            .element
            .as_ref()
            .is_none_or(|was| screen.element_at(point).is_some_and(|now| is_alike(was, now)));
        return if is_as_before { Some((point, None)) } else { None };
    }
    let element = target.find(&screen.elements.elements)?;
    let middle = screen.tap_point(element.index?, aim).ok()?;
    let Some(offset) = target.offset else { return Some((middle, Some(element))) };
    let (x, y) = offset.to_pixels(element.bounds);
    Some((Point::new(x, y), None))
}

fn diverged(reason: String) -> ReplayStop {
    ReplayStop::Divergence(FailureKind::Diverged, reason)
}

impl Replayer<'_, '_> {
    pub(super) async fn perform_action(
        &mut self,
        recorded_action: &RecordedAction,
        instruction: &Instruction,
    ) -> Result<(), ReplayStop> {
        let screen = self.bring_into_reach(recorded_action.target(), instruction).await?;
        if let RecordedAction::Touch(_, target) = recorded_action
            && let Some(is_on) = target.changed_switch_state(&screen.elements.elements)
        {
            let reason = format!(
                "{target} is {} already, so the phone began in another state",
                if is_on { "on" } else { "off" }
            );
            return Err(ReplayStop::Divergence(FailureKind::Unconfirmed, reason));
        }
        let result = if let RecordedAction::Wait { seconds } = recorded_action {
            self.wait(*seconds).await
        } else {
            self.toasts.note_action(instruction.step);
            match self.act(self.to_action(recorded_action, &screen)?).await {
                Err(ReplayStop::Divergence(_, reason))
                    if matches!(recorded_action, RecordedAction::Type { may_fail: true, .. }) =>
                {
                    reason
                }
                result => result?,
            }
        };
        self.history
            .push(format!("{} {result}", instruction.thought.as_deref().unwrap_or("")).trim().to_owned());
        Ok(())
    }

    /// Waits for the recorded page and scrolls until `target` is on it. Returns that screen.
    async fn bring_into_reach(
        &mut self,
        target: Option<&RecordedTarget>,
        instruction: &Instruction,
    ) -> Result<Perception, ReplayStop> {
        let expected_page = instruction.page.as_ref();
        let aim = self.session.setup.settings.aim;
        let has_target =
            |screen: &Perception| target.is_none_or(|target| locate(target, screen, aim).is_some());
        let is_here = |screen: &Perception| page_mismatch(expected_page, screen).is_none();
        if let Some(list) = target
            .filter(|target| target.selector.is_some())
            .and_then(|target| target.scroll_container.as_ref())
        {
            let can_scroll =
                |screen: &Perception| screen.elements.elements.iter().any(|element| element.scrollable);
            let arrived = self
                .wait_for_target(target, |now, _| {
                    is_here(&now.perception) && (has_target(&now.perception) || can_scroll(&now.perception))
                })
                .await?;
            if let Some(reason) = page_mismatch(expected_page, &arrived.perception) {
                return Err(diverged(reason));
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
        if let Some(reason) = page_mismatch(expected_page, &screen) {
            return Err(diverged(reason));
        }
        match target {
            Some(target) if !has_target(&screen) => Err(diverged(format!("{target} is not on the screen"))),
            _ => Ok(screen),
        }
    }

    fn to_action<'s>(
        &self,
        recorded_action: &RecordedAction,
        shown: &'s Perception,
    ) -> Result<ManualAction<'s>, ReplayStop> {
        let located = recorded_action
            .target()
            .and_then(|target| locate(target, shown, self.session.setup.settings.aim));
        let point = located.map(|(point, _)| point);
        let index = located.and_then(|(_, element)| element?.index);
        let ends =
            |stroke: &Stroke| (to_point(shown, stroke.from), to_point(shown, stroke.to), stroke.duration_ms);
        let refused = |reason: String| ReplayStop::from(Verdict::failure(FailureKind::Setup, reason));
        Ok(ManualAction::Plain(match recorded_action {
            RecordedAction::Touch(touch, target) => {
                match (touch, index, point.unwrap_or(to_point(shown, target.position))) {
                    (TouchKind::Tap, Some(index), _) => return Ok(ManualAction::Tap { index, shown }),
                    (TouchKind::Tap, None, point) => Action::Tap(point),
                    (TouchKind::DoubleTap, _, point) => Action::DoubleTap(point),
                    (TouchKind::LongPress, _, point) => Action::LongPress(point),
                }
            }
            RecordedAction::Type { text, clear, .. } => {
                match (
                    self.session.recorder.text_to_type(text).map_err(|error| refused(error.to_string()))?,
                    index,
                ) {
                    (text, Some(index)) => {
                        return Ok(ManualAction::TypeInto { index, shown, text, clear: *clear });
                    }
                    (text, None) => Action::InputText { text, into: point, clear: *clear },
                }
            }
            RecordedAction::Swipe { stroke, fast } => {
                let (from, to, duration_ms) = ends(stroke);
                Action::Swipe { from, to, duration_ms, fast: *fast }
            }
            RecordedAction::Drag(stroke) => {
                let (from, to, duration_ms) = ends(stroke);
                Action::Drag { from, to, duration_ms }
            }
            RecordedAction::Pinch { centre, scale_percent } => {
                Action::Pinch { centre: to_point(shown, *centre), scale_percent: *scale_percent }
            }
            // No tool of the model does these things, and a recording may have come from anyone.
            RecordedAction::Plain(Action::ClearAppData { .. } | Action::InstallApp { .. })
            | RecordedAction::Wait { .. } => {
                return Err(refused("a replay neither installs an app nor wipes one in mid-run".to_owned()));
            }
            RecordedAction::Plain(action) => action.clone(),
        }))
    }

    /// Waits for the full recorded time, because what was waited for may be the very thing under test.
    async fn wait(&mut self, seconds: f64) -> String {
        let recorder = self.session.recorder;
        let result = format!("Waited {seconds} s.");
        let call_id = recorder.new_id("t");
        let args = json!({"duration": seconds}).into();
        let call = ToolCalled {
            call_id: call_id.clone(),
            name: ToolName::Wait.to_string(),
            args,
            ..ToolCalled::default()
        };
        recorder.emit(Body::ToolCalled(Box::new(call)));
        tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
        let duration_ms = Some(seconds * 1000.0);
        recorder.emit(Body::ToolReturned(ToolReturned {
            call_id,
            ok: Some(true),
            result: Some(result.clone()),
            duration_ms,
        }));
        recorder.finish_step();
        self.screen = None;
        result
    }
}
