//! The parsers that are otherwise private, for `fuzz/`.

use crate::hdc::{Channel, parse_device_list, parse_failure};
use crate::parsers::{bundles, display, logs};

pub async fn hdc_frames(bytes: &[u8]) {
    let Ok(channel) = Channel::read_greeting(bytes).await else { return };
    let Some(answer) = channel.read_to_end(1 << 20).await else { return };
    assert!(answer.len() <= bytes.len());
    parse_failure("a command", "serial", &answer);
    parse_device_list(&String::from_utf8_lossy(&answer));
}

pub fn shell_output(text: &str) {
    bundles::Bundle::parse(text).map(|bundle| bundle.launch_ability());
    let _ = (
        bundles::parse_packages(text),
        bundles::parse_labelled_apps(text),
        bundles::parse_label(text),
        bundles::parse_back_stack(text),
    );
    let _ = (
        display::Posture::parse(text),
        display::parse_panels(text),
        display::is_awake(text),
        display::is_locked(text),
    );
    let _ = (logs::parse_faults(text), logs::parse_fault_summary(text), parse_device_list(text));
    text.lines().for_each(|line| drop(logs::parse_log_line(line)));
}
