//! The programs on the phone.

use serde_json::Value;
use simulator::{CAMERA, DumpFault, Field, FoldMode, LAUNCHER, PhoneOptions, SETTINGS, SHOP};

use crate::client::{Fixture, nodes, open, read_frame};

#[test]
fn four_key_codes_or_an_unknown_name_press_nothing() {
    let fixture = Fixture::new();
    fixture.phone.launch(SHOP);
    fixture.input("inputText 100 165 abcd");
    assert!(fixture.sh("uitest uiInput keyEvent 2055 2055 2055 2055").starts_with("Too many parameters."));
    assert!(fixture.sh("uitest uiInput keyEvent F5").starts_with("Invalid parameters."));
    assert!(
        fixture
            .sh("uitest uiInput click 0 5")
            .starts_with("Please confirm that the coordinate values are correct.")
    );
    assert_eq!(fixture.phone.field(Field::Search), "abcd");
    fixture.input("keyEvent 2055 2055 2055");
    assert_eq!(fixture.phone.field(Field::Search), "a");
}

#[test]
fn a_swipe_that_ends_on_the_edge_scrolls_nothing() {
    let fixture = Fixture::new();
    fixture.phone.launch(SHOP);
    fixture.input("swipe 270 900 270 1 600");
    assert!(fixture.shows("Headphones"));
    fixture.input("swipe 270 900 270 200 600");
    assert!(!fixture.shows("Headphones") && fixture.shows("Coffee mug"));
}

#[test]
fn the_screen_size_has_both_spellings() {
    let size = |fixture: Fixture| fixture.sh("hidumper -s RenderService -a screen");
    assert!(size(Fixture::new()).contains(
        "powerStatus=POWER_STATUS_ON, backlight=8000, screenType=EXTERNAL_TYPE, render resolution=540x1170"
    ));
    let old = PhoneOptions { uitest_version: "5.1.1.2".into(), scale: 2, ..PhoneOptions::default() };
    assert!(size(Fixture::with(old)).contains("render size: 1080x2340"));
}

#[test]
fn the_camera_starts_only_at_the_ability_with_the_home_skill() {
    let fixture = Fixture::new();
    assert!(
        fixture
            .sh(&format!("aa start -b {CAMERA} -a EntryAbility; echo $?"))
            .ends_with("10104001  Error Message:The specified ability does not exist.\n0\n")
    );
    let dump = fixture.sh(&format!("bm dump -n {CAMERA}"));
    let bundle: Value = serde_json::from_str(dump.split_once('\n').unwrap().1).unwrap();
    let start = |place: usize| {
        fixture.sh(&format!(
            "aa start -b {CAMERA} -a {}",
            bundle["hapModuleInfos"][0]["abilityInfos"][place]["name"]
        ))
    };
    assert!(start(0).contains("10103001"));
    assert_eq!(start(1), "start ability successfully.\n");
    assert!(fixture.sh("aa dump -l").contains("state #FOREGROUND"));
    assert_eq!(fixture.sh(&format!("aa force-stop {CAMERA}")), "force stop process successfully.\n");
    assert_eq!(fixture.phone.state().app, LAUNCHER);
}

#[test]
fn a_tel_address_reports_success_and_shows_a_chooser() {
    let fixture = Fixture::new();
    assert_eq!(fixture.sh("aa start -U tel:10086"), "start ability successfully.\n");
    fixture.tap("Shop");
    assert!(fixture.shows("Open with"));
    fixture.tap("Cancel");
    assert_eq!(fixture.phone.state().app, LAUNCHER);
}

#[test]
fn a_locked_phone_refuses_apps_until_it_has_its_pin() {
    let fixture = Fixture::with(PhoneOptions { pin: Some("2580".into()), ..PhoneOptions::default() });
    fixture.phone.sleep();
    assert!(fixture.sh("hidumper -s PowerManagerService -a -s").contains("Current State: SLEEP"));
    fixture.input("swipe 270 900 270 300");
    assert!(fixture.shows("Swipe up"));
    assert_eq!(
        fixture.sh("power-shell wakeup; power-shell timeout -o 60000"),
        "WakeupDevice is called\nOverride screen off time to 60000\n"
    );
    assert!(fixture.sh(&format!("aa start -b {SHOP} -a EntryAbility")).contains("10106102"));
    fixture.input("swipe 270 900 270 300");
    let layout = fixture.layout();
    let digits = nodes(&layout)
        .into_iter()
        .filter(|node| node["text"] == "")
        .filter_map(|node| node["originalText"].as_str());
    assert_eq!(digits.filter(|text| text.len() == 1).collect::<String>(), "1234567890");
    fixture.sh("uinput -K -t 1111; uinput --keyboard --text 2580");
    let state = fixture.phone.state();
    assert_eq!((state.locked, state.wrong_pins, state.timeout_override), (false, 1, Some(60_000)));
}

