//! Tests installing an app, with and without the hdc program.

use std::path::Path;
use std::time::Duration;

use device::{Device, DeviceError};
use events::Action;
use simulator::{InjectedFault, SHOP, Simulator};

use crate::support::{Fixture, hdc_settings, hdc_with_short_timeout, settings};

async fn install(fixture: &Fixture, path: &Path) -> String {
    fixture.act(Action::InstallApp { path: path.into() }).await;
    assert!(!fixture.phone.files().iter().any(|file| file.contains("install")));
    fixture.device.app_version(SHOP).await.unwrap().unwrap()
}

fn lines_with(fixture: &Fixture, words: &str) -> usize {
    fixture.phone.state().shell_lines.iter().filter(|line| line.contains(words)).count()
}

#[tokio::test]
async fn a_package_keeps_its_extension_and_may_take_longer_than_a_command() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("library.hsp");
    std::fs::write(&path, "version=1.5.0").unwrap();
    let simulator = Simulator::with_phones(1).unwrap();
    let fixture = Fixture::on(hdc_with_short_timeout(hdc_settings(&simulator)), simulator, settings()).await;
    fixture.phone.inject("file send", 1, InjectedFault::Delay(Duration::from_secs(2)));
    assert_eq!(install(&fixture, &path).await, "1.5.0");
    assert_eq!(lines_with(&fixture, "bm install -p '/data/local/tmp/harmonyrun-install.hsp'"), 1);
}

#[tokio::test]
async fn a_folder_of_modules_is_installed_in_one_operation() {
    let (fixture, folder) = (Fixture::new().await, tempfile::tempdir().unwrap());
    let empty = fixture.device.act(&Action::InstallApp { path: folder.path().into() }).await;
    assert!(matches!(empty, Err(DeviceError::Invalid(_))));
    for name in ["entry 1.hap", "shared.hsp", "notes.txt"] {
        std::fs::write(folder.path().join(name), "version=2.0.0").unwrap();
    }
    assert_eq!(install(&fixture, folder.path()).await, "2.0.0");
    assert_eq!(lines_with(&fixture, "bm install"), 1);
}

#[cfg(unix)]
#[tokio::test]
async fn bm_installs_if_the_server_does_not_know_the_programs_command() {
    let folder = tempfile::tempdir().unwrap();
    let program = Some(crate::support::fake_program(folder.path(), "echo '[Fail]Unknown command...'"));
    let path = folder.path().join("shop.hap");
    std::fs::write(&path, "version=1.5.0").unwrap();
    let simulator = Simulator::with_phones(1).unwrap();
    let hdc = device::Hdc::new(device::HdcSettings { program, ..hdc_settings(&simulator) });
    assert_eq!(install(&Fixture::on(hdc, simulator, settings()).await, &path).await, "1.5.0");
}

#[cfg(unix)]
#[tokio::test]
async fn an_install_fails_unless_the_program_prints_success() {
    use crate::support::fake_program;

    for (printed, works) in [
        ("[Info]App install path:x msg:install bundle successfully.", true),
        ("msg:error: no signature file.", false),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let program = fake_program(folder.path(), &format!("echo '{printed}'; echo 'AppMod finish'"));
        let path = folder.path().join("商城 1.hap");
        std::fs::write(&path, "").unwrap();
        let simulator = Simulator::with_phones(1).unwrap();
        let hdc = device::Hdc::new(device::HdcSettings {
            program: Some(program.clone()),
            ..hdc_settings(&simulator)
        });
        let fixture = Fixture::on(hdc.clone(), simulator, settings()).await;
        let result = fixture.device.act(&Action::InstallApp { path: path.clone() }).await;
        assert_eq!(
            result.map(drop).map_err(|error| error.to_string()),
            if works { Ok(()) } else { Err(format!("installing failed: {printed}")) }
        );
        let args = std::fs::read_to_string(program.with_extension("args")).unwrap();
        assert_eq!(args, format!("-s {} -t SIM0001 install -r {}\n", hdc.address(), path.display()));
    }
}
