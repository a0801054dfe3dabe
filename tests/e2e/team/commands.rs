//! Tests that the commands which read runs give the same answers for a team store as for a local folder.

use std::fs;

use serde_json::{Value, json};

use crate::support::collector::Collector;
use crate::support::mcp::McpClient;
use crate::support::suite::{failing, passing};
use crate::support::{Lab, Sandbox, Server, assert_has, assert_lacks, files_under, native, unzipped, write};

const STORE: &str = "store";

/// A lab whose store has two runs of one suite. The case passed in the first and failed in the second.
struct Pushed {
    lab: Lab,
    passed: String,
    failed: String,
    failed_suite_run: String,
}

impl Pushed {
    fn new() -> Self {
        let lab = Lab::new();
        for (case, code) in [(passing("cart"), 0), (failing("cart"), 1)] {
            lab.write_suite([case]);
            lab.test(&[]).exits(code);
        }
        lab.run(&["push", "trajectories", STORE]).exits(0);
        let runs = lab.rows("SELECT run_id, suite_run_id FROM runs ORDER BY started_at");
        let [passed, failed, failed_suite_run] =
            [&runs[0][0], &runs[1][0], &runs[1][1]].map(|id| id.as_str().unwrap().to_owned());
        Self { lab, passed, failed, failed_suite_run }
    }

