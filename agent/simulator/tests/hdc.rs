//! The hdc server's commands, and faults in the link to a phone.

use std::io::Write;
use std::net::TcpListener;

use simulator::{InjectedFault, LinkState, PhoneOptions, Simulator};

use crate::client::{Fixture, ask, frames, open, read_frame};

#[test]
fn targets_are_listed_by_their_state() {
    assert_eq!(ask(&Simulator::with_phones(0).unwrap(), "", "list targets"), "[Empty]\r\n");
    let simulator = Simulator::with_phones(3).unwrap();
    simulator.phone(1).set_link(LinkState::Unauthorized);
    simulator.phone(2).unplug();
    assert_eq!(ask(&simulator, "", "list targets"), "SIM0001\nSIM0002\tUnauthorized\n");
    assert_eq!(
        ask(&simulator, "", "list targets -v"),
        "SIM0001\t\tUSB\tConnected\tlocalhost\nSIM0002\t\tUSB\tUnauthorized\tunknown...\nSIM0003\t\tUSB\tOffline\tunknown...\n"
    );
    assert_eq!(ask(&simulator, "", "checkserver"), "\r\0Ver: 3.2.0e");
}

#[test]
fn connect_keys_follow_the_real_rules() {
    let simulator = Simulator::with_phones(3).unwrap();
    simulator.phone(1).set_link(LinkState::Unauthorized);
    simulator.phone(2).unplug();
    for (key, command, answer) in [
        ("SIM0001", "shell echo hi", "hi\n"),
        ("", "shell echo hi", "[Fail]ExecuteCommand need connect-key?"),
        ("any", "shell echo hi", "[Fail]ExecuteCommand need connect-key?"),
        ("other", "shell echo hi", "[Fail]Not match target founded"),
        ("SIM0002", "shell echo hi", "[Fail][E000002]:The device unauthorized."),
        ("SIM0003", "shell echo hi", "[Fail][E001005] Device not found or connected"),
        ("SIM0001", "list targets", "[Fail][E002106]"),
    ] {
        let got = ask(&simulator, key, command);
        assert!(got.starts_with(answer), "{key} {command}: {got}");
    }
    assert_eq!(ask(&simulator, "SIM0003", "shell echo hi").matches("[Fail]").count(), 2);
    assert_eq!(ask(&simulator, &"k".repeat(33), "shell echo hi"), "");
}

#[test]
fn tconn_reaches_only_a_phone_with_that_address() {
    let wireless = PhoneOptions {
        serial: "127.0.0.1:5555".into(),
        link: LinkState::Unlisted,
        ..PhoneOptions::default()
    };
    let simulator = Simulator::start([wireless]).unwrap();
    for (command, answer) in [
        ("list targets", "[Empty]\r\n"),
        ("tconn localhost:5555", "Connect OK\r\n"),
        ("tconn 127.0.0.1:5555", "[Info]Target is connected, repeat operation\r\n"),
        ("tconn phone.test:5555", "[Fail][E001104]:IP address incorrect\r\n"),
        ("tconn 127.0.0.1:5556", "[Fail]Connect failed\r\n"),
        ("tconn 127.0.0.1:5555 -remove", ""),
        ("tconn 127.0.0.1:5556 -remove", "[Fail]No target available\r\n"),
        ("list targets -v", "127.0.0.1:5556\t\tTCP\tOffline\tunknown...\n"),
    ] {
        assert_eq!(ask(&simulator, "", command), answer, "{command}");
    }
}

#[test]
fn frames_split_a_chinese_character() {
    let fixture = Fixture::new();
    let frames = frames(&fixture.simulator, "any", "shell echo 设置");
    assert!(str::from_utf8(&frames[0]).is_err());
    assert_eq!(frames.concat(), "设置\n".as_bytes());
}

#[test]
fn a_forward_holds_its_port_until_it_is_removed() {
    let fixture = Fixture::new();
    let port = fixture.forward("tcp:8012");
    let rule = format!("tcp:{port} tcp:8012");
    assert_eq!(fixture.hdc(&format!("fport {rule}")), format!("[Fail]TCP Port listen failed at {port}\r\n"));
    assert_eq!(ask(&fixture.simulator, "", "fport ls"), format!("SIM0001    {rule}    [Forward]\n"));
    assert!(
        ask(&fixture.simulator, "", &format!("fport rm {rule}")).starts_with("Remove forward ruler success")
    );
    assert!(
        ask(&fixture.simulator, "", &format!("fport rm {rule}"))
            .starts_with("[Fail]Remove forward ruler failed")
    );
    TcpListener::bind(("127.0.0.1", port)).unwrap();
}

