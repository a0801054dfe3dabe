//! The title and text of an issue, in Chinese and English. A run's own words stay in code blocks.

use std::collections::BTreeMap;

use events::{Body, Run, RunFiles, Status, SuiteRun};
use runs::OpenedRun;

use super::{Kind, Repository, Subject};
use crate::{cut, fenced};

const LONGEST_TITLE: usize = 80;
const LONGEST_FACT: usize = 1000;
const CONSOLE_LINES: usize = 200;
const MOST_CASES: usize = 30;
/// GitHub takes 65,536 characters in an issue, and about 8,000 bytes in an address.
const LONGEST_BLOCK: usize = 20_000;
const LONGEST_IN_AN_ADDRESS: usize = 3200;

/// What the reporter adds.
#[derive(Default)]
pub struct Remarks<'a> {
    pub step: Option<u32>,
    pub note: Option<&'a str>,
}

pub struct Issue {
    pub title: String,
    pub body: String,
    /// The notes and the main facts, as plain text.
    summary: String,
}

type Facts = Vec<(&'static str, Option<String>)>;

fn in_lines(facts: Facts) -> String {
    facts
        .into_iter()
        .filter_map(|(label, value)| Some(format!("{label}: {}\n", cut(&value?, LONGEST_FACT))))
        .collect()
}

fn joined<'a>(parts: impl IntoIterator<Item = Option<&'a str>>) -> Option<String> {
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
}

impl Issue {
    pub fn of(subject: &Subject, remarks: &Remarks) -> Self {
        let (status, name, facts, setting) = match &subject.kind {
            Kind::Run(opened) => (
                opened.run.status(),
                opened.run.started.goal.clone(),
                run_facts(opened, remarks.step),
                run_setting(&opened.run),
            ),
            Kind::SuiteRun(suite, _) => {
                (suite.verdict(), suite.started.name.clone(), suite_facts(suite), suite_setting(suite))
            }
        };
        let mark = match status {
            Status::Passed => "✅",
            Status::Failed => "❌",
            _ => "⚠️",
        };
        let name = name.unwrap_or_else(|| subject.name()).replace(char::is_control, " ");
        let note = remarks.note.map(|note| subject.mask.goal(note));
        let summary =
            in_lines([vec![("说明 Note", note)], facts, vec![("记录 Run", Some(subject.name()))]].concat());
        let setting = [setting, vec![("系统 Computer", Some(std::env::consts::OS.to_owned()))]].concat();
        let mut body = format!(
            "## 情况 What happened\n\n{}\n## 期望行为 What was expected\n\n\n## 复现步骤 How to reproduce it\n\n\n## 环境 Setting\n\n{}",
            fenced(&cut(&summary, LONGEST_BLOCK)),
            fenced(&in_lines(setting))
        );
        if let Some(tail) = console_tail(subject) {
            body += &format!("\n## console.log\n\n{}", fenced(&tail));
        }
        Self { title: format!("[反馈] {mark} {}", cut(name.trim(), LONGEST_TITLE)), body, summary }
    }

    /// The form for a new issue, filled in with the summary. `body` serves a repository that has no such form.
    pub fn form_url(&self, repository: &Repository) -> String {
        let mut bytes = 0;
        let fits = |letter: &char| {
            bytes += if letter.is_ascii_alphanumeric() { 1 } else { 3 * letter.len_utf8() };
            bytes <= LONGEST_IN_AN_ADDRESS
        };
        let short: String = self.summary.chars().take_while(fits).collect();
        let fields = [
            ("template", "test-feedback.yml"),
            ("title", &self.title),
            ("goal", &short),
            ("body", &fenced(&short)),
        ];
        format!("{}/issues/new?{}", repository.url(), serde_urlencoded::to_string(fields).unwrap_or_default())
    }
}

