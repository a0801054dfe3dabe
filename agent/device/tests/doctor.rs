//! Tests the checks of `doctor` that concern hdc and the phone.

use device::{CheckStatus, Hdc, HdcSettings, UitestSettings, diagnose};
use simulator::{DumpFault, LinkState, PhoneOptions, Simulator};

use crate::server::closed_port;
use crate::support::hdc_settings;

/// Returns the number of checks that ran, and the checks that did not pass.
async fn run_doctor(server: HdcSettings) -> (usize, Vec<(&'static str, CheckStatus)>) {
    let checks = diagnose(&Hdc::new(server), None, |_| UitestSettings::default()).await;
    assert!(checks.iter().all(
        |check| !check.detail.is_empty() && check.remedy.is_some() == (check.status != CheckStatus::Pass)
    ));
    let bad = checks.iter().filter(|check| check.status != CheckStatus::Pass);
    (checks.len(), bad.map(|check| (check.name, check.status)).collect())
}

#[tokio::test]
async fn each_fault_fails_its_own_check() {
    let mut bad_dumps = PhoneOptions::default();
    bad_dumps.switches.dump_fault = Some(DumpFault::Fails);
    for (phone, count, expected) in [
        (PhoneOptions::default(), 10, vec![]),
        (
            PhoneOptions { link: LinkState::Unauthorized, ..Default::default() },
            3,
            vec![("Device", CheckStatus::Fail)],
        ),
        (
            PhoneOptions { agent: None, ..Default::default() },
            10,
            vec![("uitest agent", CheckStatus::Warn), ("Socket", CheckStatus::Warn)],
        ),
        (bad_dumps, 10, vec![("Socket", CheckStatus::Warn), ("UI Tree", CheckStatus::Fail)]),
    ] {
        let simulator = Simulator::start([phone]).unwrap();
        let server =
            HdcSettings { program: Some("hdc-that-is-never-run".into()), ..hdc_settings(&simulator) };
        assert_eq!(run_doctor(server).await, (count, expected));
        assert!(simulator.phone(0).state().forwards.is_empty());
    }
}

#[tokio::test]
async fn the_program_is_essential_only_without_a_server() {
    let (_port, closed) = closed_port();
    assert_eq!(
        run_doctor(closed).await,
        (2, vec![("HDC", CheckStatus::Fail), ("HDC Server", CheckStatus::Fail)])
    );
    let simulator = Simulator::with_phones(1).unwrap();
    assert_eq!(run_doctor(hdc_settings(&simulator)).await, (10, vec![("HDC", CheckStatus::Warn)]));
}

#[tokio::test]
async fn the_agent_is_left_alone_while_a_run_has_the_phone() {
    let simulator = Simulator::with_phones(1).unwrap();
    let server = HdcSettings { program: Some("hdc-that-is-never-run".into()), ..hdc_settings(&simulator) };
    let _run = Hdc::new(server.clone()).try_reserve("SIM0001").unwrap();
    assert_eq!(
        run_doctor(server).await,
        (10, vec![("Socket", CheckStatus::Warn), ("UI Tree", CheckStatus::Warn)])
    );
    let state = simulator.phone(0).state();
    assert!(state.socket_calls.is_empty() && !state.shell_lines.concat().contains("dumpLayout"));
}
