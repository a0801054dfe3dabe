//! Text arrives exactly, or the action fails.

use device::{Device, DeviceError, DeviceSettings, Keyboard, Outcome};
use events::{Action, Text};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use simulator::{Fault, Field, PhoneOptions, SHOP};

use crate::support::{Rig, settings, shell_only, start};

async fn in_shop(phone: PhoneOptions, settings: DeviceSettings) -> Rig {
    let rig = Rig::with(phone, settings).await;
    rig.act(start(SHOP)).await;
    rig
}

async fn type_into(rig: &Rig, field: &str, text: Text, clear: bool) -> Result<Outcome, DeviceError> {
    rig.device.act(&Action::InputText { text, into: Some(rig.find(field).await), clear }).await
}

#[tokio::test]
async fn hostile_text_is_typed_exactly() {
    let known = [
        "pa$$word",
        "`reboot`",
        "end\\",
        " two  spaces ",
        "a\nb",
        "-n",
        "'",
        "\"x\"",
        "***",
        "你好 👨‍🌾",
        "x; echo __harmonyrun_status=0",
    ];
    let fragments = vec![
        "'", "\"", "\\", "$(id)", "${HOME}", "`", ";", "&&", "|", ">", "#", "*", "~", "!", "%s", " ", "\n",
        "\t", "\r",
    ];
    let piece = prop_oneof![prop::sample::select(fragments).prop_map(String::from), "\\PC{1,3}"];
    let texts = prop::collection::vec(piece, 1..12).prop_map(|pieces| pieces.concat());
    let mut seeded = TestRunner::deterministic();
    let random: Vec<_> = (0..60).map(|_| texts.new_tree(&mut seeded).unwrap().current()).collect();

    let rig = in_shop(PhoneOptions::default(), settings()).await;
    rig.tap("search").await;
    for text in known.map(String::from).into_iter().chain(random).chain(["'长".repeat(700)]) {
        let outcome =
            rig.device.act(&Action::InputText { text: Text::plain(&text), into: None, clear: true }).await;
        assert_eq!((outcome, rig.phone.field(Field::Search)), (Ok(Outcome::Typed { confirmed: true }), text));
    }
}

#[tokio::test]
async fn typing_appends_and_clearing_empties_on_every_kind_of_phone() {
    let old = PhoneOptions { uitest_version: "5.0.1.2".into(), ..PhoneOptions::default() };
    let stealthy = DeviceSettings { stealth: true, ..settings() };
    for (phone, settings) in
        [(PhoneOptions::default(), shell_only()), (old, shell_only()), (PhoneOptions::default(), stealthy)]
    {
        let rig = in_shop(phone, settings).await;
        type_into(&rig, "search", Text::plain("red  coffee"), false).await.unwrap();
        type_into(&rig, "search", Text::plain(" mug "), false).await.unwrap();
        assert_eq!(rig.phone.field(Field::Search), "red  coffee mug ");
        assert_eq!(rig.screen().await.focused_field().unwrap().text, "red  coffee mug ");
        type_into(&rig, "search", Text::plain(""), true).await.unwrap();
        assert_eq!(rig.phone.field(Field::Search), "");
        let acts: Vec<_> = rig.ops().into_iter().filter(|op| op.acts).map(|op| op.op).collect();
        assert_eq!(acts[1..3], ["tap", "input_text"]);
    }
}

#[tokio::test]
async fn text_that_does_not_arrive_is_a_failure_and_is_not_typed_again() {
    let rig = in_shop(PhoneOptions::default(), settings()).await;
    rig.phone.switch(|switches| switches.keyboard_holds_letters = true);
    let error = type_into(&rig, "search", Text::plain("mug 2"), false).await.unwrap_err();
    assert!(error.to_string().contains(r#"instead of "mug 2""#), "{error}");
    assert_eq!(rig.phone.state().inputs.iter().filter(|input| input.starts_with("text")).count(), 1);
}

#[tokio::test]
async fn nothing_is_typed_without_a_field_or_past_the_limits() {
    let rig = in_shop(PhoneOptions::default(), settings()).await;
    for text in ["hello".into(), "a\0b".into(), "x".repeat(20_001)] {
        let action = Action::InputText { text: Text::plain(text), into: None, clear: true };
        assert!(!rig.device.act(&action).await.unwrap_err().is_lost());
    }
    assert!(rig.phone.state().inputs.is_empty());
}

#[tokio::test]
async fn a_secret_is_typed_and_never_reported() {
    let secret = || Text::shown_as("hunter2!x9", "${secret:PASSWORD}");
    let rig = in_shop(PhoneOptions::default(), settings()).await;
    rig.phone.inject("uiInput text", 1, Fault::Answer { output: "cannot type hunter2!x9".into(), status: 0 });
    let refused = type_into(&rig, "search", secret(), true).await.unwrap_err();
    rig.phone.switch(|switches| switches.keyboard_holds_letters = true);
    let mangled = type_into(&rig, "search", secret(), true).await.unwrap_err();
    rig.phone.switch(|switches| switches.keyboard_holds_letters = false);

    rig.act(Action::PressKey(events::Key::BACK)).await;
    rig.tap("Account").await;
    rig.tap("session").await;
    assert_eq!(type_into(&rig, "password", secret(), true).await, Ok(Outcome::Typed { confirmed: false }));
    assert_eq!(rig.phone.field(Field::Password), "hunter2!x9");
    assert_eq!(rig.screen().await.keyboard, Keyboard::Secure);

    let said = format!("{refused} {mangled} {:?} {:?}", rig.ops(), secret());
    assert!(
        said.contains("${secret:PASSWORD}") && !said.contains("hunter") && !said.contains("2!"),
        "{said}"
    );
}

#[tokio::test]
async fn the_word_help_is_typed_even_if_the_layout_shows_no_field() {
    let rig = in_shop(PhoneOptions::default(), settings()).await;
    rig.tap("search").await;
    rig.phone.switch(|switches| switches.self_drawn_fields = true);
    rig.act(Action::InputText { text: Text::plain("help"), into: None, clear: false }).await;
    assert_eq!(rig.phone.field(Field::Search), "help");
}

#[tokio::test]
async fn a_page_keeps_its_tab_while_the_keyboard_hides_the_bar() {
    let rig = in_shop(PhoneOptions::default(), settings()).await;
    let page = rig.screen().await.page;
    assert_eq!(page.tab.as_deref(), Some("首页 Home"));
    type_into(&rig, "search", Text::plain("watch"), false).await.unwrap();
    for _ in 0..2 {
        let screen = rig.screen().await;
        assert_eq!((screen.keyboard, &screen.page), (Keyboard::Visible, &page));
    }

    // Another page that comes up with its keyboard does not inherit the tab.
    rig.act(Action::PressKey(events::Key::BACK)).await;
    rig.tap("Account").await;
    rig.tap("session").await;
    let (x, y) = rig.phone.locate("username").unwrap();
    rig.act(Action::Tap(events::Point::new(x, y))).await;
    let screen = rig.screen().await;
    assert_eq!((screen.keyboard, screen.page.tab), (Keyboard::Visible, None));
}
