//! Commands that read files or a pipe: `cat`, `grep`, `head`, `tail`, `wc` and `base64`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::bytes::RegexBuilder;

use super::{Output, split_flags};
use crate::SimulatedPhone;
use crate::shell::{ReadError, StandardStreams};

/// Why a filter failed. The messages are those of toybox, which provides these commands on the phone.
#[derive(Debug, thiserror::Error)]
pub(super) enum FilterError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("invalid input")]
    InvalidBase64,
    #[error("no REGEX")]
    NoPattern,
    #[error("bad REGEX '{0}'")]
    InvalidPattern(String),
}

pub(super) async fn run(
    phone: &SimulatedPhone,
    program: &str,
    arguments: &[&str],
    io: &StandardStreams,
) -> Result<Output, FilterError> {
    let (flags, mut operands) = split_flags(arguments);
    if program == "grep" {
        return grep(phone, &flags, &operands, io).await;
    }
    // `-n 5`, `-n5` and `-5` all give a count, as do `-c` and `-w`.
    let digits = flags.trim_matches(char::is_alphabetic);
    let takes_count =
        program != "wc" && flags.contains(['n', 'c', 'w']) && digits.is_empty() && !operands.is_empty();
    let count = if takes_count { operands.remove(0) } else { digits }.parse::<usize>().ok();
    let input = io.input_from(phone, &operands)?;
    if program == "head" && !flags.contains('c') {
        for _ in 0..count.unwrap_or(10) {
            let Some(line) = input.read_line().await else { break };
            io.out.write(line);
        }
        return Ok(Output::default());
    }
    let mut content = input.read_to_end().await;
    let lines = || content.split_inclusive(|byte| *byte == b'\n');
    Ok(match program {
        "head" => {
            content.truncate(count.unwrap_or(10));
            Output::bytes(content)
        }
        "tail" if flags.contains('c') => {
            Output::bytes(content.split_off(content.len().saturating_sub(count.unwrap_or(10))))
        }
        "tail" => Output::bytes(
            lines().skip(lines().count().saturating_sub(count.unwrap_or(10))).collect::<Vec<_>>().concat(),
        ),
        "wc" => {
            let total = if flags.contains('l') {
                lines().filter(|line| line.ends_with(b"\n")).count()
            } else {
                content.len()
            };
            Output::line(format!("{total} {}", operands.join(" ")).trim_end())
        }
        "base64" if flags.contains('d') => {
            content.retain(|byte| !byte.is_ascii_whitespace());
            Output::bytes(BASE64_STANDARD.decode(content).map_err(|_| FilterError::InvalidBase64)?)
        }
        "base64" => {
            let encoded = BASE64_STANDARD.encode(content);
            let width = count.map_or(76, |width| if width == 0 { usize::MAX } else { width });
            Output::lines(encoded.as_bytes().chunks(width).map(String::from_utf8_lossy))
        }
        _ => Output::bytes(content),
    })
}

/// Runs `grep`. It works line by line, so that it can filter `hilog` while that is still running.
async fn grep(
    phone: &SimulatedPhone,
    flags: &str,
    operands: &[&str],
    io: &StandardStreams,
) -> Result<Output, FilterError> {
    let (pattern, paths) = operands.split_first().ok_or(FilterError::NoPattern)?;
    let source = match (flags.contains('F'), flags.contains('E')) {
        (true, _) => regex::escape(pattern),
        (false, true) => (*pattern).to_owned(),
        (false, false) => from_basic(pattern),
    };
    let regex = RegexBuilder::new(&source).unicode(false).case_insensitive(flags.contains('i')).build();
    let regex = regex.map_err(|_| FilterError::InvalidPattern((*pattern).into()))?;
    let input = match io.input_from(phone, paths) {
        Ok(input) => input,
        Err(error) => return Ok(Output { status: 2, ..Output::unix_error(format!("grep: {error}")) }),
    };
    let mut matches = 0;
    while let Some(line) = input.read_line().await {
        let line = line.strip_suffix(b"\n").unwrap_or(&line);
        if regex.is_match(line) == flags.contains('v') {
            continue;
        }
        matches += 1;
        if flags.contains(['q', 'c']) {
            continue;
        }
        if line.contains(&0) && !flags.contains('a') {
            return Ok(Output::line(format!(
                "Binary file {} matches",
                paths.first().unwrap_or(&"(standard input)")
            )));
        } else if flags.contains('o') {
            for found in regex.find_iter(line) {
                io.out.write([found.as_bytes(), b"\n"].concat());
            }
        } else {
            io.out.write([line, b"\n"].concat());
        }
    }
    if flags.contains('c') {
        io.out.write(format!("{matches}\n"));
    }
    Ok(Output::from_success(matches > 0))
}

/// Converts a basic regular expression to an extended one. In a basic one, `+?|(){}` are operators only after
/// a backslash.
fn from_basic(pattern: &str) -> String {
    let mut extended = String::new();
    let mut characters = pattern.chars();
    while let Some(first) = characters.next() {
        let escaped = if first == '\\' { characters.next() } else { None };
        let character = escaped.unwrap_or(first);
        if escaped.is_some() != "+?|(){}".contains(character) {
            extended.push('\\');
        }
        extended.push(character);
    }
    extended
}
