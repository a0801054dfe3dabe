//! Turns hdc's `[Fail]` answers into errors. These answers have no status, and older versions of hdc give no
//! error codes, so their text is matched.

use crate::{ConnectionError, DeviceError};

/// Returns true if `answer` says that the link to the phone is still being set up. The command was then not
/// passed to the phone.
pub(super) fn is_not_ready(answer: &[u8]) -> bool {
    failure_text(answer).is_some_and(|text| text.contains("channel is being established"))
}

/// Returns the error that `answer` reports for the command `what`, or `None` if it reports no failure.
pub(crate) fn parse_failure(what: &str, serial: &str, answer: &[u8]) -> Option<DeviceError> {
    let text = failure_text(answer)?;
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let serial = serial.to_owned();
    let lost = if says(&["need connect-key"]) {
        ConnectionError::NoPhone
    } else if says(&["Not match target"]) {
        ConnectionError::UnknownPhone(serial)
    } else if says(&["unauthorized", "E000002", "E000003"]) {
        ConnectionError::Unauthorized(serial)
    } else if says(&["version is too low", "E000001"]) {
        ConnectionError::HdcTooOld(serial)
    } else if says(&[
        "not found or connected",
        "session is dead",
        "communicate with daemon",
        "being established",
    ]) {
        ConnectionError::Offline(serial)
    } else {
        return Some(DeviceError::failed(what, text));
    };
    Some(lost.into())
}

/// Returns the text of the first failure in `answer`. There can be two: a server that rejects a connect key
/// still reads the command, and then reports that the command has no key.
fn failure_text(answer: &[u8]) -> Option<String> {
    const PREFIX: &[u8] = b"[Fail]";
    let text = answer.trim_ascii().strip_prefix(PREFIX)?;
    let end = memchr::memmem::find(text, PREFIX).unwrap_or(text.len());
    Some(String::from_utf8_lossy(text[..end].trim_ascii_end()).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failure_has_its_type() {
        let phone = || "P".to_owned();
        let cases = [
            (
                "ExecuteCommand need connect-key? please confirm a device by help info",
                ConnectionError::NoPhone,
            ),
            ("Not match target founded, check connect-key please", ConnectionError::UnknownPhone(phone())),
            ("[E001005] Device not found or connected", ConnectionError::Offline(phone())),
            ("Bind tartget session is dead", ConnectionError::Offline(phone())),
            ("[E000002]:The device unauthorized.", ConnectionError::Unauthorized(phone())),
            (
                "[E000001]:The sdk hdc.exe version is too low, please upgrade",
                ConnectionError::HdcTooOld(phone()),
            ),
            ("[E002106] Failed to communicate with daemon", ConnectionError::Offline(phone())),
        ];
        for (text, lost) in cases {
            assert_eq!(parse_failure("x", "P", format!("[Fail]{text}\r\n").as_bytes()), Some(lost.into()));
        }
        assert!(!parse_failure("x", "P", b"[Fail]TCP Port listen failed at 1").unwrap().is_lost());
        assert_eq!(parse_failure("x", "P", b"an app printed [Fail]"), None);
    }
}
