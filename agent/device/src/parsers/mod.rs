//! Parsers for the output of the phone's command-line tools. They are pure functions, and accept any line
//! ending.

pub(crate) mod bundles;
pub(crate) mod display;
pub(crate) mod logs;
#[cfg(test)]
mod tests;

/// Returns the text after `label`, on the first line that starts with `label`.
fn field<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.trim_start().strip_prefix(label)).map(str::trim)
}
