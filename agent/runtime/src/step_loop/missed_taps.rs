//! Distinguishing taps that miss their target from an app that does not respond.

use events::{Element, FailureKind};

use crate::verdict::Verdict;

/// A single tap on empty space may be deliberate, for example to close a menu.
const MISSES_THAT_EXPLAIN_A_FAILURE: u32 = 2;

#[derive(Default)]
pub(super) struct MissedTaps {
    /// The taps of the last turn, whose effect the next screen will show. Each is true if it hit a control.
    pending: Vec<bool>,
    /// How many of the latest taps have missed.
    in_a_row: u32,
    /// A tap was outside the screen, and no action has worked since.
    was_outside: bool,
}

impl MissedTaps {
    /// Notes a tap, where `target` is what lay at its point. A tap by number or text never misses.
    pub fn note_tap(&mut self, by_position: bool, target: Option<&Element>) {
        let is_a_control =
            |element: &Element| element.clickable || element.is_editable() || element.checked.is_some();
        self.pending.push(!by_position || target.is_some_and(is_a_control));
    }

    pub fn note_point_outside_the_screen(&mut self) {
        self.in_a_row += 1;
        self.was_outside = true;
    }

    /// Notes another action that worked. A point outside the screen then no longer explains a failure by itself.
    pub fn note_other_action(&mut self) {
        self.was_outside = false;
    }

    /// Returns true if the last turn tapped anything.
    pub fn has_tapped(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Judges the last turn's taps by the new screen. A tap on a canvas hits no element, so a tap counts as a miss
    /// only if it also changed nothing.
    pub fn note_screen(&mut self, has_changed: bool) {
        for has_hit in std::mem::take(&mut self.pending) {
            if has_hit || has_changed {
                *self = Self::default();
            } else {
                self.in_a_row += 1;
            }
        }
    }

    /// Turns a failure that follows missed taps into an error of the model, because it says nothing about the app.
    pub fn explain(&self, verdict: Verdict) -> Verdict {
        if self.in_a_row < MISSES_THAT_EXPLAIN_A_FAILURE && !self.was_outside {
            return verdict;
        }
        let kind = match verdict.kind {
            Some(FailureKind::Expectation | FailureKind::Assertion) => FailureKind::Model,
            // These failure kinds already name the agent as the cause.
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
