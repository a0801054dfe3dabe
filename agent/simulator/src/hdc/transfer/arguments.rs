//! Parses the arguments of `file send`, `file recv` and `install`.

use super::TransferError;

/// These options keep times and modes, skip files that are up to date, and compress. They are accepted and
/// change nothing, because the simulated file system has no times or modes.
const IGNORED_FILE_OPTIONS: [&str; 4] = ["-a", "-m", "-sync", "-z"];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Arguments<'a> {
    /// The client's working folder, from `-cwd`. Relative local paths start there.
    pub working_folder: &'a str,
    /// The app whose sandbox `-b` names.
    pub bundle: Option<&'a str>,
    pub options: Vec<&'a str>,
    pub paths: Vec<&'a str>,
}

impl<'a> Arguments<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut arguments = Self::default();
        let mut words = split_words(text).into_iter();
        while let Some(word) = words.next() {
            match word {
                "-cwd" => arguments.working_folder = words.next().unwrap_or_default(),
                "-b" => arguments.bundle = words.next(),
                option if option.starts_with('-') => arguments.options.push(option),
                path => arguments.paths.push(path),
            }
        }
        arguments
    }

    /// Parses the arguments, and refuses unknown options. It also refuses `-b`, since no app has a sandbox.
    pub fn for_file_command(text: &'a str) -> Result<Self, TransferError> {
        let arguments = Self::parse(text);
        if let Some(unknown) = arguments.options.iter().find(|option| !IGNORED_FILE_OPTIONS.contains(option))
        {
            return Err(TransferError::UnknownOption((*unknown).into()));
        }
        match arguments.bundle {
            Some(bundle) => Err(TransferError::InvalidBundle(bundle.into())),
            None => Ok(arguments),
        }
    }
}

/// Returns the text that follows the first `count` words.
pub(super) fn skip_words(text: &str, count: usize) -> &str {
    let mut rest = text.trim_start();
    for _ in 0..count {
        rest = rest.trim_start_matches(|character: char| !character.is_whitespace()).trim_start();
    }
    rest
}

/// Splits at spaces outside double quotes. A backslash is an ordinary character, as Windows paths need.
fn split_words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for (index, piece) in text.split('"').enumerate() {
        let is_quoted = index % 2 == 1;
        if is_quoted {
            words.push(piece);
        } else {
            words.extend(piece.split_whitespace());
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_separated_from_paths() {
        let check = |text: &str, working_folder: &str, options: &[&str], paths: &[&str]| {
            let expected =
                Arguments { working_folder, bundle: None, options: options.into(), paths: paths.into() };
            assert_eq!(Arguments::parse(text), expected, "{text}");
        };
        check("", "", &[], &[]);
        check("a  b", "", &[], &["a", "b"]);
        check(r#"-cwd "C:\my work\" -z "我的 文件" b"#, r"C:\my work\", &["-z"], &["我的 文件", "b"]);
        check("-r a.hap -cwd", "", &["-r"], &["a.hap"]);
    }
}
