//! Tests the parsers on the output of real phones, and on written examples where no real output is available.

use events::Orientation;

use super::{bundles, display, logs};
use crate::hdc::parse_device_list;
use crate::{ConnectionState, FoldState, Size};

fn read_sample(name: &str) -> String {
    let path = format!("{}/../../../shared/data/shell-output/{name}.txt", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

#[test]
#[ignore = "needs ../shared"]
fn real_target_lists() {
    let states =
        |name| parse_device_list(&read_sample(name)).iter().map(|target| target.state).collect::<Vec<_>>();
    assert_eq!(states("list-targets-empty"), []);
    assert_eq!(states("list-targets-v-connected"), [ConnectionState::Connected]);
    assert_eq!(states("list-targets-v-offline"), [ConnectionState::Offline]);
}

#[test]
#[ignore = "needs ../shared"]
fn real_bundles() {
    let bundle = |name| bundles::Bundle::parse(&read_sample(name));
    let entry = |name| bundle(name).unwrap().launch_ability().unwrap().ability;
    assert_eq!(entry("bm-dump-n-camera-reduced"), "com.huawei.hmos.camera.MainAbility");
    assert_eq!(entry("bm-dump-n-video-reduced"), "MainAbility");
    assert_eq!(entry("bm-dump-n-settings"), "com.huawei.hmos.settings.MainAbility");
    assert_eq!(bundle("bm-dump-n-settings").unwrap().version_name.unwrap(), "6.1.1.425");
    assert!(bundle("bm-dump-n-missing").is_none());
    for refusal in ["bm-dump-n-missing", "bm-dump-help"] {
        assert_eq!(bundles::parse_label(&read_sample(refusal)), None);
        assert_eq!(bundles::parse_labelled_apps(&read_sample(refusal)), None);
    }
    let listing = read_sample("bm-dump-a");
    assert_eq!(
        bundles::parse_packages(&listing).len(),
        listing.lines().filter(|line| line.starts_with('\t')).count()
    );
    assert_eq!(bundles::parse_back_stack(&read_sample("aa-dump-l")), ["com.kuaishou.hmapp"]);
}

#[test]
#[ignore = "needs ../shared"]
fn real_displays() {
    assert_eq!(display::parse_panels(&read_sample("hidumper-render-screen-2024")), [Size::new(1260, 2720)]);
    assert_eq!(display::parse_panels(&read_sample("hidumper-render-screen-2026")), [Size::new(1216, 2688)]);
    assert_eq!(
        display::DisplayPosture::parse(&read_sample("hidumper-display-manager")),
        display::DisplayPosture {
            size: Some(Size::new(1260, 2720)),
            orientation: Some(Orientation::Portrait),
            fold: None
        }
    );
    assert_eq!(display::is_awake(&read_sample("hidumper-power-state")), Some(true));
}

#[test]
#[ignore = "needs ../shared"]
fn every_real_log_line_is_read() {
    for line in read_sample("hilog-app-start").lines() {
        let read = logs::parse_log_line(line).unwrap_or_else(|| panic!("{line}"));
        assert!(read.time.starts_with("2026-07-17 16:5") && "DIWEF".contains(read.level), "{line}");
        assert!(line.trim_end().ends_with(format!("/{}: {}", read.tag, read.message).trim_end()), "{line}");
    }
}

#[test]
fn both_spellings_of_a_panels_size_are_read_and_the_panel_that_is_on_comes_first() {
    let dump = "screen[0]: id=0, powerstatus=POWER_STATUS_OFF, render size: 1260x2720, isvirtual=false\r\n\
                screen[1]: id=5, powerStatus=POWER_STATUS_ON, render resolution=1216x2688, isVirtual=false\r\n\
                screen[2]: id=9, powerStatus=POWER_STATUS_ON, render resolution=720x1280, isVirtual=true\r\n\
                screen[3]: id=3, powerStatus=POWER_STATUS_ON, render resolution=0x0\r\n";
    assert_eq!(display::parse_panels(dump), [Size::new(1216, 2688), Size::new(1260, 2720)]);
}

#[test]
fn a_tri_fold_is_named_by_its_first_hinge() {
    let dump = "PhysicalFoldStatus: EXPAND\nDisplayFoldStatus:  FOLD_STATE_FOLDED_WITH_SECOND_EXPAND\n";
    assert_eq!(display::DisplayPosture::parse(dump).fold, Some(FoldState::Folded));
}

#[test]
fn a_phones_log_line_names_its_process() {
    let line =
        logs::parse_log_line("07-17 16:54:59.204  1604  1660 E C03900/com.a.b/AceOverlay: open: 1/2\r")
            .unwrap();
    assert_eq!(line.process.as_deref(), Some("com.a.b"));
    assert_eq!(line.to_string(), "07-17 16:54:59.204 1604 E AceOverlay: open: 1/2");
    assert_eq!(logs::parse_log_line("    at frame (index.js:3)"), None);
}

#[test]
fn the_back_stack_has_the_front_app_then_the_newest() {
    let mission = |package, state, time| {
        format!(
            "Mission ID #1\n bundle name [{package}]\n state #{state}  start time [{time}]\n app state #FOREGROUND\n"
        )
    };
    let dump = [
        ("old", "BACKGROUND", 9),
        ("new", "BACKGROUND", 10),
        ("front", "FOREGROUND", 1),
        ("old", "BACKGROUND", 2),
    ];
    let dump = dump.map(|(package, state, time)| mission(package, state, time)).concat();
    assert_eq!(bundles::parse_back_stack(&dump), ["front", "new", "old"]);
}

#[test]
fn faults_are_ordered_by_time() {
    let listing = "******\njscrash-com.a-20020-20260102030405\nappfreeze-com.b:ui-20021-20260101000000123.log\n******\n";
    let faults: Vec<_> =
        logs::parse_faults(listing).into_iter().map(|fault| (fault.kind, fault.package)).collect();
    assert_eq!(
        faults,
        [
            (events::DeviceNoticeKind::Freeze, "com.b".to_owned()),
            (events::DeviceNoticeKind::Crash, "com.a".to_owned())
        ]
    );
}

#[test]
fn the_phones_own_screen_is_read_while_it_is_casting() {
    let screen = |id: u32, kind: &str, orientation: u8, size: &str| {
        format!(
            "---- Screen ID: {id} ----\n{kind}\nDisplayOrientation: {orientation}\nBounds<L,T,W,H>: 0, 0, {size},\n"
        )
    };
    for (cast, own) in [("isInternal: false", "isInternal: true"), ("ScreenType: 2", "ScreenType: 1")] {
        let posture = display::DisplayPosture::parse(
            &(screen(9, cast, 1, "1920, 1080") + &screen(0, own, 0, "540, 1170")),
        );
        assert_eq!(
            (posture.size, posture.orientation),
            (Some(Size::new(540, 1170)), Some(Orientation::Portrait))
        );
    }
}
