//! Tests the team store on S3, using MinIO.

use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::minio::{Minio, Relay, STORE};
use crate::support::lab::kill;
use crate::support::suite::{failing, passing};
use crate::support::{
    Lab, Output, Sandbox, Server, assert_has, assert_lacks, files_under, native, python, wait_until, write,
};

fn fill(sandbox: &Sandbox, folder: &str, count: u64) {
    for number in 0..count {
        native::passed(
            &sandbox.root().join(format!("{folder}/run{number}")),
            &format!("{folder} {number}"),
            100 + number,
        );
    }
}

fn push_through(relay: &Relay, sandbox: &Sandbox, folder: &str) -> Child {
    let mut command = sandbox.command(&["push", folder, STORE]);
    command.env("AWS_ENDPOINT_URL", &relay.url).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn wait_for_output(child: Child) -> Output {
    child.wait_with_output().unwrap().into()
}

#[test]
#[ignore = "needs minio"]
fn store_totals_match_local_ones_after_concurrent_pushes_a_kill_and_a_compaction() {
    let mut sandbox = Sandbox::new();
    let minio = Minio::start(&mut sandbox);
    for folder in ["early", "earlier", "a", "b", "doomed"] {
        fill(&sandbox, folder, 25);
    }
    python::suite_run(&sandbox.root().join("b/shop/20260101_200000"));
    _ = ["trajectories/early", "trajectories/earlier"]
        .map(|folder| sandbox.run(&["push", folder, STORE]).exits(0));

    // The relays stop all five processes just before they commit. One is killed, and four continue together.
    let is_open = Arc::new(AtomicBool::new(false));
    let is_a_record = |line: &str| line.starts_with("PUT") && line.contains("/catalogue/");
    let held = minio.relay({
        let is_open = is_open.clone();
        move |line, _| {
            wait_until(|| !is_a_record(line) || is_open.load(Ordering::SeqCst));
            true
        }
    });
    let stuck = minio.relay(move |line, _| !is_a_record(line));
    let pushes = ["trajectories/a", "trajectories/b", "trajectories/b"]
        .map(|folder| push_through(&held, &sandbox, folder));
    let compaction = sandbox
        .command(&["compact", STORE])
        .env("AWS_ENDPOINT_URL", &held.url)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let doomed = push_through(&stuck, &sandbox, "trajectories/doomed");
    wait_until(|| stuck.requests().iter().any(|line| is_a_record(line)));
    kill(doomed);
    wait_until(|| held.requests().iter().filter(|line| is_a_record(line)).count() == 4);
    let count = || {
        sandbox.rows_from(
            STORE,
            "SELECT (SELECT count(*) FROM runs) runs, (SELECT count(DISTINCT run_id) FROM steps) with_steps",
        )
    };
    assert_eq!(count(), json!([[50, 50]]));
    is_open.store(true, Ordering::SeqCst);
    pushes.into_iter().chain([compaction]).for_each(|child| _ = wait_for_output(child).exits(0));
    assert_eq!(count(), json!([[102, 102]]));

    assert_has(&sandbox.run(&["push", "trajectories", STORE]).exits(0).stdout, "25 runs and 0 notes pushed");
    sandbox.assert_same_totals(STORE, "trajectories");
    // The suite run is from another month than the single runs, so it has its own segment.
    assert_has(&sandbox.run(&["compact", STORE, "--grace", "0"]).exits(0).stdout, "2 segments, from");
    sandbox.assert_same_totals(STORE, "trajectories");
}

#[test]
#[ignore = "needs minio"]
fn wrong_keys_a_missing_bucket_and_dropped_connections_are_reported_and_the_next_push_finishes() {
    let mut sandbox = Sandbox::new();
    let minio = Minio::start(&mut sandbox);
    fill(&sandbox, "a", 10);
    let local = || {
        files_under(&sandbox.root())
            .into_iter()
            .map(|file| (file.metadata().unwrap().modified().unwrap(), file))
            .collect::<Vec<_>>()
    };
    let before = local();
    for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        let printed =
            Output::from(sandbox.command(&["push", STORE]).env(name, "not-this-one").output().unwrap())
                .exits(2)
                .stderr;
        assert_has(&printed, "refused the credentials");
        assert_lacks(&printed, "not-this-one");
    }
    let keyless =
        Output::from(sandbox.command(&["push", STORE]).env_remove("AWS_ACCESS_KEY_ID").output().unwrap());
    assert_has(&keyless.exits(2).stderr, "there are no credentials");
    assert_has(&sandbox.run(&["push", "s3://absent/x"]).exits(2).stderr, "there is no such bucket");

    let dying = minio.relay(|_, before| before < 12);
    assert_has(
        &wait_for_output(push_through(&dying, &sandbox, "trajectories")).exits(3).stderr,
        "push again to finish",
    );
    assert_eq!(sandbox.rows_from(STORE, "SELECT count(*) FROM runs"), json!([[0]]));
    let flaky = minio.relay(|_, before| before % 7 != 6);
    assert_has(&wait_for_output(push_through(&flaky, &sandbox, "trajectories")).exits(0).stdout, "10 runs");
    assert_eq!(local(), before);
    sandbox.assert_same_totals(STORE, "trajectories");
}

