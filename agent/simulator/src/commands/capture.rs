//! The screenshot commands, `snapshot_display` and `uitest screenCap`.

use super::{Output, option_value};
use crate::SimulatedPhone;
use crate::phone::{FileSystem, TMP};
use crate::ui::screenshot::{self, Format};

const MAX_SIDE_PIXELS: u32 = 7680;

pub(super) fn snapshot_display(phone: &SimulatedPhone, arguments: &[&str]) -> Output {
    let (format, kind) = match option_value(arguments, "-t") {
        Some("png") => (Format::Png, "png"),
        _ => (Format::Jpeg, "jpeg"),
    };
    let default_path =
        || format!("{TMP}/snapshot_{}.{kind}", chrono::Local::now().format("%Y-%m-%d_%H-%M-%S"));
    let path = option_value(arguments, "-f").map_or_else(default_path, String::from);
    if !FileSystem::resolve(&path).starts_with(&format!("{TMP}/")) || !path.ends_with(&format!(".{kind}")) {
        return Output::tool_error(format!(
            "error: fileName {path} invalid, it must be under {TMP} and its suffix must be .{kind}"
        ));
    }
    if let Some(display) = option_value(arguments, "-i").filter(|display| *display != "0") {
        return Output::tool_error(format!("error: displayId {display} invalid!"));
    }
    // The lock is released before drawing, so that a layout can be captured at the same time.
    let screen = phone.lock().screen();
    let side = |option, full| {
        option_value(arguments, option)
            .map_or(Some(full), |side| side.parse().ok().filter(|side| (1..=MAX_SIDE_PIXELS).contains(side)))
    };
    let full = screenshot::full_size(&screen);
    let Some((width, height)) = side("-w", full.0).zip(side("-h", full.1)) else {
        return Output::tool_error("error: width or height invalid!");
    };
    let file = screenshot::take(&screen, (width, height), format);
    match phone.lock().write_file(&path, file) {
        Ok(()) => Output::line(format!(
            "process: display 0, file type: {kind}, width: {}, height: {}\n\n\
             success: snapshot display 0 , write to {path} as {kind}, width: {width}, height: {height}",
            full.0, full.1
        )),
        Err(_) => Output::tool_error(format!("error: snapshot display 0, write to {path} as {kind} failed!")),
    }
}

pub(super) fn screen_cap(phone: &SimulatedPhone, options: &[&str]) -> Output {
    let default_path = || format!("{TMP}/screenCap_{}.png", chrono::Utc::now().timestamp_micros());
    let path = option_value(options, "-p").map_or_else(default_path, String::from);
    let file = phone.screenshot();
    match phone.lock().write_file(&path, file) {
        Ok(()) => Output::line(format!("ScreenCap saved to {path}")),
        Err(reason) => Output::tool_error(format!("ScreenCap failed: {reason}")),
    }
}
