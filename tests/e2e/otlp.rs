//! Tests the OTLP data that `export otlp`, `run` and `test` send.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use simulator::Turn;

use crate::support::collector::{Collector, InjectedFault, flattened};
use crate::support::lab::kill;
use crate::support::python::{LONG_AGO, PythonRun, suite_run};
use crate::support::suite::{failing, passing};
use crate::support::{Lab, Output, Sandbox, Server, assert_has, assert_lacks, native, wait_until, write};

pub fn export(sandbox: &Sandbox, collector: &Collector, options: &[&str]) -> Output {
    sandbox.run(&[&["export", "otlp", "--endpoint", &collector.url()], options].concat())
}

pub fn ids(spans: &[Value]) -> BTreeSet<String> {
    spans.iter().map(|span| format!("{} {}", span["traceId"], span["spanId"])).collect()
}

fn named(collector: &Collector, name: &str) -> Vec<Value> {
    collector.spans().into_iter().filter(|span| span["name"].as_str().unwrap().starts_with(name)).collect()
}

fn nanos(item: &Value, key: &str) -> u64 {
    item[key].as_str().unwrap().parse().unwrap()
}

fn lab_with_suite_run() -> Lab {
    let lab = Lab::new();
    lab.write_suite([passing("good"), failing("bad")]);
    lab.model().queue([Turn::status(503)]);
    lab.test(&["--label", "build=412"]).exits(1);
    lab
}

#[test]
fn a_run_is_a_trace_that_agrees_with_sql() {
    let (lab, collector) = (lab_with_suite_run(), Collector::start());
    export(&lab, &collector, &[]).exits(0);
    let spans = collector.spans();
    assert_eq!(ids(&spans).len(), spans.len());
    let by_id: BTreeMap<_, _> = spans.iter().map(|span| (span["spanId"].as_str().unwrap(), span)).collect();
    let kind = |span: &Value| span["name"].as_str().unwrap().split(' ').next().unwrap().to_owned();
    let mut links = BTreeSet::new();
    for span in spans.iter().filter(|span| span["parentSpanId"] != "") {
        let parent = by_id[span["parentSpanId"].as_str().unwrap()];
        assert_eq!(parent["traceId"], span["traceId"]);
        assert!(nanos(span, "startTimeUnixNano") <= nanos(parent, "endTimeUnixNano"), "{span}");
        links.insert(format!("{} > {}", kind(parent), kind(span)));
    }
    let expected = [
        "execute_tool > device",
        "invoke_agent > device",
        "invoke_agent > step",
        "step > chat",
        "step > device",
        "step > execute_tool",
    ];
    assert_eq!(Vec::from_iter(links), expected);

    let viewer = Server::view(&lab, &[]);
    for run in lab.sql("SELECT *, CAST(started_at AS BIGINT) AS micros FROM runs") {
        let own = |name| {
            named(&collector, name)
                .into_iter()
                .filter(|span| span["traceId"] == run["run_uid"])
                .collect::<Vec<_>>()
        };
        let [root] = &own("invoke_agent")[..] else { panic!() };
        let facts = &root["attributes"];
        let (micros, millis) = (run["micros"].as_u64().unwrap(), run["duration_ms"].as_f64().unwrap());
        assert_eq!(
            own("device").iter().map(|op| nanos(op, "startTimeUnixNano")).chain([micros * 1000]).min(),
            Some(nanos(root, "startTimeUnixNano"))
        );
        assert!(nanos(root, "endTimeUnixNano") / 1000 - micros <= (millis * 1000.0) as u64 + 100_000);
        assert_eq!(
            [&facts["test.case.name"], &facts["harmonyrun.status"]],
            [&run["case_id"], &run["status"]]
        );
        assert_eq!([&facts["test.suite.name"], &facts["harmonyrun.label.build"]], ["shop", "412"]);
        assert_eq!(root["status"]["code"] == 2, run["status"] == "failed");
        assert_eq!(facts["error.type"], run["failure_kind"]);
        assert_eq!(own("step").len(), run["steps"]);
        let input: u64 = own("chat")
            .iter()
            .filter_map(|call| call["attributes"]["gen_ai.usage.input_tokens"].as_u64())
            .sum();
        assert_eq!(input, run["input_tokens"]);
        let link = own("step")[0]["attributes"]["harmonyrun.viewer.url"].as_str().unwrap().to_owned();
        assert_has(
            &viewer.page(link.strip_prefix("http://localhost:8417").unwrap()),
            "data-shown-step=\"1\"",
        );
    }
    let failed_calls: Vec<_> =
        named(&collector, "chat").into_iter().filter(|call| call["status"]["code"] == 2).collect();
    assert_eq!(failed_calls.len(), 1);
    assert_eq!(failed_calls[0]["attributes"].get("gen_ai.usage.input_tokens"), None);

    let logs = collector.logs();
    let lines: Vec<_> =
        logs.iter().map(|log| format!("{} {}", log["severityText"], log["body"]["stringValue"])).collect();
    for line in ["\"WARN\" \"a model call failed: ", "\"INFO\" \"passed", "\"ERROR\" \"failed: "] {
        assert_has(&lines.join("\n"), line);
    }
    assert!(ids(&logs).is_subset(&ids(&spans)));
}

