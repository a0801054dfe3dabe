//! Tests the uitest socket: its library, its port forward, and the fallback to the shell.

use std::path::Path;
use std::sync::Arc;

use device::{Device, DeviceSettings, HarmonyDevice, Hdc};
use events::{Action, Point};
use simulator::{DumpFault, PhoneOptions, Simulator, agent_library};

use crate::support::{AGENT, Fixture, hdc_settings, hdc_with_short_timeout, settings};

fn with_agent(version: Option<&str>) -> PhoneOptions {
    PhoneOptions { agent: version.map(Into::into), ..PhoneOptions::default() }
}

/// Creates a Python environment with several versions of `agent.so`, and returns settings that search it.
fn python_with_agents(prefix: &Path) -> DeviceSettings {
    let folder = prefix.join("lib/python3.12/site-packages/devicetest/res/prototype/native");
    std::fs::create_dir_all(&folder).unwrap();
    for (version, ending) in [("1.1.3", ".so"), ("1.1.10", ".so"), ("1.2.2", ".so"), ("1.1.9", ".x86_64_so")]
    {
        std::fs::write(folder.join(format!("uitest_agent_v{version}{ending}")), agent_library(version))
            .unwrap();
    }
    let mut settings = settings();
    settings.uitest.python_prefixes = vec![prefix.join("elsewhere"), prefix.to_owned()];
    settings
}

#[tokio::test]
async fn the_socket_is_used_and_nothing_is_left_behind() {
    let fixture = Fixture::new().await;
    fixture.tap("Settings").await;
    assert_eq!((fixture.last_transport().as_str(), fixture.phone.state().forwards.len()), ("socket", 1));
    fixture.device.snapshot(true, Default::default()).await.unwrap();
    fixture.device.close().await.unwrap();
    fixture.device.close().await.unwrap();
    assert_eq!((fixture.phone.state().forwards.len(), fixture.phone.files()), (0, vec![AGENT.to_owned()]));
}

#[tokio::test]
async fn the_right_library_is_sent_when_the_phone_has_none_or_one_for_another_uitest() {
    let prefix = tempfile::Builder::new().prefix("我的 env[1]").tempdir().unwrap();
    for (uitest, installed, sent) in [
        ("6.0.2.3", None, "1.2.2"),
        ("6.0.2.3", Some("1.1.3"), "1.2.2"),
        ("5.1.2.0", None, "1.1.10"),
        ("5.1.2.0", Some("1.2.2"), "1.1.10"),
        ("5.0.0.1", None, "1.1.3"),
    ] {
        let phone = PhoneOptions { uitest_version: uitest.into(), ..with_agent(installed) };
        let fixture = Fixture::with(phone, python_with_agents(prefix.path())).await;
        fixture.act(Action::Tap(Point::new(5, 600))).await;
        assert_eq!(
            (fixture.last_transport().as_str(), fixture.phone.file(AGENT)),
            ("socket", Some(agent_library(sent)))
        );
    }
}

#[tokio::test]
async fn a_configured_file_is_sent() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, agent_library("1.2.7")).unwrap();
    let mut settings = settings();
    settings.uitest.agent_path = Some(file.path().into());
    let fixture = Fixture::with(with_agent(None), settings).await;
    assert_eq!(fixture.phone.file(AGENT), Some(agent_library("1.2.7")));
}

#[tokio::test]
async fn a_working_agent_is_left_alone_even_if_older() {
    let simulator = Simulator::start([with_agent(Some("1.1.10"))]).unwrap();
    let hdc = Hdc::new(hdc_settings(&simulator));
    let _other_tool = HarmonyDevice::connect(&hdc, "SIM0001", settings(), None).await.unwrap();
    let prefix = tempfile::tempdir().unwrap();
    let fixture = Fixture::on(hdc, simulator, python_with_agents(prefix.path())).await;
    fixture.act(Action::Tap(Point::new(5, 600))).await;
    assert_eq!(fixture.last_transport(), "socket");
    assert_eq!(
        (fixture.phone.file(AGENT), fixture.phone.state().daemon_starts),
        (Some(agent_library("1.1.10")), 1)
    );
}

