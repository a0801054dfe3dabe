//! The phone's side of `doctor`.

use device::{Hdc, HdcSettings, UitestSettings, Verdict, diagnose};
use simulator::{DumpFault, Link, PhoneOptions, Simulator};

use crate::server::closed_port;
use crate::support::server_of;

/// The number of checks that ran, and those that did not pass.
async fn complaints(server: HdcSettings) -> (usize, Vec<(&'static str, Verdict)>) {
    let checks = diagnose(&Hdc::new(server), None, |_| UitestSettings::default()).await;
    assert!(
        checks
            .iter()
            .all(|check| !check.detail.is_empty()
                && check.remedy.is_some() == (check.verdict != Verdict::Pass))
    );
    let bad = checks.iter().filter(|check| check.verdict != Verdict::Pass);
    (checks.len(), bad.map(|check| (check.name, check.verdict)).collect())
}

#[tokio::test]
async fn each_fault_fails_its_own_check() {
    let mut bad_dumps = PhoneOptions::default();
    bad_dumps.switches.dump_fault = Some(DumpFault::Fails);
    for (phone, count, expected) in [
        (PhoneOptions::default(), 10, vec![]),
        (PhoneOptions { link: Link::Unauthorized, ..Default::default() }, 3, vec![("Device", Verdict::Fail)]),
        (
            PhoneOptions { agent: None, ..Default::default() },
            10,
            vec![("uitest agent", Verdict::Warn), ("Socket", Verdict::Warn)],
        ),
        (bad_dumps, 10, vec![("Socket", Verdict::Warn), ("UI Tree", Verdict::Fail)]),
    ] {
        let simulator = Simulator::start([phone]).unwrap();
        let server = HdcSettings { program: Some("hdc-that-is-never-run".into()), ..server_of(&simulator) };
        assert_eq!(complaints(server).await, (count, expected));
        assert!(simulator.phone(0).state().forwards.is_empty());
    }
}

#[tokio::test]
async fn the_program_is_essential_only_without_a_server() {
    let (_port, closed) = closed_port();
    assert_eq!(complaints(closed).await, (2, vec![("HDC", Verdict::Fail), ("HDC Server", Verdict::Fail)]));
    let simulator = Simulator::with_phones(1).unwrap();
    assert_eq!(complaints(server_of(&simulator)).await, (10, vec![("HDC", Verdict::Warn)]));
}

#[tokio::test]
async fn the_agent_is_left_alone_while_a_run_has_the_phone() {
    let simulator = Simulator::with_phones(1).unwrap();
    let server = HdcSettings { program: Some("hdc-that-is-never-run".into()), ..server_of(&simulator) };
    let _run = Hdc::new(server.clone()).try_reserve("SIM0001").unwrap();
    assert_eq!(complaints(server).await, (10, vec![("Socket", Verdict::Warn), ("UI Tree", Verdict::Warn)]));
    let state = simulator.phone(0).state();
    assert!(state.socket_calls.is_empty() && !state.shell_lines.concat().contains("dumpLayout"));
}
