//! Finds skills, chooses among their versions, and resolves their dependencies.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use semver::Version;
use user_files::suggest;

use crate::folder::fingerprint;
use crate::skill::MANIFEST;
use crate::{FolderError, LoadError, Package, PackageError, Skill, SkillRef, TrustedKeys};

/// Why a skill, or one of its dependencies, cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    /// No folder has a skill with this name.
    #[error(
        "there is no skill `{name}` in {}; install it, or name its folder with --skills{}",
        searched.join(" or "),
        hint.as_ref().map(|hint| format!("; or {hint}")).unwrap_or_default()
    )]
    NotFound {
        /// The name that was asked for.
        name: String,
        /// The folders that were searched.
        searched: Vec<String>,
        /// A suggestion of other names, if there are any skills.
        hint: Option<String>,
    },
    /// The skill exists, but only in the listed versions, which the reference does not accept.
    #[error("there is no {}, only {}", .0, .1.join(", "))]
    NoMatchingVersion(String, Vec<String>),
    /// The skill's manifest is invalid.
    #[error(transparent)]
    Invalid(#[from] LoadError),
    /// The skill's files cannot be listed.
    #[error(transparent)]
    Folder(#[from] FolderError),
    /// An installed skill no longer matches a trusted signature.
    #[error(transparent)]
    Untrusted(#[from] PackageError),
    /// Each of these skills depends on the next, and the last is one of the earlier ones.
    #[error("these skills need each other: {}", .0.join(" → "))]
    DependencyCycle(Vec<String>),
    /// The first skill, a program, depends on the second, which is a goal.
    #[error("{0} needs {1}, but a program cannot call a goal; combine them in a plan")]
    GoalAsDependency(String, String),
    /// The first skill depends on the second, which cannot be resolved.
    #[error("{0} needs {1}, but {2}")]
    Dependency(String, String, Box<Self>),
}

/// Finds and caches skills. A skill is loaded again when its files change. A call that has already started
/// keeps the version that it started with.
pub struct Registry {
    /// The folders of skills that need no signature, in the order in which they are searched.
    pub(crate) folders: Vec<PathBuf>,
    /// The folder of installed packages. It is searched last.
    pub(crate) installed: PathBuf,
    keys: TrustedKeys,
    cache: Mutex<HashMap<PathBuf, CachedSkill>>,
}

struct CachedSkill {
    fingerprint: u64,
    skill: Arc<Skill>,
}

/// A folder that may hold a skill. It is named `name` or `name@version`.
struct SkillFolder {
    path: PathBuf,
    name: String,
    version: Option<Version>,
}

/// Lists the visible folders in `parent`, in the order of their names. An unreadable `parent` has none.
fn list_skill_folders(parent: &Path) -> Vec<SkillFolder> {
    let Ok(entries) = parent.read_dir() else { return Vec::new() };
    let mut folders = Vec::new();
    for entry in entries.flatten() {
        let Ok(file_name) = entry.file_name().into_string() else { continue };
        if !file_name.starts_with('.') {
            let (name, version) = file_name.split_once('@').unwrap_or((&file_name, ""));
            let version = Version::parse(version).ok();
            folders.push(SkillFolder { path: entry.path(), name: name.to_owned(), version });
        }
    }
    folders.sort_by(|left, right| left.path.cmp(&right.path));
    folders
}

impl Registry {
    /// Creates a registry that searches `folders` in order, and then `installed`. An installed skill must be
    /// signed by one of `keys`.
    pub fn new(folders: Vec<PathBuf>, installed: PathBuf, keys: TrustedKeys) -> Self {
        Self { folders, installed, keys, cache: Mutex::default() }
    }

    fn search_path(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().chain([&self.installed]).map(PathBuf::as_path)
    }

    /// Loads every version of every skill. A skill that cannot be loaded is an error in the list.
    pub fn load_all(&self) -> Vec<Result<Arc<Skill>, RegistryError>> {
        let folders = self.search_path().flat_map(list_skill_folders);
        folders
            .filter(|folder| folder.path.join(MANIFEST).exists())
            .map(|folder| self.load(&folder))
            .collect()
    }

    /// Loads every version of every skill, and logs a warning for each one that cannot be loaded.
    pub fn load_valid(&self) -> Vec<Arc<Skill>> {
        let results = self.load_all().into_iter();
        results.filter_map(|result| result.inspect_err(|error| tracing::warn!("{error}")).ok()).collect()
    }

    /// Returns a JSON list with the name, version, description, schemas and rules of every valid skill.
    pub fn summaries(&self) -> serde_json::Value {
        self.load_valid().iter().map(|skill| skill.summary()).collect()
    }

    /// Returns the newest acceptable version in the first folder that has one. If a candidate is invalid,
    /// that is an error: another skill of the same name is never used instead.
    pub fn resolve(&self, reference: &SkillRef) -> Result<Arc<Skill>, RegistryError> {
        let mut other_versions = Vec::new();
        for parent in self.search_path() {
            let mut acceptable = Vec::new();
            for folder in list_skill_folders(parent) {
                if folder.name != reference.name || !folder.path.is_dir() {
                    continue;
                }
                if let Some(version) = &folder.version
                    && !reference.accepts(version)
                {
                    other_versions.push(version.to_string());
                    continue;
                }
                let skill = self.load(&folder)?;
                if reference.accepts(&skill.version) {
                    acceptable.push(skill);
                } else {
                    other_versions.push(skill.version.to_string());
                }
            }
            if let Some(newest) =
                acceptable.into_iter().max_by(|left, right| left.version.cmp(&right.version))
            {
                return Ok(newest);
            }
        }
        if other_versions.is_empty() {
            Err(self.not_found(&reference.name))
        } else {
            Err(RegistryError::NoMatchingVersion(reference.to_string(), other_versions))
        }
    }

    fn not_found(&self, name: &str) -> RegistryError {
        let folders: Vec<_> = self.search_path().flat_map(list_skill_folders).collect();
        let known: Vec<_> =
            folders.iter().filter(|folder| folder.path.is_dir()).map(|folder| folder.name.as_str()).collect();
        RegistryError::NotFound {
            name: name.to_owned(),
            searched: self.search_path().map(|folder| folder.display().to_string()).collect(),
            hint: (!known.is_empty()).then(|| suggest(name, &known)),
        }
    }

    /// Resolves a skill, and checks that all its dependencies can be resolved too.
    pub(crate) fn resolve_callable(&self, reference: &SkillRef) -> Result<Arc<Skill>, RegistryError> {
        let skill = self.resolve(reference)?;
        self.resolve_dependencies(skill.clone())?;
        Ok(skill)
    }

    /// Returns the direct and indirect dependencies of `skill`, followed by `skill` itself.
    pub(crate) fn resolve_dependencies(&self, skill: Arc<Skill>) -> Result<Vec<Arc<Skill>>, RegistryError> {
        let mut resolved = Vec::new();
        self.visit_dependencies(skill, &mut Vec::new(), &mut resolved)?;
        Ok(resolved)
    }

    /// `callers` holds the names of the skills through which the search reached `skill`.
    fn visit_dependencies(
        &self,
        skill: Arc<Skill>,
        callers: &mut Vec<String>,
        resolved: &mut Vec<Arc<Skill>>,
    ) -> Result<(), RegistryError> {
        if callers.contains(&skill.name) {
            let cycle = callers.iter().chain([&skill.name]).cloned().collect();
            return Err(RegistryError::DependencyCycle(cycle));
        }
        if let Some(caller) = callers.last()
            && skill.is_goal()
        {
            return Err(RegistryError::GoalAsDependency(caller.clone(), skill.name.clone()));
        }
        if resolved.iter().any(|known| known.folder == skill.folder) {
            return Ok(());
        }
        callers.push(skill.name.clone());
        for reference in &skill.dependencies {
            let dependency = self.resolve(reference).map_err(|error| {
                RegistryError::Dependency(skill.label(), reference.to_string(), Box::new(error))
            })?;
            self.visit_dependencies(dependency, callers, resolved)?;
        }
        callers.pop();
        resolved.push(skill);
        Ok(())
    }

    fn load(&self, folder: &SkillFolder) -> Result<Arc<Skill>, RegistryError> {
        let path = &folder.path;
        let is_installed = path.parent() == Some(&self.installed);
        let mut current = fingerprint(path)?;
        if is_installed {
            // Removing a trusted key must take effect at the next call.
            current ^= fingerprint(&self.keys.0).unwrap_or(0);
        }
        let mut cache = self.cache.lock();
        if let Some(cached) = cache.get(path).filter(|cached| cached.fingerprint == current) {
            return Ok(cached.skill.clone());
        }
        cache.remove(path);

        let signer = if is_installed { Some(Package::verify_installed(path, &self.keys)?) } else { None };
        let skill = Skill { signer, ..Skill::load(path)? };
        if skill.name != folder.name {
            return Err(LoadError::WrongFolderName(path.clone(), skill.name).into());
        }
        tracing::debug!("loaded {} from {}", skill.label(), path.display());
        let skill = Arc::new(skill);
        cache.insert(path.clone(), CachedSkill { fingerprint: current, skill: skill.clone() });
        Ok(skill)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::SkillRef;
    use crate::testing::Workspace;

    /// `skills` holds each skill's folder, version and dependencies. `expected` is the start of the chosen
    /// skill's label, or of the error.
    #[track_caller]
    fn check(skills: &[(&str, &str, &[&str])], reference: &str, expected: &str) {
        let workspace = Workspace::new();
        for (folder, version, dependencies) in skills {
            let dependencies: crate::Scope =
                dependencies.iter().map(|name| (name.to_string(), json!("*"))).collect();
            workspace.add_skill(folder, json!({"version": version, "dependencies": dependencies}), "");
        }
        let actual = match reference.parse::<SkillRef>() {
            Ok(reference) => match workspace.engine().registry.resolve_callable(&reference) {
                Ok(skill) => skill.label(),
                Err(error) => error.to_string(),
            },
            Err(error) => error.to_string(),
        };
        assert!(actual.starts_with(expected), "{actual}");
    }

    #[test]
    fn the_newest_acceptable_version_is_chosen() {
        let skills = [
            ("first/a@1.9.0", "1.9.0", &[][..]),
            ("first/a@1.10.0", "1.10.0", &[]),
            ("first/a", "2.0.0", &[]),
        ];
        check(&skills, "a", "a@2.0.0");
        check(&skills, "a@^1", "a@1.10.0");
        check(&skills, "a@1.9.0", "a@1.9.0");
        check(&skills, "a@^3", "there is no a@^3, only 2.0.0, 1.10.0, 1.9.0");
        check(&skills, "a@1.9", "give a whole version");
        check(&skills, "b", "there is no skill `b`");
    }

    #[test]
    fn an_earlier_folder_wins_if_it_has_an_acceptable_version() {
        let skills = [("first/a", "1.0.0", &[][..]), ("second/a", "2.0.0", &[])];
        check(&skills, "a", "a@1.0.0");
        check(&skills, "a@^2", "a@2.0.0");
    }

    #[test]
    fn an_invalid_skill_is_not_replaced_by_another_of_its_name() {
        let workspace = Workspace::new();
        workspace.add_skill("first/a", json!({"version": "one"}), "");
        workspace.add_skill("second/a", json!({}), "");
        let result = workspace.engine().registry.resolve(&SkillRef::any_version("a"));
        assert!(matches!(result, Err(super::RegistryError::Invalid(_))));
    }

    #[test]
    fn dependencies_must_exist_and_form_no_cycle() {
        let a = ("first/a", "1.0.0", &["b", "c"][..]);
        let b = ("first/b", "1.0.0", &["c"][..]);
        check(&[a, b, ("first/c", "1.0.0", &[])], "a", "a@1.0.0");
        check(&[a, b], "a", "b@1.0.0 needs c@*, but there is no skill `c`");
        check(&[a, b, ("first/c", "1.0.0", &["a"])], "a", "these skills need each other: a → b → c → a");
    }
}
