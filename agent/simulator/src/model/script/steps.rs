//! A goal as a list of tasks, each with the numbered step that it belongs to.

use std::sync::LazyLock;

use regex::Regex;

use super::goal::{self, Reading, Task, regex};

static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^[ \t]*([0-9]{1,6})(?:[.)][ \t]|、)"));

pub(super) struct Job {
    /// A goal without numbers is all step 1.
    pub step: u32,
    pub task: Task,
}

/// Never empty. In a test case or a numbered list, nothing that is asked for is passed over.
pub(super) fn jobs(goal: &str, in_case: bool) -> Vec<Job> {
    let step = |step, text: &str, reading| {
        goal::tasks(text.trim(), reading).into_iter().map(move |task| Job { step, task })
    };
    let mut texts = NUMBER.split(goal);
    let preamble = texts.next().unwrap_or_default();
    if goal.is_empty() || !(in_case || preamble.is_empty()) {
        return step(1, goal, Reading::Loose).collect();
    }
    let mut jobs = Vec::new();
    if !preamble.is_empty() {
        jobs.extend(step(u32::from(preamble == goal), preamble, Reading::Strict));
    }
    for (number, text) in NUMBER.captures_iter(goal).zip(texts) {
        jobs.extend(step(number[1].parse().unwrap_or_default(), text, Reading::Strict));
    }
    jobs
}
