//! Tests `harmonyrun view` over HTTP.

use serde_json::json;

use crate::support::python::{PythonRun, element, suite_run};
use crate::support::{
    Sandbox, Server, assert_has, assert_lacks, files_under, native, project_file, read, write,
};

const OLDER: &str = "shop/test_20260101_040000_0000000a";
const NEWER: &str = "shop/test_20260102_040000_0000000b";

fn with_runs() -> Sandbox {
    let sandbox = Sandbox::new();
    suite_run(&sandbox.root().join(OLDER));
    suite_run(&sandbox.root().join(NEWER));
    let mut newest = PythonRun::new(sandbox.root().join("newest"));
    newest.clock += 3600.0;
    newest.tap_step().closing_step(false, "没有找到按钮").meta("Buy TEA 100%", false, "没有找到按钮");
    sandbox
}

fn section<'a>(page: &'a str, id: &str) -> &'a str {
    page.split_once(&format!("id=\"{id}\"")).map_or("", |(_, rest)| rest.split("</section>").next().unwrap())
}

#[test]
fn the_first_page_is_that_of_the_folder_given() {
    let sandbox = with_runs();
    let first_page = |arguments: &[&str]| Server::view(&sandbox, arguments).first_page.clone();
    assert_eq!(first_page(&["trajectories"]), "/");
    assert_eq!(first_page(&["trajectories/newest"]), "/runs/newest");
    assert_eq!(first_page(&[&format!("trajectories/{OLDER}")]), format!("/suites/{OLDER}"));
    assert_eq!(first_page(&["trajectories/shop"]), format!("/suites/{NEWER}"));
    assert_eq!(first_page(&["--latest"]), "/runs/newest");
    assert_eq!(
        first_page(&["--latest", &format!("trajectories/{OLDER}")]),
        format!("/runs/{OLDER}/cases/bad_0000000a")
    );

    // Opening a suite run also serves the rest of its root folder. The Python viewer's URLs are redirected.
    let server = Server::view(&sandbox, &[&format!("trajectories/{OLDER}")]);
    assert_has(&server.page("/"), "Buy TEA");
    assert_has(
        &server.get("/cases/bad_0000000a/report.html").headers,
        &format!("location: /runs/{OLDER}/cases/bad_0000000a"),
    );
    assert_has(&server.get("/report.json").headers, &format!("location: /files/{OLDER}/report.json"));
}

