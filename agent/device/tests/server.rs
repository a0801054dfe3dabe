//! Tests finding phones, and handling servers and phones that are missing, hang or disconnect.

use device::{
    ConnectionError, ConnectionState, Device, DeviceError, DeviceSettings, Hdc, HdcSettings, PerceptionMode,
    Size, VariableError,
};
use events::{Action, Point};
use simulator::{InjectedFault, LinkState, PhoneOptions, Simulator};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket};

use crate::support::{
    Fixture, answer, capture, hdc_settings, hdc_with_short_timeout, options, settings, shell_only, wait_until,
};

const TAP: Action = Action::Tap(Point::new(5, 600));

fn simulator_with_link(link: LinkState) -> Simulator {
    Simulator::start([PhoneOptions { link, ..PhoneOptions::default() }]).unwrap()
}

/// Reserves a port that refuses connections, and returns settings that point to it.
pub fn closed_port() -> (TcpSocket, HdcSettings) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let settings = HdcSettings::at("127.0.0.1", socket.local_addr().unwrap().port());
    (socket, settings)
}

#[tokio::test]
async fn an_empty_list_is_no_phone() {
    let simulator = Simulator::with_phones(0).unwrap();
    let hdc = Hdc::new(hdc_settings(&simulator));
    assert_eq!(hdc.list_devices().await.unwrap(), []);
    assert_eq!(hdc.choose(None).await, Err(ConnectionError::NoPhone.into()));
    assert_eq!(hdc.choose(Some("ABC")).await, Err(ConnectionError::UnknownPhone("ABC".into()).into()));
}

#[tokio::test]
async fn the_first_ready_phone_is_chosen() {
    let simulator = Simulator::with_phones(2).unwrap();
    simulator.phone(0).set_link(LinkState::Unauthorized);
    let hdc = Hdc::new(hdc_settings(&simulator));
    let states: Vec<_> = hdc.list_devices().await.unwrap().iter().map(|target| target.state).collect();
    assert_eq!(states, [ConnectionState::Unauthorized, ConnectionState::Connected]);
    assert_eq!(hdc.choose(None).await.unwrap(), "SIM0002");
}

#[tokio::test]
async fn an_unauthorized_or_offline_phone_is_named_with_its_remedy() {
    let serial = || "SIM0001".to_owned();
    for (link, lost, remedy) in [
        (LinkState::Unauthorized, ConnectionError::Unauthorized(serial()), "accept the USB debugging prompt"),
        (LinkState::Refused, ConnectionError::Unauthorized(serial()), "accept the USB debugging prompt"),
        (LinkState::Offline, ConnectionError::Offline(serial()), "Plug it in"),
    ] {
        let simulator = simulator_with_link(link);
        let hdc = Hdc::new(hdc_settings(&simulator));
        assert_eq!(hdc.choose(None).await, Err(lost.clone().into()));
        let error = device::HarmonyDevice::connect(&hdc, "SIM0001", settings(), None).await.err().unwrap();
        assert_eq!(error, lost.into());
        assert!(error.to_string().contains(remedy), "{error}");
    }
}

#[tokio::test]
async fn a_link_that_is_being_set_up_is_waited_for() {
    let fixture = Fixture::with(PhoneOptions::default(), shell_only()).await;
    fixture.phone.set_link(LinkState::Establishing);
    let connect = async {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        fixture.phone.set_link(LinkState::Connected);
    };
    tokio::join!(fixture.act(TAP), connect);
    assert_eq!(fixture.phone.state().inputs, ["click 5 600"]);
}

#[tokio::test]
async fn a_network_phone_is_connected_and_disconnected() {
    let address = "127.0.0.1:5555";
    let phone = PhoneOptions { serial: address.into(), link: LinkState::Unlisted, ..PhoneOptions::default() };
    let simulator = Simulator::start([phone]).unwrap();
    let hdc = Hdc::new(hdc_settings(&simulator));
    assert_eq!(hdc.choose(Some("localhost:5555")).await.unwrap(), address);
    hdc.connect(address).await.unwrap();
    hdc.disconnect(address).await.unwrap();
    assert!(hdc.choose(None).await.is_err());
    assert!(matches!(
        hdc.connect("127.0.0.1:5556").await,
        Err(DeviceError::Lost(ConnectionError::Unreachable { .. }))
    ));
    assert_eq!(hdc.disconnect("127.0.0.1:5556").await, Ok(()));
    assert!(matches!(hdc.connect("127.0.0.1:5555 -remove").await, Err(DeviceError::Invalid(_))));
}

