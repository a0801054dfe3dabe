//! Detecting an agent that is stuck.
//!
//! An unchanged screen proves nothing, because a canvas, the end of a list and a slow download all have one. A step is
//! a repeat only if the agent makes the same calls that it made earlier on the same screen. The detector counts
//! repeats in a row, and any new step resets the count.

use std::sync::LazyLock;

use events::{ScreenKeys, Step, ToolName};
use regex::Regex;

use super::changes::is_same_picture;
use crate::screen_observer::RecordedScreen;

const REPEATS_BEFORE_WARNING: u32 = 2;
const MAX_REPEATS_ON_ONE_SCREEN: u32 = 5;
const MAX_REPEATS_IN_A_CYCLE: u32 = 10;
/// This is the only limit if the goal asks for repetition.
const MAX_REQUESTED_REPEATS_ON_ONE_SCREEN: u32 = 20;

/// Matches the words by which a goal asks for repetition, in English or Chinese.
static REPETITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\w times\b|\b(repeat|until)|(^|[^第\d\s])\s*(\d+|[两三四五六七八九十百几多])\s*[次遍]|重复|反复|循环|直到|直至")
        .expect("the pattern is valid")
});

/// The detector's finding after a step. Each text says what is being repeated.
pub(super) enum LoopStatus {
    Progressing,
    /// The model should be warned.
    Repeating(String),
    /// The task should be stopped.
    Stuck(String),
}

/// What a step did and on which screen, reduced to values that can be compared.
pub(super) struct StepFingerprint {
    /// A hash of the screen's content.
    content_key: Option<String>,
    jpeg_bytes: Option<usize>,
    calls: String,
}

impl StepFingerprint {
    /// Returns `None` for a step that waits or makes no call, which is neither progress nor a repeat.
    pub fn new(screen: &RecordedScreen, step: &Step) -> Option<Self> {
        if step.tools.is_empty() || step.tools.iter().any(|tool| tool.call.tool() == Some(ToolName::Wait)) {
            return None;
        }
        let keys = ScreenKeys::of(&screen.event, &screen.perception.elements.elements);
        Some(Self {
            content_key: keys.and_then(|keys| keys.content),
            jpeg_bytes: screen.jpeg_bytes,
            calls: step.calls_fingerprint(),
        })
    }

    fn has_same_screen(&self, other: &Self) -> bool {
        self.content_key == other.content_key && is_same_picture(self.jpeg_bytes, other.jpeg_bytes)
    }
}

pub(super) struct StuckDetector {
    steps: Vec<StepFingerprint>,
    repeats: u32,
    repeats_on_this_screen: u32,
    /// If this is set, cycling through the same screens is the task, and only a dead end is stopped.
    goal_asks_for_repetition: bool,
}

impl StuckDetector {
    pub fn new(goal: &str) -> Self {
        let goal_asks_for_repetition = REPETITION.is_match(goal);
        Self { steps: Vec::new(), repeats: 0, repeats_on_this_screen: 0, goal_asks_for_repetition }
    }

    /// Adds the latest step, and says whether the agent is still getting anywhere.
    pub fn add_step(&mut self, step: StepFingerprint) -> LoopStatus {
        let is_repeat =
            self.steps.iter().any(|earlier| earlier.calls == step.calls && step.has_same_screen(earlier));
        let has_stayed = self.steps.last().is_some_and(|last| step.has_same_screen(last));
        self.repeats = if is_repeat { self.repeats + 1 } else { 0 };
        self.repeats_on_this_screen =
            if is_repeat && has_stayed { self.repeats_on_this_screen + 1 } else { 0 };
        let description = if has_stayed {
            format!("It keeps repeating {} on a screen that does not change.", step.calls)
        } else {
            "It keeps going round the same screens.".to_owned()
        };
        self.steps.push(step);

        let is_stuck = if self.goal_asks_for_repetition {
            self.repeats_on_this_screen >= MAX_REQUESTED_REPEATS_ON_ONE_SCREEN
        } else {
            self.repeats_on_this_screen >= MAX_REPEATS_ON_ONE_SCREEN || self.repeats >= MAX_REPEATS_IN_A_CYCLE
        };
        if is_stuck {
            LoopStatus::Stuck(description)
        } else if self.repeats >= REPEATS_BEFORE_WARNING && (has_stayed || !self.goal_asks_for_repetition) {
            LoopStatus::Repeating(description)
        } else {
            LoopStatus::Progressing
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word of `steps` is a screen's letter, a call's digit and optionally a JPEG's size, as in `a1:900`.
    /// `expected` has a character for each step: `.` for progress, `w` for a warning and `S` for stuck.
    #[track_caller]
    fn check(goal: &str, steps: &str, expected: &str) {
        let mut detector = StuckDetector::new(goal);
        let status = |word: &str| {
            let jpeg_bytes = word.split_once(':').map(|(_, size)| size.parse().unwrap());
            let step =
                StepFingerprint { content_key: Some(word[..1].into()), jpeg_bytes, calls: word[1..2].into() };
            match detector.add_step(step) {
                LoopStatus::Progressing => '.',
                LoopStatus::Repeating(_) => 'w',
                LoopStatus::Stuck(_) => 'S',
            }
        };
        assert_eq!(steps.split_whitespace().map(status).collect::<String>(), expected);
    }

    #[test]
    fn repeats_bring_a_warning_and_then_a_stop() {
        check("Pay", &"a1 ".repeat(6), "..wwwS");
        check("Pay", &"a1 b2 ".repeat(6), "...wwwwwwwwS");
        check("Pay", "a1:1000 a1:1004 a1:1001", "..w");
    }

    #[test]
    fn a_new_call_screen_or_picture_is_progress() {
        check("Pay", "a1 a2 a3 a4 a5 a6", "......");
        check("Pay", "a1 b1 c1 d1", "....");
        check("Pay", "a1:1000 a1:1100 a1:1200 a1:1300", "....");
        check("Pay", "a1 a1 a1 a2 a1 a1", "..w..w");
    }

    #[test]
    fn a_goal_that_asks_for_repetition_is_stopped_only_at_a_dead_end() {
        for goal in ["Open it 10 times", "Scroll until the end", "点击三次", "重复刷新"] {
            check(goal, &"a1 b2 ".repeat(8), &".".repeat(16));
            check(goal, &"a1 ".repeat(21), &format!("..{}S", "w".repeat(18)));
        }
        check("打开第三次订单", &"a1 ".repeat(6), "..wwwS");
    }
}