#[test]
fn a_port_in_use_is_named() {
    let (sandbox, taken) = (with_runs(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port().to_string();
    assert_has(
        &sandbox.run(&["view", "--no-open", "--port", &port]).exits(2).stderr,
        &format!("cannot listen on port {port}"),
    );
}

#[test]
fn home_leads_with_the_newest_run_and_filters_its_lists() {
    let sandbox = with_runs();
    let server = Server::view(&sandbox, &[]);
    let home = server.page("/");
    let top = home.split("role=\"search\"").next().unwrap();
    ["Buy TEA 100%", "Failed", "没有找到按钮", "/files/newest/screenshots/0001.jpeg"]
        .iter()
        .for_each(|text| assert_has(top, text));

    let counts = |query: &str| {
        let page = server.page(&format!("/?{query}"));
        ["runs", "suite-runs"].map(|id| section(&page, id).matches("<tr data-leads").count())
    };
    assert_eq!(counts(""), [5, 2]);
    assert_eq!(counts("status=failed"), [3, 2]);
    assert_eq!(counts("status=passed&suite=shop"), [2, 2]);
    assert_eq!(counts("q=tea+%E6%8C%89%E9%92%AE"), [1, 0]);
    assert_eq!(counts("q=%25"), [1, 0]);
    assert_eq!(counts("q=%27+OR+1%3D1+--&suite=%27"), [0, 0]);
}

#[test]
fn a_long_list_is_paged_and_says_how_long_it_is() {
    let sandbox = Sandbox::new();
    (0..53).for_each(|number| {
        native::passed(&sandbox.root().join(format!("run{number}")), &format!("Goal {number}."), 1)
    });
    let server = Server::view(&sandbox, &[]);
    assert_has(&server.page("/"), "1–50 of 53");
    let last = server.page("/?page=99");
    assert_has(&last, "51–53 of 53");
    assert_has(&last, "Goal 0.");
}

#[test]
fn a_suite_page_puts_failures_first_and_can_be_filtered_and_sorted() {
    let sandbox = with_runs();
    let server = Server::view(&sandbox, &[]);
    let order = |query: &str| {
        let page = server.page(&format!("/suites/{OLDER}?{query}"));
        section(&page, "cases")
            .split("Title of ")
            .skip(1)
            .map(|rest| rest.split('<').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(order(""), ["bad", "good"]);
    assert_eq!(order("sort=-case"), ["good", "bad"]);
    assert_eq!(order("status=passed"), ["good"]);
    assert_eq!(order("q=judged+-s:passed"), ["bad"]);
    assert_has(
        section(&server.page(&format!("/suites/{OLDER}")), "failures"),
        "bad_0000000a/screenshots/0001.jpeg",
    );
    let next = server.get(&format!("/suites/{OLDER}?failure_after={OLDER}/cases/good_0000000a"));
    assert_has(&next.headers, &format!("location: /runs/{OLDER}/cases/bad_0000000a"));
}

#[test]
fn each_step_has_an_address_and_draws_its_action() {
    let sandbox = with_runs();
    let mut run = PythonRun::new(sandbox.root().join("swipes"));
    run.screen(&[]).response("I scroll.", "").action(
        "swipe",
        json!({"x1": 270, "y1": 900, "x2": 270, "y2": 300}),
        "",
        "",
    );
    run.tool("swipe", json!({"coordinate": [270, 900], "coordinate2": [270, 300]}), true);
    let server = Server::view(&sandbox, &[]);

    assert_has(&server.page("/runs/newest"), "data-shown-step=\"2\"");
    let first = server.page("/runs/newest?step=1");
    assert_has(section(&first, "phone"), r#"<rect class="target" x="10" y="300" width="490" height="80""#);
    assert_has(section(&first, "phone"), r#"<circle class="touch" cx="255" cy="340""#);
    ["I tap the button.", "“登录” #3", "Did it", "1,000", "get_ui_tree", "请输入密码"]
        .iter()
        .for_each(|text| assert_has(section(&first, "step-details"), text));
    assert_has(section(&server.page("/runs/newest?step=1&screen=after"), "phone"), "screenshots/0001.jpeg");
    assert_has(
        section(&server.page("/runs/swipes"), "phone"),
        r#"<line class="swipe" x1="270" y1="900" x2="270" y2="300""#,
    );
}

#[test]
fn text_from_a_run_is_escaped_on_every_page() {
    let sandbox = Sandbox::new();
    let hostile = "</textarea></script>\"'><img src=x onerror=alert(1)>";
    let mut run = PythonRun::new(sandbox.root().join("run"));
    run.typing_step(&[element(1, "TextInput", hostile, None)], 1, hostile)
        .response(hostile, "")
        .meta(hostile, false, hostile);
    let server = Server::view(&sandbox, &[]);
    server.post("/api/feedback", json!({"run_id": "run", "text": hostile, "author": hostile}));
    let in_address = "%3C/textarea%3E%22%3E%3Cimg+src%3Dx%3E";
    let run_pages = ["step=1", "tab=events", "tab=calls", "tab=console", "tab=details"]
        .map(|query| format!("/runs/run?{query}"));
    let others = [
        "/".to_owned(),
        format!("/?q={in_address}"),
        "/sql?q=SELECT+goal+FROM+runs".to_owned(),
        format!("/sql?q={in_address}"),
        format!("/runs/{in_address}"),
    ];
    for path in run_pages.iter().chain(&others) {
        let page = server.get(path).body;
        assert_has(&page, "&#60;img");
        assert_lacks(&page, "<img src=x");
    }
}

#[test]
fn other_hosts_and_origins_are_refused() {
    let sandbox = with_runs();
    let server = Server::view(&sandbox, &[]);
    let own_origin = format!("http://{}", server.host);
    let status = |method, path, headers: &[(&str, &str)]| {
        server.request(method, path, headers, r#"{"run_id": "newest", "text": "hi"}"#).status
    };
    for foreign in [
        ("Host", "evil.example"),
        ("Host", "127.0.0.1.evil.example:80"),
        ("Origin", "http://evil.example"),
        ("Origin", "null"),
        ("Origin", "http://127.0.0.1:1"),
    ] {
        assert_eq!(
            [status("GET", "/", &[foreign]), status("POST", "/api/feedback", &[foreign])],
            [403, 403],
            "{foreign:?}"
        );
    }
    assert_eq!(
        status(
            "GET",
            "/files/newest/screenshots/0000.jpeg",
            &[("Sec-Fetch-Site", "cross-site"), ("Sec-Fetch-Dest", "image")]
        ),
        403
    );
    assert_eq!(status("GET", "/", &[("Sec-Fetch-Site", "cross-site"), ("Sec-Fetch-Dest", "document")]), 200);
    assert_eq!(status("GET", "/", &[("Host", "localhost:9000")]), 200);
    assert_eq!([status("GET", "/__open__?dir=", &[]), status("GET", "/api/feedback", &[])], [405, 405]);
    assert!(!sandbox.root().join("newest/feedback.jsonl").exists());
    assert_eq!(status("POST", "/api/feedback", &[("Origin", &own_origin)]), 200);
    ["default-src 'none'", "no-store", "nosniff"]
        .iter()
        .for_each(|header| assert_has(&server.get("/").headers, header));
}

#[test]
fn only_the_files_of_runs_are_served_and_never_as_html() {
    let sandbox = with_runs();
    write(sandbox.path("outside.txt"), "private");
    write(sandbox.root().join(".env"), "KEY=private");
    write(sandbox.root().join("newest/.env"), "KEY=private");
    for name in ["report.html", "picture.svg"] {
        write(sandbox.root().join("newest").join(name), "<script>alert(1)</script>");
    }
    let server = Server::view(&sandbox, &[]);
    server.page("/");
    let outside = [
        "/files/../outside.txt",
        "/files/newest/../../outside.txt",
        "/files/newest/%2e%2e%2f%2e%2e%2foutside.txt",
        "/../outside.txt",
        "/files//etc/hosts",
    ];
    let not_of_runs = [
        "/files/newest/.env",
        "/files/.env",
        "/.env",
        "/files/.index/lock",
        "/files/newest/screenshots",
        "/runs/..",
        "/suites/..",
        "/static/../Cargo.toml",
    ];
    for path in outside.iter().chain(&not_of_runs) {
        assert_eq!(server.get(path).status, 404, "{path}");
    }
    for name in ["report.html", "picture.svg"] {
        assert_has(&server.get(&format!("/files/newest/{name}")).headers, "content-type: text/plain");
    }
    assert_has(&server.get("/files/newest/screenshots/0000.jpeg").headers, "content-type: image/jpeg");
}

#[test]
fn a_screen_recording_supports_seeking() {
    let sandbox = Sandbox::new();
    let mut run = PythonRun::new(sandbox.root().join("run"));
    run.op("start_screen_recording", json!({}), false).clock += 2.0;
    write(run.tap_step().dir.join("screenshots/recording.mp4"), "0123456789");
    let server = Server::view(&sandbox, &[]);
    assert_has(&server.page("/runs/run"), "data-seconds=\"2.05\"");
    let part = server.request("GET", "/files/run/screenshots/recording.mp4", &[("Range", "bytes=2-4")], "");
    assert_eq!((part.status, part.body.as_str()), (206, "234"));
}

#[test]
fn a_note_is_appended_shown_and_in_sql() {
    let sandbox = with_runs();
    let server = Server::view(&sandbox, &[]);
    let note = |body| server.post("/api/feedback", body).status;
    assert_eq!(note(json!({"run_id": "newest", "text": "整体不对", "author": "QA"})), 200);
    assert_eq!(note(json!({"run_id": "newest", "step": 1, "text": "Wrong button"})), 200);
    assert_eq!(note(json!({"run_id": "newest", "step": 9, "text": "No such step"})), 400);
    assert_eq!(note(json!({"run_id": "newest", "text": " "})), 400);
    assert_eq!(note(json!({"run_id": "newest", "text": "x".repeat(10_001)})), 400);
    assert_eq!(note(json!({"run_id": "../trajectories/newest", "text": "Outside"})), 404);

    assert_eq!(read(sandbox.root().join("newest/feedback.jsonl")).lines().count(), 2);
    assert_has(&server.page("/runs/newest"), "整体不对");
    assert_has(section(&server.page("/runs/newest?step=1"), "step-details"), "Wrong button");
    assert_eq!(
        sandbox.rows("SELECT run_id, step, author, text FROM feedback ORDER BY ts"),
        json!([["newest", null, "QA", "整体不对"], ["newest", 1, null, "Wrong button"]])
    );
}

#[cfg(target_os = "linux")]
#[test]
fn open_folder_starts_the_file_manager_on_a_folder_inside_the_root() {
    use std::os::unix::fs::PermissionsExt;
    let mut sandbox = with_runs();
    let launcher = sandbox.path("bin/xdg-open");
    write(&launcher, "#!/bin/sh\necho \"$1\" >> opened\n");
    std::fs::set_permissions(&launcher, std::fs::Permissions::from_mode(0o755)).unwrap();
    sandbox.set("PATH", sandbox.path("bin").display());
    let server = Server::view(&sandbox, &[]);

    for dir in ["..", "newest/meta.json", "missing", "/etc"] {
        let refused = server.request("POST", &format!("/__open__?dir={dir}"), &[], "");
        assert_eq!((refused.status, refused.body.as_str()), (400, r#"{"ok":false,"error":"invalid path"}"#));
    }
    assert_eq!(server.post("/__open__", json!({"dir": "newest"})).body, r#"{"ok":true}"#);
    crate::support::wait_until(|| {
        std::fs::read_to_string(sandbox.path("opened"))
            .is_ok_and(|opened| opened.ends_with("/trajectories/newest\n"))
    });
    std::fs::remove_file(launcher).unwrap();
    assert_eq!(server.post("/__open__", json!({"dir": "newest"})).status, 500);
}

#[test]
fn the_sql_console_shows_schema_results_and_mistakes() {
    let sandbox = with_runs();
    let server = Server::view(&sandbox, &[]);
    ["unmetered_calls", "tokens_by_day", "Which cases fail most?"]
        .iter()
        .for_each(|text| assert_has(&server.page("/sql"), text));
    let result = server.page("/sql?q=SELECT+run_id,+step,+cost_usd+FROM+steps+WHERE+run_id='newest'");
    ["href=\"/runs/newest?step=2\"", "<i class=\"null\">", "Rows: 2"]
        .iter()
        .for_each(|text| assert_has(&result, text));
    assert_has(
        &server.page("/sql?q=SELECT+*+FROM+generate_series(1,1500)"),
        "Only the first 1,000 rows are shown",
    );
    assert_has(&server.page("/sql?q=SELECT+gaol+FROM+runs"), "did you mean goal?");
    assert_has(&server.page("/sql?q=DROP+TABLE+runs"), "read-only");
}

#[test]
fn pages_follow_the_browsers_language_unless_another_is_chosen() {
    let sandbox = with_runs();
    let server = Server::view(&sandbox, &[]);
    let chinese = ("Accept-Language", "zh-CN,zh;q=0.9,en;q=0.8");
    assert_has(&server.request("GET", "/runs/newest", &[chinese], "").body, "与预期不符");
    assert_has(&server.get("/?lang=en").headers, "set-cookie: harmonyrun_lang=en");
    assert_has(
        &server.request("GET", "/runs/newest", &[chinese, ("Cookie", "a=b; harmonyrun_lang=en")], "").body,
        "Not as expected",
    );
}

#[test]
fn every_message_key_that_a_page_uses_exists_in_both_languages() {
    let keys = |language: &str| {
        let groups: serde_json::Value =
            serde_saphyr::from_str(&read(project_file(&format!("viewer/locales/{language}.yml")))).unwrap();
        let groups = groups.as_object().unwrap();
        groups
            .iter()
            .flat_map(|(group, words)| {
                words.as_object().unwrap().keys().map(move |key| format!("{group}.{key}"))
            })
            .collect::<Vec<_>>()
    };
    let known = keys("en");
    assert_eq!(known, keys("zh"));
    let sources: String = ["viewer/src", "viewer/templates"]
        .iter()
        .flat_map(|dir| files_under(&project_file(dir)))
        .map(read)
        .collect();
    let used: Vec<_> = [".t(\"", ".t_with(\"", "fact(page, \""]
        .iter()
        .flat_map(|call| sources.split(call).skip(1))
        .map(|rest| rest.split('"').next().unwrap())
        .collect();
    assert!(used.len() > 100);
    assert_eq!(used.iter().find(|key| !known.iter().any(|known| known == *key)), None);
}

#[test]
fn a_long_runs_thumbnail_strip_is_sampled_but_keeps_problem_steps() {
    let sandbox = Sandbox::new();
    let mut run = PythonRun::new(sandbox.root().join("run"));
    for number in 1..=330 {
        run.screen(&[]).response("Go.", "").tool("wait", json!({}), number != 202);
    }
    let page = Server::view(&sandbox, &[]).page("/runs/run");
    assert_eq!(
        (page.matches("<a class=\"frame").count(), page.matches("class=\"ordinal\"").count()),
        (85, 330)
    );
    assert_has(&page, "<a class=\"frame is-problem\" href=\"/runs/run?step=202\"");
}

#[test]
fn the_console_answers_each_view_and_example_as_the_command_does() {
    let sandbox = Sandbox::new();
    suite_run(&sandbox.root().join("shop/test_20260102_040000_0000000a"));
    PythonRun::finished(sandbox.root().join("run"), "goal", true);
    let viewer = Server::view(&sandbox, &[]);
    let views = query::VIEWS.iter().map(|view| format!("SELECT * FROM {}", view.name));
    let sorted = |csv: &str| {
        let mut lines: Vec<_> = csv.trim_start_matches('\u{feff}').lines().map(str::to_owned).collect();
        lines.sort();
        lines
    };
    for query in views.chain(query::EXAMPLES.iter().map(|example| example.sql.to_string())) {
        let address = reqwest::Url::parse_with_params("http://viewer", [("q", &query)]).unwrap();
        let by_viewer = viewer.page(&format!("/sql.csv?{}", address.query().unwrap()));
        let by_command = sandbox.run(&["sql", &query, "--format", "csv"]).exits(0).stdout;
        assert_eq!(sorted(&by_viewer), sorted(&by_command), "{query}");
    }
}
