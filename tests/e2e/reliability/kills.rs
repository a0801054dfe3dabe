//! Kills the log writer and the compactor at random times, which come from a fixed seed.

use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{INCONSISTENCIES, setting};
use crate::support::lab::kill;
use crate::support::{Lab, Sandbox, files_under, native};

fn kills() -> u64 {
    setting("HARMONYRUN_KILLS", 12)
}

/// Starts the command and kills it after a random delay of up to `most`. Returns true if it was still
/// running.
fn kill_within(sandbox: &Sandbox, arguments: &[&str], most: Duration, rng: &mut fastrand::Rng) -> bool {
    let mut child = sandbox.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    std::thread::sleep(most.mul_f64(rng.f64()));
    let was_running = child.try_wait().unwrap().is_none();
    kill(child);
    was_running
}

fn time_of(sandbox: &Sandbox, arguments: &[&str]) -> Duration {
    let began = Instant::now();
    sandbox.run(arguments).exits(0);
    began.elapsed()
}

#[test]
fn a_killed_writer_loses_no_finished_step() {
    const KILLS_PER_LAB: u64 = 50;
    let (mut rng, mut landed, mut steps_kept) = (fastrand::Rng::with_seed(7), 0, 0);
    let run = |label| {
        ["run", "Turn on dark mode, then turn off dark mode", "--perception-mode", "a11y", "--label", label]
    };
    while landed < kills() {
        let lab = Lab::new();
        let length = time_of(&lab, &run("try=whole"));
        for attempt in 0..KILLS_PER_LAB {
            let (label, asked_before) = (format!("try={attempt}"), lab.model().request_count());
            let mut arguments = run("");
            arguments[5] = &label;
            landed += u64::from(kill_within(&lab, &arguments, length, &mut rng));
            // The model is asked once a step, and only after the step before has ended.
            let finished = (lab.model().request_count() - asked_before).saturating_sub(1) as u64;
            let query = format!(
                "SELECT count(*) FROM steps JOIN runs USING (run_id) WHERE labels->>'try' = '{attempt}' AND steps.duration_ms IS NOT NULL"
            );
            assert!(
                lab.rows(&query)[0][0].as_u64().unwrap() >= finished,
                "try {attempt} lost a step of {finished}"
            );
            steps_kept += finished;
            if landed == kills() {
                break;
            }
        }
        assert_eq!(lab.rows(INCONSISTENCIES), json!([]));
        assert_eq!(
            lab.rows("SELECT run_id, status, reason FROM runs WHERE status NOT IN ('passed', 'interrupted')"),
            json!([])
        );
        lab.run(&run("try=after")).exits(0);
    }
    assert!(steps_kept > 0, "no kill came after a step");
    println!("{landed} kills, after {steps_kept} finished steps in all");
}

#[test]
fn a_writer_that_dies_before_its_first_line_is_not_running() {
    let sandbox = Sandbox::new();
    drop(
        events::LogWriter::open(&sandbox.root().join("run/trace.jsonl"), events::Redactor::default())
            .unwrap(),
    );
    assert_eq!(sandbox.rows("SELECT status FROM runs"), json!([["interrupted"]]));
}

#[test]
fn a_killed_compactor_neither_duplicates_nor_loses_rows() {
    let (sandbox, mut rng, mut landed) = (Sandbox::new(), fastrand::Rng::with_seed(7), 0);
    let (mut runs, index) = (std::collections::VecDeque::from_iter(0..40u64), sandbox.root().join(".index"));
    let record = |number: u64| native::passed(&sandbox.root().join(number.to_string()), "goal", number);
    runs.iter().copied().for_each(record);
    let length = time_of(&sandbox, &["compact"]);
    while landed < kills() {
        let next = runs.back().unwrap() + 1;
        record(next);
        runs.push_back(next);
        std::fs::remove_dir_all(sandbox.root().join(runs.pop_front().unwrap().to_string())).unwrap();
        if rng.u8(..4) == 0 {
            _ = std::fs::remove_dir_all(&index);
        }
        landed += u64::from(kill_within(&sandbox, &["compact"], length, &mut rng));
        // About half of the rounds skip the check, so the next compactor finds what the killed one left
        // behind.
        if rng.bool() && landed < kills() {
            continue;
        }
        let counts = "SELECT count(*), sum(input_tokens), (SELECT count(*) FROM events) AS events, (SELECT count(*) FROM steps) AS steps FROM runs";
        let output = sandbox.run(&["sql", counts, "--format", "csv"]).exits(0);
        assert_eq!(output.stdout.lines().nth(1).unwrap(), format!("40,{},240,40", runs.iter().sum::<u64>()));
    }
    // A compaction that is not killed deletes whatever the others have left behind.
    let file_count = || {
        sandbox.run(&["compact"]).exits(0);
        files_under(&index).len()
    };
    let after_kills = file_count();
    std::fs::remove_dir_all(&index).unwrap();
    assert_eq!(after_kills, file_count());
    println!("{landed} kills");
}
