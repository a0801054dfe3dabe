//! Tests that a typed text arrives exactly, or that the action fails.

use device::{ActionOutcome, Device, DeviceError, DeviceSettings, Keyboard};
use events::{Action, Text};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use simulator::{Field, InjectedFault, PhoneOptions, SHOP};

use crate::support::{Fixture, settings, shell_only, start};

async fn open_shop(phone: PhoneOptions, settings: DeviceSettings) -> Fixture {
    let fixture = Fixture::with(phone, settings).await;
    fixture.act(start(SHOP)).await;
    fixture
}

async fn type_into(
    fixture: &Fixture,
    field: &str,
    text: Text,
    clear: bool,
) -> Result<ActionOutcome, DeviceError> {
    fixture.device.act(&Action::InputText { text, into: Some(fixture.find(field).await), clear }).await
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

    let fixture = open_shop(PhoneOptions::default(), settings()).await;
    fixture.tap("search").await;
    for text in known.map(String::from).into_iter().chain(random).chain(["'长".repeat(700)]) {
        let outcome = fixture
            .device
            .act(&Action::InputText { text: Text::plain(&text), into: None, clear: true })
            .await;
        assert_eq!(
            (outcome, fixture.phone.field(Field::Search)),
            (Ok(ActionOutcome::Typed { confirmed: true }), text)
        );
    }
}

#[tokio::test]
async fn typing_appends_and_clearing_empties_on_every_kind_of_phone() {
    let old = PhoneOptions { uitest_version: "5.0.1.2".into(), ..PhoneOptions::default() };
    let stealthy = DeviceSettings { stealth: true, ..settings() };
    for (phone, settings) in
        [(PhoneOptions::default(), shell_only()), (old, shell_only()), (PhoneOptions::default(), stealthy)]
    {
        let fixture = open_shop(phone, settings).await;
        type_into(&fixture, "search", Text::plain("red  coffee"), false).await.unwrap();
        type_into(&fixture, "search", Text::plain(" mug "), false).await.unwrap();
        assert_eq!(fixture.phone.field(Field::Search), "red  coffee mug ");
        assert_eq!(fixture.screen().await.focused_field().unwrap().text, "red  coffee mug ");
        type_into(&fixture, "search", Text::plain(""), true).await.unwrap();
        assert_eq!(fixture.phone.field(Field::Search), "");
        let acts: Vec<_> = fixture.ops().into_iter().filter(|op| op.acts).map(|op| op.op).collect();
        assert_eq!(acts[1..3], ["tap", "input_text"]);
    }
}

#[tokio::test]
async fn text_that_does_not_arrive_is_a_failure_and_is_not_typed_again() {
    let fixture = open_shop(PhoneOptions::default(), settings()).await;
    fixture.phone.switch(|switches| switches.keyboard_holds_letters = true);
    let error = type_into(&fixture, "search", Text::plain("mug 2"), false).await.unwrap_err();
    assert!(error.to_string().contains(r#"instead of "mug 2""#), "{error}");
    assert_eq!(fixture.phone.state().inputs.iter().filter(|input| input.starts_with("text")).count(), 1);
}

#[tokio::test]
async fn nothing_is_typed_without_a_field_or_past_the_limits() {
    let fixture = open_shop(PhoneOptions::default(), settings()).await;
    for text in ["hello".into(), "a\0b".into(), "x".repeat(20_001)] {
        let action = Action::InputText { text: Text::plain(text), into: None, clear: true };
        assert!(!fixture.device.act(&action).await.unwrap_err().is_lost());
    }
    assert!(fixture.phone.state().inputs.is_empty());
}

#[tokio::test]
async fn a_secret_is_typed_and_never_reported() {
    let secret = || Text::shown_as("hunter2!x9", "${secret:PASSWORD}");
    let fixture = open_shop(PhoneOptions::default(), settings()).await;
    fixture.phone.inject(
        "uiInput text",
        1,
        InjectedFault::Answer { output: "cannot type hunter2!x9".into(), status: 0 },
    );
    let refused = type_into(&fixture, "search", secret(), true).await.unwrap_err();
    fixture.phone.switch(|switches| switches.keyboard_holds_letters = true);
    let mangled = type_into(&fixture, "search", secret(), true).await.unwrap_err();
    fixture.phone.switch(|switches| switches.keyboard_holds_letters = false);

    fixture.act(Action::PressKey(events::Key::BACK)).await;
    fixture.tap("Account").await;
    fixture.tap("session").await;
    assert_eq!(
        type_into(&fixture, "password", secret(), true).await,
        Ok(ActionOutcome::Typed { confirmed: false })
    );
    assert_eq!(fixture.phone.field(Field::Password), "hunter2!x9");
    assert_eq!(fixture.screen().await.keyboard, Keyboard::Secure);

    let printed = format!("{refused} {mangled} {:?} {:?}", fixture.ops(), secret());
    assert!(
        printed.contains("${secret:PASSWORD}") && !printed.contains("hunter") && !printed.contains("2!"),
        "{printed}"
    );
}

#[tokio::test]
async fn the_word_help_is_typed_even_if_the_layout_shows_no_field() {
    let fixture = open_shop(PhoneOptions::default(), settings()).await;
    fixture.tap("search").await;
    fixture.phone.switch(|switches| switches.self_drawn_fields = true);
    fixture.act(Action::InputText { text: Text::plain("help"), into: None, clear: false }).await;
    assert_eq!(fixture.phone.field(Field::Search), "help");
}

#[tokio::test]
async fn a_page_keeps_its_tab_while_the_keyboard_hides_the_bar() {
    let fixture = open_shop(PhoneOptions::default(), settings()).await;
    let page = fixture.screen().await.page;
    assert_eq!(page.tab.as_deref(), Some("首页 Home"));
    type_into(&fixture, "search", Text::plain("watch"), false).await.unwrap();
    for _ in 0..2 {
        let screen = fixture.screen().await;
        assert_eq!((screen.keyboard, &screen.page), (Keyboard::Visible, &page));
    }

    // Another page that comes up with its keyboard does not inherit the tab.
    fixture.act(Action::PressKey(events::Key::BACK)).await;
    fixture.tap("Account").await;
    fixture.tap("session").await;
    let (x, y) = fixture.phone.locate("username").unwrap();
    fixture.act(Action::Tap(events::Point::new(x, y))).await;
    let screen = fixture.screen().await;
    assert_eq!((screen.keyboard, screen.page.tab), (Keyboard::Visible, None));
}