#[tokio::test]
async fn a_missing_a_silent_and_a_foreign_server_are_told_apart() {
    let (_port, closed) = closed_port();
    assert!(matches!(
        Hdc::new(closed.clone()).list_devices().await,
        Err(DeviceError::Lost(ConnectionError::NoServer { .. }))
    ));
    let unstartable = Hdc::new(HdcSettings { start_server: true, ..closed });
    assert!(matches!(
        unstartable.list_devices().await,
        Err(DeviceError::Lost(ConnectionError::NoProgram { .. }))
    ));

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let hdc = hdc_with_short_timeout(HdcSettings::at("127.0.0.1", listener.local_addr().unwrap().port()));
    let speak_http =
        async { listener.accept().await.unwrap().0.write_all(b"HTTP/1.1 400 Bad Request\r\n").await };
    assert!(matches!(
        tokio::join!(hdc.list_devices(), speak_http).0,
        Err(DeviceError::Lost(ConnectionError::NotHdc { .. }))
    ));
    assert!(matches!(hdc.list_devices().await, Err(DeviceError::Lost(ConnectionError::NoServer { .. }))));
}

#[cfg(unix)]
#[tokio::test]
async fn the_program_is_asked_to_start_a_missing_server_at_our_address() {
    let folder = tempfile::tempdir().unwrap();
    let program = crate::support::fake_program(folder.path(), "");
    let (_port, closed) = closed_port();
    let hdc =
        hdc_with_short_timeout(HdcSettings { start_server: true, program: Some(program.clone()), ..closed });
    assert!(hdc.list_devices().await.unwrap_err().is_lost());
    let args = std::fs::read_to_string(program.with_extension("args")).unwrap();
    assert_eq!(args, format!("-s {} start\n", hdc.address()));
}

#[tokio::test]
async fn a_cable_pulled_in_mid_step_loses_the_phone_by_either_route() {
    for settings in [settings(), shell_only()] {
        let fixture = Fixture::with(PhoneOptions::default(), settings).await;
        fixture.phone.inject("click", 1, InjectedFault::Unplug);
        assert_eq!(fixture.device.act(&TAP).await, Err(ConnectionError::Offline("SIM0001".into()).into()));
        assert!(capture(&fixture.device, &options(PerceptionMode::Both)).await.unwrap_err().is_lost());
        assert!(fixture.ops().iter().all(|op| !op.ok && op.error.is_some()));
        assert!(fixture.device.close().await.unwrap_err().is_lost());
    }
}

#[tokio::test]
async fn an_action_that_hangs_or_is_cut_off_is_not_sent_again() {
    for (settings, fault) in [
        (settings(), InjectedFault::Hang),
        (settings(), InjectedFault::Cut),
        (shell_only(), InjectedFault::Hang),
        (shell_only(), InjectedFault::Cut),
    ] {
        let simulator = simulator_with_link(LinkState::Connected);
        let fixture =
            Fixture::on(hdc_with_short_timeout(hdc_settings(&simulator)), simulator, settings).await;
        fixture.phone.inject("click", 1, fault);
        assert!(matches!(fixture.device.act(&TAP).await, Err(DeviceError::Unanswered { .. })));
        assert_eq!(fixture.phone.state().inputs, [""; 0]);
        fixture.act(TAP).await;
        assert_eq!(fixture.phone.state().inputs, ["click 5 600"]);
    }
}

#[tokio::test]
async fn a_phone_that_answers_nothing_is_lost() {
    let simulator = simulator_with_link(LinkState::Connected);
    let fixture =
        Fixture::on(hdc_with_short_timeout(hdc_settings(&simulator)), simulator, shell_only()).await;
    fixture.phone.inject("", usize::MAX, InjectedFault::Hang);
    assert!(matches!(
        fixture.device.act(&TAP).await,
        Err(DeviceError::Lost(ConnectionError::Unresponsive { .. }))
    ));
}

#[tokio::test]
async fn facts_are_read_from_new_and_old_phones() {
    for version in ["6.0.2.3", "5.0.1.2"] {
        let fixture = Fixture::with(
            PhoneOptions { uitest_version: version.into(), ..Default::default() },
            shell_only(),
        )
        .await;
        let facts = fixture.device.facts();
        assert_eq!(
            (&facts.screens[..], facts.foldable, &facts.emulator),
            (&[Size::new(540, 1170)][..], false, &None)
        );
        assert!(facts.model.as_ref().unwrap().starts_with("SIM-") && facts.api_level.is_some());
    }
}

