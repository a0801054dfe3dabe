//! Types a text exactly as given, and reads the field back to confirm that the text arrived.

use std::time::Duration;

use events::{Key, Point, Text};
use tokio::time::{Instant, sleep};

use super::read_back::{CursorPosition, ReadBack};
use super::text_commands::is_printable_ascii;
use super::{SharedPhone, poll_until};
use crate::geometry::BoundsGeometry;
use crate::perception::LayeredLayout;
use crate::{ActionOutcome, DeviceError, Keyboard, LayoutNode, Quoted, Result};

const MAX_BYTES: usize = 20_000;
/// A text is sent in pieces of at most this length. Even if every character needs quoting, a piece fits the
/// smallest command buffer of any hdc.
const MAX_PIECE_BYTES: usize = 600;
/// From version 5.1, uitest pastes a text that is longer than this. Earlier versions press every key.
const MAX_UNPASTED_BYTES: usize = 200;
const ZERO_WIDTH_SPACE: &str = "\u{200b}";
const FOCUS_TIMEOUT: Duration = Duration::from_millis(1500);
const READ_BACK_TIMEOUT: Duration = Duration::from_millis(1000);

pub(super) fn check_typable(text: &Text) -> Result<()> {
    match text.expose() {
        text if text.len() > MAX_BYTES => {
            Err(DeviceError::Invalid(format!("a text to type is limited to {MAX_BYTES} bytes")))
        }
        text if text.contains('\0') => Err(DeviceError::Invalid("a NUL character cannot be typed".into())),
        _ => Ok(()),
    }
}

impl SharedPhone {
    /// Types `text` into the focused field. `tapped` is the point at which the field was just tapped, if it
    /// was.
    pub(super) async fn input_text(
        &self,
        text: &Text,
        tapped: Option<Point>,
        clear: bool,
    ) -> Result<ActionOutcome> {
        let scene = self.await_focus(tapped).await?;
        let field = scene.focused_field();
        if field.is_none() && !scene.keyboard().is_up() {
            return Err(DeviceError::failed("typing", "no text field has the focus; tap one first"));
        }
        if clear {
            self.press(&[Key::CTRL, Key::A]).await?;
            self.press(&[Key::BACKSPACE]).await?;
        } else if tapped.is_some() && field.is_some_and(|field| !field.text.is_empty()) {
            // The tap left the cursor wherever it landed.
            self.press(&[Key::CTRL, Key::END]).await?;
        }
        let tap_point = field.map(point_near_end).or(tapped);
        let pieces = split_into_pieces(text.expose(), self.settings.stealth);
        for (number, piece) in pieces.iter().enumerate() {
            if self.settings.stealth && number > 0 {
                sleep(Duration::from_millis(fastrand::u64(40..200))).await;
            }
            self.type_piece(piece, tap_point).await.map_err(|error| match error {
                // The phone's error message may quote the secret.
                DeviceError::Failed { what, .. } if text.is_secret() => {
                    DeviceError::Failed { what, reason: format!("the phone did not take {}", text.shown()) }
                }
                error => error,
            })?;
        }
        let outcome = match field {
            Some(field) => {
                let cursor = if tapped.is_some() { CursorPosition::AtEnd } else { CursorPosition::Unknown };
                self.read_back(field, if clear { "" } else { &field.text }, text, cursor).await
            }
            None => Ok(ActionOutcome::Typed { confirmed: false }),
        };
        if text.is_secret() && pieces.iter().any(|piece| is_pasted(piece)) {
            self.clear_clipboard().await?;
        }
        outcome
    }

    /// Removes a pasted secret from the clipboard. No command empties the clipboard, so an invisible
    /// character is pasted and then deleted.
    async fn clear_clipboard(&self) -> Result<()> {
        let content = |scene: &LayeredLayout| scene.focused_field().map(|field| field.text.clone());
        let before = self.read_scene().await?;
        self.type_piece(ZERO_WIDTH_SPACE, before.focused_field().map(point_near_end)).await?;
        let Some(held) = content(&before) else { return Ok(()) };
        // A field that is full, or that filters its input, rejects the character, and Backspace would then
        // delete a real one. A field that reports no text is assumed to have taken it.
        let has_taken_it =
            |scene: &LayeredLayout| held.is_empty() || content(scene).is_some_and(|now| now != held);
        if has_taken_it(&poll_until(READ_BACK_TIMEOUT, || self.read_scene(), has_taken_it).await?) {
            self.press(&[Key::BACKSPACE]).await?;
        }
        Ok(())
    }

