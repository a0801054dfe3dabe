//! Small functions on text and paths that several formats share.

use std::path::{MAIN_SEPARATOR, Path};

use events::SuiteRun;

/// Quotes `path`, if it needs quotes, for a command that a person will paste into a shell.
pub fn shell_argument(path: &Path) -> String {
    let path = path.display().to_string();
    let is_safe =
        |letter: char| letter.is_alphanumeric() || "_-./:".contains(letter) || letter == MAIN_SEPARATOR;
    if path.chars().all(is_safe) {
        path
    } else if cfg!(windows) {
        format!("\"{path}\"")
    } else {
        format!("'{}'", path.replace('\'', r"'\''"))
    }
}

/// Returns true if `path` has one of `extensions`, in any letter case.
pub fn has_extension(path: impl AsRef<Path>, extensions: &[&str]) -> bool {
    let Some(extension) = path.as_ref().extension() else { return false };
    extensions.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Returns the suite's name, or its id if it has no name.
pub(crate) fn suite_name(suite: &SuiteRun) -> &str {
    suite.started.name.as_deref().unwrap_or(&suite.started.suite_id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn truncation_counts_characters() {
        for (text, expected) in [("", ""), ("打开", "打开"), ("打开设置", "打开…")] {
            assert_eq!(events::truncate(text, 2), expected);
        }
    }

    #[test]
    #[cfg(unix)]
    fn only_unsafe_paths_are_quoted() {
        for (path, expected) in [("runs/登录_1", "runs/登录_1"), ("a $b", "'a $b'"), ("it's", r"'it'\''s'")]
        {
            assert_eq!(shell_argument(Path::new(path)), expected);
        }
    }
}