#[tokio::test]
async fn without_a_daemon_the_run_goes_on_through_the_shell_and_says_so_once() {
    for phone in [PhoneOptions { emulator: true, ..with_agent(Some("1.1.9")) }, with_agent(None)] {
        let log = tempfile::NamedTempFile::new().unwrap();
        let writer = Arc::new(log.reopen().unwrap());
        // With only one subscriber alive, another test's thread could switch the message off for all.
        let _second = tracing::Dispatch::new(tracing_subscriber::registry());
        let _listening =
            tracing::subscriber::set_default(tracing_subscriber::fmt().with_writer(writer).finish());
        let simulator = Simulator::start([phone]).unwrap();
        let fixture =
            Fixture::on(hdc_with_short_timeout(hdc_settings(&simulator)), simulator, settings()).await;
        fixture.screen().await;
        let tried = fixture.phone.state();
        fixture.tap("Settings").await;
        assert_eq!(fixture.screen().await.app.unwrap(), simulator::SETTINGS);
        assert!(fixture.ops().iter().all(|op| op.transport.as_deref() == Some("shell")));
        let state = fixture.phone.state();
        assert_eq!(
            (state.daemon_starts, state.socket_calls, state.forwards),
            (tried.daemon_starts, tried.socket_calls, vec![])
        );
        assert_eq!(std::fs::read_to_string(&log).unwrap().matches("through the shell").count(), 1);
    }
}

#[tokio::test]
async fn a_daemon_that_dies_later_is_restarted_three_times_and_no_read_fails() {
    let fixture = Fixture::new().await;
    for transport in ["socket", "socket", "socket", "shell"] {
        fixture.phone.kill_daemon();
        fixture.act(Action::Tap(fixture.find("Settings").await)).await;
        assert_eq!(
            (fixture.last_transport().as_str(), fixture.phone.state().app),
            (transport, simulator::SETTINGS)
        );
    }
}

#[tokio::test]
async fn a_hung_daemon_is_replaced_and_other_uitest_processes_keep_running() {
    let others =
        ["uitest start-daemon singleness --extension-name mirror.so", "uitest start-daemon com.a@1@2"];
    let simulator = Simulator::with_phones(1).unwrap();
    let (hdc, phone) = (hdc_with_short_timeout(hdc_settings(&simulator)), simulator.phone(0).clone());
    others.iter().for_each(|command| phone.start_process(command));
    HarmonyDevice::connect(&hdc, "SIM0001", settings(), None).await.unwrap().close().await.unwrap();
    phone.hang_daemon();
    let fixture = Fixture::on(hdc, simulator, settings()).await;
    assert_eq!(phone.state().daemon_starts, 2);
    phone.hang_daemon();
    fixture.tap("Settings").await;
    assert_eq!((fixture.last_transport().as_str(), phone.state().daemon_starts), ("socket", 3));
    assert_eq!(phone.state().other_processes, others);
}

#[tokio::test]
async fn an_agent_for_another_processor_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let mut for_x86 = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x03\0\x3e\0".to_vec();
    for_x86.extend(agent_library("1.2.2"));
    let mut wrong = settings();
    std::fs::write(wrong.uitest.agent_path.insert(folder.path().join("x86.so")), &for_x86).unwrap();
    let simulator = Simulator::start([with_agent(None)]).unwrap();
    let hdc = hdc_with_short_timeout(hdc_settings(&simulator));
    HarmonyDevice::connect(&hdc, "SIM0001", wrong, None).await.unwrap().close().await.unwrap();
    assert_eq!(simulator.phone(0).file(AGENT), Some(for_x86));
    let fixture = Fixture::on(hdc, simulator, python_with_agents(folder.path())).await;
    assert!(fixture.phone.state().daemon_running);
    assert_eq!(fixture.phone.file(AGENT), Some(agent_library("1.2.2")));
}

