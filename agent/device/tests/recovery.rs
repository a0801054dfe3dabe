//! Tests that a new connection undoes the changes of a run that was killed.

use device::{Device, DeviceSettings, HarmonyDevice, Hdc};
use events::{Action, Orientation};
use simulator::{FoldMode, PhoneOptions, SHOP, SimulatedPhone, Simulator};

use crate::support::{AGENT, hdc_settings, settings, shell_only, start, wait_until};

async fn connect(simulator: &Simulator, settings: DeviceSettings) -> HarmonyDevice {
    HarmonyDevice::connect(&Hdc::new(hdc_settings(simulator)), "SIM0001", settings, None).await.unwrap()
}

/// Returns a foldable, and a run that has turned and unfolded it.
async fn changed_phone() -> (Simulator, HarmonyDevice) {
    let simulator = Simulator::start([PhoneOptions { foldable: true, ..PhoneOptions::default() }]).unwrap();
    let run = connect(&simulator, settings()).await;
    for action in [start(SHOP), Action::Rotate(Orientation::Landscape), Action::Fold { expanded: true }] {
        run.act(&action).await.unwrap();
    }
    (simulator, run)
}

/// Returns whether the time-out is changed, the rotation, the fold and the number of forwards.
fn changes(phone: &SimulatedPhone) -> (bool, u8, Option<FoldMode>, usize) {
    let state = phone.state();
    (state.timeout_override.is_some(), state.rotation, state.fold, state.forwards.len())
}

const CHANGED: (bool, u8, Option<FoldMode>, usize) = (true, 1, Some(FoldMode::Expanded), 1);

fn without_own_changes() -> DeviceSettings {
    DeviceSettings { keep_awake: None, ..shell_only() }
}

#[tokio::test]
async fn the_next_connection_undoes_what_a_killed_run_left_behind() {
    let (simulator, killed_run) = changed_phone().await;
    let phone = simulator.phone(0);
    drop(killed_run);
    // Both the log stream and the journal's process must end.
    wait_until(phone, |state| state.running_shells == 0).await;
    connect(&simulator, settings().changing_nothing()).await;
    assert_eq!(changes(phone), CHANGED);
    let next_run = connect(&simulator, without_own_changes()).await;
    assert_eq!(changes(phone), (false, 0, Some(FoldMode::Folded), 0));
    next_run.close().await.unwrap();
    assert_eq!(phone.files(), [AGENT]);
    wait_until(phone, |state| state.running_shells == 0).await;
}

#[tokio::test]
async fn a_run_that_is_alive_is_not_disturbed() {
    let (simulator, living_run) = changed_phone().await;
    connect(&simulator, without_own_changes()).await.close().await.unwrap();
    assert_eq!(changes(simulator.phone(0)), CHANGED);
    living_run.close().await.unwrap();
    assert_eq!(simulator.phone(0).files(), [AGENT]);
}

#[tokio::test]
async fn a_run_that_lost_its_phone_is_undone_when_the_phone_returns() {
    let (simulator, run) = changed_phone().await;
    let phone = simulator.phone(0);
    phone.unplug();
    assert!(run.close().await.unwrap_err().is_lost());
    wait_until(phone, |state| state.running_shells == 0).await;
    phone.set_link(simulator::LinkState::Connected);
    let _next_run = connect(&simulator, settings()).await;
    assert_eq!(changes(phone), (true, 0, Some(FoldMode::Folded), 1));
}