fn run_facts(opened: &OpenedRun, step: Option<u32>) -> Facts {
    let run = &opened.run;
    let step = step.and_then(|number| run.step(number)).or(run.deciding_step());
    let actions = step
        .iter()
        .flat_map(|step| &step.tools)
        .map(|tool| format!(" {} {}", tool.call.name, tool.call.args.as_str()));
    let actions: String = actions.collect();
    let notes = opened.notes.iter().filter_map(|event| {
        let Body::NoteAdded(note) = &event.body else { return None };
        let place = event.step.map(|step| format!("(step {step})"));
        Some((
            "备注 Note",
            joined([place.as_deref(), note.blame.map(events::Blame::as_str), Some(&note.text)]),
        ))
    });
    // An address holds only the first lines, and the goal is in the title too.
    let head = [
        (
            "结果 Outcome",
            joined([Some(run.status().as_str()), run.failure_kind().map(events::FailureKind::as_str)]),
        ),
        ("步骤 Step", step.map(|step| format!("{}/{}{}", step.number, run.steps.len(), cut(&actions, 120)))),
    ];
    let rest = [
        ("原因 Reason", run.reason().map(str::to_owned)),
        ("目标 Goal", run.started.goal.clone()),
        (
            "用例 Case",
            run.started
                .case
                .as_ref()
                .and_then(|case| joined([case.suite_id.as_deref(), Some(&case.case_id)])),
        ),
        ("预期 Expected", run.started.case.as_ref().and_then(|case| case.expected_result.clone())),
    ];
    head.into_iter().chain(notes).chain(rest).collect()
}

fn run_setting(run: &Run) -> Facts {
    let ops: Vec<_> = run.parts().flat_map(|step| &step.device_ops).map(|op| &op.what).collect();
    let mut by_name = BTreeMap::new();
    ops.iter().for_each(|op| *by_name.entry(&op.op).or_insert(0) += 1);
    let by_name: Vec<_> = by_name.iter().map(|(name, count)| format!("{name} {count}")).collect();
    let failed = ops.iter().filter(|op| !op.ok).count();
    vec![
        ("设备 Phone", joined([run.started.device_model.as_deref(), run.started.device.as_deref()])),
        ("应用 App", joined([run.app(), run.app_version()])),
        ("模型 Model", run.model().map(str::to_owned)),
        ("版本 Recorded by", run.started.producer.clone()),
        (
            "设备操作 Phone operations",
            (!ops.is_empty()).then(|| format!("{}, {failed} failed ({})", ops.len(), by_name.join(", "))),
        ),
    ]
}

fn suite_facts(suite: &SuiteRun) -> Facts {
    let notable = suite.results_to_look_at().into_iter().take(MOST_CASES).map(|result| {
        let status =
            if result.is_flaky() { "flaky" } else { result.status().map_or("not run", Status::as_str) };
        (
            "用例 Case",
            joined([Some(&*result.name()), Some(status), result.why().map(|why| cut(why, 200)).as_deref()]),
        )
    });
    [("套件 Suite", Some(suite.started.suite_id.clone())), ("结果 Outcome", Some(suite.counts_in_words()))]
        .into_iter()
        .chain(notable)
        .collect()
}

fn suite_setting(suite: &SuiteRun) -> Facts {
    vec![
        ("设备 Phones", joined(suite.started.devices.iter().map(|serial| Some(serial.as_str())))),
        ("应用 App", suite.started.app.clone()),
    ]
}

fn console_tail(subject: &Subject) -> Option<String> {
    let is_masked = match &subject.kind {
        Kind::Run(opened) => opened.format.is_some(),
        Kind::SuiteRun(_, cases) => cases.iter().all(|(_, is_readable)| *is_readable),
    };
    let whole = RunFiles::new(&subject.path).read_text("console.log").ok().filter(|_| is_masked)?;
    let masked = subject.mask.document("console.log", &whole);
    let start = masked.trim_end().rmatch_indices('\n').nth(CONSOLE_LINES - 1).map_or(0, |(end, _)| end + 1);
    Some(
        masked[masked.ceil_char_boundary(start.max(masked.len().saturating_sub(LONGEST_BLOCK)))..].to_owned(),
    )
}