#[test]
#[ignore = "needs minio"]
fn the_keys_and_the_address_may_come_from_an_aws_profile() {
    let mut sandbox = Sandbox::new();
    let _minio = Minio::start(&mut sandbox);
    fill(&sandbox, "a", 1);
    let [(_, endpoint), (_, id), (_, secret)]: [_; 3] =
        std::mem::take(&mut sandbox.variables).try_into().unwrap();
    write(
        sandbox.home().join(".aws/config"),
        format!("\u{feff}[profile lab]\r\nendpoint_url = {endpoint}\r\n"),
    );
    write(
        sandbox.home().join(".aws/credentials"),
        format!("[lab]\naws_access_key_id={id}\n\nAWS_SECRET_ACCESS_KEY = {secret}\n"),
    );
    sandbox.set("AWS_PROFILE", "lab");
    assert_has(&sandbox.run(&["push", STORE]).exits(0).stdout, "1 run and");
}

#[test]
#[ignore = "needs minio"]
fn a_failed_cases_page_takes_at_most_five_requests_and_each_image_one_more() {
    let mut lab = Lab::new();
    let minio = Minio::start(&mut lab.sandbox);
    lab.configure(json!({"team": {"url": STORE, "push": true}}));
    for (case, code) in [(passing("cart"), 0), (failing("cart"), 1)] {
        lab.write_suite([case]);
        assert_has(&lab.test(&[]).exits(code).stderr, "1 run and 0 notes pushed");
    }
    let failed = lab.rows_from(STORE, "SELECT run_id FROM runs WHERE status = 'failed'")[0][0]
        .as_str()
        .unwrap()
        .to_owned();
    let relay = minio.relay(|_, _| true);
    lab.sandbox.set("AWS_ENDPOINT_URL", &relay.url);
    let viewer = Server::view(&lab, &[STORE]);
    viewer.page("/");
    let at_home = relay.requests().len();
    let page = viewer.page(&format!("/runs/{failed}"));
    let for_the_page = relay.requests().split_off(at_home);
    assert!((1..=5).contains(&for_the_page.len()), "{for_the_page:#?}");
    assert_has(&page, "/compare");

    let image =
        page.split('"').find(|part| part.starts_with("/files/") && part.contains("screenshots/")).unwrap();
    assert_eq!(viewer.get(image).bytes, std::fs::read(lab.root().join(&image["/files/".len()..])).unwrap());
    assert_eq!(relay.requests().iter().filter(|line| line.contains("/media/")).count(), 1);
}

#[test]
#[ignore = "needs minio"]
fn a_path_after_a_buckets_address_finds_the_store_by_its_marker() {
    let mut sandbox = Sandbox::new();
    let _minio = Minio::start(&mut sandbox);
    native::passed(&sandbox.root().join("lab/20260101_200000_0000000a"), "Open the cart", 10);
    sandbox.run(&["push", "trajectories", STORE]).exits(0);
    let address = format!("{STORE}/lab/20260101_200000_0000000a");
    for named in [address.as_str(), &format!("{STORE}/lab/"), STORE] {
        assert_has(&sandbox.run(&["show", named]).exits(0).stdout, &address);
    }
    assert_has(&sandbox.run(&["show", &format!("{STORE}/absent")]).exits(2).stderr, "absent was not found");
    assert_has(
        &sandbox.run(&["show", &format!("{STORE}-not/lab")]).exits(2).stderr,
        "nothing has been pushed",
    );
    for with_secret in ["s3://me:hun/ter2@bucket/lab".to_owned(), format!("{STORE}-not?key=hun")] {
        assert_lacks(&sandbox.run(&["show", &with_secret]).exits(2).stderr, "hun");
    }
}