#[test]
fn rotation_and_fold_change_the_display() {
    let fixture = Fixture::with(PhoneOptions { foldable: true, ..PhoneOptions::default() });
    let bounds = || fixture.layout()["attributes"]["bounds"].clone();
    fixture.phone.launch(SETTINGS);
    fixture.sh("hidumper -s DisplayManagerService -a -motion,1");
    assert_eq!(bounds(), "[0,0][1170,540]");
    assert!(fixture.sh("hidumper -s 4607 -a -a").contains("DisplayOrientation:           1"));
    fixture.phone.launch(CAMERA);
    fixture.sh("hidumper -s DisplayManagerService -a -f");
    assert_eq!((bounds(), fixture.phone.state().fold), ("[0,0][1080,1170]".into(), Some(FoldMode::Expanded)));
}

#[test]
fn screenshots_are_scaled_on_request_and_black_over_a_password() {
    let fixture = Fixture::new();
    assert!(fixture.sh("snapshot_display -f /data/local/tmp/s.jpg").starts_with("error:"));
    assert_eq!(fixture.picture("-w 270 -h 585").dimensions(), (270, 585));
    fixture.phone.launch(SHOP);
    fixture.tap("tab_account");
    fixture.tap("session");
    assert!(fixture.picture("").get_pixel(5, 600).0[0] > 200);
    fixture.tap("password");
    assert!(fixture.picture("").iter().all(|level| *level == 0));
    assert!(fixture.shows("CanvasKeyboard"));
}

#[test]
fn a_dump_can_fail_or_be_unreadable() {
    let fixture = Fixture::new();
    fixture.phone.switch(|switches| switches.dump_fault = Some(DumpFault::Truncated));
    assert!(serde_json::from_str::<Value>(&fixture.dump()).unwrap_err().is_eof());
    fixture.phone.switch(|switches| switches.dump_fault = Some(DumpFault::Fails));
    assert!(fixture.sh("uitest dumpLayout -p /data/local/tmp/l.json").starts_with("DumpLayout failed:"));
    assert_eq!(fixture.phone.file("/data/local/tmp/l.json").unwrap(), b"");
}

#[test]
fn hilog_follows_toasts_through_a_pipe_and_crashes_leave_a_fault_log() {
    let fixture = Fixture::new();
    fixture.phone.launch(SHOP);
    let mut log = open(&fixture.simulator, "any", "shell hilog -T AceOverlay,AceFocus | grep Toast");
    fixture.phone.toast("hi");
    let line = String::from_utf8(read_frame(&mut log).unwrap()).unwrap();
    assert!(
        line.contains(" I C03925/com.example.shop/AceOverlay: ")
            && line.ends_with("Toast node mount to root node\n"),
        "{line}"
    );
    fixture.phone.crash("jscrash");
    let list = fixture.sh("hidumper -s 1201 -a '-p Faultlogger -l'");
    let name = list.split("******").nth(1).unwrap().trim();
    assert!(name.starts_with("jscrash-com.example.shop-20020101-"));
    assert!(
        fixture.sh(&format!("hidumper -s 1201 -a '-p Faultlogger -f {name}'")).contains("Reason:TypeError")
    );
    assert_eq!(fixture.sh("hilog -x -e 'exit due' | wc -l; hilog -r >/dev/null; hilog -x"), "1\n");
}

#[test]
fn a_recording_reaches_the_gallery_after_a_moment() {
    let fixture = Fixture::new();
    let toggle =
        "aa start -b com.huawei.hmos.screenrecorder -a com.huawei.hmos.screenrecorder.ServiceExtAbility";
    fixture.sh(&format!("{toggle} --ps CustomizedFileName run.mp4; {toggle}"));
    assert_eq!(fixture.sh("mediatool query run.mp4 -u"), "find 0 result\n");
    let found = fixture.sh("mediatool query run.mp4 -u");
    let address = found.lines().last().unwrap();
    fixture.sh(&format!("mediatool recv {address} /data/local/tmp; mediatool delete {address}"));
    assert_eq!(&fixture.phone.file("/data/local/tmp/run.mp4").unwrap()[4..8], b"ftyp");
    assert!(fixture.phone.state().gallery.is_empty());
}
