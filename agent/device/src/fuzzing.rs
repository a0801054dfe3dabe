//! Gives the fuzzer in `tests/fuzz/` access to the private parsers.

use crate::hdc::{Channel, parse_device_list, parse_failure};
use crate::parsers::{bundles, display, logs};

/// Reads `bytes` as the greeting and the answer of an hdc server.
pub async fn hdc_frames(bytes: &[u8]) {
    let Ok(channel) = Channel::read_greeting(bytes).await else { return };
    let Some(answer) = channel.read_to_end(1 << 20).await else { return };
    assert!(answer.len() <= bytes.len());
    parse_failure("a command", "serial", &answer);
    parse_device_list(&String::from_utf8_lossy(&answer));
}

/// Passes `text` to every parser of shell output.
pub fn shell_output(text: &str) {
    if let Some(bundle) = bundles::Bundle::parse(text) {
        bundle.launch_ability();
    }
    bundles::parse_packages(text);
    bundles::parse_labelled_apps(text);
    bundles::parse_label(text);
    bundles::parse_back_stack(text);
    display::DisplayPosture::parse(text);
    display::parse_panels(text);
    display::is_awake(text);
    display::is_locked(text);
    logs::parse_faults(text);
    logs::parse_fault_summary(text);
    parse_device_list(text);
    for line in text.lines() {
        logs::parse_log_line(line);
    }
}
