//! Finding skills. A folder is read again when it has changed, and a call keeps the version that it began with.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};

use semver::{Version, VersionReq};
use user_files::suggest;

use crate::skill::MANIFEST;
use crate::{Package, Skill, TrustedKeys, folder};

/// `name` for the newest, `name@1.2.0` for that very version, or `name@^1.2` for the newest of a range.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub name: String,
    versions: Option<Versions>,
}

#[derive(Clone, Debug)]
enum Versions {
    One(Version),
    Range(VersionReq),
}

impl FromStr for Wanted {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((name, versions)) = text.split_once('@') else {
            return Ok(Self { name: text.to_owned(), versions: None });
        };
        let range = || {
            VersionReq::parse(versions)
                .ok()
                .filter(|_| !versions.starts_with(|letter: char| letter.is_ascii_digit()))
        };
        let versions =
            Version::parse(versions).ok().map(Versions::One).or_else(|| range().map(Versions::Range));
        Ok(Self {
            name: name.to_owned(),
            versions: Some(versions.ok_or("give a whole version such as 1.2.0, or a range such as ^1.2")?),
        })
    }
}

impl Wanted {
    fn admits(&self, version: &Version) -> bool {
        match &self.versions {
            None => true,
            Some(Versions::One(one)) => one == version,
            Some(Versions::Range(range)) => range.matches(version),
        }
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.versions {
            None => write!(out, "{}", self.name),
            Some(Versions::One(one)) => write!(out, "{}@{one}", self.name),
            Some(Versions::Range(range)) => write!(out, "{}@{range}", self.name),
        }
    }
}

pub struct Registry {
    /// Of skills that need no signature. The first that has a skill is used.
    pub folders: Vec<PathBuf>,
    /// It is searched last.
    pub installed: PathBuf,
    pub keys: TrustedKeys,
    loaded: Mutex<HashMap<PathBuf, (u64, Arc<Skill>)>>,
}

/// Each skill's folder, and its name and version as far as the folder's name gives them.
fn skills_in(folder: &Path) -> Vec<(PathBuf, String, Option<Version>)> {
    let names = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|child| child.file_name().into_string().ok());
    let describe = |whole: String| {
        let (name, version) = whole.split_once('@').unwrap_or((&whole, ""));
        (folder.join(&whole), name.to_owned(), Version::parse(version).ok())
    };
    let mut found: Vec<_> = names.filter(|name| !name.starts_with('.')).map(describe).collect();
    found.sort();
    found
}

impl Registry {
    pub fn new(folders: Vec<PathBuf>, installed: PathBuf, keys: TrustedKeys) -> Self {
        Self { folders, installed, keys, loaded: Mutex::default() }
    }

    fn places(&self) -> impl Iterator<Item = &PathBuf> {
        self.folders.iter().chain([&self.installed])
    }

    /// Each, or what is wrong with it.
    pub fn all(&self) -> Vec<Result<Arc<Skill>, String>> {
        let found = self
            .places()
            .flat_map(|place| skills_in(place))
            .filter(|(path, ..)| path.join(MANIFEST).exists());
        found.map(|(path, name, _)| self.load(&path, &name)).collect()
    }

    /// One that is broken is an error, and never gives way to another of its name.
    pub fn find(&self, wanted: &Wanted) -> Result<Arc<Skill>, String> {
        let mut others = Vec::new();
        for place in self.places() {
            let mut fitting = Vec::new();
            for (path, name, version) in
                skills_in(place).into_iter().filter(|(path, name, _)| *name == wanted.name && path.is_dir())
            {
                match version.filter(|version| !wanted.admits(version)) {
                    Some(other) => others.push(other.to_string()),
                    None => fitting.push(self.load(&path, &name)?),
                }
            }
            others.extend(
                fitting
                    .extract_if(.., |skill| !wanted.admits(&skill.version))
                    .map(|skill| skill.version.to_string()),
            );
            if let Some(newest) = fitting.into_iter().max_by(|one, other| one.version.cmp(&other.version)) {
                return Ok(newest);
            }
        }
        if !others.is_empty() {
            return Err(format!("there is no {wanted}, only {}", others.join(", ")));
        }
        let known: Vec<_> =
            self.places().flat_map(|place| skills_in(place)).filter(|(path, ..)| path.is_dir()).collect();
        let known: Vec<_> = known.iter().map(|(_, name, _)| name.as_str()).collect();
        let places: Vec<_> = self.places().map(|place| place.display().to_string()).collect();
        let others =
            if known.is_empty() { String::new() } else { format!("; or {}", suggest(&wanted.name, &known)) };
        Err(format!(
            "there is no skill `{}` in {}; install it, or name its folder with --skills{others}",
            wanted.name,
            places.join(" or ")
        ))
    }

    /// `skill`, and all that it needs. None of them may need itself.
    pub fn with_dependencies(&self, skill: Arc<Skill>) -> Result<Vec<Arc<Skill>>, String> {
        let mut sound = Vec::new();
        self.walk(skill, &mut Vec::new(), &mut sound).map(|()| sound)
    }

    fn walk(
        &self,
        skill: Arc<Skill>,
        callers: &mut Vec<String>,
        sound: &mut Vec<Arc<Skill>>,
    ) -> Result<(), String> {
        if callers.contains(&skill.name) {
            return Err(format!("these skills need each other: {} → {}", callers.join(" → "), skill.name));
        }
        if let Some(caller) = callers.last().filter(|_| skill.is_a_goal()) {
            return Err(format!(
                "{caller} needs {}, but a program cannot call a goal; join them in a plan",
                skill.name
            ));
        }
        if !sound.iter().any(|known| known.folder == skill.folder) {
            callers.push(skill.name.clone());
            for wanted in &skill.dependencies {
                self.walk(
                    self.find(wanted)
                        .map_err(|why| format!("{} needs {wanted}, but {why}", skill.label()))?,
                    callers,
                    sound,
                )?;
            }
            callers.pop();
            sound.push(skill);
        }
        Ok(())
    }

    fn load(&self, path: &Path, name: &str) -> Result<Arc<Skill>, String> {
        let is_installed = path.parent() == Some(&self.installed);
        let stamp =
            folder::stamp(path)? ^ if is_installed { folder::stamp(&self.keys.0).unwrap_or(0) } else { 0 };
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, skill)) = loaded.get(path).filter(|(known, _)| *known == stamp) {
            return Ok(skill.clone());
        }
        loaded.remove(path);
        let signer = is_installed.then(|| Package::check_installed(path, &self.keys)).transpose()?;
        let skill = Arc::new(Skill { signer, ..Skill::load(path)? });
        if skill.name != name {
            return Err(format!(
                "{}: the skill is named {}, so its folder must be too",
                path.display(),
                skill.name
            ));
        }
        tracing::debug!("loaded {} from {}", skill.label(), path.display());
        loaded.insert(path.to_owned(), (stamp, skill.clone()));
        Ok(skill)
    }
}
