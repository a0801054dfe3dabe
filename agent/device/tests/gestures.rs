//! Tests gestures and key presses, and how they are reported to the observer.

use device::{Device, DeviceError, DeviceSettings};
use events::{Action, Key, Point};
use serde_json::json;
use simulator::{InjectedFault, PhoneOptions, SHOP};

use crate::support::{Fixture, settings, shell_only, start};

#[tokio::test]
async fn each_gesture_reaches_the_phone_once_and_is_reported() {
    let (a, b) = (Point::new(200, 700), Point::new(300, 600));
    for settings in [settings(), shell_only()] {
        let fixture = Fixture::with(PhoneOptions::default(), settings).await;
        let line = |more: serde_json::Value| {
            let mut args = json!({"x1": 200, "y1": 700, "x2": 300, "y2": 600, "duration_ms": 300});
            args.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            args
        };
        let at = json!({"x": 200, "y": 700});
        for (action, op, args, input) in [
            (Action::Tap(a), "tap", at.clone(), "click 200 700"),
            (Action::Tap(Point::new(0, 9999)), "tap", json!({"x": 0, "y": 9999}), "click 1 1169"),
            (Action::DoubleTap(a), "double_tap", at.clone(), "doubleClick 200 700"),
            (Action::LongPress(a), "long_press", at.clone(), "longClick 200 700"),
            (
                Action::Swipe { from: a, to: b, duration_ms: 300, fast: false },
                "swipe",
                line(json!({"fast": false})),
                "swipe 200 700 300 600",
            ),
            (
                Action::Swipe { from: a, to: b, duration_ms: 300, fast: true },
                "swipe",
                line(json!({"fast": true})),
                "fling 200 700 300 600",
            ),
            (
                Action::Drag { from: a, to: b, duration_ms: 300 },
                "drag",
                line(json!({})),
                "drag 200 700 300 600",
            ),
            (
                Action::Pinch { centre: a, scale_percent: 300 },
                "pinch_zoom",
                json!({"x": 200, "y": 700, "scale_percent": 300}),
                "pinch 3.00",
            ),
            (
                Action::Pinch { centre: a, scale_percent: 80 },
                "pinch_zoom",
                json!({"x": 200, "y": 700, "scale_percent": 80}),
                "pinch 0.80",
            ),
            (Action::PressKey(Key::BACK), "press_key", json!({"keycode": 2}), "keys 2"),
        ] {
            let earlier = fixture.phone.state().inputs.len();
            fixture.act(action).await;
            assert_eq!(fixture.phone.state().inputs[earlier..], [input]);
            let reported = fixture.ops().pop().unwrap();
            assert_eq!((reported.op.as_str(), reported.args.to_value()), (op, args));
            assert!(reported.acts && reported.ok && reported.duration_ms.is_some());
        }
    }
}

#[tokio::test]
async fn key_names_become_numbers_and_an_unknown_one_is_refused() {
    let fixture = Fixture::new().await;
    for name in ["Recent Apps", "F5", "volume-up", "z", "7"] {
        fixture.act(Action::PressKey(name.parse().unwrap())).await;
    }
    assert_eq!(
        fixture.phone.state().inputs,
        ["keys 10011", "keys 2094", "keys 16", "keys 2042", "keys 2007"]
    );
    for name in ["F13", "", "search", "返回"] {
        assert!(name.parse::<Key>().unwrap_err().to_string().contains("recent_apps"));
    }
}

#[tokio::test]
async fn a_swipe_to_the_screens_edge_moves_the_list() {
    for settings in [settings(), shell_only(), DeviceSettings { stealth: true, ..settings() }] {
        let is_stealthy = settings.stealth;
        let fixture = Fixture::with(PhoneOptions::default(), settings).await;
        fixture.act(start(SHOP)).await;
        let before = fixture.screen().await.elements;
        fixture
            .act(Action::Swipe {
                from: Point::new(270, 900),
                to: Point::new(270, 0),
                duration_ms: 50,
                fast: false,
            })
            .await;
        let texts = |screen: &events::Elements| {
            screen
                .elements
                .iter()
                .filter(|element| element.index.is_some())
                .map(|element| element.text.clone())
                .collect::<Vec<_>>()
        };
        assert_ne!(texts(&fixture.screen().await.elements), texts(&before));
        assert_eq!(fixture.phone.state().socket_calls.iter().any(|call| call == "touchMove"), is_stealthy);
    }
}

#[tokio::test]
async fn any_answer_but_no_error_is_a_failure() {
    let fixture = Fixture::with(PhoneOptions::default(), shell_only()).await;
    fixture.phone.inject(
        "uiInput",
        1,
        InjectedFault::Answer { output: "Injection failed\n".into(), status: 0 },
    );
    let error = fixture.device.act(&Action::PressKey(Key::HOME)).await.unwrap_err();
    assert_eq!(
        (error.to_string().as_str(), error.is_lost()),
        ("`uitest uiInput keyEvent` failed: Injection failed", false)
    );
}

#[tokio::test]
async fn impossible_gestures_are_refused_before_sending() {
    let fixture = Fixture::new().await;
    let point = Point::new(100, 100);
    for action in [
        Action::Pinch { centre: point, scale_percent: 0 },
        Action::Swipe { from: point, to: point, duration_ms: 0, fast: false },
        Action::Fold { expanded: true },
    ] {
        assert!(matches!(fixture.device.act(&action).await, Err(DeviceError::Invalid(_))));
    }
    assert!(fixture.phone.state().inputs.is_empty());
}

#[tokio::test]
async fn a_swipe_without_a_duration_lifts_its_finger() {
    for settings in [settings(), shell_only()] {
        let fixture = Fixture::with(PhoneOptions::default(), settings).await;
        let (from, to) = (Point::new(200, 700), Point::new(200, 650));
        fixture.act(Action::Swipe { from, to, duration_ms: 0, fast: false }).await;
        let state = fixture.phone.state();
        assert_eq!((state.finger_down, state.inputs), (false, vec!["swipe 200 700 200 650".to_owned()]));
    }
}