    /// Waits until a field has the focus, and returns the screen. Right after a tap, the previous field may
    /// still have the focus, so the field must be at `tapped`.
    async fn await_focus(&self, tapped: Option<Point>) -> Result<LayeredLayout> {
        let before = self.state().fingerprint;
        let started = Instant::now();
        let mut previous = before;
        let has_focus = |scene: &LayeredLayout| {
            let current = Some(scene.fingerprint());
            // The keyboard may push the field away from the tapped point, so a screen that has changed and
            // is steady is accepted too.
            let is_steady = current == previous && current != before && started.elapsed() > FOCUS_TIMEOUT / 4;
            previous = current;
            let Some(field) = scene.focused_field() else { return false };
            tapped.is_none_or(|at| is_steady || field.bounds.contains(at.x, at.y))
        };
        let scene = poll_until(FOCUS_TIMEOUT, || self.read_scene(), has_focus).await?;
        let missed = |field: &LayoutNode| tapped.is_some_and(|at| !is_on_field(&scene, field, at));
        if Some(scene.fingerprint()) == before && scene.focused_field().is_some_and(missed) {
            return Err(DeviceError::failed(
                "typing",
                "the tap left the focus in another field, so nothing was typed",
            ));
        }
        Ok(scene)
    }

    /// Checks that `field` now holds `text`. `kept` is the text that the field held before typing.
    async fn read_back(
        &self,
        field: &LayoutNode,
        kept: &str,
        text: &Text,
        cursor: CursorPosition,
    ) -> Result<ActionOutcome> {
        let classify = |scene: &LayeredLayout| {
            let is_same = |now: &&LayoutNode| {
                (&now.class, &now.id, now.bounds.left) == (&field.class, &field.id, field.bounds.left)
            };
            let Some(now) = scene.focused_field().filter(is_same) else { return ReadBack::Unverifiable };
            match ReadBack::classify(&now.text, kept, text.expose(), cursor) {
                ReadBack::Mismatch(found) if found.is_empty() && scene.keyboard() == Keyboard::Secure => {
                    ReadBack::Unverifiable
                }
                // Some fields report their hint as their text while they are empty.
                ReadBack::Mismatch(found) if text.expose().is_empty() && found == now.hint => {
                    ReadBack::Confirmed
                }
                result => result,
            }
        };
        let scene = poll_until(
            READ_BACK_TIMEOUT,
            || self.read_scene(),
            |scene| !matches!(classify(scene), ReadBack::Mismatch(_)),
        )
        .await?;
        let reason = match classify(&scene) {
            ReadBack::Confirmed => return Ok(ActionOutcome::Typed { confirmed: true }),
            ReadBack::Unverifiable => return Ok(ActionOutcome::Typed { confirmed: false }),
            ReadBack::Mismatch(found) if text.is_secret() || !kept.is_empty() => {
                format!(
                    "the field now holds {} characters, which are not what it held plus",
                    found.chars().count()
                )
            }
            ReadBack::Mismatch(found) => format!("the field now holds {} instead of", Quoted(&found)),
        };
        let advice = "it may limit its input, or the keyboard may have changed it";
        Err(DeviceError::failed("typing", format!("{reason} {}; {advice}", Quoted(text.shown()))))
    }
}

/// Returns true if `point` is on `field`. A search box's icon and padding count as part of the field inside
/// it.
fn is_on_field(scene: &LayeredLayout, field: &LayoutNode, point: Point) -> bool {
    let frame = field.parent.map(|parent| &scene.nodes()[parent]).filter(|parent| parent.class == "Search");
    frame.unwrap_or(field).bounds.contains(point.x, point.y)
}

/// Returns true if uitest enters `piece` through the clipboard.
fn is_pasted(piece: &str) -> bool {
    piece.len() > MAX_UNPASTED_BYTES || !is_printable_ascii(piece)
}

/// Returns a point at which a tap puts the cursor after a short text, and misses any buttons at the field's
/// right edge.
fn point_near_end(field: &LayoutNode) -> Point {
    Point::new(field.bounds.right - field.bounds.width() / 5, field.bounds.centre().y)
}

/// Splits `text` into the pieces that are typed one at a time. No character is lost, not even a space.
fn split_into_pieces(text: &str, word_by_word: bool) -> Vec<&str> {
    let mut pieces = Vec::new();
    for mut word in text.split_inclusive(|character| word_by_word && character == ' ') {
        while !word.is_empty() {
            // Given the word `help` alone, uitest prints its usage and types nothing.
            let length = if word == "help" { 2 } else { word.floor_char_boundary(MAX_PIECE_BYTES) };
            let (piece, rest) = word.split_at(length);
            pieces.push(piece);
            word = rest;
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_split_at_the_length_limit_and_optionally_after_each_word() {
        let check = |text: &str, word_by_word, expected: &[&str]| {
            assert_eq!(split_into_pieces(text, word_by_word), expected);
        };
        check("", false, &[]);
        check("red  mug", false, &["red  mug"]);
        check("red  mug", true, &["red ", " ", "mug"]);
        check("help", false, &["he", "lp"]);
        check("need help", true, &["need ", "he", "lp"]);
        let start = format!("a{}", "长".repeat(199));
        check(&format!("{start}长"), false, &[&start, "长"]);
    }
}
