//! From a log's bytes to events, keeping every line that can be read.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use serde::Deserialize;

use crate::{Body, Event, FORMAT_VERSION, Json, Problem, Timestamp, decode_text};

pub(super) const LONGEST_LINE_MIB: usize = 16;

#[derive(Debug, Default)]
pub struct Log {
    pub events: Vec<Event>,
    pub problems: Vec<Problem>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "it is in format {0}, and this release reads up to format {FORMAT_VERSION}; upgrade harmonyrun to open it"
)]
pub struct NewerFormat(pub u64);

#[derive(Deserialize)]
struct Envelope<'a> {
    v: u64,
    seq: u64,
    ts: Timestamp,
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    step: Option<u32>,
    extra: Option<Json>,
}

/// `file` names the log in the problems.
pub fn read_log(file: &str, bytes: &[u8]) -> Result<Log, NewerFormat> {
    let mut log = Log::default();
    let mut unknown_kinds = BTreeSet::new();
    let (mut seen, mut after_damage) = (HashSet::new(), false);
    let (text, had_invalid_bytes) = decode_text(bytes);
    for (number, line) in Log::lines(&text) {
        if let Some(problem) = Log::overlong_line(file, number, line) {
            after_damage = true;
            log.problems.push(problem);
            continue;
        }
        match parse_line(line)? {
            Ok(event) => {
                let expected = log.events.last().map_or(0, |last| last.seq.saturating_add(1));
                // A line counts as a repeat only if its time does too, so that one wrong digit costs no other line.
                if !seen.insert((event.seq, event.ts)) {
                    log.problems.push(Problem::at_line(
                        file,
                        number,
                        format!("skipped a line that repeats seq {}", event.seq),
                    ));
                    continue;
                }
                if event.seq != expected && !after_damage {
                    let jump = Problem::at_line(
                        file,
                        number,
                        format!("seq is {} where {expected} was due", event.seq),
                    );
                    log.problems.push(Problem { is_a_gap: event.seq > expected, ..jump });
                }
                if matches!(event.body, Body::Unknown { .. })
                    && unknown_kinds.insert(event.body.kind().to_owned())
                {
                    log.problems.push(Log::unknown_type(file, number, event.body.kind()));
                }
                after_damage = false;
                log.events.push(event);
            }
            Err(error) => {
                after_damage = true;
                log.problems.push(Log::unreadable_line(file, number, &error));
            }
        }
    }
    if had_invalid_bytes {
        log.problems.push(Log::invalid_bytes(file));
    }
    Ok(log)
}

pub(super) fn parse_line(line: &str) -> Result<serde_json::Result<Event>, NewerFormat> {
    #[derive(Deserialize)]
    struct Version {
        v: u64,
    }
    let envelope = serde_json::from_str::<Envelope>(line);
    // A later format may have changed the envelope, but not `v`.
    let version = match &envelope {
        Ok(envelope) => envelope.v,
        Err(_) => serde_json::from_str::<Version>(line).map_or(0, |line| line.v),
    };
    if version > FORMAT_VERSION {
        return Err(NewerFormat(version));
    }
    Ok(envelope.and_then(|Envelope { seq, ts, kind, step, extra, .. }| {
        Ok(Event { seq, ts, step, body: Body::parse(&kind, line)?, extra })
    }))
}

/// What readers of any line-based format have in common.
impl Log {
    /// The lines that are not blank, numbered from 1.
    pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
        (1..).zip(text.lines()).filter(|(_, line)| !line.trim_start().is_empty())
    }

    /// Parsed, a line can take thirty times its size.
    pub fn overlong_line(file: &str, number: usize, line: &str) -> Option<Problem> {
        (line.len() > LONGEST_LINE_MIB << 20).then(|| {
            let message = format!("skipped a line that is over the limit of {LONGEST_LINE_MIB} MiB");
            Problem { is_a_gap: true, ..Problem::at_line(file, number, message) }
        })
    }

    /// What the parser found is left out, as it can be a password. What it expected is not.
    pub fn unreadable_line(file: &str, number: usize, error: &serde_json::Error) -> Problem {
        let told = error.to_string();
        let expected = told.rfind("expected ").or(told.find("missing field")).filter(|_| error.is_data());
        let message = match expected.and_then(|start| told[start..].split(" at line ").next()) {
            _ if error.is_eof() => "skipped a line that was cut short".to_owned(),
            Some(expected) => {
                format!("skipped a line that is wrong at column {}: {expected}", error.column())
            }
            None => format!("skipped a line that is damaged at column {}", error.column()),
        };
        Problem { is_a_gap: true, is_cut_short: error.is_eof(), ..Problem::at_line(file, number, message) }
    }

    pub fn unknown_type(file: &str, number: usize, kind: &str) -> Problem {
        Problem::at_line(file, number, format!("the event type {kind:?} is unknown; it is kept as it is"))
    }

    pub fn invalid_bytes(file: &str) -> Problem {
        Problem::in_file(file, "bytes that are not UTF-8 were replaced with \u{fffd}")
    }
}
