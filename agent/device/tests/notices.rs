//! Tests the detection of toasts, dialogs, crashes and freezes.

use std::time::Duration;

use device::{Device, Hdc, ModalKind};
use events::{Action, DeviceNotice, DeviceNoticeKind, Key};
use simulator::{SETTINGS, SHOP, Simulator};

use crate::support::{Fixture, hdc_settings, settings, start, wait_until};

async fn next_notices(fixture: &Fixture) -> Vec<DeviceNotice> {
    for _ in 0..1000 {
        let notices = fixture.device.take_notices().await.unwrap();
        if !notices.is_empty() {
            return notices;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("no notice came");
}

fn toast(text: &str) -> DeviceNotice {
    DeviceNotice { kind: DeviceNoticeKind::Toast, app: Some(SHOP.into()), text: Some(text.into()) }
}

#[tokio::test]
async fn a_toast_between_steps_is_caught_once_each_time_and_older_events_are_not() {
    let simulator = Simulator::with_phones(1).unwrap();
    let phone = simulator.phone(0);
    phone.launch(SETTINGS);
    phone.toast("old");
    phone.crash("jscrash");
    let fixture = Fixture::on(Hdc::new(hdc_settings(&simulator)), simulator, settings()).await;
    fixture.act(Action::PressKey(Key::HOME)).await;
    fixture.act(start(SHOP)).await;
    for _ in 0..2 {
        fixture.phone.toast("已加入 <cart>");
        assert_eq!(next_notices(&fixture).await, [toast("已加入 <cart>")]);
        assert_eq!(fixture.screen().await.modal, Some(ModalKind::Toast));
        assert_eq!(fixture.device.take_notices().await.unwrap(), []);
    }
}

#[tokio::test]
async fn a_dialog_is_announced_once_with_its_text() {
    let fixture = Fixture::new().await;
    fixture.act(start(SHOP)).await;
    fixture.tap("Headphones").await;
    fixture.tap("add").await;
    fixture.tap("open_cart").await;
    fixture.tap("empty_cart").await;
    let screen = fixture.screen().await;
    assert_eq!(screen.modal, Some(ModalKind::Dialog));
    assert!(!screen.elements.elements.iter().any(|element| element.id == "empty_cart"), "{}", screen.text);
    fixture.screen().await;
    let notices = fixture.device.take_notices().await.unwrap();
    let dialogs: Vec<_> = notices.iter().filter(|notice| notice.kind == DeviceNoticeKind::Dialog).collect();
    assert!(matches!(dialogs[..], [only] if only.text.as_ref().unwrap().contains("Cancel")), "{notices:?}");
}

#[tokio::test]
async fn crashes_and_freezes_come_with_their_reports() {
    let fixture = Fixture::new().await;
    assert_eq!(fixture.device.fault_log(SHOP).await.unwrap(), None);
    for (fault, kind) in [("jscrash", "crash"), ("appfreeze", "freeze")] {
        fixture.act(start(SHOP)).await;
        fixture.phone.crash(fault);
        let notices = fixture.device.take_notices().await.unwrap();
        assert!(
            matches!(&notices[..], [only] if only.kind.as_str() == kind && only.app.as_deref() == Some(SHOP) && only.text.is_some()),
            "{notices:?}"
        );
    }
    assert!(fixture.device.fault_log(SHOP).await.unwrap().unwrap().contains(SHOP));
    assert_eq!(fixture.device.recent_log(2).await.unwrap().len(), 2);
}

#[tokio::test]
async fn the_log_stream_replaces_its_shell_and_ends_with_the_connection() {
    let fixture = Fixture::new().await;
    let stream =
        |state: simulator::Snapshot| state.shell_lines.into_iter().find(|line| line.contains("hilog -T"));
    wait_until(&fixture.phone, |state| stream(state).is_some()).await;
    // The phone signals only the shell. Without `exec`, an unpatched mksh would leave `hilog` running.
    let line = stream(fixture.phone.state()).unwrap();
    assert!(line.starts_with("exec hilog"), "{line}");
    fixture.device.close().await.unwrap();
    wait_until(&fixture.phone, |state| state.running_shells == 0).await;
}
