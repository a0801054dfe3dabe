//! Tests what happens when a real file system becomes full.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use simulator::Turn;

use super::INCONSISTENCIES;
use crate::support::suite::passing;
use crate::support::traces::{export_request, model_span};
use crate::support::{Lab, Output, Sandbox, Server, assert_has, native, wait_until};

struct SmallDisk(PathBuf);

impl SmallDisk {
    fn at(dir: PathBuf) -> Self {
        std::fs::create_dir_all(&dir).unwrap();
        Output::from(
            Command::new("mount").args(["-t", "tmpfs", "-o", "size=8m", "tmpfs"]).arg(&dir).output().unwrap(),
        )
        .exits(0);
        Self(dir)
    }

    fn fill(&self, but_for_bytes: u64) {
        let ballast = self.0.join("ballast");
        std::fs::write(&ballast, vec![1; 9 << 20]).unwrap_err();
        let file = std::fs::File::options().write(true).open(ballast).unwrap();
        file.set_len(file.metadata().unwrap().len() - but_for_bytes).unwrap();
    }

    fn make_room(&self) {
        std::fs::remove_file(self.0.join("ballast")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        _ = Command::new("umount").arg(&self.0).status();
    }
}

const FULL: &str = "No space left on device";

#[test]
#[ignore = "needs the right to mount"]
fn a_run_or_suite_reports_a_full_disk_and_keeps_its_earlier_data() {
    let lab = Lab::new();
    let (disk, wait) = (SmallDisk::at(lab.root()), || Turn::call("wait", json!({"duration": 0})));
    lab.write_suite(["a", "b", "c"].map(passing));
    lab.play([wait()]);
    let earlier = lab.sql("SELECT * FROM runs");
    for command in [&["run", "Turn on dark mode"][..], &["test", "suite.json"]] {
        let asked = lab.model().request_count();
        lab.model().queue([wait(), wait(), Turn::Hang]);
        let running = lab.start_until(command, || lab.model().request_count() == asked + 3);
        disk.fill(0);
        lab.model().clear_faults();
        let output = Output::from(running.wait_with_output().unwrap()).exits(3);
        assert_has(&(output.stdout + &output.stderr), FULL);
        let output = lab.run(command).exits(3);
        assert_has(&(output.stdout + &output.stderr), FULL);
        assert_eq!(lab.sql("SELECT * FROM runs ORDER BY started_at LIMIT 1"), earlier);
        disk.make_room();
    }
    assert_eq!(
        lab.rows("SELECT count(*) FROM steps WHERE tool = 'wait' AND duration_ms IS NOT NULL"),
        json!([[5]])
    );
    assert_eq!(
        lab.rows("SELECT count(*) FROM runs WHERE status IN ('passed', 'failed', 'running')"),
        json!([[1]])
    );
    lab.run(&["run", "Turn on dark mode"]).exits(0);
    lab.test(&[]).exits(0);
    assert_eq!(lab.rows(INCONSISTENCIES), json!([]));
}

#[test]
#[ignore = "needs the right to mount"]
fn a_compaction_reports_a_full_disk_and_queries_still_work() {
    let lab = Lab::new();
    let disk = SmallDisk::at(lab.root());
    native::passed(&lab.root().join("first"), "goal", 1);
    lab.run(&["compact"]).exits(0);
    let mut refusals = 0;
    // Each round leaves one more page free, so that each index file in turn is the one that does not fit.
    for pages in 0..18 {
        native::passed(&lab.root().join(pages.to_string()), "goal", 1);
        disk.fill(pages * 4096);
        let output = lab.run(&["compact"]);
        if output.code != 0 {
            assert_has(&output.exits(3).stderr, FULL);
            refusals += 1;
        }
        assert_eq!(lab.rows("SELECT count(*), sum(input_tokens) FROM runs"), json!([[pages + 2, pages + 2]]));
        disk.make_room();
        lab.run(&["compact"]).exits(0);
    }
    assert!(refusals > 8);
    assert_eq!(lab.rows(INCONSISTENCIES), json!([]));
}

#[test]
#[ignore = "needs the right to mount"]
fn a_receiver_asks_clients_to_retry_while_the_disk_is_full_and_loses_nothing() {
    let sandbox = Sandbox::new();
    let disk = SmallDisk::at(sandbox.root());
    let server = Server::serve(&sandbox);
    let send =
        |id| server.post("/v1/traces", export_request(&[model_span(1, id, 1, &"word ".repeat(8000), "pay")]));
    disk.fill(100_000);
    let (refused, refusal) =
        (2..100).map(|id| (id, send(id))).find(|(_, answer)| answer.status != 200).unwrap();
    assert!(refused > 2, "no request was acknowledged");
    assert_eq!(refusal.status, 503);
    assert_has(&refusal.headers, "retry-after: 1");

    disk.make_room();
    wait_until(|| send(refused).status == 200);
    wait_until(|| sandbox.rows("SELECT llm_calls, problems FROM runs") == json!([[refused - 1, null]]));
}
