//! Reads the dumps and pictures from the script tags of an HTML report.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use events::Problem;
use percent_encoding::percent_decode_str;
use regex::Regex;

use super::dump::MidsceneDump;
use super::{MidsceneReport, ReportedRun};

const DUMP_TYPE: &str = "midscene_web_dump";
/// The data follows the viewer's code, which is a few megabytes.
const MAX_BYTES_BEFORE_DATA: u64 = 32 << 20;

/// Midscene escapes `<` and `>` in its data, so a tag's content ends at the next `<`.
static DATA_TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"<script type="(midscene_web_dump|midscene-image)"([^<>]*)>"#).expect("the pattern is valid")
});
static ATTRIBUTE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"([\w-]+)="([^"]*)""#).expect("the pattern is valid"));

/// Returns true if the file at `path`, which begins with `head`, is a report. It usually says so in its title.
pub(super) fn is_report(path: &Path, head: &str) -> bool {
    if head.contains("Midscene.js</title>") || head.contains(DUMP_TYPE) {
        return true;
    }
    let mut bytes = Vec::new();
    _ = File::open(path).and_then(|file| file.take(MAX_BYTES_BEFORE_DATA).read_to_end(&mut bytes));
    memchr::memmem::find(&bytes, DUMP_TYPE.as_bytes()).is_some()
}

pub(super) fn parse(name: &str, text: &str) -> MidsceneReport {
    let mut report = MidsceneReport::default();
    let mut run_of_group = HashMap::<String, usize>::new();
    for tag in DATA_TAG.captures_iter(text) {
        let rest = &text[tag.get_match().end()..];
        let content = rest.split_once("</script").map_or(rest, |(content, _)| content).trim();
        let mut attributes: HashMap<_, _> = (ATTRIBUTE.captures_iter(&tag[2]))
            .map(|pair| (pair[1].to_owned(), percent_decode_str(&pair[2]).decode_utf8_lossy().into_owned()))
            .collect();
        if &tag[1] != DUMP_TYPE {
            let picture = content.split('<').next().unwrap_or("");
            report.pictures.extend(attributes.remove("data-id").map(|id| (id, picture.to_owned())));
            continue;
        }
        // The viewer's own code holds the text of such a tag too.
        if !content.strip_prefix('{').is_some_and(|fields| fields.trim_start().starts_with('"')) {
            continue;
        }
        let dump = match MidsceneDump::parse(content) {
            Ok(dump) => dump,
            Err(error) => {
                let fault = if error.is_eof() { "is cut short" } else { "is damaged" };
                report
                    .problems
                    .push(Problem::in_file(name, format!("has a dump that {fault}, which is left out")));
                continue;
            }
        };
        let new_position = report.runs.len();
        let group = attributes.remove("data-group-id");
        let position = group.map_or(new_position, |group| *run_of_group.entry(group).or_insert(new_position));
        match report.runs.get_mut(position) {
            Some(run) => {
                run.dump.update(dump);
                run.attributes.extend(attributes);
            }
            None => report.runs.push(ReportedRun { dump, attributes }),
        }
    }
    report.runs.retain(|run| {
        !run.dump.executions.is_empty() || run.attributes.contains_key("playwright_test_status")
    });
    report.problems.dedup();
    report
}
