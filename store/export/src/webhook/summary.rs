//! What a team wants to know of a suite run, in a few lines of plain text.

use events::{CaseResult, Status, SuiteRun};

const MOST_LINES_A_LIST: usize = 10;
const LONGEST_LINE: usize = 140;

pub struct Summary<'a> {
    /// Masked.
    pub suite: &'a SuiteRun,
    /// The ids of the cases whose last verdict before this run was a failure.
    pub failed_before: Vec<String>,
    /// The ids of the cases that their history calls flaky.
    pub flaky_in_history: Vec<String>,
    /// Where to see more: an address or a command.
    pub more: String,
    pub is_chinese: bool,
}

fn one_line(text: &str) -> String {
    crate::cut(&text.split_whitespace().collect::<Vec<_>>().join(" "), LONGEST_LINE)
}

impl Summary<'_> {
    fn either(&self, english: &'static str, chinese: &'static str) -> &'static str {
        if self.is_chinese { chinese } else { english }
    }

    /// With its lists shortened until it has at most `most_bytes`, once `escape` has been applied.
    pub(super) fn text(&self, most_bytes: usize, escape: fn(&str) -> String) -> String {
        let mut texts = (0..=MOST_LINES_A_LIST).rev().map(|lines| escape(&self.with_lists_of(lines)));
        texts.find(|text| text.len() <= most_bytes).unwrap_or_else(|| escape(&self.heading()))
    }

    fn heading(&self) -> String {
        let suite = self.suite;
        let (mark, verdict) = match suite.verdict() {
            Status::Passed => ("✅", self.either("passed", "通过")),
            Status::Failed => ("❌", self.either("failed", "失败")),
            Status::Error => ("⚠️", self.either("error", "出错")),
            Status::Skipped => ("⚠️", self.either("skipped", "跳过")),
            _ => ("⚠️", self.either("not finished", "未完成")),
        };
        let in_chinese = || {
            let others = [
                (Status::Failed, "失败"),
                (Status::Error, "出错"),
                (Status::Skipped, "跳过"),
                (Status::Interrupted, "中断"),
            ];
            let others = others
                .into_iter()
                .map(|(status, word)| (suite.count(status), word))
                .chain([(suite.not_run(), "未运行")]);
            let others: String = others
                .filter(|(count, _)| *count > 0)
                .map(|(count, word)| format!("，{word} {count}"))
                .collect();
            format!("通过 {}{others}", suite.count(Status::Passed))
        };
        let name = one_line(suite.started.name.as_deref().unwrap_or(&suite.started.suite_id));
        // Bots that filter by keyword can be told to wait for this first word.
        format!(
            "HarmonyRun {mark} {name}: {verdict}\n{}",
            if self.is_chinese { in_chinese() } else { suite.counts_in_words() }
        )
    }

    fn with_lists_of(&self, most: usize) -> String {
        let suite = self.suite;
        let cases = |is_listed: &dyn Fn(&CaseResult) -> bool| -> Vec<_> {
            let line = |result: &CaseResult| {
                let why = result.why().map(|why| format!(": {why}")).unwrap_or_default();
                format!("{} {}{why}", result.name(), result.planned.title.as_deref().unwrap_or(""))
            };
            suite.results.iter().filter(|result| is_listed(result)).map(line).collect()
        };
        let failed = |result: &CaseResult, is_known| {
            result.status() == Some(Status::Failed)
                && self.failed_before.contains(&result.planned.case.case_id) == is_known
        };
        let is_flaky = |result: &CaseResult| {
            result.is_flaky() || self.flaky_in_history.contains(&result.planned.case.case_id)
        };
        let lost = suite.retired.iter().map(|retired| format!("{}: {}", retired.device, retired.reason));
        let lists = [
            (self.either("New failures", "新增失败"), cases(&|result| failed(result, false))),
            (self.either("Still failing", "持续失败"), cases(&|result| failed(result, true))),
            (self.either("Flaky", "不稳定"), cases(&is_flaky)),
            (
                self.either("Errors of the rig", "环境错误"),
                cases(&|result| result.status() == Some(Status::Error)),
            ),
            (self.either("Lost phones", "掉线的手机"), lost.collect()),
        ];
        let labels: Vec<_> =
            suite.started.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let mut text = format!("{}\n{}", self.heading(), one_line(&labels.join(" "))).trim_end().to_owned();
        for (title, lines) in lists.iter().filter(|(_, lines)| !lines.is_empty()) {
            text += &format!("\n\n{title} ({})", lines.len());
            text.extend(lines.iter().take(most).map(|line| format!("\n- {}", one_line(line))));
            text += if lines.len() > most { "\n- …" } else { "" };
        }
        format!("{text}\n\n{}", self.more)
    }
}
