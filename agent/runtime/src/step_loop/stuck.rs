//! Telling an agent that goes in circles from one that works.
//!
//! An unchanged screen proves nothing: a canvas, a list's end and a slow download all have one. The
//! only sign taken is a run of steps in each of which the agent does just what it already did on
//! just that screen. Anything new ends the run of them.

use std::sync::LazyLock;

use events::{ScreenKeys, Step};
use regex::Regex;

use super::changes::looks_alike;
use crate::screen_observer::RecordedScreen;

const WARN_AFTER: u32 = 2;
const STOP_AFTER_ON_ONE_SCREEN: u32 = 5;
const STOP_AFTER_IN_A_CIRCLE: u32 = 10;

static REPETITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\w times\b|\b(repeat|until)|(^|[^第\d\s])\s*(\d+|[两三四五六七八九十百几多])\s*[次遍]|重复|反复|循环|直到|直至")
        .expect("the pattern is valid")
});

pub(super) enum Progress {
    Moving,
    Repeating(String),
    Stuck(String),
}

struct StepFingerprint {
    content: Option<String>,
    jpeg_bytes: Option<usize>,
    calls: String,
}

impl StepFingerprint {
    fn is_on_the_screen_of(&self, other: &Self) -> bool {
        self.content == other.content && looks_alike(self.jpeg_bytes, other.jpeg_bytes)
    }
}

pub(super) struct StuckDetector {
    deeds: Vec<StepFingerprint>,
    repeats: u32,
    repeats_on_this_screen: u32,
    /// Going round the same screens is then the task, and only a dead end is stopped.
    goal_asks_for_repetition: bool,
}

impl StuckDetector {
    pub fn new(goal: &str) -> Self {
        let goal_asks_for_repetition = REPETITION.is_match(goal);
        Self { deeds: Vec::new(), repeats: 0, repeats_on_this_screen: 0, goal_asks_for_repetition }
    }

    pub fn after(&mut self, seen: &RecordedScreen, step: &Step) -> Progress {
        // Waiting, or polling, is neither progress nor its lack.
        if step.tools.is_empty() || step.tools.iter().any(|tool| tool.call.name == "wait") {
            return Progress::Moving;
        }
        let deed = StepFingerprint {
            content: ScreenKeys::of(&seen.event, &seen.perception.elements.elements)
                .and_then(|keys| keys.content),
            jpeg_bytes: seen.jpeg_bytes,
            calls: step
                .tools
                .iter()
                .map(|tool| format!("{} {}", tool.call.name, tool.call.args.as_str()))
                .collect::<Vec<_>>()
                .join(", "),
        };
        let is_repeat =
            self.deeds.iter().any(|earlier| earlier.calls == deed.calls && deed.is_on_the_screen_of(earlier));
        let stayed = self.deeds.last().is_some_and(|last| deed.is_on_the_screen_of(last));
        self.repeats = if is_repeat { self.repeats + 1 } else { 0 };
        self.repeats_on_this_screen = if is_repeat && stayed { self.repeats_on_this_screen + 1 } else { 0 };
        let what = if stayed {
            format!("It keeps repeating {} on a screen that does not change.", deed.calls)
        } else {
            "It keeps going round the same screens.".to_owned()
        };
        self.deeds.push(deed);

        let (on_one_screen, in_a_circle) = match self.goal_asks_for_repetition {
            true => (self.repeats_on_this_screen >= 4 * STOP_AFTER_ON_ONE_SCREEN, false),
            false => (
                self.repeats_on_this_screen >= STOP_AFTER_ON_ONE_SCREEN,
                self.repeats >= STOP_AFTER_IN_A_CIRCLE,
            ),
        };
        match self.repeats {
            _ if on_one_screen || in_a_circle => Progress::Stuck(what),
            WARN_AFTER.. if stayed || !self.goal_asks_for_repetition => Progress::Repeating(what),
            _ => Progress::Moving,
        }
    }
}
