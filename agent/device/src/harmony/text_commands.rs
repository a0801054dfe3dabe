//! Sends one piece of text, with the best typing command that the phone supports.

use std::time::Duration;

use events::Point;

use super::SharedPhone;
use crate::hdc::Command;
use crate::{DeviceError, Result};

const TIME_PER_KEY: Duration = Duration::from_millis(50);

/// The typing commands, from best to worst. An unsupported command types nothing, so it is safe to try the
/// next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum TextCommand {
    /// `uitest uiInput text` types at the cursor. It exists from version 5.1.
    #[default]
    AtCursor,
    /// `uinput -K -t` types at the cursor, but only ASCII. Version 5.0.3 has it, and 5.0.1 does not.
    AsciiAtCursor,
    /// `uitest uiInput inputText` taps first, which moves the cursor.
    AfterTap,
}

impl SharedPhone {
    /// Types `piece` into the focused field. `tap_point` is a point in that field, for the command that
    /// cannot type without tapping.
    pub(super) async fn type_piece(&self, piece: &str, tap_point: Option<Point>) -> Result<()> {
        let with_piece = |command: Command| command.arg(piece).with_extra_time(typing_time(piece));
        if self.state().text_command == TextCommand::AtCursor {
            let output = {
                let _guard = self.uitest.lock().await;
                self.shell.run(with_piece(Command::new("uitest uiInput text"))).await?
            };
            match output.text() {
                printed if printed.lines().any(|line| line.trim() == "No Error") => return Ok(()),
                // uitest does not know the command, and has printed its usage text.
                printed if printed.contains("inputText") => {
                    self.state().text_command = TextCommand::AsciiAtCursor
                }
                _ => return Err(output.failure()),
            }
        }
        if self.state().text_command == TextCommand::AsciiAtCursor && is_printable_ascii(piece) {
            let output = self.shell.run(with_piece(Command::new("uinput -K -t"))).await?;
            if !output.text().to_ascii_lowercase().contains("usage") {
                return output.succeeded().map(drop);
            }
            self.state().text_command = TextCommand::AfterTap;
        }
        let Some(Point { x, y }) = tap_point else {
            let reason = "this system can type the text only at a position; type at the field's position";
            return Err(DeviceError::failed("typing", reason));
        };
        self.input(with_piece(Command::new("uitest uiInput inputText").args([x, y]))).await.map(drop)
    }
}

/// Returns true if every character of `piece` has a key on the keyboard.
pub(super) fn is_printable_ascii(piece: &str) -> bool {
    piece.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

/// Returns the extra time to allow for typing `piece`. Before version 5.1, uitest presses every key, however
/// long the text is.
fn typing_time(piece: &str) -> Duration {
    TIME_PER_KEY * piece.len() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deadline_of_a_long_piece_allows_for_pressing_every_key() {
        assert!(typing_time(&"a".repeat(600)) >= Duration::from_secs(30));
    }
}
