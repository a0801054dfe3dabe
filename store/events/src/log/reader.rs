//! Parses a log's bytes into events, keeping every line that can be read.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use serde::Deserialize;

use super::one_pass::parse_usual_line;
use crate::event::FORMAT_VERSION;
use crate::{Body, Event, Json, Problem, Timestamp, decode_text};

pub(super) const MAX_LINE_MIB: usize = 16;
/// Room is reserved for an event on each line, but a damaged file may have any number of line breaks.
const MAX_EVENTS_RESERVED: usize = 1 << 16;

/// What could be read from a log file, and what could not.
#[derive(Debug, Default)]
pub struct Log {
    /// The events, in the order of their lines.
    pub events: Vec<Event>,
    /// The faults that were found, such as damaged lines.
    pub problems: Vec<Problem>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "it is in format {0}, and this release reads up to format {FORMAT_VERSION}; upgrade harmonyrun to open it"
)]
/// A log has a line in the format with this number, which this release cannot read.
pub struct NewerFormat(pub u64);

#[derive(Deserialize)]
struct LineEnvelope<'a> {
    v: u64,
    seq: u64,
    ts: Timestamp,
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    step: Option<u32>,
    extra: Option<Json>,
}

/// Parses the contents of a log. `file` is the name that its problems will carry.
///
/// Damaged, repeated and overlong lines are skipped and reported. It fails only if a line is in a newer format.
pub fn read_log(file: &str, bytes: &[u8]) -> Result<Log, NewerFormat> {
    let mut log = Log::default();
    let mut unknown_kinds = BTreeSet::new();
    let mut repeats = RepeatFinder::default();
    let mut follows_damage = false;
    let (text, had_invalid_bytes) = decode_text(bytes);
    log.events.reserve(memchr::memchr_iter(b'\n', text.as_bytes()).count().min(MAX_EVENTS_RESERVED));
    for (number, line) in Log::lines(&text) {
        let parsed = match Log::overlong_line(file, number, line) {
            Some(problem) => Err(problem),
            None => parse_line(line)?.map_err(|error| Log::unreadable_line(file, number, &error)),
        };
        let event = match parsed {
            Ok(event) => event,
            Err(problem) => {
                follows_damage = true;
                log.problems.push(problem);
                continue;
            }
        };
        if repeats.is_repeat(&event, &log.events) {
            let message = format!("skipped a line that repeats seq {}", event.seq);
            log.problems.push(Problem::at_line(file, number, message));
            continue;
        }
        let expected = log.events.last().map_or(0, |last| last.seq.saturating_add(1));
        if event.seq != expected && !follows_damage {
            let message = format!("seq is {} where {expected} was due", event.seq);
            log.problems
                .push(Problem { is_a_gap: event.seq > expected, ..Problem::at_line(file, number, message) });
        }
        if let Body::Unknown { kind, .. } = &event.body
            && unknown_kinds.insert(kind.clone())
        {
            log.problems.push(Log::unknown_type(file, number, kind));
        }
        follows_damage = false;
        log.events.push(event);
    }
    if had_invalid_bytes {
        log.problems.push(Log::invalid_bytes(file));
    }
    Ok(log)
}

/// Recognises the lines that a log has twice.
#[derive(Default)]
struct RepeatFinder {
    highest_seq: Option<u64>,
    /// This is filled only when a `seq` fails to rise, which never happens in an undamaged log.
    seen: HashSet<(u64, Timestamp)>,
}

impl RepeatFinder {
    /// `kept` has all the earlier events that were not repeats.
    fn is_repeat(&mut self, event: &Event, kept: &[Event]) -> bool {
        if Some(event.seq) > self.highest_seq {
            self.highest_seq = Some(event.seq);
            return false;
        }
        // A line is a repeat only if its time is the same too. Otherwise one wrong digit would lose a second line.
        self.seen.extend(kept[self.seen.len()..].iter().map(|event| (event.seq, event.ts)));
        self.seen.contains(&(event.seq, event.ts))
    }
}

/// Parses one line. The outer error makes the whole log unreadable, and the inner error only this line.
pub(super) fn parse_line(line: &str) -> Result<serde_json::Result<Event>, NewerFormat> {
    match parse_usual_line(line) {
        Some(event) => Ok(Ok(event)),
        None => parse_any_line(line),
    }
}

/// Parses a line whose fields may be in any order. It reads the envelope first, and then the body.
pub(super) fn parse_any_line(line: &str) -> Result<serde_json::Result<Event>, NewerFormat> {
    #[derive(Deserialize)]
    struct FormatVersion {
        v: u64,
    }
    let envelope = serde_json::from_str::<LineEnvelope>(line);
    // A later format may have changed the envelope, but not `v`.
    let version = match &envelope {
        Ok(envelope) => envelope.v,
        Err(_) => serde_json::from_str::<FormatVersion>(line).map_or(0, |line| line.v),
    };
    if version > FORMAT_VERSION {
        return Err(NewerFormat(version));
    }
    Ok(envelope.and_then(|LineEnvelope { seq, ts, kind, step, extra, .. }| {
        Ok(Event { seq, ts, step, body: Body::parse(&kind, line)?, extra })
    }))
}

/// These helpers are shared with the readers of other line-based formats, so that all report faults alike.
impl Log {
    /// Returns the lines that are not blank, each with its number, counted from 1.
    pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
        // This does the same as `str::lines`, which takes several times as long to find the end of a line.
        let mut start = 0;
        let lines = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]).map(move |end| {
            let line = &text[start..end];
            start = end + 1;
            line.strip_suffix('\r').filter(|_| end < text.len()).unwrap_or(line)
        });
        (1..).zip(lines).filter(|(_, line)| !line.trim_start().is_empty())
    }

    /// Returns a problem if `line` is too long to parse. Parsing can take thirty times the line's size in
    /// memory.
    pub fn overlong_line(file: &str, number: usize, line: &str) -> Option<Problem> {
        (line.len() > MAX_LINE_MIB << 20).then(|| {
            let message = format!("skipped a line that is over the limit of {MAX_LINE_MIB} MiB");
            Problem { is_a_gap: true, ..Problem::at_line(file, number, message) }
        })
    }

    /// Returns the problem of a line that failed to parse.
    ///
    /// The message says what the parser expected. It leaves out what the parser found, which could be a
    /// password.
    pub fn unreadable_line(file: &str, number: usize, error: &serde_json::Error) -> Problem {
        let details = error.to_string();
        let expected =
            details.rfind("expected ").or(details.find("missing field")).filter(|_| error.is_data());
        let message = match expected.and_then(|start| details[start..].split(" at line ").next()) {
            _ if error.is_eof() => "skipped a line that was cut short".to_owned(),
            Some(expected) => {
                format!("skipped a line that is wrong at column {}: {expected}", error.column())
            }
            None => format!("skipped a line that is damaged at column {}", error.column()),
        };
        Problem { is_a_gap: true, is_cut_short: error.is_eof(), ..Problem::at_line(file, number, message) }
    }

    /// Returns the problem of a line whose `type` this release does not know.
    pub fn unknown_type(file: &str, number: usize, kind: &str) -> Problem {
        Problem::at_line(file, number, format!("the event type {kind:?} is unknown; it is kept as it is"))
    }

    /// Returns the problem of a file that is not valid UTF-8.
    pub fn invalid_bytes(file: &str) -> Problem {
        Problem::in_file(file, "bytes that are not UTF-8 were replaced with \u{fffd}")
    }
}
