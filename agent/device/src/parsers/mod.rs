//! Readers of what the phone's tools print. They are pure, and take any line ending.

pub(crate) mod bundles;
pub(crate) mod display;
pub(crate) mod logs;
#[cfg(test)]
mod tests;

/// What follows `label` on the first line that starts with it.
fn field<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.trim_start().strip_prefix(label)).map(str::trim)
}
