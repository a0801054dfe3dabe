//! Splits a goal into tasks, and notes the numbered step that each task belongs to.

use std::sync::LazyLock;

use regex::Regex;

use super::goal::{self, ParseMode, Task, regex};

static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^[ \t]*([0-9]{1,6})(?:[.)][ \t]|、)"));

pub(super) struct StepTask {
    /// The step's number. In a goal without numbers, every task belongs to step 1.
    pub step: u32,
    pub task: Task,
}

/// Returns the goal's tasks, of which there is at least one. In a test case or a numbered list, a clause that
/// is not understood becomes a task that fails.
pub(super) fn step_tasks(goal: &str, in_case: bool) -> Vec<StepTask> {
    let step = |step, text: &str, mode| {
        goal::tasks(text.trim(), mode).into_iter().map(move |task| StepTask { step, task })
    };
    let mut texts = NUMBER.split(goal);
    let preamble = texts.next().unwrap_or_default();
    if goal.is_empty() || !(in_case || preamble.is_empty()) {
        return step(1, goal, ParseMode::Lenient).collect();
    }
    let mut step_tasks = Vec::new();
    if !preamble.is_empty() {
        // Text before the first numbered step is step 0. If there are no numbers at all, it is step 1.
        let number = u32::from(preamble == goal);
        step_tasks.extend(step(number, preamble, ParseMode::Strict));
    }
    for (number, text) in NUMBER.captures_iter(goal).zip(texts) {
        step_tasks.extend(step(number[1].parse().unwrap_or_default(), text, ParseMode::Strict));
    }
    step_tasks
}
