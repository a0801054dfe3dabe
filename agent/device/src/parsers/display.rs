//! What `hidumper` says of the screen: its panels, posture, power and lock.

use super::field;
use crate::{FoldState, Size};
use events::Orientation;

/// Of `DisplayManagerService -a -a`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Posture {
    /// In the current rotation.
    pub size: Option<Size>,
    pub orientation: Option<Orientation>,
    /// `None` unless the phone folds.
    pub fold: Option<FoldState>,
}

impl Posture {
    pub fn parse(dump: &str) -> Self {
        let screen = own_screen(dump);
        let size = field(screen, "Bounds<L,T,W,H>:").and_then(|bounds| {
            let mut lengths = bounds.split(',').skip(2).map(|length| length.trim().parse::<f64>().ok());
            non_empty(Size::new(lengths.next()?? as u32, lengths.next()?? as u32))
        });
        let orientation =
            field(screen, "DisplayOrientation:").and_then(|number| number.parse::<usize>().ok());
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
        Self { size, orientation: orientation.and_then(|number| Orientation::ALL.get(number).copied()), fold }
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

/// Of `RenderService -a screen`: each physical panel, those that are on first.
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

/// The size is `0x0` while the phone starts.
fn non_empty(size: Size) -> Option<Size> {
    (size.width > 0 && size.height > 0).then_some(size)
}

/// Of `PowerManagerService -a -s`.
pub(crate) fn is_awake(dump: &str) -> Option<bool> {
    Some(field(dump, "Current State:")?.starts_with("AWAKE"))
}

/// Of `ScreenlockService -a -all`. It has a row for each user, and one who is not signed in is always locked.
pub(crate) fn is_locked(dump: &str) -> Option<bool> {
    let rows =
        dump.lines().filter_map(|line| line.trim_start_matches([' ', '*']).strip_prefix("screenLocked"));
    rows.map(|row| row.contains("true")).reduce(|all, locked| all && locked)
}