#[tokio::test]
async fn an_agent_is_found_under_pyenv_and_in_a_users_own_packages() {
    for packages in [
        ".pyenv/versions/3.12.4/lib/python3.12/site-packages",
        "Roaming/Python/Python312/site-packages",
        "Library/Python/3.12/lib/python/site-packages",
    ] {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join(packages).join("devicetest/res/prototype/native");
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("uitest_agent_v1.2.2.so"), agent_library("1.2.2")).unwrap();
        let variables = |name: &str| match name {
            "HOME" => Some(home.path().display().to_string()),
            "APPDATA" => Some(home.path().join("Roaming").display().to_string()),
            _ => None,
        };
        let uitest = DeviceSettings::from_variables("SIM0001", None, &variables).unwrap().uitest;
        let fixture = Fixture::with(with_agent(None), DeviceSettings { uitest, ..settings() }).await;
        assert!(fixture.phone.state().daemon_running, "{packages}");
    }
}

#[tokio::test]
async fn a_stuck_capture_restarts_the_daemon() {
    let fixture = Fixture::new().await;
    fixture.phone.switch(|switches| switches.dump_fault = Some(DumpFault::AlreadyRunning));
    fixture.tap("Settings").await;
    assert_eq!((fixture.last_transport().as_str(), fixture.phone.state().daemon_starts), ("socket", 2));
}

#[tokio::test]
async fn a_call_that_was_abandoned_does_not_break_the_next() {
    let fixture = Fixture::new().await;
    fixture.phone.inject("captureLayout", 1, simulator::InjectedFault::Hang);
    assert!(tokio::time::timeout(std::time::Duration::from_millis(200), fixture.screen()).await.is_err());
    fixture.tap("Settings").await;
    assert_eq!(fixture.last_transport(), "socket");
}

/// The near end of the tunnel is a second loopback address, which macOS does not have.
#[cfg(not(target_os = "macos"))]
mod tunnel {
    use std::sync::atomic::{AtomicU64, Ordering};

    use device::HdcSettings;
    use tokio::net::{TcpListener, TcpStream};

    use super::*;

    const NEAR: &str = "127.0.0.2";

    /// Passes connections to the same port of 127.0.0.1, as `ssh -L` would, and counts them.
    async fn relay(port: u16) -> Arc<AtomicU64> {
        let listener = TcpListener::bind((NEAR, port)).await.unwrap();
        let count = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&count);
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                counter.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(async move {
                    let mut far = TcpStream::connect(("127.0.0.1", port)).await?;
                    tokio::io::copy_bidirectional(&mut near, &mut far).await
                });
            }
        });
        count
    }

    #[tokio::test]
    async fn the_socket_works_through_a_relay_and_a_stale_forward_is_replaced() {
        let simulator = Simulator::with_phones(2).unwrap();
        let hdc = Hdc::new(HdcSettings::at(NEAR, simulator.hdc_address().port()));
        let port = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap().port();
        relay(simulator.hdc_address().port()).await;
        let relayed = relay(port).await;
        let mut settings = settings();
        settings.uitest.local_port = Some(port);

        let killed_run = HarmonyDevice::connect(&hdc, "SIM0001", settings.clone(), None).await.unwrap();
        drop(killed_run);
        let before = relayed.load(Ordering::Relaxed);
        let fixture = Fixture::on(hdc.clone(), simulator, settings.clone()).await;
        HarmonyDevice::connect(&hdc, "SIM0002", settings, None).await.unwrap().close().await.unwrap();
        fixture.tap("Settings").await;
        assert_eq!(
            (fixture.last_transport().as_str(), fixture.phone.state().app),
            ("socket", simulator::SETTINGS)
        );
        assert!(relayed.load(Ordering::Relaxed) > before);
        assert_eq!(fixture.phone.state().forwards, [format!("tcp:{port} localabstract:uitest_socket")]);
        fixture.device.close().await.unwrap();
        assert!(fixture.phone.state().forwards.is_empty());
    }
}
