//! A summary for a CI page or a chat.

use std::fmt::Write;

use events::{CaseResult, Status, SuiteRun};

const MOST_ROWS: usize = 100;
const LONGEST_REASON: usize = 300;

/// `totals` is a line on time, tokens and cost, and `view` the command that shows the rest.
pub fn markdown_summary(suite: &SuiteRun, totals: &str, view: &str) -> String {
    let name = suite.started.name.as_deref().unwrap_or(&suite.started.suite_id);
    let mut text =
        format!("## {}: {}\n\n{}. {totals}.\n", plain(name), suite.verdict(), suite.counts_in_words());
    if let Some(reason) = suite.finished.as_ref().and_then(|finished| finished.reason.as_ref()) {
        _ = write!(text, "\n{}\n", plain(reason));
    }
    let notable = suite.results_to_look_at();
    if !notable.is_empty() {
        text += "\n| Result | Case | Why |\n| --- | --- | --- |\n";
    }
    for result in notable.iter().take(MOST_ROWS) {
        let case = format!("{} {}", result.name(), result.planned.title.as_deref().unwrap_or(""));
        _ = writeln!(
            text,
            "| {} | {} | {} |",
            outcome(result),
            plain(&case),
            plain(result.why().unwrap_or(""))
        );
    }
    if notable.len() > MOST_ROWS {
        _ = write!(text, "\nAnd {} more.\n", notable.len() - MOST_ROWS);
    }
    // Indented, as a fence could be closed by a backtick in a path.
    text + &format!("\n    {}\n", view.replace('\n', " "))
}

fn outcome(result: &CaseResult) -> String {
    match (result.status(), result.last().and_then(|last| last.failure_kind)) {
        _ if result.is_flaky() => "flaky".to_owned(),
        (Some(status), Some(kind)) => format!("{status} (`{kind}`)"),
        (status, _) => status.map_or("not run", Status::as_str).to_owned(),
    }
}

/// One line in which no markup, link or mention has effect.
fn plain(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.trim().chars().take(LONGEST_REASON) {
        match letter {
            _ if letter.is_control() => escaped.push(' '),
            // A zero-width space keeps these from starting a mention or an address.
            '@' | ':' => escaped.extend([letter, '\u{200b}']),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '#' | '~' | '&' | '!' | '$' => {
                escaped.extend(['\\', letter])
            }
            _ => escaped.push(letter),
        }
    }
    escaped
}

/// A code block, in which no markup has effect, and which nothing in `text` can close.
pub fn fenced(text: &str) -> String {
    let longest_backticks = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest_backticks + 1));
    format!("{fence}text\n{}\n{fence}\n", text.trim_end())
}
