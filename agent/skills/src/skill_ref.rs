//! Parses a reference to a skill, such as `greet@^1.2`.

use std::fmt;
use std::str::FromStr;

use semver::{Version, VersionReq};

/// A skill's name, with the versions that are acceptable. `name` accepts any version, `name@1.2.0` exactly
/// that version, and `name@^1.2` a range.
#[derive(Clone, Debug)]
pub struct SkillRef {
    /// The part before the `@`.
    pub name: String,
    versions: VersionConstraint,
}

#[derive(Clone, Debug)]
enum VersionConstraint {
    Any,
    Exact(Version),
    Range(VersionReq),
}

/// The text after the `@` of a [`SkillRef`] is neither a version nor a range.
#[derive(Debug, thiserror::Error)]
#[error("give a whole version such as 1.2.0, or a range such as ^1.2")]
pub struct InvalidVersion;

impl SkillRef {
    pub(crate) fn any_version(name: &str) -> Self {
        Self { name: name.to_owned(), versions: VersionConstraint::Any }
    }

    pub(crate) fn accepts(&self, version: &Version) -> bool {
        match &self.versions {
            VersionConstraint::Any => true,
            VersionConstraint::Exact(exact) => exact == version,
            VersionConstraint::Range(range) => range.matches(version),
        }
    }
}

impl FromStr for SkillRef {
    type Err = InvalidVersion;

    fn from_str(text: &str) -> Result<Self, InvalidVersion> {
        let Some((name, versions)) = text.split_once('@') else { return Ok(Self::any_version(text)) };
        // `semver` would read `1.2` as the range `^1.2`, although it looks like an exact version.
        let versions = if versions.starts_with(|letter: char| letter.is_ascii_digit()) {
            Version::parse(versions).map(VersionConstraint::Exact)
        } else {
            VersionReq::parse(versions).map(VersionConstraint::Range)
        };
        Ok(Self { name: name.to_owned(), versions: versions.map_err(|_| InvalidVersion)? })
    }
}

impl fmt::Display for SkillRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.versions {
            VersionConstraint::Any => write!(out, "{}", self.name),
            VersionConstraint::Exact(version) => write!(out, "{}@{version}", self.name),
            VersionConstraint::Range(range) => write!(out, "{}@{range}", self.name),
        }
    }
}