    /// Runs a command on the folder and on the store, with `@` for their addresses, and returns the common output.
    #[track_caller]
    fn same_output(&self, arguments: &[&str]) -> String {
        let root = dunce::canonicalize(self.lab.root()).unwrap().display().to_string();
        let [local, stored] = ["trajectories", STORE].map(|place| {
            let arguments: Vec<_> = arguments.iter().map(|word| word.replace('@', place)).collect();
            let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
            self.lab
                .run(&arguments)
                .exits(0)
                .stdout
                .replace(r"\\", r"\")
                .replace(&root, STORE)
                .replace('\\', "/")
        });
        assert_eq!(stored, local, "{arguments:?}");
        stored
    }

    /// Returns the contents of the files under `folder` in the working directory.
    fn contents(&self, folder: &str) -> Vec<Vec<u8>> {
        files_under(&self.lab.path(folder)).iter().map(|file| fs::read(file).unwrap()).collect()
    }
}

/// Returns the files that readers of a store have downloaded and not yet deleted.
fn downloaded(sandbox: &Sandbox, extension: &str) -> usize {
    let files = files_under(&sandbox.path("../temp"));
    files.iter().filter(|file| file.extension().is_some_and(|found| found == extension)).count()
}

#[test]
fn show_compare_review_and_sql_take_a_path_in_a_store() {
    let pushed = Pushed::new();
    let Pushed { lab, passed, failed, failed_suite_run } = &pushed;
    let shown = pushed.same_output(&["show", &format!("@/{failed}"), "--format", "json"]);
    assert_has(&shown, &format!("\"path\": \"{STORE}/{passed}\""));
    assert_has(&shown, &format!("\"screenshot\": \"{STORE}/{failed}/screenshots/"));
    for newest in ["@", "@/shop/", &format!("@/{failed_suite_run}/suite.jsonl")] {
        assert_has(&pushed.same_output(&["show", newest]), failed_suite_run);
    }
    assert_has(&pushed.same_output(&["compare", passed, failed, "--from", "@"]), passed);
    pushed.same_output(&["compare", &format!("trajectories/{passed}"), &format!("@/{failed}")]);
    let count = "SELECT count(*) FROM runs";
    assert_eq!(lab.rows_from(&format!("{STORE}/shop"), count), json!([[2]]));
    assert_eq!(lab.rows_from(&format!("{STORE}/{failed}"), count), json!([[1]]));
    for absent in ["absent".to_owned(), format!("{failed_suite_run}/cases/absent")] {
        let address = format!("{STORE}/{absent}");
        assert_has(&lab.run(&["show", &address]).exits(2).stderr, &format!("{address} was not found"));
    }

    lab.run(&["review", passed, "The cart was empty", "--verdict", "failed", "--from", STORE]).exits(0);
    let shown = lab.run(&["show", failed, "--from", STORE, "--format", "json"]).exits(0).stdout;
    assert_eq!(serde_json::from_str::<Value>(&shown).unwrap()["baseline"], Value::Null);
    assert_has(&lab.run(&["show", &format!("{STORE}/{passed}")]).exits(0).stdout, "The cart was empty");
    assert_eq!(downloaded(lab, "jsonl"), 0);
}

#[test]
fn exports_and_scripts_from_a_store_match_those_from_the_folder() {
    let pushed = Pushed::new();
    let Pushed { lab, passed, failed, .. } = &pushed;
    assert_has(&pushed.same_output(&["export", "junit", "@/shop"]), "<failure");
    let passed_suite_run = passed.split("/cases/").next().unwrap();
    for place in ["trajectories", STORE] {
        lab.run(&["export", "atif", place, "-o", &format!("out/{place}/atif")]).exits(0);
        let suite_run = format!("{place}/{passed_suite_run}");
        lab.run(&["hypium", "generate", &suite_run, "-o", &format!("out/{place}/hypium")]).exits(0);
        lab.run(&["export", "html", &format!("{place}/{failed}"), "-o", &format!("{place}.html")]).exits(0);
    }
    assert!(
        files_under(&lab.path("out/store"))
            .iter()
            .any(|file| file.extension().is_some_and(|end| end == "jpeg"))
    );
    assert!(pushed.contents("out/store") == pushed.contents("out/trajectories"));
    let [local, stored] =
        ["trajectories.html", "store.html"].map(|name| crate::support::read(lab.path(name)));
    let images = |page: &str| page.matches("data-kind=\"image/").count();
    assert!(images(&stored) > 0 && images(&stored) == images(&local));
    assert_lacks(&stored, "harmonyrun-store-");

    let printed = lab.run(&["feedback", &format!("{STORE}/{failed}"), "--dry-run"]).exits(0).stdout;
    let bundle = printed.split("The bundle is ").nth(1).unwrap().split(' ').next().unwrap();
    assert!(unzipped(&lab.path(bundle)).keys().any(|name| name.ends_with(".jpeg")));
}

#[test]
fn a_pass_in_a_store_can_be_replayed() {
    let pushed = Pushed::new();
    let Pushed { lab, passed, .. } = &pushed;
    assert_has(&pushed.same_output(&["replay", &format!("@/{passed}"), "--show-checks"]), "Cart");
    fs::remove_dir_all(lab.root()).unwrap();
    lab.run(&["replay", &format!("{STORE}/{passed}")]).exits(0);
    assert_eq!(lab.rows("SELECT origin, status FROM runs"), json!([["replay", "passed"]]));
}

#[test]
fn the_mcp_tools_read_a_store() {
    let Pushed { lab, passed, failed, .. } = &Pushed::new();
    fs::remove_dir_all(lab.root()).unwrap();
    let mut client = McpClient::start_with(lab, &["--from", STORE]);
    assert_eq!(client.call("list_runs", json!({"status": "failed"}))["runs"][0]["run_id"], *failed);
    assert_eq!(client.call("show_run", json!({"run_id": failed}))["baseline"]["run_id"], *passed);
    assert_eq!(client.call("compare_runs", json!({"a": failed, "b": passed}))["run"]["run_id"], *failed);
    assert_eq!(downloaded(lab, "jpeg"), 0);
    let screenshot = client.result("get_step_screenshot", json!({"run_id": failed, "step": 1}));
    assert_eq!(screenshot["content"][0]["type"], "image");
    assert_eq!(downloaded(lab, "jpeg"), 1);
    assert_has(&client.error("show_run", json!({"run_id": "../store"})), "there is no run");
}

#[test]
fn otlp_and_metrics_read_each_entry_of_a_store_once() {
    let sandbox = Sandbox::new();
    let push_run = |name: &str, tokens| {
        native::passed(&sandbox.root().join(name), name, tokens);
        sandbox.run(&["push", "trajectories", STORE]).exits(0);
    };
    let collector = Collector::start();
    let export = || sandbox.run(&["export", "otlp", STORE, "--endpoint", &collector.url()]).exits(0).stdout;
    push_run("one", 10);
    assert_has(&export(), "From 1 run");
    push_run("two", 20);
    let viewer = Server::view(&sandbox, &[STORE]);
    let metrics = viewer.page("/metrics");
    assert_eq!(metrics, Server::view(&sandbox, &[]).page("/metrics"));
    assert_has(&export(), "From 1 run");

    fs::remove_dir_all(sandbox.path(STORE).join("runs")).unwrap();
    assert_eq!(viewer.page("/metrics"), metrics);
    assert_has(&export(), "Nothing new");
    assert!(!sandbox.path(STORE).join(".exported").exists());
}

#[test]
fn a_long_name_and_a_run_of_one_file_open_with_their_screenshots() {
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("名".repeat(84)), "A long name", 10);
    let image = json!({"type": "image", "source": {"media_type": "image/png", "path": "images/0.png"}});
    let steps = json!([{"step_id": 1, "source": "user", "message": [image]}, {"step_id": 2, "source": "agent", "message": "Done"}]);
    let atif = json!({"schema_version": "ATIF-v1.6", "session_id": "s", "agent": {"name": "n", "version": "1"}, "steps": steps});
    write(sandbox.root().join("other/trajectory.json"), atif.to_string());
    write(sandbox.root().join("other/images/0.png"), "the image");
    sandbox.run(&["push", "trajectories", STORE]).exits(0);

