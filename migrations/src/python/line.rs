//! Parses each line of a trace into fields, which the translator takes out one by one.
//!
//! The fields that are left become the event's `extra`, so nothing that the tool wrote is lost.

use std::borrow::Cow;
use std::fmt;

use events::{Json, Log, Problem, TRACE_LOG, Timestamp};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// A JSON string, which is copied only if it has escapes.
#[derive(Clone, Deserialize, PartialEq)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// The fields of a line that have not been taken yet, in their original order.
#[derive(Default)]
pub(super) struct Fields<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Fields<'a> {
    /// Removes and returns the field `key`. A field whose type is not `T` is left in place.
    pub fn take<T: Deserialize<'a>>(&mut self, key: &str) -> Option<T> {
        let position = self.0.iter().position(|(name, _)| name == key)?;
        let value = serde_json::from_str(self.0[position].1.get()).ok()?;
        self.0.remove(position);
        Some(value)
    }

    pub fn take_text(&mut self, key: &str) -> Option<String> {
        self.take::<String>(key).filter(|text| !text.is_empty())
    }

    pub fn take_raw(&mut self, key: &str) -> Option<&'a RawValue> {
        let position = self.0.iter().position(|(name, _)| name == key)?;
        Some(self.0.remove(position).1)
    }

    pub fn peek<T: Deserialize<'a>>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.0.iter().find(|(name, _)| name == key)?.1.get()).ok()
    }

    /// Adds the fields of another line about the same event.
    ///
    /// A long value that is here already is dropped. A key that is here already gets a `_` appended.
    pub fn merge(&mut self, other: Self) {
        /// A shorter value, such as `true` or a number, can be equal by chance.
        const MIN_DUPLICATE_LENGTH: usize = 9;
        for (mut key, value) in other.0 {
            if self
                .0
                .iter()
                .any(|(_, kept)| kept.get() == value.get() && value.get().len() >= MIN_DUPLICATE_LENGTH)
            {
                continue;
            }
            while self.0.iter().any(|(name, _)| *name == key) {
                key.to_mut().push('_');
            }
            self.0.push((key, value));
        }
    }

    pub fn into_json(self) -> Option<Json> {
        (!self.0.is_empty()).then(|| Json::of(&self))
    }
}

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'a> Deserialize<'a> for Fields<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        struct Object;
        impl<'a> Visitor<'a> for Object {
            type Value = Fields<'a>;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str("an object")
            }

            fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Fields<'a>, M::Error> {
                let mut fields = Vec::with_capacity(10);
                while let Some((Text(key), value)) = map.next_entry()? {
                    fields.push((key, value));
                }
                Ok(Fields(fields))
            }
        }
        deserializer.deserialize_map(Object)
    }
}

pub(super) struct Line<'a> {
    pub number: usize,
    pub text: &'a str,
    pub kind: Cow<'a, str>,
    pub time: Option<Timestamp>,
    pub fields: Fields<'a>,
}

/// Returns the lines that can be parsed, and adds a problem for each of the others.
pub(super) fn parse_lines<'a>(trace: &'a str, problems: &mut Vec<Problem>) -> Vec<Line<'a>> {
    let mut lines = Vec::new();
    for (number, text) in Log::lines(trace) {
        match parse_line(number, text) {
            Ok(line) => lines.push(line),
            Err(problem) => problems.push(problem),
        }
    }
    lines
}

fn parse_line(number: usize, text: &str) -> Result<Line<'_>, Problem> {
    if let Some(problem) = Log::overlong_line(TRACE_LOG, number, text) {
        return Err(problem);
    }
    let mut fields: Fields =
        serde_json::from_str(text).map_err(|error| Log::unreadable_line(TRACE_LOG, number, &error))?;
    let Text(kind) = fields
        .take("type")
        .ok_or_else(|| Problem::at_line(TRACE_LOG, number, "skipped a line that has no type"))?;
    let iso = fields.take_raw("ts_iso");
    let unix = fields.take("ts_unix").and_then(super::from_unix);
    let time = unix.or_else(|| serde_json::from_str(iso?.get()).ok());
    Ok(Line { number, text, kind, time, fields })
}
