//! Tests 32 clients that share 8 phones, while some clients are killed and the farm restarts.

use std::collections::HashSet;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use simulator::SimulatedPhone;

use crate::support::suite::passing;
use crate::support::{Lab, wait_until};

const CLIENTS: usize = 32;
const PHONES: usize = 8;
const KILLED: usize = 4;

/// Returns the clients that typed on this phone, in order. The list comes from the phone's own inputs, so it
/// does not depend on what the farm reports.
fn clients_that_typed_on(phone: &SimulatedPhone) -> Vec<usize> {
    let client = |input: &String| input.strip_prefix("text client")?.split_once('x')?.0.parse().ok();
    let mut clients: Vec<_> = phone.state().inputs.iter().filter_map(client).collect();
    clients.dedup();
    clients
}

#[test]
fn no_phone_is_held_twice_and_none_stays_lost() {
    let lab = Lab::with_phones(PHONES);
    lab.configure(json!({"agent": {"perception_mode": "a11y"}, "logging": {"save_trajectory": "none"}}));
    lab.model().set_latency(Duration::from_millis(200));
    let farm = lab.farm(&["--lease-ttl", "6"]);
    let start = |client| {
        let goal = ["x1", "x2", "x3"]
            .map(|turn| format!("Type \"client{client}{turn}\" in the search box"))
            .join(", then ");
        lab.farm_client(&farm.url(), &["farm", "run", &goal])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    let mut clients: Vec<_> = (0..CLIENTS).map(start).collect();
    let visits = || lab.simulator.phones().iter().flat_map(clients_that_typed_on).collect::<Vec<_>>();

    let mut killed = HashSet::new();
    let mut kill_until = |count: usize| {
        wait_until(|| {
            let at_work = visits()
                .into_iter()
                .find(|client| !killed.contains(client) && clients[*client].try_wait().unwrap().is_none());
            at_work.inspect(|client| clients[*client].kill().unwrap());
            killed.extend(at_work);
            killed.len() == count
        })
    };
    kill_until(KILLED / 2);
    wait_until(|| visits().len() >= PHONES + 4);
    let address = farm.host.clone();
    drop(farm);
    let farm = lab.farm(&["--lease-ttl", "6", "--bind", &address]);
    let before = visits().len();
    wait_until(|| visits().len() >= before + PHONES);
    kill_until(KILLED);

    let passed =
        clients.iter_mut().map(|client| client.wait().unwrap()).filter(|exit| exit.success()).count();
    let visits = visits();
    println!("{passed} of {CLIENTS} passed, and {} reached a phone", visits.len());
    assert_eq!(
        visits.iter().collect::<HashSet<_>>().len(),
        visits.len(),
        "a client came back after another: {visits:?}"
    );
    assert!(passed >= CLIENTS - KILLED - PHONES, "{passed} passed");
    wait_until(|| farm.free_phones() == PHONES);
    lab.write_suite([passing("cart")]);
    lab.through(&farm.url(), &["test", "suite.json", "--each-device"]).exits(0);
    assert_eq!(
        lab.rows("SELECT count(DISTINCT device) FROM runs WHERE status = 'passed'"),
        json!([[PHONES]])
    );
}
