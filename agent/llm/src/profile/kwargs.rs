//! Reads a profile's `kwargs`, whose names are those of the arguments of LangChain's chat classes.

use serde_json::{Map, Value};

use super::ProfileError;

/// The kwargs that have not been taken yet. Any that remain at the end have no effect, and cause a warning.
pub(super) struct Kwargs(Map<String, Value>);

impl Kwargs {
    pub fn new(kwargs: &Map<String, Value>) -> Self {
        Self(kwargs.clone())
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Removes the kwarg that has any of the names in `aliases`, and converts its value. Null counts as
    /// absent.
    ///
    /// It fails if two aliases have different values, or if `convert` returns `None`. The error then says
    /// that the kwarg must be `expected`.
    pub fn take<T>(
        &mut self,
        aliases: &[&str],
        expected: &'static str,
        convert: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>, ProfileError> {
        let mut present = Vec::new();
        for alias in aliases {
            if let Some(value) = self.0.shift_remove(*alias).filter(|value| !value.is_null()) {
                present.push((format!("kwargs.{alias}"), value));
            }
        }
        let Some((name, value)) = present.first() else { return Ok(None) };
        if let Some((other_name, _)) = present.iter().find(|(_, other)| other != value) {
            return Err(ProfileError::Conflict(name.clone(), other_name.clone()));
        }
        convert(value).map(Some).ok_or_else(|| ProfileError::BadValue { name: name.clone(), expected })
    }

    /// Takes a kwarg as trimmed text. Blank text counts as absent.
    pub fn take_text(&mut self, aliases: &[&str]) -> Result<Option<String>, ProfileError> {
        Ok(self.take(aliases, "text", scalar_text)?.filter(|text| !text.is_empty()))
    }

    pub fn take_flag(&mut self, name: &str) -> Result<Option<bool>, ProfileError> {
        self.take(&[name], "true or false", Value::as_bool)
    }

    /// Takes several kwargs that are maps, and joins them. A key in a later map overrides an earlier one.
    pub fn take_maps(&mut self, names: &[&str]) -> Result<Map<String, Value>, ProfileError> {
        let mut joined = Map::new();
        for name in names {
            if let Some(map) = self.take(&[name], "a map", |value| value.as_object().cloned())? {
                joined.extend(map);
            }
        }
        Ok(joined)
    }

    pub fn unused_names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

/// Reads a scalar as text. Numbers and booleans are accepted, because YAML reads unquoted digits as a number.
pub(super) fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
