//! The parsers that are otherwise private, for `fuzz/`.

use crate::hdc::{Channel, failure, parse_targets};
use crate::output::{bundles, display, logs};

pub async fn hdc_frames(bytes: &[u8]) {
    let Ok(channel) = Channel::greeted_over(bytes).await else { return };
    let Some(answer) = channel.read_to_end(1 << 20).await else { return };
    assert!(answer.len() <= bytes.len());
    failure("a command", "serial", &answer);
    parse_targets(&String::from_utf8_lossy(&answer));
}

pub fn shell_output(text: &str) {
    bundles::Bundle::parse(text).map(|bundle| bundle.entry());
    let _ = (
        bundles::packages(text),
        bundles::labelled_apps(text),
        bundles::label(text),
        bundles::back_stack(text),
    );
    let _ = (
        display::Posture::parse(text),
        display::panels(text),
        display::is_awake(text),
        display::is_locked(text),
    );
    let _ = (logs::faults(text), logs::fault_summary(text), parse_targets(text));
    text.lines().for_each(|line| drop(logs::log_line(line)));
}
