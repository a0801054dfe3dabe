//! A run as Markdown, for a bug report or another agent.

use events::Run;

use super::sentence;
use crate::page::Page;

const LAST_STEPS: usize = 8;

/// The run's own words go in a code block, where no markup in them has effect.
pub fn markdown(path: &str, run: &Run, page: &Page) -> String {
    let case = run.started.case.as_ref();
    let facts = [
        ("fact.goal", run.started.goal.as_deref()),
        ("fact.expected", case.and_then(|case| case.expected_result.as_deref())),
        ("fact.reason", run.reason()),
        ("fact.app", run.app()),
        ("fact.device", run.started.device_model.as_deref().or(run.started.device.as_deref())),
        ("fact.model", run.model()),
        ("fact.path", Some(path)),
    ];
    let mut lines: Vec<_> =
        facts.iter().filter_map(|(key, value)| Some(format!("{}: {}", page.t(key), (*value)?))).collect();
    lines.push(String::new());
    let last = run
        .deciding_step()
        .map_or(0, |deciding| run.steps.partition_point(|step| step.number <= deciding.number));
    for step in &run.steps[last.saturating_sub(LAST_STEPS)..last] {
        lines.push(format!("{}. {}", step.number, sentence::of_step(step, page)));
        lines.extend(step.thought().map(|thought| format!("   {thought}")));
        let failed = step.tools.iter().filter_map(|tool| tool.outcome.as_ref()).filter(|outcome| !outcome.ok);
        lines.extend(failed.filter_map(|outcome| Some(format!("   ✗ {}", outcome.result.as_ref()?))));
    }
    let kind = run.failure_kind().map(|kind| format!(" ({})", page.word("kind", kind))).unwrap_or_default();
    format!("**{}{kind}**\n\n{}", page.word("status", run.status()), export::fenced(&lines.join("\n")))
}
