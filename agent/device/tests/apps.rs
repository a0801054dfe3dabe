//! Tests starting, stopping and listing apps, and recording the screen.

use device::{ActionOutcome, Device, DeviceError};
use events::Action;
use simulator::{CAMERA, LAUNCHER, SETTINGS, SHOP};

use crate::support::{AGENT, Fixture, answer, settings, start};

#[tokio::test]
async fn an_app_starts_at_its_home_ability_whatever_that_is_called() {
    let fixture = Fixture::new().await;
    for package in [CAMERA, SETTINGS, SHOP] {
        assert_eq!(
            fixture.device.act(&start(package)).await,
            Ok(ActionOutcome::Opened { app: Some(package.into()) })
        );
    }
    let screen = fixture.screen().await;
    assert!(!screen.text.contains("Background apps"), "{}", screen.text);
    fixture.act(Action::PressKey(events::Key::HOME)).await;
    let home = fixture.screen().await.text;
    assert!(home.contains(&format!("Background apps: {SHOP}, {SETTINGS}, {CAMERA}\n")), "{home}");
    fixture.act(Action::StopApp { package: SHOP.into() }).await;
    fixture.act(Action::ClearAppData { package: SHOP.into() }).await;
    assert_ne!(fixture.phone.state().app, SHOP);
}

#[tokio::test]
async fn a_start_that_fails_is_reported() {
    let fixture = Fixture::new().await;
    let package = || "com.example.absent".to_owned();
    for action in [
        start(&package()),
        Action::StopApp { package: package() },
        Action::ClearAppData { package: package() },
    ] {
        assert_eq!(fixture.device.act(&action).await, Err(DeviceError::NotInstalled(package())));
    }
    assert!(matches!(fixture.device.act(&start("x; reboot")).await, Err(DeviceError::Invalid(_))));
    let wrong_ability = Action::StartApp { package: CAMERA.into(), ability: Some("EntryAbility".into()) };
    assert!(fixture.device.act(&wrong_ability).await.unwrap_err().to_string().contains("10104001"));

    fixture.phone.inject("aa start", 1, answer("start ability successfully.\n"));
    assert!(
        fixture
            .device
            .act(&start(SHOP))
            .await
            .unwrap_err()
            .to_string()
            .contains(&format!("{LAUNCHER} is in front"))
    );
    fixture.phone.sleep();
    assert_eq!(fixture.device.act(&start(SHOP)).await, Err(DeviceError::Locked));
}

#[tokio::test]
async fn the_catalogue_has_display_names_even_from_an_older_phone() {
    let fixture = Fixture::new().await;
    let mut apps = fixture.device.apps().await.unwrap();
    assert!(apps.iter().any(|app| app.package == SHOP && app.name.is_some()), "{apps:?}");
    fixture.phone.inject("bm dump -a -l", 1, answer("error: unknown option.\n"));
    apps.sort_by(|a, b| a.package.cmp(&b.package));
    assert_eq!(fixture.device.apps().await.unwrap(), apps);
    assert_eq!(fixture.device.app_version(SHOP).await.unwrap().unwrap(), "1.4.0");
}

#[tokio::test]
async fn a_recording_is_fetched_and_never_left_on_the_phone() {
    let fixture = Fixture::new().await;
    fixture.device.start_recording().await.unwrap();
    assert!(fixture.device.start_recording().await.is_err() && fixture.phone.state().recording);
    assert_eq!(&fixture.device.stop_recording().await.unwrap()[4..8], b"ftyp");
    assert!(fixture.device.stop_recording().await.is_err());
    fixture.device.start_recording().await.unwrap();
    fixture.device.close().await.unwrap();
    let state = fixture.phone.state();
    assert_eq!(
        (state.recording, state.gallery, fixture.phone.files()),
        (false, vec![], vec![AGENT.to_owned()])
    );
}

#[tokio::test]
async fn a_recorder_that_ignores_its_toggle_is_stopped_by_force() {
    let fixture = Fixture::new().await;
    fixture.device.start_recording().await.unwrap();
    fixture.phone.inject("aa start", 1, answer("start ability successfully.\n"));
    assert!(fixture.device.stop_recording().await.unwrap_err().to_string().contains("did not reach"));
    assert!(!fixture.phone.state().recording);
}

#[tokio::test]
async fn a_recording_starts_only_after_an_earlier_recorder_has_ended() {
    let simulator = simulator::Simulator::with_phones(1).unwrap();
    let hdc = device::Hdc::new(crate::support::hdc_settings(&simulator));
    let earlier = device::HarmonyDevice::connect(&hdc, "SIM0001", settings(), None).await.unwrap();
    earlier.start_recording().await.unwrap();
    let fixture = Fixture::on(hdc, simulator, settings()).await;
    fixture.device.start_recording().await.unwrap();
    assert!(fixture.phone.state().recording);
}

#[tokio::test]
async fn a_video_without_an_index_is_refused_and_stays_in_the_gallery() {
    let fixture = Fixture::new().await;
    fixture.device.start_recording().await.unwrap();
    fixture.phone.inject("cat /data/local/tmp/harmonyrun_", usize::MAX, answer("....ftypisom....mdat"));
    assert!(fixture.device.stop_recording().await.unwrap_err().to_string().contains("has not finished"));
    assert_eq!(fixture.phone.state().gallery.len(), 1);
}
