//! Screenshots: `snapshot_display` and `uitest screenCap`.

use super::{Outcome, value_of};
use crate::Phone;
use crate::phone::{Files, TMP};
use crate::ui::picture::{self, Format};

const LARGEST_SIDE: u32 = 7680;

pub(super) fn snapshot_display(phone: &Phone, arguments: &[&str]) -> Outcome {
    let (format, kind) = match value_of(arguments, "-t") {
        Some("png") => (Format::Png, "png"),
        _ => (Format::Jpeg, "jpeg"),
    };
    let fresh = || format!("{TMP}/snapshot_{}.{kind}", chrono::Local::now().format("%Y-%m-%d_%H-%M-%S"));
    let path = value_of(arguments, "-f").map_or_else(fresh, String::from);
    if !Files::resolve(&path).starts_with(&format!("{TMP}/")) || !path.ends_with(&format!(".{kind}")) {
        return Outcome::refusal(format!(
            "error: fileName {path} invalid, it must be under {TMP} and its suffix must be .{kind}"
        ));
    }
    if let Some(display) = value_of(arguments, "-i").filter(|display| *display != "0") {
        return Outcome::refusal(format!("error: displayId {display} invalid!"));
    }
    // The state is not held while drawing, so that a layout can be taken at the same time.
    let screen = phone.lock().screen();
    let side = |option, full| {
        value_of(arguments, option)
            .map_or(Some(full), |side| side.parse().ok().filter(|side| (1..=LARGEST_SIDE).contains(side)))
    };
    let full = picture::full_size(&screen);
    let Some((width, height)) = side("-w", full.0).zip(side("-h", full.1)) else {
        return Outcome::refusal("error: width or height invalid!");
    };
    let file = picture::take(&screen, (width, height), format);
    match phone.lock().write_file(&path, file) {
        Ok(()) => Outcome::line(format!(
            "process: display 0, file type: {kind}, width: {}, height: {}\n\n\
             success: snapshot display 0 , write to {path} as {kind}, width: {width}, height: {height}",
            full.0, full.1
        )),
        Err(_) => Outcome::refusal(format!("error: snapshot display 0, write to {path} as {kind} failed!")),
    }
}

pub(super) fn screen_cap(phone: &Phone, options: &[&str]) -> Outcome {
    let fresh = || format!("{TMP}/screenCap_{}.png", chrono::Utc::now().timestamp_micros());
    let path = value_of(options, "-p").map_or_else(fresh, String::from);
    let file = phone.screenshot();
    match phone.lock().write_file(&path, file) {
        Ok(()) => Outcome::line(format!("ScreenCap saved to {path}")),
        Err(reason) => Outcome::refusal(format!("ScreenCap failed: {reason}")),
    }
}