#[test]
fn variables_choose_the_server_the_program_and_the_pin() {
    let from = |pairs: &'static [(&str, &str)]| {
        move |name: &str| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
    };
    let remote =
        HdcSettings::from_variables(&from(&[("HDC_SERVER_HOST", "lab"), ("HDC_SERVER_PORT", "9710")]));
    assert_eq!(remote, Ok(HdcSettings::at("lab", 9710)));
    let port_alone = HdcSettings::from_variables(&from(&[("HDC_SERVER_PORT", "7035")]));
    assert_eq!(port_alone, Ok(HdcSettings::default()));
    let both_ports = from(&[("HDC_SERVER_PORT", "7035"), ("OHOS_HDC_SERVER_PORT", "8711")]);
    assert_eq!(
        HdcSettings::from_variables(&both_ports),
        Ok(HdcSettings { port: 8711, ..Default::default() })
    );
    let bad_port =
        HdcSettings::from_variables(&from(&[("HDC_SERVER_HOST", "lab"), ("HDC_SERVER_PORT", "hdc")]));
    assert!(matches!(bad_port, Err(VariableError::NotAPort { name: "HDC_SERVER_PORT", .. })));
    let bad_path = HdcSettings::from_variables(&from(&[("HARMONYRUN_HDC_PATH", "/no/such/hdc")]));
    assert!(matches!(bad_path, Err(VariableError::NoSuchProgram { .. })));

    let pins = from(&[
        ("HARMONYRUN_DEVICE_UNLOCK_PASSWORD", "111111"),
        ("HARMONYRUN_DEVICE_UNLOCK_PASSWORD_10_0_0_2_5555", "222222"),
    ]);
    let settings = |serial| DeviceSettings::from_variables(serial, None, &pins).unwrap();
    assert_eq!(settings("10.0.0.2:5555").pin.unwrap().expose(), "222222");
    assert_eq!(settings("other").pin.unwrap().expose(), "111111");
    assert!(!format!("{:?}", settings("other")).contains("111111"));
}

#[tokio::test]
async fn a_phone_in_its_handshake_is_waited_for() {
    let simulator = simulator_with_link(LinkState::Handshaking);
    let hdc = Hdc::new(hdc_settings(&simulator));
    assert_eq!(hdc.list_devices().await.unwrap()[0].state, ConnectionState::Connecting);
    let connect = async {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        simulator.phone(0).set_link(LinkState::Connected);
    };
    assert_eq!(tokio::join!(hdc.choose(None), connect).0.unwrap(), "SIM0001");
}

#[cfg(unix)]
#[tokio::test]
async fn the_program_runs_in_a_process_group_that_our_ctrl_c_does_not_reach() {
    let folder = tempfile::tempdir().unwrap();
    // A group with the program's own id exists only if the program leads it.
    let program = crate::support::fake_program(folder.path(), r#"kill -s 0 -- -$$ && : > "$0.leader""#);
    let (_port, closed) = closed_port();
    let hdc =
        hdc_with_short_timeout(HdcSettings { start_server: true, program: Some(program.clone()), ..closed });
    assert!(hdc.list_devices().await.is_err());
    assert!(program.with_extension("leader").exists());
}

#[tokio::test]
async fn a_command_that_gets_no_answer_is_ended_on_the_phone() {
    let simulator = simulator_with_link(LinkState::Connected);
    let fixture = Fixture::on(
        hdc_with_short_timeout(hdc_settings(&simulator)),
        simulator,
        shell_only().changing_nothing(),
    )
    .await;
    fixture.phone.inject("click", 1, InjectedFault::Hang);
    assert!(matches!(fixture.device.act(&TAP).await, Err(DeviceError::Unanswered { .. })));
    wait_until(&fixture.phone, |state| state.running_shells == 0).await;
}

#[tokio::test]
async fn output_beyond_the_limit_fails_the_command_and_keeps_the_phone() {
    let fixture = Fixture::with(PhoneOptions::default(), shell_only()).await;
    fixture.phone.inject("date", 1, answer(&"x".repeat(65 << 20)));
    let error = fixture.device.date().await.unwrap_err();
    assert_eq!(error.to_string(), "date failed: its output passed the limit of 64 MiB");
    fixture.act(TAP).await;
}
