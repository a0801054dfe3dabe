//! Tests `export html`, `export atif`, `export junit` and the `--html` option.

use serde_json::json;
use simulator::Turn;

use crate::otlp::export;
use crate::python_corpus::corpus;
use crate::support::collector::Collector;
use crate::support::python::{PythonRun, login_form, suite_files, suite_run};
use crate::support::suite::{case, failing, passing, with};
use crate::support::{
    Lab, Output, Sandbox, Server, assert_has, assert_lacks, files_under, peer_python, read, unzipped,
    wait_until, write,
};

const SUITE_RUN: &str = "trajectories/shop/test_20260102_040000_0000000a";

/// Joins the files into one string that a test can search for secrets. Text files embedded in a page are
/// decoded. Other base64 data is dropped, because it could contain any short word by chance.
fn as_text(files: impl IntoIterator<Item = std::path::PathBuf>) -> String {
    use base64::Engine;
    let is_a_picture = |file: &std::path::PathBuf| file.extension().is_some_and(|ending| ending == "jpeg");
    let text: String = files.into_iter().filter(|file| !is_a_picture(file)).map(read).collect();
    let decoded = |line: &str| match line.split(['<', '>']).collect::<Vec<_>>()[..] {
        ["", tag, encoded, ..] if tag.contains("data-kind=\"text/") => {
            String::from_utf8(base64::prelude::BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
        }
        _ if line.contains("data-kind=\"image/") || line.contains(";base64,") => String::new(),
        _ => line.to_owned(),
    };
    text.split_inclusive('\n').map(decoded).collect()
}

#[test]
fn no_export_or_bundle_has_a_password_or_a_key() {
    let (mut sandbox, collector, dir) = (Sandbox::new(), Collector::start(), SUITE_RUN);
    let (password, key) = (r#"Zq7'pa"ss<密Wx9"#, "sk-Kk4ey-of-the-model");
    sandbox.set("OPENAI_API_KEY", key);
    let reason = format!("{password} was refused, and so was {key}");
    let mut typing = PythonRun::new(sandbox.path(dir).join("cases/b_0000000a"));
    typing
        .typing_step(&login_form(), 2, password)
        .typing_step(&login_form(), 2, "8642")
        .closing_step(false, &reason);
    typing.case_meta("b", Some((false, &reason)));
    write(typing.dir.join("faultlog.txt"), format!("crashed on {password}"));
    // This case mentions the password but never types it.
    PythonRun::new(sandbox.path(dir).join("cases/a_0000000a"))
        .closing_step(false, &reason)
        .case_meta("a", Some((false, &reason)));
    suite_files(
        &sandbox.path(dir),
        "completed",
        &[("a", Some(("a_0000000a", false))), ("b", Some(("b_0000000a", false)))],
    );
    write(sandbox.path(dir).join("console.log"), format!("typed {password} with {key}\n"));

    let mut exported = Vec::new();
    for (number, source) in
        [dir.to_owned(), format!("{dir}/cases/a_0000000a"), format!("{dir}/cases/b_0000000a")]
            .iter()
            .enumerate()
    {
        for form in ["html", "atif"] {
            sandbox.run(&["export", form, source, "-o", &format!("{form}{number}")]).exits(0);
            exported.push(as_text(files_under(&sandbox.path(&format!("{form}{number}")))));
        }
        exported.push(
            sandbox.run(&["feedback", source, "--repo", "a/b", "-o", "bundle.zip", "--yes"]).exits(0).stdout,
        );
        exported.push(unzipped(&sandbox.path("bundle.zip")).into_values().collect());
        export(&sandbox, &collector, &[source, "--content", "--again"]).exits(0);
    }
    exported.extend([collector.all_as_text(), sandbox.run(&["export", "junit", dir]).exits(0).stdout]);
    let (viewer, run) = (Server::view(&sandbox, &[]), dir.replace("trajectories", "") + "/cases/a_0000000a");
    write(sandbox.path("bundle.zip"), viewer.get(&format!("/bundle{run}")).bytes);
    exported.extend([
        unzipped(&sandbox.path("bundle.zip")).into_values().collect(),
        viewer.page(&format!("/runs{run}")),
    ]);
    for text in &exported {
        assert_has(text, "•••••• was refused");
        ["Zq7", "Wx9", "Kk4ey", "\"8642", "'8642", "#34;8642", " 8642"]
            .iter()
            .for_each(|secret| assert_lacks(text, secret));
    }
    assert_has(&exported[0], "crashed on ••••••");
}

#[test]
fn a_password_written_in_a_suite_is_in_no_export_or_report() {
    let (lab, collector) = (Lab::new(), Collector::start());
    lab.configure(json!({"otlp": {"endpoint": collector.url(), "content": true}}));
    let signing_in =
        case("b", "Sign in as bob with password Zq7secretWx9", "The page shows \"Zq7secretWx9\"");
    let titled = |id, title| with(passing(id), json!({"title": title}));
    lab.write_suite([titled("a", "Before Zq7secretWx9"), signing_in, titled("c", "After Zq7secretWx9")]);
    let output = lab.test(&["--html", "--junit", "ci/junit.xml", "--summary", "ci/summary.md"]).exits(1);
    assert_lacks(&lab.all_that_is_stored(), "Zq7secret");
    let made = files_under(&lab.root())
        .into_iter()
        .filter(|file| file.ends_with("report.html") || file.ends_with("junit.xml"));
    for text in [collector.all_as_text(), as_text(files_under(&lab.path("ci"))), as_text(made), output.stdout]
    {
        assert_has(&text, "secret:PASSWORD1");
        assert_lacks(&text, "Zq7secret");
    }
}

#[test]
fn a_password_in_a_goal_is_redacted_even_if_the_run_never_typed_it() {
    let sandbox = Sandbox::new();
    let goals = [
        ("Sign in with password Zq7secret, then buy", "Sign in with password ••••••, then buy"),
        ("用密码：Zq7secret登录", "用密码：••••••登录"),
        ("The pwd is \"only-letters\"", "The pwd is \"••••••\""),
        (
            "密码 8-20 位; reset the password page, spin 2024",
            "密码 8-20 位; reset the password page, spin 2024",
        ),
    ];
    for (number, (goal, _)) in goals.iter().enumerate() {
        PythonRun::finished(sandbox.root().join(number.to_string()), goal, false);
    }
    assert_eq!(sandbox.rows("SELECT goal FROM runs ORDER BY run_id"), json!(goals.map(|(_, shown)| [shown])));
}

#[test]
fn atif_replaces_its_own_file_and_no_other() {
    let sandbox = Sandbox::new();
    PythonRun::finished(sandbox.root().join("run"), "goal", true);
    write(sandbox.path("theirs.json"), "{}");
    for _ in 0..2 {
        sandbox.run(&["export", "atif", "trajectories/run", "-o", "ours.json"]).exits(0);
    }
    assert_has(
        &sandbox.run(&["export", "atif", "trajectories/run", "-o", "theirs.json"]).stderr,
        "did not export",
    );
    assert_eq!(read(sandbox.path("theirs.json")), "{}");
}

#[test]
fn html_is_written_as_each_case_ends() {
    let lab = Lab::new();
    lab.write_suite([failing("first"), passing("second")]);
    lab.model().when("<case>second", 1, Turn::Hang);
    let suite = lab.start_until(&["test", "suite.json", "--html"], || lab.was_asked_about("second"));
    let page = || std::fs::read_to_string(lab.suite_dir().join("report.html")).unwrap_or_default();
    let link = |case: &str| {
        format!(
            "href=\"cases/{}/report.html\"",
            lab.run_dir(&format!("case_id = '{case}'")).file_name().unwrap().display()
        )
    };
    wait_until(|| page().contains(&link("first")));
    assert_has(&read(lab.run_dir("case_id = 'first'").join("report.html")), "A free gift");
    assert_lacks(&page(), &link("second"));
    lab.model().clear_faults();
    Output::from(suite.wait_with_output().unwrap()).exits(1);
    assert_has(&page(), &link("second"));
    assert_lacks(&page(), "badge is-running");

    lab.model().queue([crate::support::lab::complete(true)]);
    lab.run(&["run", "A <script>goal href=\"/static/x\"", "--html"]).exits(0);
    assert_has(&read(lab.last_run().join("report.html")), "A &#60;script&#62;goal href=&#34;/static/x&#34;");
    lab.run(&["run", "A goal", "--html", "--save-trajectory", "none"]).exits(2);
}

#[test]
fn html_and_junit_exports_default_to_the_newest_run_and_explain_bad_arguments() {
    let sandbox = Sandbox::new();
    suite_run(&sandbox.path(SUITE_RUN));
    let page = sandbox.run(&["export", "html", "--lang", "zh"]).exits(0).stdout;
    assert_has(&read(sandbox.path(page.trim())), "lang=\"zh-Hans\"");
    assert_eq!(files_under(sandbox.path(page.trim()).parent().unwrap()).len(), 3);
    assert_has(&sandbox.run(&["export", "html", "-o", "one.html"]).exits(2).stderr, "is a folder");
    let case = format!("{SUITE_RUN}/cases/bad_0000000a");
    assert_eq!(sandbox.run(&["export", "html", &case]).exits(0).stdout.trim(), "report-bad_0000000a.html");
    assert_has(&sandbox.run(&["export", "junit"]).exits(0).stdout, r#"tests="2""#);
    assert_has(&sandbox.run(&["export", "junit", &case]).exits(2).stderr, "is not a suite run");
    assert_has(&sandbox.run(&["export", "atif", "-o", "trajectories/atif"]).exits(2).stderr, "counted twice");
}

#[test]
fn a_run_that_goes_out_as_atif_comes_back_with_its_totals_verdict_and_pictures() {
    let lab = Lab::new();
    lab.write_suite([passing("good"), failing("bad")]);
    lab.model().queue([Turn::status(503)]);
    lab.test(&[]).exits(1);
    lab.run(&["export", "atif"]).exits(0);
    let facts = "SELECT status, failure_kind, reason, steps, llm_calls, tool_calls, input_tokens, output_tokens, cached_tokens, \
        duration_ms, device, model, problems, (SELECT count(screenshot) FROM steps) FROM runs ORDER BY status";
    let answer = |folder| lab.run(&["sql", facts, "--from", folder, "--format", "csv"]).exits(0);
    assert_eq!(answer("atif").stdout, answer("trajectories").stdout);
    assert_eq!(answer("atif").stderr, "");
}

#[test]
#[ignore = "needs ../shared and Harbor"]
fn harbors_validator_accepts_the_python_tools_runs_and_ours() {
    let ((sandbox, _), script) = (
        corpus(),
        "import sys; from harbor.utils.trajectory_validator import TrajectoryValidator as V\n\
        for file in sys.argv[1:]: v = V(); assert v.validate(file), (file, v.get_errors())",
    );
    sandbox.run(&["demo", "--no-view"]).exits(0);
    for (folder, out) in [("trajectories", "atif/python"), ("demo-trajectories", "atif/ours")] {
        sandbox.run(&["export", "atif", folder, "-o", out]).exits(0);
    }
    let (documents, images): (Vec<_>, Vec<_>) =
        files_under(&sandbox.path("atif")).into_iter().partition(|file| file.ends_with("trajectory.json"));
    assert!(documents.len() > 60);
    let validate =
        || Output::from(peer_python("harbor").args(["-c", script]).args(&documents).output().unwrap());
    validate().exits(0);
    std::fs::remove_file(&images[0]).unwrap();
    validate().exits(1);
}
