//! Parses each line of a trace into fields, which the translator takes out one by one.
//!
//! The fields that are left become the event's `extra`, so nothing that the tool wrote is lost.

use std::borrow::Cow;
use std::ops::Range;

use events::{Json, JsonField, JsonSlice, Log, Problem, TRACE_LOG, Timestamp};
use serde::Deserialize;

/// The fields of a line that have not been taken yet, in their original order.
///
/// Taking the first field copies nothing, so it is fastest to take them in the order in which they are written.
pub(super) enum LineFields<'a> {
    Borrowed(&'a [JsonField<'a>]),
    Owned(Vec<JsonField<'a>>),
}

impl Default for LineFields<'_> {
    fn default() -> Self {
        Self::Borrowed(&[])
    }
}

impl<'a> LineFields<'a> {
    /// Removes and returns the field `key`. A field whose type is not `T` is left in place.
    pub fn take<T: Deserialize<'a>>(&mut self, key: &str) -> Option<T> {
        self.take_with(key, JsonSlice::parse)
    }

    /// Removes the field `key` if `convert` accepts its value, and returns the result.
    #[inline]
    pub fn take_with<T>(&mut self, key: &str, convert: impl FnOnce(JsonSlice<'a>) -> Option<T>) -> Option<T> {
        let position = self.as_slice().iter().position(|(name, _)| name == key)?;
        let value = convert(self.as_slice()[position].1)?;
        self.remove(position);
        Some(value)
    }

    pub fn take_text(&mut self, key: &str) -> Option<String> {
        self.take_with(key, JsonSlice::to_text).filter(|text| !text.is_empty()).map(Cow::into_owned)
    }

    pub fn take_raw(&mut self, key: &str) -> Option<JsonSlice<'a>> {
        self.take_with(key, Some)
    }

    pub fn peek<T: Deserialize<'a>>(&self, key: &str) -> Option<T> {
        self.peek_raw(key)?.parse()
    }

    pub fn peek_raw(&self, key: &str) -> Option<JsonSlice<'a>> {
        self.as_slice().iter().find(|(name, _)| name == key).map(|(_, value)| *value)
    }

    /// Adds the fields of another line about the same event.
    ///
    /// A long value that is here already is dropped. A key that is here already gets a `_` appended.
    pub fn merge(&mut self, other: Self) {
        /// A shorter value, such as `true` or a number, can be equal by chance.
        const MIN_DUPLICATE_LENGTH: usize = 9;
        if other.as_slice().is_empty() {
            return;
        }
        let mut fields = std::mem::take(self).into_vec();
        for (mut key, value) in other.into_vec() {
            if value.as_str().len() >= MIN_DUPLICATE_LENGTH && fields.iter().any(|(_, kept)| *kept == value) {
                continue;
            }
            while fields.iter().any(|(name, _)| *name == key) {
                key.to_mut().push('_');
            }
            fields.push((key, value));
        }
        *self = Self::Owned(fields);
    }

    pub fn into_json(self) -> Option<Json> {
        (!self.as_slice().is_empty()).then(|| Json::from_fields(self.as_slice()))
    }

    fn as_slice(&self) -> &[JsonField<'a>] {
        match self {
            Self::Borrowed(fields) => fields,
            Self::Owned(fields) => fields,
        }
    }

    fn into_vec(self) -> Vec<JsonField<'a>> {
        match self {
            Self::Borrowed(fields) => fields.to_vec(),
            Self::Owned(fields) => fields,
        }
    }

    fn remove(&mut self, position: usize) {
        match self {
            Self::Borrowed(fields) if position == 0 => *fields = &fields[1..],
            Self::Borrowed(fields) => {
                *self = Self::Owned([&fields[..position], &fields[position + 1..]].concat())
            }
            Self::Owned(fields) => _ = fields.remove(position),
        }
    }
}

pub(super) struct TraceLine<'a> {
    pub number: usize,
    pub text: &'a str,
    pub kind: Cow<'a, str>,
    pub time: Option<Timestamp>,
    pub fields: LineFields<'a>,
}

/// A trace whose lines have been split into fields. One list has the fields of all lines.
pub(super) struct SplitTrace<'a> {
    fields: Vec<JsonField<'a>>,
    lines: Vec<SplitLine<'a>>,
}

struct SplitLine<'a> {
    number: usize,
    text: &'a str,
    /// These are the positions of the line's fields in the list of all fields.
    fields: Result<Range<usize>, Box<Problem>>,
}

impl<'a> SplitTrace<'a> {
    pub fn new(trace: &'a str) -> Self {
        /// Room for the fields of a usual run is reserved at once.
        const USUAL_FIELD_COUNT: usize = 1024;
        let mut all_fields = Vec::with_capacity(USUAL_FIELD_COUNT);
        let lines = Log::lines(trace).map(|(number, text)| {
            let start = all_fields.len();
            let problem = Log::overlong_line(TRACE_LOG, number, text).or_else(|| {
                let error = JsonSlice::split_object(text, &mut all_fields).err()?;
                Some(Log::unreadable_line(TRACE_LOG, number, &error))
            });
            let fields = problem.map_or(Ok(start..all_fields.len()), |problem| Err(Box::new(problem)));
            SplitLine { number, text, fields }
        });
        Self { lines: lines.collect(), fields: all_fields }
    }

    /// Returns the lines that can be parsed, and adds a problem for each of the others.
    pub fn parse_lines(&self, problems: &mut Vec<Problem>) -> Vec<TraceLine<'_>> {
        let mut lines = Vec::with_capacity(self.lines.len());
        for line in &self.lines {
            match self.parse_line(line) {
                Ok(line) => lines.push(line),
                Err(problem) => problems.push(problem),
            }
        }
        lines
    }

    fn parse_line(&self, line: &SplitLine<'a>) -> Result<TraceLine<'_>, Problem> {
        let SplitLine { number, text, .. } = *line;
        let mut fields = LineFields::Borrowed(&self.fields[line.fields.clone().map_err(|problem| *problem)?]);
        let kind = fields
            .take_with("type", JsonSlice::to_text)
            .ok_or_else(|| Problem::at_line(TRACE_LOG, number, "skipped a line that has no type"))?;
        let unix = fields.take("ts_unix").and_then(super::from_unix);
        let iso = fields.take_raw("ts_iso");
        let time = unix.or_else(|| iso?.parse());
        Ok(TraceLine { number, text, kind, time, fields })
    }
}
