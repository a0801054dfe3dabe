//! One line of a trace, as fields to be taken. Whatever is not taken is kept as the event's
//! `extra`, so nothing that the tool wrote is dropped.

use std::borrow::Cow;
use std::fmt;

use events::{Json, Log, Problem, TRACE_LOG, Timestamp};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// Text that is copied only if it has escapes.
#[derive(Clone, Deserialize, PartialEq)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

#[derive(Default)]
pub(super) struct Fields<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Fields<'a> {
    /// A field of another type than `T` stays.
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

    /// Adds the fields of a line that only elaborates on this one. Repeats are kept once.
    pub fn absorb(&mut self, other: Self) {
        for (mut key, value) in other.0 {
            if self.0.iter().any(|(_, kept)| kept.get() == value.get() && value.get().len() > 8) {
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

pub(super) fn parse_lines<'a>(trace: &'a str, problems: &mut Vec<Problem>) -> Vec<Line<'a>> {
    let parse = |(number, text): (usize, &'a str)| {
        Log::overlong_line(TRACE_LOG, number, text).map_or(Ok(()), Err)?;
        let mut fields: Fields =
            serde_json::from_str(text).map_err(|error| Log::unreadable_line(TRACE_LOG, number, &error))?;
        let Text(kind) = fields
            .take("type")
            .ok_or_else(|| Problem::at_line(TRACE_LOG, number, "skipped a line that has no type"))?;
        let iso = fields.take_raw("ts_iso");
        let unix = fields.take("ts_unix").and_then(super::from_unix);
        let time = unix.or_else(|| serde_json::from_str(iso?.get()).ok());
        Ok(Line { number, text, kind, time, fields })
    };
    Log::lines(trace)
        .map(parse)
        .filter_map(|line| line.map_err(|problem| problems.push(problem)).ok())
        .collect()
}
