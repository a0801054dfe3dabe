//! Telling taps that miss their target from an app that does not respond.

use events::{Element, FailureKind};

use crate::verdict::Verdict;

/// One tap on empty space may be meant, as to close a menu.
const MISSES_THAT_EXPLAIN_A_FAILURE: u32 = 2;

#[derive(Default)]
pub(super) struct MissedTaps {
    /// The taps of the last turn, whose effect the next screen will show. Each is true if it hit a control.
    pending: Vec<bool>,
    in_a_row: u32,
    was_outside: bool,
}

impl MissedTaps {
    /// `target` is what lay at the tap's point. An element that was chosen by its number or text is never missed.
    pub fn note_tap(&mut self, by_position: bool, target: Option<&Element>) {
        let is_a_control =
            |element: &Element| element.clickable || element.is_editable() || element.checked.is_some();
        self.pending.push(!by_position || target.is_some_and(is_a_control));
    }

    pub fn note_point_outside_the_screen(&mut self) {
        (self.in_a_row, self.was_outside) = (self.in_a_row + 1, true);
    }

    /// After any other action that worked, a point outside the screen no longer explains a failure by itself.
    pub fn note_other_action(&mut self) {
        self.was_outside = false;
    }

    pub fn has_tapped(&self) -> bool {
        !self.pending.is_empty()
    }

    /// A tap on a canvas hits no element, so only one that also changed nothing counts as a miss.
    pub fn note_screen(&mut self, has_changed: bool) {
        for has_hit in std::mem::take(&mut self.pending) {
            if has_hit || has_changed {
                *self = Self::default();
            } else {
                self.in_a_row += 1;
            }
        }
    }

    /// A judgement that follows missed taps says nothing about the app, so it becomes an error of the model.
    pub fn explain(&self, verdict: Verdict) -> Verdict {
        let kind = match verdict.kind {
            _ if self.in_a_row < MISSES_THAT_EXPLAIN_A_FAILURE && !self.was_outside => return verdict,
            Some(FailureKind::Expectation | FailureKind::Assertion) => FailureKind::Model,
            // These kinds blame the agent already.
            Some(kind @ (FailureKind::Stuck | FailureKind::StepLimit)) => kind,
            _ => return verdict,
        };
        let reason = format!(
            "The model's last {} tap(s) by position were outside the screen or hit nothing, so the app was not tested. \
             If the model points from 0 to 1000, set agent.use_normalized_coordinates to true. It ended with: {}",
            self.in_a_row, verdict.reason
        );
        Verdict::failure(kind, reason)
    }
}
