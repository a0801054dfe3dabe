//! A skill, as its manifest describes it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use semver::Version;
use serde::Deserialize;
use serde_json::{Value, json};
use user_files::{Document, Mistake, Schema, child_pointer};

use crate::contract::Contract;
use crate::worker::Worker;
use crate::{Scope, Template, Wanted};

pub(crate) const MANIFEST: &str = "skill.yaml";

static SCHEMA: LazyLock<Schema> =
    LazyLock::new(|| Schema::built_in(include_str!("../schemas/skill.schema.json")));

pub struct Skill {
    pub name: String,
    pub version: Version,
    pub description: String,
    pub folder: PathBuf,
    /// The trusted key that it was signed with, if it is installed.
    pub signer: Option<String>,
    pub(crate) manners: Manners,
    /// `None` for a program.
    pub(crate) goal: Option<Template>,
    pub(crate) dependencies: Vec<Wanted>,
    pub(crate) contract: Contract,
    /// They end with this version of the skill.
    pub(crate) idle_workers: Mutex<Vec<Worker>>,
}

/// `skill.schema.json` says what each means.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Manners {
    command: Vec<String>,
    windows_command: Option<Vec<String>>,
    pub method: Option<String>,
    pub keep_alive: bool,
    pub env: Vec<String>,
    pub secrets: Vec<String>,
    dependencies: BTreeMap<String, String>,
    timeout: Option<f64>,
    pending_timeout: Option<f64>,
    pub safe_to_repeat: bool,
    pub retry: Option<Retry>,
    pub errors: Option<Vec<i64>>,
}

#[derive(Deserialize)]
pub(crate) struct Retry {
    pub attempts: u32,
    delay: Option<f64>,
    pub codes: Option<Vec<i64>>,
}

impl Retry {
    pub fn pause_after(&self, attempt: u32) -> Duration {
        let first = self.delay.unwrap_or(1.0);
        Duration::from_secs_f64((first * 2f64.powi(attempt as i32 - 1)).min(first.max(60.0)))
    }
}

impl Manners {
    pub fn command(&self) -> &[String] {
        self.windows_command.as_ref().filter(|_| cfg!(windows)).unwrap_or(&self.command)
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.map(Duration::from_secs_f64)
    }

    pub fn pending_timeout(&self) -> Duration {
        Duration::from_secs_f64(self.pending_timeout.unwrap_or(600.0))
    }
}

impl Skill {
    /// The error has a line for each mistake.
    pub fn load(folder: &Path) -> Result<Self, String> {
        let manifest = Document::read(&folder.join(MANIFEST)).map_err(|error| error.to_string())?;
        Self::of(&manifest.value, folder).map_err(|mistakes| manifest.format_mistakes(&mistakes))
    }

    fn of(manifest: &Value, folder: &Path) -> Result<Self, Vec<Mistake>> {
        let mut mistakes = SCHEMA.validate(manifest);
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let text = |key: &str| manifest[key].as_str().unwrap_or("").to_owned();
        let manners =
            Manners::deserialize(manifest).map_err(|error| vec![Mistake::new("", error.to_string())])?;
        let contract = Contract::of(manifest, folder)?;
        let version = Version::parse(&text("version"))
            .map_err(|_| vec![Mistake::new("/version", "a version has three numbers, as in 1.2.0")])?;
        let goal = manifest
            .get("goal")
            .map(|goal| Template::parse(goal, "/goal"))
            .transpose()
            .map_err(|mistake| vec![mistake])?;
        if let Some(goal) = &goal {
            mistakes.extend(goal.check(
                &Scope::from_iter([("input".to_owned(), contract.input.definition.clone())]),
                "/goal",
            ));
            let of_programs = [
                "command",
                "windows_command",
                "method",
                "keep_alive",
                "env",
                "secrets",
                "dependencies",
                "errors",
            ];
            let misplaced = of_programs.into_iter().filter(|key| manifest.get(key).is_some());
            mistakes
                .extend(misplaced.map(|key| {
                    Mistake::new(child_pointer("", key), "a skill that is a goal has no program")
                }));
        }
        let mut dependencies = Vec::new();
        for (name, versions) in &manners.dependencies {
            match format!("{name}@{versions}").parse::<Wanted>() {
                Ok(wanted) => dependencies.push(wanted),
                Err(why) => mistakes.push(Mistake::new(child_pointer("/dependencies", name), why)),
            }
        }
        if !mistakes.is_empty() {
            return Err(mistakes);
        }
        let (name, description, folder) = (text("name"), text("description"), folder.to_owned());
        Ok(Self {
            name,
            version,
            description,
            folder,
            signer: None,
            manners,
            goal,
            dependencies,
            contract,
            idle_workers: Mutex::default(),
        })
    }

    /// Such as `weather_query@1.2.0`.
    pub fn label(&self) -> String {
        format!("{}@{}", self.name, self.version)
    }

    pub fn is_a_goal(&self) -> bool {
        self.goal.is_some()
    }

    /// Each as `${secret:NAME}`.
    pub fn secrets_of_its_goal(&self) -> Vec<String> {
        self.goal.iter().flat_map(Template::secrets).map(crate::template::placeholder).collect()
    }

    pub fn input_schema(&self) -> &Value {
        &self.contract.input.definition
    }

    pub fn output_schema(&self) -> &Value {
        &self.contract.output.definition
    }

    /// What someone who joins skills needs to know of it.
    pub fn summary(&self) -> Value {
        json!({
            "name": self.name,
            "version": self.version.to_string(),
            "description": self.description,
            "input": self.input_schema(),
            "output": self.output_schema(),
            "rules": self.contract.rule_texts(),
        })
    }

    /// A name with a slash is a file of the skill's; any other is looked up on `path`.
    pub fn program(&self, path: Option<String>) -> Result<PathBuf, String> {
        let (name, folder) = (
            &self.manners.command()[0],
            std::path::absolute(&self.folder).map_err(|error| error.to_string())?,
        );
        which::which_in(name, path, folder)
            .map_err(|_| format!("its program `{name}` is not there, or may not be run"))
    }
}
