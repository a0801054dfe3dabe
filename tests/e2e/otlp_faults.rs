//! Tests OTLP export to faulty endpoints, over both HTTP and gRPC.

use std::process::Stdio;
use std::sync::Arc;

use rustls::pki_types::PrivatePkcs8KeyDer;
use tonic::Code;

use crate::otlp::{export, ids};
use crate::support::collector::{Collector, InjectedFault};
use crate::support::{Output, Sandbox, assert_has, native, wait_until, write};

const PROTOCOLS: [&str; 2] = ["http/protobuf", "grpc"];

/// Creates a folder of runs and starts a collector. Each step exports two spans, and each run one more.
fn folder(protocol: &str, runs: usize, steps: u32) -> (Sandbox, Collector) {
    let mut sandbox = Sandbox::new();
    sandbox.set("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
    for run in 0..runs {
        let dir = sandbox.root().join(format!("run{run}"));
        native::finish(
            native::begin(&dir, native::with_goal(&format!("goal {run}"))),
            events::Status::Passed,
        );
        let step = |number: u32| {
            let line = |seq, kind| {
                format!(
                    r#"{{"v":2,"seq":{seq},"ts":"2026-01-01T00:00:00Z","type":"{kind}","step":{number},"call_id":"c"}}"#
                )
            };
            format!("{}\n{}\n", line(2 * number, "llm_replied"), line(2 * number + 1, "step_finished"))
        };
        let log = crate::support::read(dir.join("trace.jsonl"));
        write(dir.join("trace.jsonl"), log + &(1..=steps).map(step).collect::<String>());
    }
    (sandbox, Collector::start())
}

#[test]
fn every_span_arrives_though_the_endpoint_refuses_throttles_hangs_and_restarts() {
    for protocol in PROTOCOLS {
        let (mut sandbox, mut collector) = folder(protocol, 4, 2000);
        sandbox.set("OTEL_EXPORTER_OTLP_TIMEOUT", 3000);
        let faults = [
            Some(InjectedFault::Status(503, Code::Unavailable)),
            Some(InjectedFault::Throttle(2)),
            None,
            Some(InjectedFault::Hang),
            None,
            Some(InjectedFault::Hang),
        ];
        collector.inject_faults("traces", faults);
        collector.stop();
        let arguments = ["export", "otlp", "--endpoint", &collector.url(), "--retry-for", "10m"];
        let mut sending =
            sandbox.command(&arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stderr = std::io::BufReader::new(sending.stderr.take().unwrap());
        assert!(std::io::BufRead::lines(&mut stderr).any(|line| line.unwrap().contains("trying again")));
        collector.resume();
        wait_until(|| collector.record().faults["traces"].is_empty());
        collector.stop();
        collector.resume();
        assert_has(&Output::from(sending.wait_with_output().unwrap()).exits(0).stdout, "16,004 spans");

        assert_eq!(ids(&collector.spans()).len(), 16_004, "{protocol}");
        assert_eq!(ids(&collector.logs()).len(), 4);
        let requests = collector.requests("traces");
        assert!((requests[2].at - requests[1].at).as_secs() >= 2);
        assert!(requests.iter().all(|request| request.bytes < 2 << 20));
    }
}

#[test]
fn data_left_unsent_by_an_outage_or_refusal_is_sent_by_the_next_export() {
    let faults = [
        InjectedFault::Status(500, Code::Internal),
        InjectedFault::Status(400, Code::InvalidArgument),
        InjectedFault::Throttle(3600),
    ];
    for (protocol, fault) in
        PROTOCOLS.into_iter().flat_map(|protocol| faults.clone().map(|fault| (protocol, fault)))
    {
        let (sandbox, collector) = folder(protocol, 6, 700);
        collector.inject_faults("traces", [None, Some(fault.clone())]);
        export(&sandbox, &collector, &[]).exits(3);
        let arrived = ids(&collector.spans()).len();
        assert!(arrived < 6 * 1401, "{protocol} {fault:?} was tried again");
        export(&sandbox, &collector, &[]).exits(0);
        assert_eq!(ids(&collector.spans()).len(), 6 * 1401, "{protocol} {fault:?}");
        assert_has(&export(&sandbox, &collector, &[]).exits(0).stdout, "Nothing new");
    }
}

#[test]
fn a_partial_success_is_reported_and_not_sent_again() {
    for protocol in PROTOCOLS {
        let (sandbox, collector) = folder(protocol, 1, 3);
        collector.inject_faults("traces", [Some(InjectedFault::Reject(2))]);
        collector.inject_faults("logs", [Some(InjectedFault::Reject(0))]);
        let output = export(&sandbox, &collector, &[]).exits(3);
        assert_has(&output.stdout, "5 spans");
        assert_has(&output.stderr, "rejected 2 spans: too old");
        assert_has(&output.stderr, "says: too old");
        assert_has(&export(&sandbox, &collector, &[]).exits(0).stdout, "Nothing new");
    }
}

#[test]
fn an_endpoint_may_lack_logs_but_must_take_traces() {
    for protocol in PROTOCOLS {
        let (sandbox, collector) = folder(protocol, 1, 1);
        let absent = InjectedFault::Status(404, Code::Unimplemented);
        collector.inject_faults("logs", [Some(absent.clone())]);
        collector
            .inject_faults("traces", [Some(absent), Some(InjectedFault::Status(401, Code::Unauthenticated))]);
        assert_has(&export(&sandbox, &collector, &[]).exits(3).stderr, "takes no logs");
        assert_has(&export(&sandbox, &collector, &[]).exits(3).stderr, "OTEL_EXPORTER_OTLP_HEADERS");
        export(&sandbox, &collector, &[]).exits(0);
        assert_eq!((collector.spans().len(), collector.logs().len()), (3, 1));
    }
    let (sandbox, collector) = folder("http/protobuf", 1, 1);
    collector.inject_faults("traces", [Some(InjectedFault::WebPage)]);
    assert_has(&export(&sandbox, &collector, &[]).exits(3).stderr, "HTTP 200 with a web page");
}

#[test]
fn tls_checks_both_ends_and_carries_gzip() {
    let [server, client] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    drop(llm::http_client(&"http://127.0.0.1".parse().unwrap()));
    let provider = rustls::crypto::CryptoProvider::get_default().expect("a client installs one");
    let mut clients = rustls::RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    let mut config = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(
            rustls::server::WebPkiClientVerifier::builder_with_provider(clients.into(), provider.clone())
                .build()
                .unwrap(),
        )
        .with_single_cert(
            vec![server.cert.der().clone()],
            PrivatePkcs8KeyDer::from(server.signing_key.serialize_der()).into(),
        )
        .unwrap();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    for protocol in PROTOCOLS {
        let (mut sandbox, collector) =
            (folder(protocol, 1, 1).0, Collector::with_tls(Some(Arc::new(config.clone()).into())));
        let files = [
            ("CERTIFICATE", client.cert.pem()),
            ("CLIENT_CERTIFICATE", client.cert.pem()),
            ("CLIENT_KEY", client.signing_key.serialize_pem()),
        ];
        for (name, pem) in files {
            write(sandbox.path(name), pem);
            sandbox.set(&format!("OTEL_EXPORTER_OTLP_{name}"), name);
        }
        sandbox.set("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip");
        sandbox.set("OTEL_EXPORTER_OTLP_HEADERS", "x-scope-orgid=qa");
        assert_has(&export(&sandbox, &collector, &[]).exits(3).stderr, "private authority");
        write(sandbox.path("CERTIFICATE"), server.cert.pem());
        export(&sandbox, &collector, &[]).exits(0);
        assert_eq!(collector.spans().len(), 3);
        let headers = collector.requests("traces").remove(0).headers;
        assert_eq!(
            [
                headers.get("grpc-encoding").or(headers.get("content-encoding")).unwrap(),
                &headers["x-scope-orgid"]
            ],
            ["gzip", "qa"]
        );
    }
}

#[test]
fn a_request_that_is_too_large_is_split_in_half_and_resent() {
    let (sandbox, collector) = folder("http/protobuf", 2, 100);
    collector
        .inject_faults("traces", [(); 2].map(|()| Some(InjectedFault::Status(413, Code::ResourceExhausted))));
    export(&sandbox, &collector, &[]).exits(0);
    assert_eq!((collector.spans().len(), ids(&collector.spans()).len()), (402, 402));
    let sizes: Vec<_> = collector.requests("traces").iter().map(|request| request.bytes).collect();
    assert!(sizes[1] < sizes[0] * 2 / 3 && sizes[2] < sizes[1] * 2 / 3, "{sizes:?}");
}

#[test]
fn a_partly_copied_run_is_exported_again_with_its_final_status() {
    let (sandbox, collector) = (Sandbox::new(), Collector::start());
    let log = sandbox.root().join("run/trace.jsonl");
    native::passed(log.parent().unwrap(), "goal", 5);
    let whole = crate::support::read(&log);
    write(&log, &whole[..=whole.trim_end().rfind('\n').unwrap()]);
    export(&sandbox, &collector, &[]).exits(0);
    assert_has(&export(&sandbox, &collector, &[]).exits(0).stdout, "Nothing new");
    write(&log, whole);
    export(&sandbox, &collector, &[]).exits(0);
    let mut spans = collector.spans();
    spans.retain(|span| span["parentSpanId"] == "");
    let statuses: Vec<_> = spans.iter().map(|root| &root["attributes"]["harmonyrun.status"]).collect();
    assert_eq!(statuses, ["interrupted", "passed"]);
}
