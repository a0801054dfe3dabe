//! The line on which each value of a file stands. JSON is YAML, so one parser finds them in both.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

/// For each key or position, its line and what is inside it.
#[derive(Default)]
pub(super) struct LineIndex(Vec<(String, u64, LineIndex)>);

impl LineIndex {
    pub fn of(text: &str) -> Self {
        crate::document::from_yaml(text).unwrap_or_default()
    }

    /// The line of the value at `pointer`, or of the nearest one around it.
    pub fn line_of(&self, pointer: &str) -> Option<u64> {
        let (mut within, mut found) = (self, None);
        for step in steps(pointer) {
            let Some((_, line, inner)) = within.0.iter().find(|(key, ..)| *key == step) else { break };
            (within, found) = (inner, Some(*line));
        }
        found
    }
}

/// The pointer to `key` in the object or list at `pointer`.
pub fn inside(pointer: &str, key: impl ToString) -> String {
    format!("{pointer}/{}", key.to_string().replace('~', "~0").replace('/', "~1"))
}

fn steps(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"))
}

/// `/test_cases/0/id` as `test_cases[0].id: `.
pub(super) fn spelt(pointer: &str) -> String {
    let spell =
        |step: String| if step.parse::<usize>().is_ok() { format!("[{step}]") } else { format!(".{step}") };
    let path: String = steps(pointer).map(spell).collect();
    if path.is_empty() { path } else { format!("{}: ", path.trim_start_matches('.')) }
}

impl<'de> Deserialize<'de> for LineIndex {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! scalars {
    ($($visit:ident($($kind:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $kind)?) -> Result<LineIndex, E> {
            Ok(LineIndex::default())
        })*
    };
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = LineIndex;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any value")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_unit(),
        visit_none()
    );

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<LineIndex, S::Error> {
        let mut places = Vec::new();
        while let Some(item) = items.next_element::<Spanned<LineIndex>>()? {
            places.push((places.len().to_string(), item.referenced.line(), item.value));
        }
        Ok(LineIndex(places))
    }

    fn visit_map<M: MapAccess<'de>>(self, mut fields: M) -> Result<LineIndex, M::Error> {
        let mut places = Vec::new();
        while let Some((key, value)) = fields.next_entry::<Spanned<String>, LineIndex>()? {
            places.push((key.value, key.referenced.line(), value));
        }
        Ok(LineIndex(places))
    }
}