#[test]
fn files_go_to_the_phone_and_back() {
    let (fixture, folder) = (Fixture::new(), tempfile::tempdir().unwrap());
    let (sent, fetched) = (folder.path().join("我的 文件.bin"), folder.path().join("back.bin"));
    std::fs::write(&sent, [0, 255, 10]).unwrap();
    let send = |to: &str| fixture.hdc(&format!("file send \"{}\" {to}", sent.display()));
    assert!(send("/data/local/tmp/a.bin").starts_with("FileTransfer finish, Size:3, File count = 1"));
    assert_eq!(send("/data/a.bin"), "[Fail]Error opening file: permission denied, path:/data/a.bin\r\n");
    fixture.hdc(&format!("file recv /data/local/tmp/a.bin \"{}\"", fetched.display()));
    assert_eq!(std::fs::read(fetched).unwrap(), [0, 255, 10]);
}

#[test]
fn a_pulled_cable_cuts_commands_off_and_drops_forwards() {
    let fixture = Fixture::new();
    fixture.forward("tcp:8012");
    let mut running = open(&fixture.simulator, "any", "shell echo up; hilog");
    assert_eq!(read_frame(&mut running).unwrap(), b"up\n");
    fixture.phone.unplug_after(1);
    assert_eq!(fixture.sh("echo one"), "one\n");
    assert_eq!(fixture.sh("echo two"), "");
    assert_eq!(read_frame(&mut running), None);
    assert!(fixture.phone.state().forwards.is_empty());
    fixture.phone.set_link(LinkState::Connected);
    assert_eq!(fixture.sh("echo three"), "three\n");
}

#[test]
fn injected_faults_affect_only_matching_commands() {
    let fixture = Fixture::new();
    fixture.phone.inject(
        "uiInput click",
        1,
        InjectedFault::Answer { output: "Inject failed\n".into(), status: 0 },
    );
    assert_eq!(fixture.sh("uitest uiInput click 5 5; echo $?"), "Inject failed\n0\n");
    fixture.input("click 5 5");
    fixture.phone.inject("date", 1, InjectedFault::Cut);
    assert_eq!(fixture.sh("echo a; date; echo b"), "a\n");
    fixture.phone.inject("date", 1, InjectedFault::Hang);
    let mut hung = open(&fixture.simulator, "any", "shell echo a; date; echo b");
    assert_eq!(read_frame(&mut hung).unwrap(), b"a\n");
    assert_eq!(fixture.sh("echo alive"), "alive\n");
    drop(fixture);
    assert_eq!(read_frame(&mut hung), None);
}

#[tokio::test]
async fn dropping_the_simulator_frees_its_port_even_inside_a_runtime() {
    let address = Simulator::with_phones(1).unwrap().hdc_address();
    TcpListener::bind(address).unwrap();
}

#[test]
fn the_real_clients_wait_hilog_and_uninstall_are_answered() {
    let fixture = Fixture::new();
    fixture.phone.launch(simulator::SHOP);
    assert_eq!(ask(&fixture.simulator, "", "wait"), "Wait for connected target is SIM0001\r\n");
    assert!(fixture.hdc("hilog -x").contains("onForeground"));
    assert!(fixture.hdc("uninstall com.example.shop").ends_with("apps are fixed.\nAppMod finish\n"));
}

#[test]
fn wait_can_be_repeated_on_one_connection_until_a_phone_is_connected() {
    let fixture = Fixture::new();
    fixture.phone.unplug();
    let mut waiting = open(&fixture.simulator, "", "wait");
    assert_eq!(read_frame(&mut waiting).unwrap(), b"[Fail]No any connected target\r\n");
    fixture.phone.set_link(LinkState::Connected);
    waiting.write_all(b"\0\0\0\x05wait\0").unwrap();
    assert_eq!(read_frame(&mut waiting).unwrap(), b"Wait for connected target is SIM0001\r\n");
}

#[test]
fn hanging_up_ends_a_command_only_if_the_signal_reaches_it() {
    const WAIT: &str = "while [ ! -e /data/local/tmp/go ]; do sleep 0.01; done";
    for (line, survives) in [
        (format!("(echo up; {WAIT}; uitest uiInput click 5 5) & wait $!"), true),
        (format!("trap 'kill -- -$$' TERM; (echo up; {WAIT}; uitest uiInput click 5 5) & wait $!"), false),
        ("echo up; exec sleep 1000".to_owned(), false),
    ] {
        let fixture = Fixture::new();
        let wait_until = |holds: &dyn Fn(simulator::Snapshot) -> bool| {
            let deadline = std::time::Instant::now() + crate::client::TIMEOUT;
            while !holds(fixture.phone.state()) {
                assert!(std::time::Instant::now() < deadline, "{line}");
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
        };
        let mut running = open(&fixture.simulator, "any", &format!("shell {line}"));
        assert_eq!(read_frame(&mut running).unwrap(), b"up\n");
        drop(running);
        wait_until(&|state| state.running_shells == 0);
        fixture.sh("echo >/data/local/tmp/go; sleep 0.1");
        wait_until(&|state| state.inputs.len() == usize::from(survives));
    }
}
