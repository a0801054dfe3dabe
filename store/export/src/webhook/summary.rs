//! Summarises a suite run in a few lines of plain text.

use std::fmt::Write;

use events::{CaseResult, Status, SuiteRun, format_timestamp, truncate};
use runs::EFFECTIVE_STATUS;
use serde::Deserialize;

use crate::text::suite_name;

const MAX_LINES_PER_LIST: usize = 10;
const MAX_LINE_CHARS: usize = 140;

/// The language of a summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SummaryLanguage {
    /// The summary is in English.
    English,
    /// The summary is in Simplified Chinese.
    Chinese,
}

/// What earlier suite runs say about one case. It is a row of [`CaseHistoryRow::query`].
#[derive(Deserialize)]
pub struct CaseHistoryRow {
    case_id: String,
    /// The value of the `trend` column in the `case_history` view.
    trend: String,
    /// The case's status in the latest earlier suite run in which it passed or failed.
    last_status: Option<Status>,
}

impl CaseHistoryRow {
    /// Returns the SQL that gives one row for each case of a suite. The caller runs it on the store.
    pub fn query() -> String {
        format!(
            "SELECT case_id, trend, last_status FROM case_history LEFT JOIN (
            SELECT suite_id, case_id,
                first_value({EFFECTIVE_STATUS} ORDER BY started_at DESC) AS last_status
            FROM runs
            WHERE is_final AND status IN ('passed', 'failed')
                AND started_at < CAST(CAST($2 AS TEXT) AS TIMESTAMPTZ)
            GROUP BY 1, 2
        ) AS earlier USING (suite_id, case_id) WHERE case_history.suite_id = CAST($1 AS TEXT)"
        )
    }

    /// Returns the query's parameters for `suite`, or `None` if the suite run has no start time.
    pub fn query_parameters(suite: &SuiteRun) -> Option<[String; 2]> {
        Some([suite.started.suite_id.clone(), format_timestamp(suite.started_at?)])
    }
}

/// The facts that a chat message about a suite run is made from.
pub struct Summary<'a> {
    /// The suite run. The caller must have redacted it.
    pub suite: &'a SuiteRun,
    /// The history of the cases. If it is empty, every failure is listed as new.
    pub history: &'a [CaseHistoryRow],
    /// The last line, which gives a URL or a command that shows the details.
    pub footer: String,
    /// The language of the headings. The run's own texts are not translated.
    pub language: SummaryLanguage,
}

fn to_short_line(text: &str) -> String {
    truncate(&text.split_whitespace().collect::<Vec<_>>().join(" "), MAX_LINE_CHARS)
}

