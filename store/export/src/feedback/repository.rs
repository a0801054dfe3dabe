//! A repository on GitHub, as the user named it.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug)]
pub struct Repository {
    host: String,
    /// `owner/name`.
    path: String,
}

impl FromStr for Repository {
    type Err = &'static str;

    /// From `owner/name`, `host/owner/name` or the address of its page.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().trim_start_matches("https://").trim_end_matches('/').trim_end_matches(".git");
        let is_a_name = |part: &&str| {
            !matches!(*part, "" | "." | "..")
                && !part.starts_with('-')
                && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
        };
        match text.split('/').collect::<Vec<_>>()[..] {
            ref parts if !parts.iter().all(is_a_name) => Err(EXPECTED),
            [owner, name] if !owner.contains('.') => {
                Ok(Self { host: GITHUB.to_owned(), path: format!("{owner}/{name}") })
            }
            [host, owner, name] => Ok(Self { host: host.to_lowercase(), path: format!("{owner}/{name}") }),
            _ => Err(EXPECTED),
        }
    }
}

const GITHUB: &str = "github.com";
const EXPECTED: &str = "write a repository as owner/name, or as host/owner/name";

/// As `gh --repo` takes it.
impl fmt::Display for Repository {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host == GITHUB {
            write!(out, "{}", self.path)
        } else {
            write!(out, "{}/{}", self.host, self.path)
        }
    }
}

impl Repository {
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn url(&self) -> String {
        format!("https://{}/{}", self.host, self.path)
    }
}