    let ids = sandbox.rows_from(STORE, "SELECT run_id FROM runs ORDER BY run_id");
    let [one_file, long] = [0, 1].map(|row| ids[row][0].as_str().unwrap());
    let viewer = Server::view(&sandbox, &[STORE]);
    assert_has(&viewer.page(&format!("/runs/{}", long.replace('名', "%E5%90%8D"))), "A long name");
    assert_has(&sandbox.run(&["show", &format!("{STORE}/{long}")]).exits(0).stdout, "A long name");
    assert_has(&sandbox.run(&["export", "atif", STORE]).exits(0).stderr, "Wrote 2 runs");
    let image_url = format!("/files/{one_file}/images/0.png");
    assert_has(&viewer.page(&format!("/runs/{one_file}")), &image_url);
    assert_eq!(viewer.get(&image_url).bytes, b"the image");
}

#[test]
fn a_baseline_is_found_without_downloading_the_suite_runs_in_which_the_case_failed() {
    let Pushed { lab, passed, .. } = &Pushed::new();
    lab.test(&[]).exits(1);
    lab.run(&["push", "trajectories", STORE]).exits(0);
    let newest = lab.rows("SELECT run_id FROM runs ORDER BY started_at DESC");
    let viewer = Server::view(lab, &[STORE]);
    assert_has(&viewer.page(&format!("/runs/{}", newest[0][0].as_str().unwrap())), passed);
    let suite_logs =
        files_under(&lab.path("../temp")).into_iter().filter(|file| file.ends_with("suite.jsonl"));
    assert_eq!((suite_logs.count(), downloaded(lab, "jpeg")), (2, 0));
}

#[test]
fn a_shared_folder_that_goes_away_is_an_error_and_is_not_created_again() {
    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("20260101_200000_0000000a"), "One", 10);
    sandbox.run(&["push", "trajectories", STORE]).exits(0);
    let viewer = Server::view(&sandbox, &[STORE]);
    viewer.page("/runs/20260101_200000_0000000a");
    let review =
        || viewer.post("/api/feedback", json!({"run_id": "20260101_200000_0000000a", "text": "Keep me"}));

    fs::rename(sandbox.path(STORE), sandbox.path("away")).unwrap();
    let refused = review();
    assert_eq!(refused.status, 502);
    assert_has(refused.json()["error"].as_str().unwrap(), "cannot be reached");
    assert_has(&String::from_utf8_lossy(&viewer.get("/").bytes), "cannot be reached");
    assert!(!sandbox.path(STORE).exists());

    fs::rename(sandbox.path("away"), sandbox.path(STORE)).unwrap();
    assert_lacks(&viewer.page("/runs/20260101_200000_0000000a"), "Keep me");
    assert_eq!(review().status, 200);
    assert_has(&viewer.page("/runs/20260101_200000_0000000a"), "Keep me");
}

#[test]
#[cfg(unix)]
fn every_folder_of_a_store_that_all_may_write_is_writable_by_all() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = Sandbox::new();
    native::passed(&sandbox.root().join("one"), "One", 10);
    let store = sandbox.path(STORE);
    fs::create_dir(&store).unwrap();
    fs::set_permissions(&store, PermissionsExt::from_mode(0o777)).unwrap();
    sandbox.run(&["push", "trajectories", STORE]).exits(0);
    let files = files_under(&store);
    assert!(files.len() > 3);
    for folder in files.iter().flat_map(|file| file.ancestors().skip(1).take_while(|dir| *dir != store)) {
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o777, "{}", folder.display());
    }
}
