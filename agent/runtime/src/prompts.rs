//! The prompts. They are templates in `prompts/`, which the user can override with a folder of their own.

use std::path::{Path, PathBuf};

use minijinja::{Environment, UndefinedBehavior, Value};

/// The language of the prompts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PromptLanguage {
    /// English.
    En,
    /// Simplified Chinese.
    Zh,
}

macro_rules! built_in {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../prompts/en/", $name)), include_str!(concat!("../prompts/zh/", $name)))),*]
    };
}

/// The name, the English text and the Chinese text of each template.
const BUILT_IN: [(&str, &str, &str); 15] = built_in!(
    "system.md",
    "manager.md",
    "executor.md",
    "reading.md",
    "acting.md",
    "judging.md",
    "goal.md",
    "observation.md",
    "app_opener.md",
    "answer.md",
    "picture_check.md",
    "note.md",
    "card.md",
    "hypium.md",
    "planner.md"
);

/// Why the prompts cannot be loaded or rendered.
#[derive(Debug, thiserror::Error)]
pub enum PromptError {
    /// The user's folder, or a file in it, cannot be read.
    #[error("agent.prompts_dir: cannot read {}: {source}", path.display())]
    Unreadable {
        /// The file or folder that is at fault.
        path: PathBuf,
        /// The error from the operating system.
        source: std::io::Error,
    },
    /// The user's folder has no file with the name of a template.
    #[error("agent.prompts_dir: {} has no prompt; name its files {}", .0.display(), BUILT_IN.map(|(name, ..)| name).join(", "))]
    NoneFound(PathBuf),
    /// A template has a syntax error, or uses a value that does not exist.
    #[error("a prompt's template is wrong: {0}")]
    Template(#[from] minijinja::Error),
}

/// The compiled templates of one language.
pub struct Prompts(Environment<'static>);

impl Prompts {
    /// Returns each built-in template, with its path in a folder for `agent.prompts_dir`.
    pub fn built_in() -> impl Iterator<Item = (PathBuf, &'static str)> {
        let both = |(name, english, chinese)| {
            [(Path::new("en").join(name), english), (Path::new("zh").join(name), chinese)]
        };
        BUILT_IN.into_iter().flat_map(both)
    }

    /// Compiles the templates. A file in `overrides`, or in its `en` or `zh` folder, replaces the template of its name.
    pub fn load(language: PromptLanguage, overrides: Option<&Path>) -> Result<Self, PromptError> {
        let mut templates = Environment::new();
        templates.set_trim_blocks(true);
        templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        for (name, english, chinese) in BUILT_IN {
            let (subfolder, built_in) = match language {
                PromptLanguage::En => ("en", english),
                PromptLanguage::Zh => ("zh", chinese),
            };
            let custom = match overrides {
                Some(folder) => read_override(folder, subfolder, name)?,
                None => None,
            };
            // Add a line break, because the template engine drops the last one and an included template needs it.
            templates.add_template_owned(name, custom.unwrap_or_else(|| built_in.to_owned()) + "\n")?;
        }
        if let Some(folder) = overrides {
            check_has_prompts(folder)?;
        }
        Ok(Self(templates))
    }

    /// Renders a template that takes no values.
    pub fn plain(&self, name: &str) -> Result<String, PromptError> {
        self.render(name, minijinja::context!())
    }

    pub(crate) fn render(&self, name: &str, values: Value) -> Result<String, PromptError> {
        Ok(self.0.get_template(name)?.render(values)?.trim().to_owned())
    }
}

/// Reads the user's template `name` from `subfolder` of `folder`, or else from `folder` itself.
fn read_override(folder: &Path, subfolder: &str, name: &str) -> Result<Option<String>, PromptError> {
    let candidates = [folder.join(subfolder).join(name), folder.join(name)];
    let Some(path) = candidates.into_iter().find(|path| path.is_file()) else { return Ok(None) };
    let bytes = std::fs::read(&path).map_err(|source| PromptError::Unreadable { path, source })?;
    Ok(Some(events::decode_text(&bytes).0.replace("\r\n", "\n")))
}

/// Fails if `folder` overrides no template in either language, which is most likely a mistake.
fn check_has_prompts(folder: &Path) -> Result<(), PromptError> {
    folder.read_dir().map_err(|source| PromptError::Unreadable { path: folder.to_owned(), source })?;
    let has =
        |name: &str| ["", "en", "zh"].iter().any(|subfolder| folder.join(subfolder).join(name).is_file());
    if !BUILT_IN.iter().any(|(name, ..)| has(name)) {
        return Err(PromptError::NoneFound(folder.to_owned()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns whether the system prompts of a goal and of a test have these words, in English and in Chinese.
    fn goal_and_test_say(english: &str, chinese: &str) -> [[bool; 2]; 2] {
        [(PromptLanguage::En, english), (PromptLanguage::Zh, chinese)].map(|(language, words)| {
            let prompts = Prompts::load(language, None).unwrap();
            [false, true].map(|is_test| {
                let values = minijinja::context! {
                    is_test, has_elements => true, has_picture => true,
                    reasoning => false, continues => false, rules => (),
                };
                prompts.render("system.md", values).unwrap().contains(words)
            })
        })
    }

    #[test]
    fn a_goal_may_take_another_route_and_a_test_may_not() {
        assert_eq!(goal_and_test_say("try another route", "就换一条路径"), [[true, false]; 2]);
        assert_eq!(goal_and_test_say("do not look for another route", "不要另找路径"), [[false, true]; 2]);
    }

    #[test]
    fn a_test_completes_in_the_reply_that_judges_its_last_checkpoint() {
        let said = goal_and_test_say("call `complete` in the same reply", "在同一次回复里调用 `complete`");
        assert_eq!(said, [[false, true]; 2]);
    }
}
