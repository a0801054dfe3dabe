//! Parses a line in one pass, which is possible if its `type` comes before the fields of its body.

use std::fmt;

use chrono::DateTime;
use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, Visitor};

use crate::event::FORMAT_VERSION;
use crate::{Body, Event, Json, Timestamp};

/// Returns `None` if the line is in any way unusual. The general parser then reads it, or says what is wrong.
pub(super) fn parse_usual_line(line: &str) -> Option<Event> {
    let mut deserializer = serde_json::Deserializer::from_str(line);
    let event = deserializer.deserialize_map(UsualLine).ok()?;
    deserializer.end().ok().map(|()| event)
}

fn unusual<E: Error>() -> E {
    E::custom("the line is not in the usual form")
}

struct UsualLine;

impl<'a> Visitor<'a> for UsualLine {
    type Value = Event;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an event")
    }

    fn visit_map<M: MapAccess<'a>>(self, map: M) -> Result<Event, M::Error> {
        let mut fields = BodyFields { map, v: None, seq: None, ts: None, step: None, extra: None };
        if fields.next_other_key()? != Some("type") {
            return Err(unusual());
        }
        let kind = fields.map.next_value()?;
        let body = Body::deserialize_known(kind, MapAccessDeserializer::new(&mut fields))?;
        match (fields.v, fields.seq, fields.ts, body) {
            (Some(FORMAT_VERSION), Some(seq), Some(ts), Some(body)) => {
                Ok(Event { seq, ts, step: fields.step.flatten(), body, extra: fields.extra.flatten() })
            }
            _ => Err(unusual()),
        }
    }
}

/// Passes on the fields of the body, and keeps those of the envelope. Each is `None` until it has been read.
struct BodyFields<M> {
    map: M,
    v: Option<u64>,
    seq: Option<u64>,
    ts: Option<Timestamp>,
    step: Option<Option<u32>>,
    extra: Option<Option<Json>>,
}

impl<'a, M: MapAccess<'a>> BodyFields<M> {
    /// Reads fields of the envelope, and returns the next key that is `type` or belongs to the body.
    fn next_other_key(&mut self) -> Result<Option<&'a str>, M::Error> {
        loop {
            let is_repeated = match self.map.next_key()? {
                Some("v") => self.v.replace(self.map.next_value()?).is_some(),
                Some("seq") => self.seq.replace(self.map.next_value()?).is_some(),
                Some("ts") => {
                    let ts =
                        DateTime::parse_from_rfc3339(self.map.next_value()?).map_err(M::Error::custom)?;
                    self.ts.replace(ts.to_utc()).is_some()
                }
                Some("step") => self.step.replace(self.map.next_value()?).is_some(),
                Some("extra") => self.extra.replace(self.map.next_value()?).is_some(),
                other => return Ok(other),
            };
            if is_repeated {
                return Err(unusual());
            }
        }
    }
}

impl<'a, M: MapAccess<'a>> MapAccess<'a> for BodyFields<M> {
    type Error = M::Error;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, M::Error> {
        match self.next_other_key()? {
            Some("type") => Err(unusual()),
            key => key.map(|key| seed.deserialize(BorrowedStrDeserializer::new(key))).transpose(),
        }
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, M::Error> {
        self.map.next_value_seed(seed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::reader::parse_any_line;

    #[test]
    fn a_usual_line_gives_the_same_event_as_in_the_general_parser() {
        let start = r#""v":2,"seq":3,"ts":"2026-01-02T03:04:05.678+08:00""#;
        for (rest, is_usual) in [
            (r#""type":"step_started","step":4}"#, true),
            (
                r#""type":"device_op","op":"tap","args":{"x": 1},"ok":true,"new":[],"extra":{"a":1},"step":null}"#,
                true,
            ),
            (r#""step":4,"type":"step_started"}"#, true),
            (r#""name":"a","type":"step_started"}"#, false),
            (r#""type":"step_started","type":"step_finished"}"#, false),
            (r#""type":"step_started","step":4,"step":5}"#, false),
            (r#""type":"step_started","v":3}"#, false),
            (r#""type":"step_started"} x"#, false),
            (r#""type":"device_op"}"#, false),
            (r#""type":"from_a_later_release"}"#, false),
        ] {
            let line = format!("{{{start},{rest}");
            let expected = is_usual.then(|| parse_any_line(&line).unwrap().unwrap());
            assert_eq!(parse_usual_line(&line), expected, "{line}");
        }
    }
}
