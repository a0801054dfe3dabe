//! The uitest daemon and its socket.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;
use simulator::{DumpFault, Field, PhoneOptions, SHOP, agent_library};

use crate::client::{Fixture, Socket, nodes};

#[test]
fn the_socket_captures_taps_types_and_reports_toasts() {
    let fixture = Fixture::new();
    let mut socket = fixture.socket();
    assert!(socket.driver("click", json!([1, 1]))["exception"].is_object());
    assert_eq!(socket.driver("create", json!([]))["result"], "Driver#0");
    assert_eq!(socket.driver("getDisplaySize", json!([]))["result"], json!({"x": 540, "y": 1170}));
    let (x, y) = fixture.phone.locate("Shop").unwrap();
    for api in ["touchDown", "touchUp"] {
        socket.call("Gestures", json!({"api": api, "args": {"x": x, "y": y}})).unwrap();
    }
    assert_eq!(nodes(&socket.capture().unwrap()["result"])[1]["bundleName"], SHOP);
    socket.driver("inputText", json!([{"x": 100, "y": 165}, "耳机"]));
    assert_eq!([fixture.phone.field(Field::Search), fixture.phone.state().clipboard], ["耳机", "耳机"]);
    socket.driver("uiEventObserverOnce", json!(["toastShow"]));
    fixture.phone.toast("你好");
    assert_eq!(
        socket.driver("getRecentUiEvent", json!([3000]))["result"],
        json!({"bundleName": SHOP, "text": "你好", "type": "Toast"})
    );
}

#[test]
fn a_bare_line_is_answered_unframed() {
    let fixture = Fixture::new();
    let mut socket = fixture.socket();
    let call = json!({"module": "com.ohos.devicetest.hypiumApiHelper", "method": "callHypiumApi", "params": {"api": "Driver.create"}});
    writeln!(socket.0, "{call}").unwrap();
    assert_eq!(BufReader::new(socket.0).lines().next().unwrap().unwrap(), r#"{"result":"Driver#0"}"#);
}

#[test]
fn an_emulators_daemon_dies_at_the_first_call_and_the_shell_still_works() {
    let fixture = Fixture::with(PhoneOptions { emulator: true, ..PhoneOptions::default() });
    assert!(fixture.socket().capture().is_err());
    assert_eq!(fixture.sh("pidof uitest; param get const.product.cpu.abilist"), "x86_64\n");
    assert!(fixture.shows("Settings"));
}

#[test]
fn an_agent_must_be_deleted_before_it_is_replaced() {
    let (fixture, folder) = (Fixture::new(), tempfile::tempdir().unwrap());
    let library = folder.path().join("agent.so");
    std::fs::write(&library, agent_library("1.1.10")).unwrap();
    let send = format!("file send \"{}\" /data/local/tmp/agent.so", library.display());
    let mut socket = fixture.socket();
    assert_eq!(
        fixture.sh("ps -ef | grep -c 'start-daemon'; ps -ef | grep start-daemon | grep -vc grep"),
        "2\n1\n"
    );
    fixture.hdc(&send);
    assert!(socket.capture().is_err());
    assert_eq!(fixture.sh("uitest start-daemon singleness; pidof uitest; rm /data/local/tmp/agent.so"), "");
    fixture.hdc(&send);
    assert!(fixture.sh("grep -a UITEST_AGENT_LIBRARY /data/local/tmp/agent.so").contains("@v1.1.10"));
    assert!(fixture.socket().capture().is_err(), "this version listens on tcp:8012");
    assert!(Socket::connect(fixture.forward("tcp:8012")).capture().is_ok());
}

#[test]
fn without_an_agent_the_daemon_does_not_start() {
    let fixture = Fixture::with(PhoneOptions { agent: None, ..PhoneOptions::default() });
    assert!(fixture.socket().capture().is_err());
}

#[test]
fn a_capture_that_is_already_running_needs_a_restart() {
    let fixture = Fixture::new();
    fixture.phone.switch(|switches| switches.dump_fault = Some(DumpFault::AlreadyRunning));
    assert!(fixture.socket().capture().unwrap()["exception"].to_string().contains("already running"));
    fixture.sh("kill -9 $(pidof uitest)");
    assert!(fixture.socket().capture().unwrap()["result"].is_object());
}
