//! Expands words into arguments. This covers variables, command substitution, field splitting and file name
//! patterns.

use regex::Regex;

use super::pipe::{StandardStreams, pipe};
use super::run::{EarlyExit, Shell};
use super::syntax::{Word, WordPartKind};

/// An argument that is being built.
#[derive(Default)]
struct Field {
    text: String,
    /// Whether the text has a `*` or `?` outside quotes.
    is_pattern: bool,
}

impl Shell {
    pub(super) async fn arguments(
        &mut self,
        words: &[Word],
        io: &StandardStreams,
    ) -> Result<Vec<String>, EarlyExit> {
        let mut fields = Vec::new();
        for word in words {
            let mut current_field: Option<Field> = None;
            for part in word {
                let value = self.value(&part.piece, io).await?;
                if part.quoted {
                    current_field.get_or_insert_default().text.push_str(&value);
                    continue;
                }
                for character in value.chars() {
                    if " \t\n".contains(character) {
                        fields.extend(current_field.take());
                    } else {
                        let field = current_field.get_or_insert_default();
                        field.text.push(character);
                        field.is_pattern |= "*?".contains(character);
                    }
                }
            }
            fields.extend(current_field);
        }
        Ok(fields
            .into_iter()
            .flat_map(|field| self.matching_paths(&field).unwrap_or_else(|| vec![field.text]))
            .collect())
    }

    /// Expands a word without splitting it, as an assignment or a redirection needs.
    pub(super) async fn expand_to_string(
        &mut self,
        word: &Word,
        io: &StandardStreams,
    ) -> Result<String, EarlyExit> {
        let mut text = String::new();
        for part in word {
            text += &self.value(&part.piece, io).await?;
        }
        Ok(text)
    }

    async fn value(&mut self, piece: &WordPartKind, io: &StandardStreams) -> Result<String, EarlyExit> {
        Ok(match piece {
            WordPartKind::Literal(text) => text.clone(),
            WordPartKind::Variable(name) if name == "?" => self.status.to_string(),
            WordPartKind::Variable(name) => self.variables.get(name).cloned().unwrap_or_default(),
            WordPartKind::Output(script) => {
                let (out, printed) = pipe();
                self.substitution_status =
                    Some(self.subshell(script, StandardStreams { out, ..io.clone() }).await?);
                String::from_utf8_lossy(&printed.read_to_end().await).trim_end_matches('\n').replace('\0', "")
            }
        })
    }

    /// Returns the paths that match a pattern in its last component, or `None` if it is no pattern or nothing
    /// matches.
    fn matching_paths(&self, field: &Field) -> Option<Vec<String>> {
        if !field.is_pattern {
            return None;
        }
        let text = &field.text;
        let (folder, name) = text.split_at(text.rfind('/').map_or(0, |slash| slash + 1));
        let pattern =
            Regex::new(&format!("^{}$", regex::escape(name).replace(r"\*", ".*").replace(r"\?", ".")))
                .ok()?;
        let state = self.phone.lock();
        let names = state.files.list(folder).into_iter().filter(|name| pattern.is_match(name));
        let paths: Vec<_> = names.map(|name| format!("{folder}{name}")).collect();
        (!paths.is_empty()).then_some(paths)
    }
}
