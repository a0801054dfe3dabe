//! Apps, links and recordings.

use device::{Action, Device, DeviceError, Outcome};
use simulator::{CAMERA, Fault, LAUNCHER, SETTINGS, SHOP};

use crate::support::{Rig, start};

fn answer(output: &str) -> Fault {
    Fault::Answer { output: output.into(), status: 0 }
}

#[tokio::test]
async fn an_app_starts_at_its_home_ability_whatever_that_is_called() {
    let rig = Rig::new().await;
    for package in [CAMERA, SETTINGS, SHOP] {
        assert_eq!(rig.device.act(&start(package)).await, Ok(Outcome::Opened { app: Some(package.into()) }));
    }
    let screen = rig.screen().await;
    assert!(screen.text.contains(&format!("Background apps: {SETTINGS}, {CAMERA}\n")), "{}", screen.text);
    rig.act(Action::StopApp { package: SHOP.into() }).await;
    rig.act(Action::ClearAppData { package: SHOP.into() }).await;
    assert_ne!(rig.phone.state().app, SHOP);
}

#[tokio::test]
async fn a_start_that_fails_is_reported() {
    let rig = Rig::new().await;
    let package = || "com.example.absent".to_owned();
    for action in [
        start(&package()),
        Action::StopApp { package: package() },
        Action::ClearAppData { package: package() },
    ] {
        assert_eq!(rig.device.act(&action).await, Err(DeviceError::NotInstalled(package())));
    }
    assert!(matches!(rig.device.act(&start("x; reboot")).await, Err(DeviceError::Invalid(_))));
    let wrong_ability = Action::StartApp { package: CAMERA.into(), ability: Some("EntryAbility".into()) };
    assert!(rig.device.act(&wrong_ability).await.unwrap_err().to_string().contains("10104001"));

    rig.phone.inject("aa start", 1, answer("start ability successfully.\n"));
    assert!(
        rig.device
            .act(&start(SHOP))
            .await
            .unwrap_err()
            .to_string()
            .contains(&format!("{LAUNCHER} is in front"))
    );
    rig.phone.sleep();
    assert_eq!(rig.device.act(&start(SHOP)).await, Err(DeviceError::Locked));
}

#[tokio::test]
async fn a_link_that_only_brings_up_a_chooser_has_failed() {
    for front in [LAUNCHER, SHOP] {
        let rig = Rig::new().await;
        rig.phone.launch(front);
        let error = rig.device.act(&Action::OpenUri { uri: "tel:10086".into() }).await.unwrap_err();
        assert!(error.to_string().contains("no app opened"), "{error}");
    }
}

#[tokio::test]
async fn the_catalogue_has_display_names_even_from_an_older_phone() {
    let rig = Rig::new().await;
    let mut apps = rig.device.apps().await.unwrap();
    assert!(apps.iter().any(|app| app.package == SHOP && app.name.is_some()), "{apps:?}");
    rig.phone.inject("bm dump -a -l", 1, answer("error: unknown option.\n"));
    apps.sort_by(|a, b| a.package.cmp(&b.package));
    assert_eq!(rig.device.apps().await.unwrap(), apps);
    assert_eq!(rig.device.app_version(SHOP).await.unwrap().unwrap(), "1.4.0");
}

#[tokio::test]
async fn a_recording_is_fetched_and_never_left_on_the_phone() {
    let rig = Rig::new().await;
    let files = rig.phone.files();
    rig.device.start_recording().await.unwrap();
    assert!(rig.device.start_recording().await.is_err() && rig.phone.state().recording);
    assert_eq!(&rig.device.stop_recording().await.unwrap()[4..8], b"ftyp");
    assert!(rig.device.stop_recording().await.is_err());
    rig.device.start_recording().await.unwrap();
    rig.device.close().await.unwrap();
    let state = rig.phone.state();
    assert_eq!((state.recording, state.gallery, rig.phone.files()), (false, vec![], files));
}

#[cfg(unix)]
#[tokio::test]
async fn an_install_needs_its_line_of_success() {
    use crate::support::{server_of, settings, stand_in_program};

    for (said, works) in [
        ("[Info]App install path:x msg:install bundle successfully.", true),
        ("msg:error: no signature file.", false),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let program = stand_in_program(folder.path(), &format!("echo '{said}'; echo 'AppMod finish'"));
        let path = folder.path().join("商城 1.hap");
        std::fs::write(&path, "").unwrap();
        let simulator = simulator::Simulator::with_phones(1).unwrap();
        let hdc =
            device::Hdc::new(device::HdcSettings { program: Some(program.clone()), ..server_of(&simulator) });
        let rig = Rig::on(hdc.clone(), simulator, settings()).await;
        let result = rig.device.act(&Action::InstallApp { path: path.clone() }).await;
        assert_eq!(
            result.map(drop).map_err(|error| error.to_string()),
            if works { Ok(()) } else { Err(format!("installing failed: {said}")) }
        );
        let args = std::fs::read_to_string(program.with_extension("args")).unwrap();
        assert_eq!(args, format!("-s {} -t SIM0001 install -r {}\n", hdc.address(), path.display()));
    }
}