impl Summary<'_> {
    /// Returns the escaped text, with its lists shortened to fit in `max_bytes`.
    ///
    /// If even empty lists do not fit, only the heading is left.
    pub(super) fn render(&self, max_bytes: usize, escape: fn(&str) -> String) -> String {
        for max_lines in (0..=MAX_LINES_PER_LIST).rev() {
            let text = escape(&self.render_with_lists(max_lines));
            if text.len() <= max_bytes {
                return text;
            }
        }
        escape(&self.heading())
    }

    fn translate(&self, english: &'static str, chinese: &'static str) -> &'static str {
        match self.language {
            SummaryLanguage::English => english,
            SummaryLanguage::Chinese => chinese,
        }
    }

    fn heading(&self) -> String {
        let (mark, verdict) = match self.suite.verdict() {
            Status::Passed => ("✅", self.translate("passed", "通过")),
            Status::Failed => ("❌", self.translate("failed", "失败")),
            Status::Error => ("⚠️", self.translate("error", "出错")),
            Status::Skipped => ("⚠️", self.translate("skipped", "跳过")),
            Status::Interrupted | Status::Running | Status::Unjudged => {
                ("⚠️", self.translate("not finished", "未完成"))
            }
        };
        let counts = match self.language {
            SummaryLanguage::English => self.suite.counts_in_words(),
            SummaryLanguage::Chinese => self.counts_in_chinese(),
        };
        // The first word is fixed, so that a bot which filters messages by keyword can be set to accept it.
        format!("HarmonyRun {mark} {}: {verdict}\n{counts}", to_short_line(suite_name(self.suite)))
    }

    fn counts_in_chinese(&self) -> String {
        let suite = self.suite;
        let mut text = format!("通过 {}", suite.count(Status::Passed));
        let other_counts = [
            ("失败", suite.count(Status::Failed)),
            ("出错", suite.count(Status::Error)),
            ("跳过", suite.count(Status::Skipped)),
            ("中断", suite.count(Status::Interrupted)),
            ("未运行", suite.not_run()),
        ];
        for (word, count) in other_counts {
            if count > 0 {
                _ = write!(text, "，{word} {count}");
            }
        }
        text
    }

    fn history_of(&self, result: &CaseResult) -> Option<&CaseHistoryRow> {
        self.history.iter().find(|row| row.case_id == result.planned.case.case_id)
    }

    /// Returns one line for each case that `is_listed` selects.
    fn case_lines(&self, is_listed: impl Fn(&CaseResult) -> bool) -> Vec<String> {
        let to_line = |result: &CaseResult| {
            let reason = result.reason().map(|reason| format!(": {reason}")).unwrap_or_default();
            format!("{} {}{reason}", result.name(), result.planned.title.as_deref().unwrap_or(""))
        };
        self.suite.results.iter().filter(|result| is_listed(result)).map(to_line).collect()
    }

    /// Returns the title and the lines of each list.
    fn lists(&self) -> [(&'static str, Vec<String>); 5] {
        let failed = |result: &CaseResult| result.status() == Some(Status::Failed);
        let failed_before = |result: &CaseResult| {
            self.history_of(result).is_some_and(|row| row.last_status == Some(Status::Failed))
        };
        let is_flaky = |result: &CaseResult| {
            result.is_flaky() || self.history_of(result).is_some_and(|row| row.trend == "flaky")
        };
        let new_failures = self.case_lines(|result| failed(result) && !failed_before(result));
        let old_failures = self.case_lines(|result| failed(result) && failed_before(result));
        let errors = self.case_lines(|result| result.status() == Some(Status::Error));
        let lost_phones =
            self.suite.retired.iter().map(|retired| format!("{}: {}", retired.device, retired.reason));
        [
            (self.translate("New failures", "新增失败"), new_failures),
            (self.translate("Still failing", "持续失败"), old_failures),
            (self.translate("Flaky", "不稳定"), self.case_lines(is_flaky)),
            (self.translate("Environment errors", "环境错误"), errors),
            (self.translate("Lost phones", "掉线的手机"), lost_phones.collect()),
        ]
    }

    fn render_with_lists(&self, max_lines: usize) -> String {
        let labels: Vec<_> =
            self.suite.started.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let mut text =
            format!("{}\n{}", self.heading(), to_short_line(&labels.join(" "))).trim_end().to_owned();
        for (title, lines) in self.lists() {
            if lines.is_empty() {
                continue;
            }
            _ = write!(text, "\n\n{title} ({})", lines.len());
            for line in lines.iter().take(max_lines) {
                _ = write!(text, "\n- {}", to_short_line(line));
            }
            if lines.len() > max_lines {
                text += "\n- …";
            }
        }
        format!("{text}\n\n{}", self.footer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(language: SummaryLanguage, max_bytes: usize) -> String {
        let history: Vec<CaseHistoryRow> = serde_json::from_value(serde_json::json!([
            {"case_id": "login", "trend": "flaky", "last_status": "failed"},
            {"case_id": "cart", "trend": "failing", "last_status": "failed"},
            {"case_id": "pay", "trend": "new", "last_status": null},
        ]))
        .unwrap();
        let suite = crate::test_data::suite_run();
        Summary { suite: &suite, history: &history, footer: "See more".into(), language }
            .render(max_bytes, str::to_owned)
    }

    #[test]
    fn history_separates_new_failures_from_old_ones() {
        insta::assert_snapshot!("chinese", render(SummaryLanguage::Chinese, 4000));
    }

    #[test]
    fn lists_are_shortened_to_fit() {
        let full = render(SummaryLanguage::English, 4000);
        let shortened = render(SummaryLanguage::English, full.len() - 1);
        assert!(shortened.contains("Flaky (2)\n- login Try login\n- …\n"), "{shortened}");
        assert_eq!(
            render(SummaryLanguage::English, 100),
            full.lines().take(2).collect::<Vec<_>>().join("\n")
        );
    }
}
