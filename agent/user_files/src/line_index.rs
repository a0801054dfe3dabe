//! Finds the line of each value in a file. JSON is a subset of YAML, so one parser serves both.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use crate::{pointer, yaml};

/// The line numbers of everything inside one value. The index of a scalar is empty.
#[derive(Default)]
pub(crate) struct LineIndex(Vec<IndexedValue>);

/// One field of an object, or one item of a list.
struct IndexedValue {
    /// The field's name, or the item's position in decimal.
    key: String,
    line: u64,
    children: LineIndex,
}

impl LineIndex {
    /// Indexes `text`. The index is empty if the YAML parser rejects the text.
    pub fn new(text: &str) -> Self {
        yaml::parse(text).unwrap_or_default()
    }

    /// Returns the line of the value at `pointer`. If that value is absent, its nearest ancestor is used.
    /// The document as a whole has no line.
    pub fn find_line(&self, pointer: &str) -> Option<u64> {
        let mut index = self;
        let mut line = None;
        for segment in pointer::segments(pointer) {
            let Some(entry) = index.0.iter().find(|entry| entry.key == segment) else { break };
            index = &entry.children;
            line = Some(entry.line);
        }
        line
    }
}

impl<'de> Deserialize<'de> for LineIndex {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LineIndexVisitor)
    }
}

struct LineIndexVisitor;

/// Defines visitor methods that accept a scalar and return an empty index.
macro_rules! accept_scalars {
    ($($visit:ident($($scalar:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $scalar)?) -> Result<LineIndex, E> {
            Ok(LineIndex::default())
        })*
    };
}

impl<'de> Visitor<'de> for LineIndexVisitor {
    type Value = LineIndex;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any value")
    }

    accept_scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_unit(),
        visit_none()
    );

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<LineIndex, S::Error> {
        let mut entries = Vec::new();
        while let Some(item) = items.next_element::<Spanned<LineIndex>>()? {
            entries.push(IndexedValue {
                key: entries.len().to_string(),
                line: item.referenced.line(),
                children: item.value,
            });
        }
        Ok(LineIndex(entries))
    }

    fn visit_map<M: MapAccess<'de>>(self, mut fields: M) -> Result<LineIndex, M::Error> {
        let mut entries = Vec::new();
        while let Some((key, children)) = fields.next_entry::<Spanned<String>, LineIndex>()? {
            entries.push(IndexedValue { key: key.value, line: key.referenced.line(), children });
        }
        Ok(LineIndex(entries))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, pointer: &str, expected: Option<u64>) {
        assert_eq!(LineIndex::new(text).find_line(pointer), expected);
    }

    #[test]
    fn a_value_or_its_nearest_ancestor_gives_the_line() {
        let yaml =
            "# 注释\ncases:\n  - id: 1\n    note: |\n      text\n  - id: -2.5\n    a/b: null\n    7: true\n";
        check(yaml, "/cases", Some(2));
        check(yaml, "/cases/0/note", Some(4));
        check(yaml, "/cases/1/a~1b", Some(7));
        check(yaml, "/cases/1/7", Some(8));
        check(yaml, "/cases/1/absent/id", Some(6));
        check(yaml, "/absent", None);
        check(yaml, "", None);
        check("base: &base {id: 1}\ncases:\n  - *base\n", "/cases/0", Some(3));
        check("{\n\t\"cases\": [\n\t\t1,\n\t\t{\"id\": 2}\n\t]\n}", "/cases/1/id", Some(4));
        check("cases: [", "/cases", None);
    }
}
