//! Tests writers, compactors, queries and `prune` that all use one folder at the same time.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use events::Status;

use super::{INCONSISTENCIES, setting};
use crate::support::{Sandbox, Server, assert_has, native};

/// Returns a query that counts the `kept` runs and lists any inconsistencies. Each run's goal is its expected
/// number of steps. A run whose name starts with `kept` is never pruned.
fn faults_and_kept() -> String {
    format!(
        "SELECT (SELECT count(*) FROM runs WHERE status = 'passed' AND run_id LIKE 'kept%') AS kept, (
            SELECT string_agg(concat_ws(' ', run_id, fault), '; ') FROM ({INCONSISTENCIES}
                UNION ALL SELECT run_id, concat_ws(' ', status, problems) FROM runs
                WHERE problems IS NOT NULL OR status NOT IN ('passed', 'running') OR (status = 'passed' AND steps <> CAST(goal AS BIGINT))
            ) AS all_of_them) AS faults"
    )
}

#[test]
fn writers_compactors_a_viewer_and_prune_leave_every_answer_consistent() {
    let (sandbox, end) =
        (Sandbox::new(), Instant::now() + Duration::from_secs(setting("HARMONYRUN_CROWD_SECONDS", 6)));
    native::passed(&sandbox.root().join("first"), "1", 10);
    let viewer = Server::view(&sandbox, &[]);
    let [begun, kept, answers, compactions, prunings] = [(); 5].map(|()| AtomicU64::new(0));
    let write_a_run = || {
        let number = begun.fetch_add(1, SeqCst);
        let (mut rng, is_kept) = (fastrand::Rng::with_seed(number), number % 20 == 0);
        let name = if is_kept {
            format!("kept{number}")
        } else {
            format!("{}_{number:08x}", chrono::Utc::now().format("%Y%m%d_%H%M%S"))
        };
        let steps = rng.u32(1..8);
        let mut log = native::begin(&sandbox.root().join(name), native::with_goal(&steps.to_string()));
        for step in 1..=steps {
            std::thread::sleep(Duration::from_millis(rng.u64(..400)));
            native::step(&mut log, step, 10, None);
        }
        native::finish(log, Status::Passed);
        kept.fetch_add(is_kept.into(), SeqCst);
    };
    let check = |ask: &dyn Fn(&str) -> String| {
        let (kept_before, csv) = (kept.load(SeqCst), ask(&faults_and_kept()));
        let (counted, faults) =
            csv.lines().nth(1).and_then(|row| row.split_once(',')).unwrap_or_else(|| panic!("{csv}"));
        assert_eq!(faults, "");
        assert!(counted.parse::<u64>().unwrap() >= kept_before, "{counted} of {kept_before}");
        answers.fetch_add(1, SeqCst);
    };
    let by_command = || check(&|query| sandbox.run(&["sql", query, "--format", "csv"]).exits(0).stdout);
    let by_viewer = || {
        check(&|query| {
            viewer.page(&format!(
                "/sql.csv?{}",
                reqwest::Url::parse_with_params("http://viewer", [("q", query)]).unwrap().query().unwrap()
            ))
        });
        assert_has(&viewer.page("/"), "</html>");
    };
    let compact = || _ = (sandbox.run(&["compact"]).exits(0), compactions.fetch_add(1, SeqCst));
    let prune = || {
        let stdout = sandbox.run(&["prune", "--max-runs", "4", "--yes"]).exits(0).stdout;
        prunings.fetch_add(stdout.contains("Deleted").into(), SeqCst);
    };
    let others: [&(dyn Fn() + Sync); 5] = [&compact, &compact, &prune, &by_command, &by_viewer];
    std::thread::scope(|scope| {
        for work in others.into_iter().chain([&write_a_run as _; 16]) {
            scope.spawn(move || {
                while Instant::now() < end {
                    work();
                    std::thread::sleep(Duration::from_millis(100));
                }
            });
        }
    });
    prune();
    by_viewer();
    assert!(prunings.load(SeqCst) > 0);
    println!("{begun:?} runs, {compactions:?} compactions, {prunings:?} prunings, {answers:?} answers");
}

#[test]
fn a_runaway_query_leaves_the_other_pages_answering() {
    use std::io::Write;
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("run"), "a goal", 10);
    let viewer = Server::view(&sandbox, &[]);
    let start = |_| {
        let mut stream = std::net::TcpStream::connect(&viewer.host).unwrap();
        let endless = "SELECT+sum(value%257)+FROM+generate_series(1,9000000000000000)";
        write!(stream, "GET /sql?q={endless} HTTP/1.1\r\nHost: {}\r\n\r\n", viewer.host).unwrap();
        stream
    };
    let runaways: Vec<_> = (0..6).map(start).collect();
    for page in ["/", "/runs/run", "/search?q=goal"] {
        assert_has(&viewer.page(page), "a goal");
    }
    for runaway in &runaways {
        runaway.set_nonblocking(true).unwrap();
        assert_eq!(
            runaway.peek(&mut [0]).unwrap_err().kind(),
            std::io::ErrorKind::WouldBlock,
            "the pages waited for it"
        );
    }
    drop(runaways);
    assert_has(&viewer.page("/sql?q=SELECT+goal+FROM+runs"), "a goal");
}
