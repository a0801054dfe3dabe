//! Tests our telemetry and dashboard with the real Phoenix, Prometheus and Grafana query parsers.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::otlp::export;
use crate::python_corpus::corpus;
use crate::support::collector::Collector;
use crate::support::lab::Lab;
use crate::support::suite::{failing, passing};
use crate::support::{Output, Server, assert_has, peer_python, project_file, read, wait_until, write};

struct Peer(Child, u16);

fn free_ports<const N: usize>() -> [u16; N] {
    [(); N]
        .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|listener| listener.local_addr().unwrap().port())
}

impl Peer {
    fn start(command: &mut Command, port: u16) -> Self {
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(), port)
    }

    /// Sends a GET request and returns the JSON reply, or null if the server does not answer with JSON yet.
    fn get(&self, path: &str, query: &[(&str, &str)]) -> Value {
        let ask = || {
            let (mut stream, mut text) = (TcpStream::connect(("127.0.0.1", self.1)).ok()?, String::new());
            let url = reqwest::Url::parse_with_params("http://127.0.0.1", query).unwrap();
            write!(stream, "GET {path}?{} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n", url.query().unwrap_or(""))
                .ok()?;
            stream.read_to_string(&mut text).ok()?;
            serde_json::from_str(&text[text.find('{')?..=text.rfind('}')?]).ok()
        };
        ask().unwrap_or_default()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn spans_in(phoenix: &Peer, project: &str) -> Vec<Value> {
    let (mut spans, mut cursor) = (Vec::new(), None::<String>);
    loop {
        let query: Vec<_> = [("limit", "1000")]
            .into_iter()
            .chain(cursor.as_deref().map(|cursor| ("cursor", cursor)))
            .collect();
        let page = phoenix.get(&format!("/v1/projects/{project}/spans"), &query);
        spans.extend(page["data"].as_array().cloned().unwrap_or_default());
        cursor = page["next_cursor"].as_str().map(str::to_owned);
        if cursor.is_none() {
            return spans;
        }
    }
}

#[test]
#[ignore = "needs ../shared and Phoenix"]
fn phoenix_has_each_of_the_python_tools_runs_with_its_steps_and_tokens() {
    let ((mut sandbox, expected), [port, grpc_port]) = (corpus(), free_ports());
    let (mut command, data) = (peer_python("phoenix"), tempfile::tempdir().unwrap());
    command.arg(project_file("tests/peers/serve_phoenix.py")).env_clear().env("HOME", sandbox.home()).envs([
        ("PHOENIX_HOST", "127.0.0.1"),
        ("PHOENIX_PORT", &port.to_string()),
        ("PHOENIX_GRPC_PORT", &grpc_port.to_string()),
        ("PHOENIX_TELEMETRY_ENABLED", "false"),
        ("PHOENIX_ALLOW_EXTERNAL_RESOURCES", "false"),
        ("PHOENIX_WORKING_DIR", &data.path().to_string_lossy()),
    ]);
    let phoenix = Peer::start(&mut command, port);
    wait_until(|| phoenix.get("/v1/projects", &[])["data"].is_array());
    let suite = expected["suite_runs"].as_object().unwrap().keys().next().unwrap();
    for (path, port, protocol) in [(suite.as_str(), grpc_port, "grpc"), ("", port, "http/protobuf")] {
        let (project, path) = (&protocol[..4], format!("trajectories/{path}"));
        sandbox.set("OTEL_RESOURCE_ATTRIBUTES", format!("openinference.project.name={project}"));
        let endpoint = format!("http://127.0.0.1:{port}");
        let printed = sandbox
            .run(&["export", "otlp", &path, "--endpoint", &endpoint, "--protocol", protocol])
            .exits(0)
            .stdout;
        let sent: usize = printed.split(' ').next().unwrap().replace(',', "").parse().unwrap();
        // The second export repeats the spans of the first, and Phoenix keeps one copy of each span.
        wait_until(|| {
            std::thread::sleep(std::time::Duration::from_secs(2));
            spans_in(&phoenix, "grpc").len() + spans_in(&phoenix, "http").len() == sent
        });
    }
    let mut traces = BTreeMap::<_, Vec<_>>::new();
    for span in [spans_in(&phoenix, "grpc"), spans_in(&phoenix, "http")].concat() {
        traces.entry(span["context"]["trace_id"].to_string()).or_default().push(span);
    }
    assert_eq!(traces.len(), 48);
    for spans in traces.values() {
        let roots: Vec<_> = spans.iter().filter(|span| span["parent_id"].is_null()).collect();
        let [root] = roots[..] else { panic!("{roots:?}") };
        let wanted = &expected["runs"][root["attributes"]["harmonyrun.run.id"].as_str().unwrap()];
        let parent_of =
            |span: &Value| spans.iter().find(|other| other["context"]["span_id"] == span["parent_id"]);
        assert!(spans.iter().all(|span| span == root || parent_of(span).is_some()));
        assert_eq!(
            spans.iter().filter(|span| span["name"] == "step" && parent_of(span) == Some(root)).count(),
            wanted["steps"]
        );
        for (theirs, ours) in [("prompt", "input_tokens"), ("completion", "output_tokens")] {
            let calls = spans.iter().filter(|span| span["span_kind"] == "LLM");
            let tokens: u64 = calls
                .filter_map(|span| span["attributes"][format!("llm.token_count.{theirs}")].as_u64())
                .sum();
            assert_eq!(tokens, wanted[ours].as_u64().unwrap_or(0), "{root}");
        }
    }
}

/// Returns the panel title and the text of each dashboard query for this kind of data source. Dashboard
/// variables are replaced with sample values.
fn queries(kind: &str) -> Vec<(String, String)> {
    let dashboard: Value = serde_json::from_str(&read(project_file("docs/grafana/dashboard.json"))).unwrap();
    let values = [
        ("$suite", ".*"),
        ("${kind:pipe}", ".+"),
        ("$service", "harmonyrun"),
        ("$__range", "6h"),
        ("$__interval", "5m"),
        ("$__rate_interval", "5m"),
    ];
    let mut found = Vec::new();
    for panel in
        dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["datasource"]["type"] == kind)
    {
        for target in panel["targets"].as_array().unwrap() {
            let query = target.get("expr").unwrap_or(&target["query"]).as_str().unwrap().to_owned();
            found.push((
                panel["title"].as_str().unwrap().to_owned(),
                values.iter().fold(query, |query, (name, value)| query.replace(name, value)),
            ));
        }
    }
    found
}

