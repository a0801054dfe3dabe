//! Parses what `hidumper` reports about the screen: its panels, posture, power state and lock.

use events::Orientation;

use super::field;
use crate::{FoldState, Size};

/// How the screen is rotated and folded, as `hidumper -s DisplayManagerService -a -a` reports it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct DisplayPosture {
    /// The screen's size in its current rotation.
    pub size: Option<Size>,
    pub orientation: Option<Orientation>,
    /// The fold state, or `None` if the phone cannot fold.
    pub fold: Option<FoldState>,
}

impl DisplayPosture {
    pub fn parse(dump: &str) -> Self {
        let screen = own_screen(dump);
        let size = field(screen, "Bounds<L,T,W,H>:").and_then(|bounds| {
            let mut lengths = bounds.split(',').skip(2).map(|length| length.trim().parse::<f64>().ok());
            non_empty(Size::new(lengths.next()?? as u32, lengths.next()?? as u32))
        });
        let turns = field(screen, "DisplayOrientation:").and_then(|number| number.parse().ok());
        let orientation = Orientation::ALL.iter().copied().find(|&known| Some(quarter_turns(known)) == turns);
        let fold =
            ["DisplayFoldStatus:", "FoldStatus:", "PhysicalFoldStatus:"].into_iter().find_map(|label| {
                // A tri-fold adds its second hinge to the name, as in `FOLDED_WITH_SECOND_EXPAND`.
                match field(dump, label)?.trim_start_matches("FOLD_STATE_") {
                    status if status.starts_with("EXPAND") => Some(FoldState::Expanded),
                    status if status.starts_with("HALF") => Some(FoldState::HalfFolded),
                    status if status.starts_with("FOLDED") => Some(FoldState::Folded),
                    _ => None,
                }
            });
        Self { size, orientation, fold }
    }
}

/// Returns the number by which the display service and uitest refer to `orientation`.
pub(crate) fn quarter_turns(orientation: Orientation) -> u8 {
    match orientation {
        Orientation::Portrait => 0,
        Orientation::Landscape => 1,
        Orientation::PortraitInverted => 2,
        Orientation::LandscapeInverted => 3,
    }
}

/// Returns the block of the phone's own screen. While the phone is casting, another may come first.
fn own_screen(dump: &str) -> &str {
    const VIRTUAL: &str = "2";
    let screens = || dump.split("Screen ID:").skip(1);
    (screens().find(|screen| field(screen, "isInternal:") == Some("true")))
        .or_else(|| screens().find(|screen| field(screen, "ScreenType:") != Some(VIRTUAL)))
        .unwrap_or(dump)
}

/// Returns the size of each physical panel in the output of `hidumper -s RenderService -a screen`. Panels
/// that are on come first.
pub(crate) fn parse_panels(dump: &str) -> Vec<Size> {
    let mut lines: Vec<_> = (dump.lines().map(|line| line.trim().to_ascii_lowercase()))
        .filter(|line| line.starts_with("screen[") && !line.contains("isvirtual=true"))
        .collect();
    lines.sort_by_key(|line| !line.contains("power_status_on"));
    let size = |line: &String| {
        let (_, rest) = line.split_once("render size:").or_else(|| line.split_once("render resolution="))?;
        let (width, height) = rest.split(',').next()?.trim().split_once('x')?;
        non_empty(Size::new(width.parse().ok()?, height.parse().ok()?))
    };
    lines.iter().filter_map(size).collect()
}

/// Returns `None` for an empty size. A phone reports `0x0` while it starts.
fn non_empty(size: Size) -> Option<Size> {
    (size.width > 0 && size.height > 0).then_some(size)
}

/// Parses the output of `hidumper -s PowerManagerService -a -s`. Returns `None` if it states no power state.
pub(crate) fn is_awake(dump: &str) -> Option<bool> {
    Some(field(dump, "Current State:")?.starts_with("AWAKE"))
}

/// Parses the output of `hidumper -s ScreenlockService -a -all`. That output has a row for each user, and a
/// user who is not signed in is always locked, so the phone is locked only if all rows are.
pub(crate) fn is_locked(dump: &str) -> Option<bool> {
    let rows =
        dump.lines().filter_map(|line| line.trim_start_matches([' ', '*']).strip_prefix("screenLocked"));
    rows.map(|row| row.contains("true")).reduce(|all, locked| all && locked)
}
