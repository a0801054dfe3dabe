//! The prompts, as templates in `prompts/` that a folder of the user's can override.

use std::path::{Path, PathBuf};

use minijinja::{Environment, UndefinedBehavior, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    En,
    Zh,
}

macro_rules! built_in {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../prompts/en/", $name)), include_str!(concat!("../prompts/zh/", $name)))),*]
    };
}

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

#[derive(Debug, thiserror::Error)]
pub enum PromptError {
    #[error("agent.prompts_dir: cannot read {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: std::io::Error },
    #[error("agent.prompts_dir: {} has no prompt; name its files {}", .0.display(), BUILT_IN.map(|(name, ..)| name).join(", "))]
    NoneFound(PathBuf),
    #[error("a prompt's template is wrong: {0}")]
    Template(#[from] minijinja::Error),
}

pub struct Prompts(Environment<'static>);

impl Prompts {
    /// Returns each built-in template, with its path in a folder for `agent.prompts_dir`.
    pub fn built_in() -> impl Iterator<Item = (PathBuf, &'static str)> {
        let both = |(name, english, chinese)| {
            [(Path::new("en").join(name), english), (Path::new("zh").join(name), chinese)]
        };
        BUILT_IN.into_iter().flat_map(both)
    }

    /// A file in `overrides`, or in its `en` or `zh` folder, replaces the template of its name.
    pub fn load(language: Language, overrides: Option<&Path>) -> Result<Self, PromptError> {
        let mut templates = Environment::new();
        templates.set_trim_blocks(true);
        templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        let unreadable = |path: &Path, source| PromptError::Unreadable { path: path.to_owned(), source };
        let subfolder = if language == Language::Zh { "zh" } else { "en" };
        for (name, english, chinese) in BUILT_IN {
            let places = overrides
                .into_iter()
                .flat_map(|folder| [folder.join(subfolder).join(name), folder.join(name)]);
            let source = match places.into_iter().find(|path| path.is_file()) {
                Some(path) => {
                    events::decode_text(&std::fs::read(&path).map_err(|error| unreadable(&path, error))?)
                        .0
                        .replace("\r\n", "\n")
                }
                None => if language == Language::Zh { chinese } else { english }.to_owned(),
            };
            // The engine drops a last line break, which an included part needs.
            templates.add_template_owned(name, source + "\n")?;
        }
        if let Some(folder) = overrides {
            folder.read_dir().map_err(|error| unreadable(folder, error))?;
            let has = |name: &str| {
                ["", "en", "zh"].iter().any(|subfolder| folder.join(subfolder).join(name).is_file())
            };
            if !BUILT_IN.iter().any(|(name, ..)| has(name)) {
                return Err(PromptError::NoneFound(folder.to_owned()));
            }
        }
        Ok(Self(templates))
    }

    /// One that takes no values.
    pub fn plain(&self, name: &str) -> Result<String, PromptError> {
        self.render(name, minijinja::context!())
    }

    pub(crate) fn render(&self, name: &str, values: Value) -> Result<String, PromptError> {
        Ok(self.0.get_template(name)?.render(values)?.trim().to_owned())
    }
}
