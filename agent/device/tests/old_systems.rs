//! Tests phones before HarmonyOS 6, whose tools lack some commands.

use device::{ActionOutcome, Device, DeviceError, DeviceSettings};
use events::{Action, Key, Orientation, Point, Text};
use simulator::{Field, PhoneOptions, SHOP};

use crate::support::{Fixture, settings, shell_only, start};

/// The versions of uitest in OpenHarmony 5.0.0, 5.0.3 and 5.1.0.
const FIRST_5_0: &str = "5.0.1.1";
const LAST_5_0: &str = "5.0.1.2";
const FIRST_5_1: &str = "5.1.1.2";

async fn open_shop(uitest: &str, settings: DeviceSettings) -> Fixture {
    let phone =
        PhoneOptions { uitest_version: uitest.into(), agent: Some("1.1.3".into()), ..Default::default() };
    let fixture = Fixture::with(phone, settings).await;
    fixture.act(start(SHOP)).await;
    fixture
}

async fn append(fixture: &Fixture, text: &str, into: Option<Point>) -> Result<ActionOutcome, DeviceError> {
    fixture.device.act(&Action::InputText { text: Text::plain(text), into, clear: false }).await
}

#[tokio::test]
async fn the_screen_is_turned_over_the_socket_and_turned_back() {
    for uitest in [FIRST_5_0, LAST_5_0, FIRST_5_1] {
        let fixture = open_shop(uitest, settings()).await;
        fixture.act(Action::Rotate(Orientation::Landscape)).await;
        assert_eq!(fixture.phone.state().rotation, 1);
        fixture.device.close().await.unwrap();
        assert_eq!(fixture.phone.state().rotation, 0);
    }
}

#[tokio::test]
async fn without_the_socket_a_failed_rotation_blames_the_system() {
    for (uitest, remedy) in [(FIRST_5_0, "uitest socket"), (FIRST_5_1, "dms.hidumper.supportdebug true")] {
        let fixture = open_shop(uitest, shell_only()).await;
        let error = fixture.device.act(&Action::Rotate(Orientation::Landscape)).await.unwrap_err();
        assert!(error.to_string().contains(remedy), "{error}");
        fixture.device.close().await.unwrap();
    }
}

#[tokio::test]
async fn the_first_release_pinches_over_the_socket_and_never_swipes_instead() {
    let pinch = Action::Pinch { centre: Point::new(270, 600), scale_percent: 300 };
    let fixture = open_shop(FIRST_5_0, settings()).await;
    fixture.act(pinch.clone()).await;
    assert_eq!(fixture.phone.state().inputs, ["pinch 3.00"]);
    let fixture = open_shop(FIRST_5_0, shell_only()).await;
    assert!(fixture.device.act(&pinch).await.is_err() && fixture.phone.state().inputs.is_empty());
}

#[tokio::test]
async fn text_is_appended_to_a_long_text_or_the_action_fails() {
    const LONG: &str = "a text that reaches past the end of the field";
    for (uitest, text, works) in
        [(LAST_5_0, " too", true), (LAST_5_0, "也", false), (FIRST_5_0, " too", false)]
    {
        let fixture = open_shop(uitest, settings()).await;
        let field = Some(fixture.find("search").await);
        append(&fixture, LONG, field).await.unwrap();
        let appended = append(&fixture, text, field).await;
        let is_at_end = fixture.phone.field(Field::Search) == format!("{LONG}{text}");
        assert_eq!((appended.is_ok(), is_at_end), (works, works), "{uitest} {text}");
    }
}

#[tokio::test]
async fn a_field_that_the_layout_does_not_show_takes_text() {
    for (uitest, text, is_tapped) in [(LAST_5_0, "mug", false), (FIRST_5_0, "杯子", true)] {
        let fixture = open_shop(uitest, settings()).await;
        let field = fixture.find("search").await;
        fixture.phone.switch(|switches| switches.self_drawn_fields = true);
        fixture.act(Action::Tap(field)).await;
        let typed = append(&fixture, text, is_tapped.then_some(field)).await;
        assert_eq!(typed, Ok(ActionOutcome::Typed { confirmed: false }));
        assert_eq!(fixture.phone.field(Field::Search), text);
    }
}

#[tokio::test]
async fn the_recent_apps_are_shown_by_the_gesture_where_the_key_has_no_effect() {
    const KEY: &str = "keys 10011";
    const GESTURE: &str = "swipe 270 1161 270 643";
    for (uitest, inputs) in [("6.0.2.3", &[KEY][..]), (FIRST_5_1, &[KEY, GESTURE]), (LAST_5_0, &[GESTURE])] {
        let fixture = open_shop(uitest, shell_only()).await;
        fixture.act(Action::PressKey(Key::RECENT_APPS)).await;
        let screen = fixture.screen().await.text;
        assert!(screen.contains("Recent apps") && screen.contains("商城 Shop"), "{uitest}: {screen}");
        assert_eq!(fixture.phone.state().inputs, inputs, "{uitest}");
    }
}

#[tokio::test]
async fn the_recent_apps_are_refused_on_the_first_release_and_on_the_lock_screen() {
    let press = Action::PressKey(Key::RECENT_APPS);
    let fixture = open_shop(FIRST_5_0, shell_only()).await;
    let error = fixture.device.act(&press).await.unwrap_err();
    assert!(error.to_string().contains("cannot hold a swipe"), "{error}");
    let fixture = open_shop(LAST_5_0, shell_only()).await;
    fixture.phone.sleep();
    assert_eq!(fixture.device.act(&press).await, Err(DeviceError::Locked));
    assert!(fixture.phone.state().inputs.is_empty());
}
