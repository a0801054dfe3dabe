//! A parsed JSON or YAML file.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::line_index::LineIndex;
use crate::{DocumentMistake, FileError, find_lookalike, read_text, yaml};

/// A parsed JSON or YAML file. It keeps its text, so that mistakes can be reported with line numbers.
pub struct Document {
    /// The path as the caller gave it, which is how messages name the file.
    pub path: PathBuf,
    /// The file's content. It has not been validated against any schema.
    pub value: Value,
    text: String,
}

impl Document {
    /// Reads the file with [`read_text`], and parses it with [`Document::parse`].
    pub fn read(path: &Path) -> Result<Self, FileError> {
        Self::parse(path, read_text(path)?)
    }

    /// Parses `text` as JSON if `path` ends in `.json`, and as YAML otherwise. The path is not opened.
    pub fn parse(path: &Path, text: String) -> Result<Self, FileError> {
        let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let value = if is_json { parse_json(path, &text)? } else { parse_yaml(path, &text)? };
        Ok(Self { path: path.to_owned(), value, text })
    }

    /// Returns whether the file has `value` in ASCII quotes, which shows that its author meant every
    /// character.
    pub fn has_in_quotes(&self, value: &str) -> bool {
        ['"', '\''].iter().any(|quote| self.text.contains(&format!("{quote}{value}{quote}")))
    }

    /// Formats each mistake on a line of its own, as `file:line: path: message`, sorted by line number.
    pub fn format_mistakes(&self, mistakes: &[DocumentMistake]) -> String {
        let index = LineIndex::new(&self.text);
        let mut located: Vec<_> =
            mistakes.iter().map(|mistake| (index.find_line(&mistake.pointer), mistake)).collect();
        located.sort_by_key(|(line, _)| *line);
        let path = self.path.display();
        let lines = located.into_iter().map(|(line, mistake)| match line {
            Some(line) => format!("{path}:{line}: {mistake}"),
            None => format!("{path}: {mistake}"),
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}

fn parse_json(path: &Path, text: &str) -> Result<Value, FileError> {
    let value = serde_json::from_str(text)
        .map_err(|error| syntax_error(path, text, error.line() as u64, &error.to_string()))?;
    // The JSON parser silently keeps the last value of a repeated key. The YAML parser reports the
    // repetition.
    if let Err(error) = yaml::parse::<Value>(text)
        && let Some(error) = repeated_key_error(path, text, &error)
    {
        return Err(error);
    }
    Ok(value)
}

fn parse_yaml(path: &Path, text: &str) -> Result<Value, FileError> {
    yaml::parse(text).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        repeated_key_error(path, text, &error)
            .unwrap_or_else(|| syntax_error(path, text, line, &error.to_string()))
    })
}

/// Returns the error to show if the YAML parser failed on a repeated key, and `None` for any other failure.
fn repeated_key_error(path: &Path, text: &str, error: &serde_saphyr::Error) -> Option<FileError> {
    let serde_saphyr::Error::DuplicateMappingKey { key: Some(key), location } = error else { return None };
    Some(syntax_error(path, text, location.line(), &format!("`{key}` is given twice")))
}

fn syntax_error(path: &Path, text: &str, line: u64, message: &str) -> FileError {
    // Both parsers end their messages with the position, which our message already has at its start.
    let message = message.split_once(" at line ").map_or(message, |(before, _)| before);
    FileError::InvalidSyntax {
        path: path.to_owned(),
        line,
        message: message.to_owned(),
        lookalike: find_lookalike(text, line),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(name: &str, text: &str) -> Result<Document, FileError> {
        Document::parse(Path::new(name), text.to_owned())
    }

    /// Returns the parsed value as JSON, or the error message.
    fn check(name: &str, text: &str) -> String {
        parse(name, text).map_or_else(|error| error.to_string(), |document| document.value.to_string())
    }

    #[test]
    fn only_true_and_false_are_booleans() {
        assert_eq!(check("a.yaml", "[on, no, true, 提示：好]"), r#"["on","no",true,"提示：好"]"#);
    }

    #[test]
    fn many_items_may_share_one_anchor() {
        let text = format!("- &shared {{id: 1}}\n{}", "- *shared\n".repeat(499));
        assert_eq!(parse("a.yaml", &text).unwrap().value, json!(vec![json!({"id": 1}); 500]));
    }

    #[test]
    fn syntax_errors_name_the_file_the_line_and_the_likely_cause() {
        let messages = [
            check("a.JSON", "id: 1"),
            check("a.json", "{\n\"id\": 1,\n}"),
            check("a.json", "{\n\"id\"：1}"),
            check("a.json", "{\"id\": 1,\n\"id\": 2}"),
            check("a.yaml", "id: 1\nid: 2\n"),
            check("a.yaml", "id: 1\ntitle：登录\nlevel: 2\n"),
            check("a.yaml", "id: 1\ntitle:\u{3000}登录\nlevel: 2\n"),
            check("a.yaml", "id: 1\ntags: [a, b\n"),
        ];
        insta::assert_snapshot!(messages.join("\n"));
    }

    #[test]
    fn excessive_nesting_and_alias_expansion_are_errors() {
        let nested = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        let mut aliases = "a0: &a0 [x]\n".to_owned();
        for level in 1..10 {
            let items = vec![format!("*a{}", level - 1); 10].join(", ");
            aliases.push_str(&format!("a{level}: &a{level} [{items}]\n"));
        }
        for (name, text) in [("a.json", &nested), ("a.yaml", &nested), ("a.yaml", &aliases)] {
            assert!(matches!(parse(name, text), Err(FileError::InvalidSyntax { .. })), "{name}");
        }
    }

    #[test]
    fn mistakes_are_sorted_by_line() {
        let document = parse("a.yaml", "name: x\ncases:\n  - id: 1\n").unwrap();
        let mistakes = [
            DocumentMistake::new("/cases/0/id", "third"),
            DocumentMistake::new("/name", "second"),
            DocumentMistake::new("", "first"),
        ];
        assert_eq!(
            document.format_mistakes(&mistakes),
            "a.yaml: first\na.yaml:1: name: second\na.yaml:3: cases[0].id: third"
        );
    }

    #[test]
    fn only_ascii_quotes_around_the_whole_value_count() {
        let document = parse("a.yaml", "[\"one\", 'two', “three”, four, 'five six']").unwrap();
        let quoted = ["one", "two", "three", "four", "five"].map(|value| document.has_in_quotes(value));
        assert_eq!(quoted, [true, true, false, false, false]);
    }
}
