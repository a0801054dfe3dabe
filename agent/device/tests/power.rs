//! Tests waking, unlocking, rotating and folding, and that closing restores the phone.

use std::time::Duration;

use device::{Device, DeviceError, DeviceSettings, Hdc, Pin, Size};
use events::{Action, Orientation};
use simulator::{CAMERA, FoldMode, PhoneOptions, SHOP, Simulator};

use crate::support::{Fixture, hdc_settings, settings, start};

async fn connect_to_sleeping_phone(phones_pin: Option<&str>, settings: DeviceSettings) -> Fixture {
    let simulator =
        Simulator::start([PhoneOptions { pin: phones_pin.map(Into::into), ..Default::default() }]).unwrap();
    simulator.phone(0).sleep();
    Fixture::on(Hdc::new(hdc_settings(&simulator)), simulator, settings).await
}

fn with_pin(pin: &str) -> DeviceSettings {
    DeviceSettings { pin: Some(Pin::new(pin)), ..settings() }
}

#[tokio::test]
async fn connecting_wakes_and_unlocks_without_reporting_the_pin() {
    for (pin, settings) in [(None, settings()), (Some("902817"), with_pin("902817"))] {
        let fixture = connect_to_sleeping_phone(pin, settings).await;
        let state = fixture.phone.state();
        assert!(state.awake && !state.locked);
        let ops: Vec<_> = fixture.ops().into_iter().map(|op| (op.op, op.args.as_str().to_owned())).collect();
        assert_eq!(ops, [("unlock".into(), "{}".into())]);
    }
}

#[tokio::test]
async fn a_wrong_pin_is_tried_once() {
    let fixture =
        connect_to_sleeping_phone(Some("902817"), DeviceSettings { auto_wake: false, ..with_pin("111222") })
            .await;
    assert!(!fixture.phone.state().awake);
    for _ in 0..2 {
        assert_eq!(fixture.device.act(&Action::Unlock).await, Err(DeviceError::PinRefused));
    }
    assert_eq!(fixture.phone.state().wrong_pins, 1);
}

#[tokio::test]
async fn without_a_pin_the_lock_screen_stays_and_is_shown() {
    let fixture = connect_to_sleeping_phone(Some("902817"), settings()).await;
    assert_eq!(fixture.device.act(&Action::Unlock).await, Err(DeviceError::Locked));
    let screen = fixture.screen().await;
    assert!(screen.locked && screen.text.contains("Locked: yes"));
    let labels: Vec<_> =
        screen.elements.elements.iter().flat_map(|element| element.text.split(" | ")).collect();
    assert!((0..10).all(|digit| labels.contains(&digit.to_string().as_str())), "{}", screen.text);
}

#[tokio::test]
async fn the_screen_is_kept_on_until_closing() {
    let fixture = Fixture::with(
        PhoneOptions::default(),
        DeviceSettings { keep_awake: Some(Duration::ZERO), ..settings() },
    )
    .await;
    assert!(fixture.phone.state().timeout_override.is_some());
    fixture.phone.sleep();
    let woken = async {
        while !fixture.phone.state().awake {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), woken).await.unwrap();
    fixture.device.close().await.unwrap();
    assert_eq!(fixture.phone.state().timeout_override, None);
}

#[tokio::test]
async fn a_posture_is_read_back_and_restored() {
    let fixture = Fixture::with(PhoneOptions { foldable: true, ..PhoneOptions::default() }, settings()).await;
    assert!(fixture.device.facts().foldable);
    fixture.act(start(SHOP)).await;
    assert!(fixture.screen().await.text.contains("Fold: folded"));
    fixture.act(Action::Rotate(Orientation::Landscape)).await;
    assert_eq!(fixture.screen().await.size, Size::new(1170, 540));
    fixture.act(Action::Fold { expanded: true }).await;
    assert_eq!(fixture.phone.state().fold, Some(FoldMode::Expanded));
    assert!(fixture.screen().await.text.contains("Fold: expanded"));
    fixture.act(start(CAMERA)).await;
    fixture.device.close().await.unwrap();
    fixture.phone.launch(SHOP);
    assert_eq!((fixture.phone.state().rotation, fixture.phone.state().fold), (0, Some(FoldMode::Folded)));
}

#[tokio::test]
async fn an_app_that_stays_upright_fails_the_rotation_and_leaves_the_next_app_upright() {
    let fixture = Fixture::new().await;
    fixture.act(start(CAMERA)).await;
    let error = fixture.device.act(&Action::Rotate(Orientation::Landscape)).await.unwrap_err();
    assert!(error.to_string().contains("does not allow it"), "{error}");
    fixture.act(start(SHOP)).await;
    assert_eq!(fixture.phone.state().rotation, 0);
}

#[cfg(unix)]
#[tokio::test]
async fn an_emulator_is_folded_by_its_program() {
    let folder = tempfile::tempdir().unwrap();
    let program = crate::support::fake_program(folder.path(), "echo Scenario simulation success.");
    let simulator = Simulator::start([PhoneOptions { foldable: true, ..PhoneOptions::default() }]).unwrap();
    let name = simulator::InjectedFault::Answer { output: "Mate X7\n".into(), status: 0 };
    simulator.phone(0).inject("ohos.qemu.hvd.name", 1, name);
    let settings = DeviceSettings { emulator_program: Some(program.clone()), ..settings() };
    let fixture = Fixture::on(Hdc::new(hdc_settings(&simulator)), simulator, settings).await;
    // The stand-in does not change the fold state. Reading the state back must detect that.
    assert!(fixture.device.act(&Action::Fold { expanded: true }).await.is_err());
    assert_eq!(
        std::fs::read_to_string(program.with_extension("args")).unwrap(),
        "-instance Mate X7 -foldedState open\n"
    );
}

#[cfg(unix)]
#[tokio::test]
async fn an_emulators_refusal_is_reported_although_its_program_exits_with_0() {
    let folder = tempfile::tempdir().unwrap();
    let program = crate::support::fake_program(folder.path(), "echo Failed to obtain the instance");
    let simulator = Simulator::with_phones(1).unwrap();
    simulator.phone(0).inject("ohos.qemu.hvd.name", 1, crate::support::answer("Mate X7\n"));
    let settings = DeviceSettings { emulator_program: Some(program), ..settings() };
    let fixture = Fixture::on(Hdc::new(hdc_settings(&simulator)), simulator, settings).await;
    let error = fixture.device.act(&Action::Rotate(Orientation::Landscape)).await.unwrap_err();
    assert!(error.to_string().ends_with("Failed to obtain the instance"), "{error}");
}
