//! Parses the name of a GitHub repository.

use std::fmt;
use std::str::FromStr;

const DEFAULT_HOST: &str = "github.com";

/// A repository on github.com or on a GitHub Enterprise host.
#[derive(Clone, Debug)]
pub struct Repository {
    host: String,
    /// The path has the form `owner/name`.
    path: String,
}

/// A text is not the name of a repository. The message says what is expected.
#[derive(Debug, thiserror::Error)]
#[error("write a repository as owner/name, or as host/owner/name")]
pub struct InvalidRepository;

/// Returns true if `part` can be a host, an owner or a name. A leading `-` would be read as an option of `gh`.
fn is_valid_part(part: &str) -> bool {
    !matches!(part, "" | "." | "..")
        && !part.starts_with('-')
        && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

impl FromStr for Repository {
    type Err = InvalidRepository;

    /// Parses `owner/name`, `host/owner/name` or the URL of the repository's page.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().trim_start_matches("https://").trim_end_matches('/').trim_end_matches(".git");
        let parts: Vec<_> = text.split('/').collect();
        if !parts.iter().all(|part| is_valid_part(part)) {
            return Err(InvalidRepository);
        }
        let (host, owner, name) = match parts[..] {
            [owner, name] if !owner.contains('.') => (DEFAULT_HOST, owner, name),
            [host, owner, name] => (host, owner, name),
            _ => return Err(InvalidRepository),
        };
        Ok(Self { host: host.to_lowercase(), path: format!("{owner}/{name}") })
    }
}

/// Writes the repository in the form that `gh --repo` expects.
impl fmt::Display for Repository {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host == DEFAULT_HOST {
            write!(out, "{}", self.path)
        } else {
            write!(out, "{}/{}", self.host, self.path)
        }
    }
}

impl Repository {
    pub(super) fn host(&self) -> &str {
        &self.host
    }

    /// Returns the URL of the repository's page.
    pub fn url(&self) -> String {
        format!("https://{}/{}", self.host, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_urls_are_parsed() {
        #[track_caller]
        fn check(text: &str, expected: Option<&str>) {
            assert_eq!(text.parse::<Repository>().ok().map(|parsed| parsed.to_string()).as_deref(), expected);
        }
        check("team/app", Some("team/app"));
        check(" https://GitHub.com/team/app.git/ ", Some("team/app"));
        check("git.example/team/app", Some("git.example/team/app"));
        for text in ["", "app", "github.com/team", "-x/app", "team/..", "team/a b", "h/team/app/issues"] {
            check(text, None);
        }
    }
}