/// Returns the metric's Prometheus name, by the rules documented for Prometheus's OTLP receiver.
fn prometheus_name(metric: &Value) -> String {
    let unit = if metric["unit"] == "s" { "_seconds" } else { "" };
    format!(
        "{}{unit}{}",
        metric["name"].as_str().unwrap().replace('.', "_"),
        if metric["sum"].is_object() { "_total" } else { "_count" }
    )
}

#[test]
fn metrics_are_cumulative_begin_at_zero_and_match_those_that_are_scraped() {
    let (lab, collector) = (lab_with_suite_run(), Collector::start());
    export(&lab, &collector, &[]).exits(0);
    let (mut sent, mut input_tokens) = (BTreeMap::new(), 0.0);
    for metric in collector.metrics() {
        let data = metric.get("sum").unwrap_or(&metric["histogram"]);
        assert_eq!(data["aggregationTemporality"], 2);
        let value =
            |point: &Value| point["asDouble"].as_f64().unwrap_or_else(|| nanos(point, "count") as f64);
        for pair in data["dataPoints"].as_array().unwrap().chunks(2) {
            assert_eq!((value(&pair[0]), &pair[0]["attributes"]), (0.0, &pair[1]["attributes"]));
            assert!(
                nanos(&pair[0], "timeUnixNano") / 1_000_000 < nanos(&pair[1], "timeUnixNano") / 1_000_000
            );
            let labels = flattened(pair[1].clone())["attributes"].as_object().unwrap().clone();
            let labels: Vec<_> =
                labels.iter().map(|(key, value)| format!("{}={value}", key.replace('.', "_"))).collect();
            sent.insert(
                format!("{}{{{}}}", prometheus_name(&metric), labels.join(",")),
                format!("{:.9}", value(&pair[1])),
            );
            input_tokens += if metric["name"] == "gen_ai.client.inference.usage.input_tokens" {
                value(&pair[1])
            } else {
                0.0
            };
        }
    }
    assert_eq!(input_tokens as u64, lab.rows("SELECT sum(input_tokens) FROM runs")[0][0]);
    assert_eq!(
        sent[r#"harmonyrun_runs_total{test_suite_name="shop",harmonyrun_status="failed",harmonyrun_failure_kind="expectation"}"#],
        "1.000000000"
    );
    assert!(sent.keys().all(|series| !series.contains("good") && !series.contains("SIM0001")));

    let viewer = Server::view(&lab, &[]);
    let scrape = || -> BTreeMap<_, _> {
        let page = viewer.page("/metrics");
        let samples = page.lines().filter(|line| line.contains("_total{") || line.contains("_count{"));
        samples
            .map(|line| line.rsplit_once(' ').unwrap())
            .map(|(series, value)| (series.to_owned(), format!("{:.9}", value.parse::<f64>().unwrap())))
            .collect()
    };
    assert_eq!(scrape(), sent);
    let resource = flattened(
        collector.requests("metrics")[0].request.as_ref().unwrap()["resourceMetrics"][0]["resource"].clone(),
    );
    assert_eq!(resource["attributes"]["service.instance.id"].as_str().unwrap().len(), 36);

    // Adding a note or deleting a run must not change any counter.
    lab.run(&["review", lab.last_run().to_str().unwrap(), "Seen"]).exits(0);
    assert_eq!(scrape(), sent);
    std::fs::remove_dir_all(lab.suite_dir()).unwrap();
    assert_eq!(scrape(), sent);
}

#[test]
fn metric_label_values_are_limited_in_number_and_escaped() {
    let sandbox = Sandbox::new();
    let mut run = PythonRun::new(sandbox.root().join("run"));
    for number in 0..130 {
        run.screen(&[]).response("Go.", "").tool(&format!("tool\"\\\n{number}"), json!({}), false);
    }
    let page = Server::view(&sandbox, &[]).page("/metrics");
    assert_eq!(page.matches("gen_ai_execute_tool_duration_seconds_count").count(), 101);
    assert_has(&page, r#"_count{gen_ai_tool_name="tool\"\\\n0",error_type="tool"} 1"#);
    assert_has(&page, r#"_count{gen_ai_tool_name="other",error_type="tool"} 30"#);
}

#[test]
fn prompts_and_screens_are_exported_only_on_request() {
    let (lab, collector) = (Lab::new(), Collector::start());
    lab.phone().launch(simulator::SHOP);
    lab.run(&["run", "Type \"a private phrase\" in the search box"]).exits(0);
    export(&lab, &collector, &[]).exits(0);
    let reason = lab.rows("SELECT reason FROM runs")[0][0].to_string();
    let sent = collector.all_as_text().replace(reason.trim_matches('"'), "");
    ["private phrase", "Coffee mug", "gen_ai.input"].iter().for_each(|text| assert_lacks(&sent, text));

    export(&lab, &collector, &["--content", "--again"]).exits(0);
    let last = |name: &str, key: &str| {
        named(&collector, name).pop().unwrap()["attributes"][key].as_str().unwrap().to_owned()
    };
    let messages: Value = serde_json::from_str(&last("chat", "gen_ai.input.messages")).unwrap();
    assert_has(&messages.to_string(), "private phrase");
    assert!(messages.as_array().unwrap().iter().any(|message| message["role"] == "assistant"));
    assert_has(&last("step", "harmonyrun.screen.text"), "private phrase");
    assert_has(&last("execute_tool type", "gen_ai.tool.call.arguments"), "private phrase");
}

#[test]
fn an_endpoint_gets_each_run_once_even_if_the_index_goes_or_the_run_moves() {
    let (sandbox, collector, other) = (Sandbox::new(), Collector::start(), Collector::start());
    suite_run(&sandbox.root().join("shop/test_20260102_040000_0000000a"));
    PythonRun::finished(sandbox.root().join("old"), "goal", true);
    let first = export(&sandbox, &collector, &[]).exits(0);
    assert_has(&first.stdout, "From 3 runs");
    assert_has(&first.stderr, "3 runs ended over 7 days ago");
    assert_has(&first.stdout, sandbox.rows("SELECT run_uid FROM runs")[0][0].as_str().unwrap());
    let (spans, requests) = (collector.spans(), collector.record().received.len());
    assert_eq!(
        spans.iter().map(|span| nanos(span, "startTimeUnixNano") / 1_000_000_000).min(),
        Some(LONG_AGO as u64)
    );

    std::fs::remove_dir_all(sandbox.root().join(".index")).unwrap();
    std::fs::create_dir(sandbox.root().join("kept")).unwrap();
    std::fs::rename(sandbox.root().join("old"), sandbox.root().join("kept/old")).unwrap();
    assert_has(&export(&sandbox, &collector, &[]).exits(0).stdout, "Nothing new");
    export(&sandbox, &collector, &["trajectories/shop"]).exits(0);
    assert_eq!(collector.record().received.len(), requests);

    native::passed(&sandbox.root().join("new"), "goal", 5);
    assert_has(&export(&sandbox, &other, &["--since", "2h"]).exits(0).stdout, "From 1 run.");
    assert_has(
        &export(&sandbox, &other, &["trajectories/shop/test_20260102_040000_0000000a/cases/bad_0000000a"])
            .exits(0)
            .stdout,
        "From 1 run.",
    );
    assert_has(&export(&sandbox, &other, &["--since", "2025-12-31"]).exits(0).stdout, "From 2 runs.");
    assert_has(&export(&sandbox, &collector, &[]).exits(0).stdout, "From 1 run.");
    assert_eq!(ids(&collector.spans()), ids(&other.spans()));
    assert_eq!(collector.spans().len(), spans.len() + 3);
}

#[test]
fn follow_sends_the_steps_of_a_growing_run_once_each() {
    let (sandbox, collector) = (Sandbox::new(), Collector::start());
    let mut log = native::begin(&sandbox.root().join("run"), native::with_goal("goal"));
    (1..=2).for_each(|number| native::step(&mut log, number, 10, None));
    let arguments = ["export", "otlp", "--follow", "--endpoint", &collector.url()];
    let following = sandbox.command(&arguments).stderr(std::process::Stdio::null()).spawn().unwrap();
    wait_until(|| named(&collector, "step").len() == 1);
    native::step(&mut log, 3, 10, None);
    wait_until(|| named(&collector, "step").len() == 2);
    assert_eq!(named(&collector, "invoke_agent").len(), 0);
    native::finish(log, events::Status::Passed);
    wait_until(|| named(&collector, "invoke_agent").len() == 1);
    kill(following);
    assert_eq!((collector.spans().len(), ids(&collector.spans()).len()), (7, 7));
}

#[test]
fn a_suite_sends_each_step_as_it_ends_and_leaves_nothing_for_later() {
    let (mut lab, collector, later) = (Lab::new(), Collector::start(), Collector::start());
    lab.sandbox.set("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
    lab.write_suite([passing("good"), failing("bad")]);
    let wait = || Turn::call("wait", json!({"duration": 0}));
    lab.model().queue([wait(), wait(), Turn::Hang]);
    let suite = lab.start_until(&["test", "suite.json"], || named(&collector, "step").len() == 2);
    assert_eq!(named(&collector, "invoke_agent").len(), 0);
    assert_has(&lab.run(&["export", "otlp"]).exits(0).stdout, "Nothing new");
    lab.model().clear_faults();
    assert_lacks(&Output::from(suite.wait_with_output().unwrap()).exits(1).stderr, "warning");

    assert_has(&lab.run(&["export", "otlp"]).exits(0).stdout, "Nothing new");
    export(&lab, &later, &[]).exits(0);
    let in_order = |mut items: Vec<Value>| {
        items.sort_by_key(Value::to_string);
        items
    };
    assert_eq!(in_order(collector.spans()), in_order(later.spans()));
    assert_eq!(in_order(collector.logs()), in_order(later.logs()));
}

#[test]
fn an_unrecorded_run_is_exported_without_its_content() {
    let (lab, collector) = (Lab::new(), Collector::start());
    lab.configure(json!({"otlp": {"endpoint": collector.url(), "content": true}, "logging": {"save_trajectory": "none"}}));
    lab.play([]);
    assert_eq!(named(&collector, "invoke_agent")[0]["attributes"]["harmonyrun.status"], "passed");
    assert_lacks(&collector.all_as_text(), "my verdict");
    assert!(!lab.root().exists());
}

#[test]
fn a_dead_or_silent_collector_fails_no_run_and_gets_it_later() {
    for is_dead in [true, false] {
        let (mut lab, mut collector) = (Lab::new(), Collector::start());
        lab.sandbox.set("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
        // The timeout is so long that a run that waited for the collector would hang the test.
        lab.sandbox.set("OTEL_EXPORTER_OTLP_TIMEOUT", 100_000_000);
        collector.record().always = Some(InjectedFault::Hang);
        if is_dead {
            collector.stop();
        }
        assert_has(&lab.play([]).stderr, "harmonyrun export otlp trajectories");
        collector.stop();
        collector.record().always = None;
        collector.resume();
        lab.run(&["export", "otlp"]).exits(0);
        assert_eq!((named(&collector, "invoke_agent").len(), named(&collector, "step").len()), (1, 1));
    }
}

#[test]
fn the_standard_variables_choose_addresses_headers_and_signals() {
    let (mut sandbox, collector) = (Sandbox::new(), Collector::start());
    native::passed(&sandbox.root().join("run"), "goal", 5);
    assert_has(&sandbox.run(&["export", "otlp"]).exits(2).stderr, "--endpoint");
    sandbox.set("OTEL_EXPORTER_OTLP_ENDPOINT", format!("{}/otlp/", collector.url()));
    sandbox.set("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", format!("{}/elsewhere/logs", collector.url()));
    sandbox.set("OTEL_EXPORTER_OTLP_LOGS_PROTOCOL", "http/json");
    sandbox.set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "");
    sandbox.set("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20MTIzOnRva2VuLQ==, X-Team = qa");
    sandbox.set("OTEL_EXPORTER_OTLP_COMPRESSION", "GZIP");
    sandbox.set("OTEL_METRICS_EXPORTER", "none");
    sandbox.set("OTEL_SERVICE_NAME", "nightly");
    sandbox.set("OTEL_RESOURCE_ATTRIBUTES", "service.name=loses,team=%E6%B5%8B%E8%AF%95");
    sandbox.run(&["export", "otlp"]).exits(0);
    let paths: BTreeSet<_> =
        collector.record().received.iter().map(|received| received.path.clone()).collect();
    assert_eq!(Vec::from_iter(paths), ["/elsewhere/logs", "/otlp/v1/traces"]);
    let traces = collector.requests("traces").remove(0);
    assert_eq!(
        ["authorization", "x-team", "content-encoding"].map(|name| &traces.headers[name]),
        ["Basic MTIzOnRva2VuLQ==", "qa", "gzip"]
    );
    let resource = flattened(traces.request.unwrap()["resourceSpans"][0]["resource"].clone());
    assert_eq!(
        [&resource["attributes"]["service.name"], &resource["attributes"]["team"]],
        ["nightly", "测试"]
    );
    assert_eq!(collector.logs()[0]["traceId"], collector.spans()[0]["traceId"]);

    // A new token for the same instance id is the same tenant. Another instance id is a new tenant.
    for (login, is_new) in [("MTIzOm90aGVy", false), ("NDU2Om90aGVy", true)] {
        sandbox.set("OTEL_EXPORTER_OTLP_HEADERS", format!("Authorization=Basic {login},X-Team=qa"));
        assert_eq!(sandbox.run(&["export", "otlp"]).exits(0).stdout.contains("From 1 run"), is_new);
    }
    sandbox.set("OTEL_EXPORTER_OTLP_HEADERS", "Basic c2VjcmV0");
    let refusal = sandbox.run(&["export", "otlp"]).exits(2).stderr;
    assert_has(&refusal, "OTEL_EXPORTER_OTLP_HEADERS must be");
    assert_lacks(&refusal, "c2VjcmV0");
}

#[test]
fn a_project_can_name_an_endpoint_but_gets_no_header_of_the_users() {
    let (mut lab, collector) = (Lab::new(), Collector::start());
    lab.sandbox.set("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer my-own-token");
    write(lab.path(".env"), format!("OTEL_EXPORTER_OTLP_ENDPOINT={}", collector.url()));
    assert_has(&lab.play([]).stderr, "OTEL_EXPORTER_OTLP_ENDPOINT is set by");
    assert!(!collector.spans().is_empty());
    assert!(
        collector.record().received.iter().all(|received| !received.headers.contains_key("authorization"))
    );

    write(lab.path(".env"), "OTEL_EXPORTER_OTLP_ENDPOINT=collector:4317");
    assert_has(&lab.play([]).stderr, "nothing is sent over OTLP");
}
