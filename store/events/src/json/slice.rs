//! Splits a JSON object into its fields, without parsing or copying their values.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Json;
use super::scan::scan_object;

/// One JSON value within a longer text. It is always valid, and has no white space around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JsonSlice<'a>(&'a str);

/// The key and the value of one field of a JSON object.
pub type JsonField<'a> = (Cow<'a, str>, JsonSlice<'a>);

impl<'a> JsonSlice<'a> {
    /// Appends the fields of the object that is `text` to `fields`. If it fails, `fields` is as it was.
    pub fn split_object(text: &'a str, fields: &mut Vec<JsonField<'a>>) -> serde_json::Result<()> {
        let earlier = fields.len();
        let add = |key, value| fields.push((Cow::Borrowed(&text[key]), Self(&text[value])));
        if scan_object(text.as_bytes(), add).is_none() {
            fields.truncate(earlier);
            fields.extend(serde_json::from_str::<ParsedFields>(text)?.0);
        }
        Ok(())
    }

    /// Returns the JSON text.
    #[inline]
    pub fn as_str(self) -> &'a str {
        self.0
    }

    /// Deserialises the text, or returns `None` if it does not fit `T`.
    pub fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0).ok()
    }

    /// Returns the value if it is `true` or `false`.
    #[inline]
    pub fn to_bool(self) -> Option<bool> {
        self.0.parse().ok()
    }

    /// Returns the value if it is a string. It is copied only if it has escapes.
    #[inline]
    pub fn to_text(self) -> Option<Cow<'a, str>> {
        let inside = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if inside.contains('\\') { self.parse().map(Cow::Owned) } else { Some(Cow::Borrowed(inside)) }
    }
}

impl From<JsonSlice<'_>> for Json {
    fn from(slice: JsonSlice) -> Self {
        // SAFETY: A `JsonSlice` is one valid value without white space around it.
        Self(unsafe { RawValue::from_string_unchecked(slice.0.to_owned()) })
    }
}

impl Json {
    /// Returns the object that has `fields`.
    pub fn from_fields(fields: &[JsonField]) -> Self {
        let punctuation = r#""":,"#.len();
        let size: usize = fields.iter().map(|(key, value)| key.len() + value.0.len() + punctuation).sum();
        let mut text = String::with_capacity(size + 1);
        text.push('{');
        for (position, (key, value)) in fields.iter().enumerate() {
            if position > 0 {
                text.push(',');
            }
            if key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                text.extend(["\"", key, "\""]);
            } else {
                text.push_str(Self::of(key).as_str());
            }
            text.extend([":", value.0]);
        }
        text.push('}');
        // SAFETY: Each key is a valid string and each value is valid, so the text is one valid object.
        Self(unsafe { RawValue::from_string_unchecked(text) })
    }
}

/// The fields of an object as `serde_json` reads them, in their order and with any repeated keys.
struct ParsedFields<'a>(Vec<JsonField<'a>>);

impl<'a> Deserialize<'a> for ParsedFields<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for ParsedFields<'a> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            self.0.push((key.into(), JsonSlice(value.get())));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LINE: &str = r#"{"a": "x\n\"\u00e9 设置 and more", "b":[0, -1.5e+3, 20E1, [], {}],"c": {"d": null, "e": true}, "a": false}"#;

    #[track_caller]
    fn check_against_serde_json(text: &str) {
        let mut fields = Vec::new();
        let outcome = JsonSlice::split_object(text, &mut fields).map_err(|error| error.to_string());
        match serde_json::from_str::<ParsedFields>(text) {
            Ok(expected) => assert_eq!((outcome, fields), (Ok(()), expected.0), "{text}"),
            Err(error) => assert_eq!((outcome, fields), (Err(error.to_string()), Vec::new()), "{text}"),
        }
    }

    #[test]
    fn a_usual_line_is_split_by_the_scanner_alone() {
        let mut keys = Vec::new();
        assert_eq!(scan_object(LINE.as_bytes(), |key, _| keys.push(&LINE[key])), Some(()));
        assert_eq!(keys, ["a", "b", "c", "a"]);
    }

    #[test]
    fn every_small_change_to_a_line_is_judged_as_serde_json_judges_it() {
        for (position, letter) in LINE.char_indices() {
            let (before, after) = (&LINE[..position], &LINE[position + letter.len_utf8()..]);
            check_against_serde_json(before);
            check_against_serde_json(&format!("{before}{after}"));
            for other in ('\0'..='\u{80}').chain(['设']) {
                check_against_serde_json(&format!("{before}{other}{after}"));
                check_against_serde_json(&format!("{before}{letter}{other}{after}"));
            }
        }
    }

    #[test]
    fn deep_values_and_private_keys_are_left_to_serde_json() {
        check_against_serde_json(&format!(r#"{{"a": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000)));
        check_against_serde_json(r#"{"a": {"$serde_json::private::RawValue": "1"}}"#);
    }

    #[test]
    fn fields_are_joined_with_their_keys_escaped() {
        let mut fields = Vec::new();
        assert_eq!(Json::from_fields(&fields).as_str(), "{}");
        JsonSlice::split_object(r#"{"a\"": [1, 2], "b_1": "x\ty", "c": true}"#, &mut fields).unwrap();
        assert_eq!(Json::from_fields(&fields).as_str(), r#"{"a\"":[1, 2],"b_1":"x\ty","c":true}"#);
        let values: Vec<_> = fields.iter().map(|(_, value)| (value.to_text(), value.to_bool())).collect();
        assert_eq!(values, [(None, None), (Some("x\ty".into()), None), (None, Some(true))]);
    }

    proptest! {
        #[test]
        fn any_value_is_judged_as_serde_json_judges_it(
            value in r#"("[a\\"u0é]{0,12}"|"k":|[\[\]{}, ]|-?[01][.e]?[01]?|true|null){1,8}"#
        ) {
            check_against_serde_json(&format!(r#"{{"k": {value}}}"#));
        }
    }
}