#[test]
#[ignore = "needs ../shared and Prometheus"]
fn prometheus_scrapes_the_viewer_and_answers_every_query_of_the_dashboard() {
    let (lab, [port]) = (Lab::new(), free_ports());
    lab.configure(serde_json::json!({"prices": [{"model": simulator::MODEL_NAME, "input": 1.0, "output": 2.0, "cache_read": 0.1}]}));
    crate::support::copy_tree(&corpus().0.root(), &lab.root());
    lab.write_suite([passing("a"), passing("b"), passing("c"), failing("d")]);
    lab.test(&["--case", "a"]).exits(0);
    let viewer = Server::view(&lab, &[]);
    write(lab.path("metrics.txt"), viewer.page("/metrics"));
    let checked = Command::new("promtool")
        .args(["check", "metrics"])
        .stdin(std::fs::File::open(lab.path("metrics.txt")).unwrap())
        .output();
    Output::from(checked.unwrap()).exits(0);

    let scraping = format!(
        "scrape_configs: [{{job_name: viewer, scrape_interval: 1s, static_configs: [{{targets: ['{}']}}]}}]",
        viewer.host
    );
    write(lab.path("prometheus.yml"), scraping);
    let mut command = Command::new("prometheus");
    command.current_dir(lab.path("")).arg(format!("--web.listen-address=127.0.0.1:{port}"));
    let prometheus =
        Peer::start(command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]), port);
    let answer = |query: &str| -> Vec<f64> {
        let results =
            prometheus.get("/api/v1/query", &[("query", query)])["data"]["result"].as_array().cloned();
        results.iter().flatten().map(|result| result["value"][1].as_str().unwrap().parse().unwrap()).collect()
    };
    wait_until(|| answer("sum(harmonyrun_runs_total)") == [49.0]);
    lab.test(&[]).exits(1);
    wait_until(|| answer("sum(harmonyrun_runs_total)") == [53.0]);

    let mut figures = BTreeMap::new();
    for (title, query) in queries("prometheus") {
        let values = answer(&query);
        assert!(
            values.iter().any(|value| *value > 0.0 || (title == "Calls with no cost" && *value == 0.0)),
            "{title}: {query} gives {values:?}"
        );
        figures.insert(title, values[0]);
    }
    let night = &lab.sql("SELECT * FROM suite_runs WHERE suite_id = 'shop' AND total = 4")[0];
    assert_eq!([figures["Runs"], figures["Pass rate"], figures["Failures by kind"]], [4.0, 0.75, 1.0]);
    assert_eq!(
        [figures["Input tokens"], figures["Output tokens"]],
        ["input_tokens", "output_tokens"].map(|key| night[key].as_f64().unwrap())
    );
    assert!((figures["Cost"] - night["cost_usd"].as_f64().unwrap()).abs() < 1e-9);
}

#[test]
#[ignore = "needs Node.js"]
fn the_dashboards_trace_and_log_queries_parse_and_name_what_is_sent() {
    let (lab, collector) = (Lab::new(), Collector::start());
    lab.write_suite([failing("a")]);
    lab.test(&[]).exits(1);
    export(&lab, &collector, &[]).exits(0);
    for (kind, language, count) in [("tempo", "traceql", 2), ("loki", "logql", 1)] {
        let queries: Vec<_> = queries(kind).into_iter().map(|(_, query)| query).collect();
        let parse = |queries: &[String]| {
            Output::from(
                Command::new("node")
                    .arg(project_file("tests/peers/parse-queries.js"))
                    .arg(language)
                    .args(queries)
                    .output()
                    .unwrap(),
            )
        };
        assert_has(&parse(&queries).exits(0).stdout, &format!("parsed {count}"));
        parse(&[format!("{} }}", queries[0])]).exits(1);
        for word in queries.join(" ").split([' ', ',', '(', ')']) {
            word.strip_prefix("span.")
                .into_iter()
                .for_each(|key| assert_has(&collector.all_as_text(), &format!("\"{key}\"")));
        }
    }
}
