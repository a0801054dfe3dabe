//! Fuzzes one of our own parsers, chosen by `FUZZ_PARSER`. `tests/fuzz/run` builds and starts this program.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use device::{PerceiveOptions, PerceptionMode, TapPlacement};
use events::ScreenKeys;

static PARSER: LazyLock<String> =
    LazyLock::new(|| std::env::var("FUZZ_PARSER").expect("tests/fuzz/run sets it"));
static SCRATCH: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::var("FUZZ_SCRATCH").expect("tests/fuzz/run sets it").into());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match PARSER.as_str() {
    "log" | "python_log" => open("trace.jsonl", "", bytes),
    "midscene" if bytes.starts_with(b"<") => open("report.html", "report.html", bytes),
    "atif" | "midscene" | "trace_file" => open("run.json", "run.json", bytes),
    "droidrun" => open("trajectory.json", "", bytes),
    "otlp_request" => otlp::decode_for_fuzzing(bytes),
    "hdc_frames" => futures::executor::block_on(device::fuzzing::hdc_frames(bytes)),
    "shell_output" => device::fuzzing::shell_output(&String::from_utf8_lossy(bytes)),
    "layout" => layout(bytes),
    other => panic!("there is no parser {other}"),
});

/// Opens `bytes` as a run. The part before the first NUL becomes `file`, and the rest becomes the file that
/// goes with it: `macro.json` for droidrun, and otherwise `meta.json`.
fn open(file: &str, run: &str, bytes: &[u8]) {
    let mut parts = bytes.splitn(2, |byte| *byte == 0);
    for name in [file, if *PARSER == "droidrun" { "macro.json" } else { "meta.json" }] {
        std::fs::write(SCRATCH.join(name), parts.next().unwrap_or_default())
            .expect("the scratch folder can be written");
    }
    let opened =
        runs::open_redacted_run(&SCRATCH.join(run).components().collect::<PathBuf>(), &Default::default());
    let run = &opened.run;
    let _ = (run.totals(), run.duration_ms(), run.app_version(), run.deciding_step(), opened.review());
    run.steps_with_outside().for_each(|step| _ = (step.time_split(), step.thought()));
    opened.redactor.redact_file(file, &String::from_utf8_lossy(bytes));
    opened
        .events
        .iter()
        .for_each(|event| drop(serde_json::to_string(event).expect("an event has a JSON form")));
}

fn layout(bytes: &[u8]) {
    for is_plain in [false, true] {
        let options = PerceiveOptions {
            mode: PerceptionMode::Both,
            simplify_tree: !is_plain,
            filter_tree: !is_plain,
            normalized_coordinates: is_plain,
        };
        let Ok(perception) = device::perceive(bytes, &options) else { return };
        ScreenKeys::of(&Default::default(), &perception.elements.elements);
        for index in perception.elements.elements.iter().filter_map(|element| element.index) {
            _ = perception.tap_point(index, TapPlacement::Random);
        }
    }
}
