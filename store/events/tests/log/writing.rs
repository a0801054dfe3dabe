use std::fs;

use events::AgentNoticeKind;
use events::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

fn notice(text: &str) -> Body {
    Body::AgentNotice(AgentNotice { kind: AgentNoticeKind::Warning, text: text.into() })
}

fn log_in(dir: &tempfile::TempDir) -> std::path::PathBuf {
    dir.path().join("运行/trace.jsonl")
}

#[test]
fn the_example_in_the_specification_reads_whole_and_is_written_back_the_same() {
    let manual = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/format.md")).unwrap();
    let example = manual.split("```jsonl\n").nth(1).unwrap().split("```").next().unwrap();
    let log = read_log(TRACE_LOG, example.as_bytes()).unwrap();
    assert_eq!(log.problems, []);
    assert_eq!(
        log.events.iter().map(|event| serde_json::to_string(event).unwrap() + "\n").collect::<String>(),
        example
    );

    let run = Run::fold(&log.events);
    assert_eq!(
        (run.status(), run.steps.len(), run.totals().usage.input_tokens),
        (Status::Passed, 1, Some(1200))
    );
    let block = &run.steps[0].llm_calls[0].prompt[0];
    assert_eq!(*block, PromptBlock::new(&block.role, block.kind, block.text.as_ref().unwrap()));
}

#[test]
fn the_lock_lasts_as_long_as_the_writer_and_keeps_a_second_one_out() {
    let dir = tempfile::tempdir().unwrap();
    assert!(!is_being_written(&log_in(&dir)));
    let writer = LogWriter::open(&log_in(&dir), Redactor::default()).unwrap();
    assert!(is_being_written(&log_in(&dir)));
    assert!(matches!(LogWriter::open(&log_in(&dir), Redactor::default()), Err(WriteError::Locked(_))));
    drop(writer);
    assert!(!is_being_written(&log_in(&dir)));
}

#[test]
fn a_log_of_a_newer_format_is_not_added_to() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("feedback.jsonl");
    fs::write(&path, "{\"v\":3}\n").unwrap();
    assert!(matches!(LogWriter::open(&path, Redactor::default()), Err(WriteError::Newer { .. })));
}

#[test]
fn missing_and_repeated_lines_are_reported() {
    let lines: Vec<_> = crate::events((0..4).map(|_| (None, notice("x"))))
        .iter()
        .map(|event| serde_json::to_string(event).unwrap())
        .collect();
    let log = read_log("log", [0, 1, 1, 3].map(|seq| lines[seq].as_str()).join("\n").as_bytes()).unwrap();
    assert_eq!(log.events.iter().map(|event| event.seq).collect::<Vec<_>>(), [0, 1, 3]);
    let problems: Vec<_> = log.problems.iter().map(Problem::to_string).collect();
    assert_eq!(problems, ["log:3: skipped a line that repeats seq 1", "log:4: seq is 3 where 2 was due"]);
}

#[test]
fn one_wrong_value_costs_at_most_its_line_and_is_not_quoted() {
    let line = |seq, second, rest: &str| {
        format!(r#"{{"v":2,"seq":{seq},"ts":"2026-01-01T00:00:0{second}Z",{rest}}}"#)
    };
    let lines = [
        line(0, 0, r#""type":"tool_returned","call_id":"c","ok":"hunter22""#),
        line(2, 1, r#""type":"step_started","step":1"#),
        line(2, 2, r#""type":"run_finished","status":"failed","failure_kind":"of a later release""#),
    ];
    let log = read_log("log", lines.join("\n").as_bytes()).unwrap();
    assert_eq!(
        log.problems[0].to_string(),
        "log:1: skipped a line that is wrong at column 95: expected a boolean"
    );
    let run = Run::fold(&log.events);
    assert_eq!((run.steps.len(), run.status(), run.failure_kind()), (1, Status::Failed, None));
}

#[test]
fn a_blocks_text_is_stored_once_a_run_even_across_writers() {
    let dir = tempfile::tempdir().unwrap();
    for step in 1..=3 {
        let prompt = vec![
            PromptBlock::new("system", BlockKind::Text, "The rules."),
            PromptBlock::new("user", BlockKind::Text, &format!("Screen {step}")),
        ];
        let request = LlmRequested { call_id: step.to_string(), prompt, ..LlmRequested::default() };
        LogWriter::open(&log_in(&dir), Redactor::default())
            .unwrap()
            .append(Some(step), Body::LlmRequested(request))
            .unwrap();
    }
    let text = fs::read_to_string(log_in(&dir)).unwrap();
    assert_eq!(text.matches("The rules.").count(), 1);
    let run = Run::fold(&read_log("", text.as_bytes()).unwrap().events);
    let last: Vec<_> =
        run.steps[2].llm_calls[0].prompt.iter().map(|block| block.text.as_deref().unwrap()).collect();
    assert_eq!(last, ["The rules.", "Screen 3"]);
}

#[test]
fn redaction_leaves_ids_and_a_providers_opaque_data() {
    let dir = tempfile::tempdir().unwrap();
    let redactor = Redactor::new([("abc123".to_owned(), "${secret:PASS}".to_owned())]);
    let turn = json!([{"type": "thinking", "thinking": "It is abc123", "signature": "xabc123x"}, {"type": "redacted_thinking", "data": "abc123=="}]);
    let reply = LlmReplied {
        call_id: "abc123".into(),
        text: Some("I type abc123.".into()),
        turn: Some(turn.into()),
        ..LlmReplied::default()
    };
    let written = LogWriter::open(&log_in(&dir), redactor)
        .unwrap()
        .append(Some(1), Body::LlmReplied(Box::new(reply)))
        .unwrap();
    let turn = json!([{"type": "thinking", "thinking": "It is ${secret:PASS}", "signature": "xabc123x"}, {"type": "redacted_thinking", "data": "abc123=="}]);
    assert_eq!(
        json!(written.data()),
        json!({"call_id": "abc123", "text": "I type ${secret:PASS}.", "turn": turn})
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_log_cut_anywhere_keeps_its_whole_lines_and_can_be_continued(texts in prop::collection::vec(".{0,12}", 1..6), cut in any::<prop::sample::Index>()) {
        let dir = tempfile::tempdir().unwrap();
        let mut writer = LogWriter::open(&log_in(&dir), Redactor::default()).unwrap();
        let mut expected: Vec<_> = texts.iter().map(|text| writer.append(None, notice(text)).unwrap()).collect();
        drop(writer);
        let bytes = fs::read(log_in(&dir)).unwrap();
        let cut = cut.index(bytes.len());
        fs::write(log_in(&dir), &bytes[..cut]).unwrap();

        // A line that lacks only its line break is whole.
        expected.truncate(bytes[..=cut].iter().filter(|byte| **byte == b'\n').count());
        expected.push(LogWriter::open(&log_in(&dir), Redactor::default()).unwrap().append(None, notice("resumed")).unwrap());
        let events = read_log("", &fs::read(log_in(&dir)).unwrap()).unwrap().events;
        prop_assert!(events.iter().map(|event| event.seq).eq(0..expected.len() as u64));
        prop_assert_eq!(events, expected);
    }

    #[test]
    fn a_declared_secret_never_reaches_the_disk(middle in r#"[a-z'"\\ $\n密/]{0,8}"#) {
        let (dir, secret) = (tempfile::tempdir().unwrap(), format!("QQQ{middle}ZZZ"));
        let mut writer = LogWriter::open(&log_in(&dir), Redactor::new([(secret.clone(), "${secret:X}".to_owned())])).unwrap();
        let args = json!({"text": secret, "nested": [json!({"text": secret}).to_string()]});
        let prompt = vec![PromptBlock::new("user", BlockKind::Text, &args.to_string())];
        for body in [
            notice(&format!("echoed {secret}")),
            Body::ToolCalled(Box::new(ToolCalled { args: args.into(), ..ToolCalled::default() })),
            Body::LlmRequested(LlmRequested { prompt, ..LlmRequested::default() }),
            Body::RunFinished(RunFinished::failure(FailureKind::Device, Some(format!("sh: '{}'", secret.replace('\'', r"'\''"))))),
        ] {
            writer.append(Some(1), body).unwrap();
        }
        let text = fs::read_to_string(log_in(&dir)).unwrap();
        prop_assert!(!text.contains("QQQ") && !text.contains("ZZZ"), "{}", text);
    }
}

#[test]
fn the_reader_accepts_every_line_that_the_writer_writes() {
    let dir = tempfile::tempdir().unwrap();
    let mut writer = LogWriter::open(&log_in(&dir), Redactor::default()).unwrap();
    let over_several_lines = serde_json::from_str("{\r\n  \"index\": 3\n}").unwrap();
    let call = ToolCalled { name: "tap".into(), args: over_several_lines, ..ToolCalled::default() };
    writer.append(Some(1), Body::ToolCalled(call.into())).unwrap();
    writer.append(Some(1), notice(&"长".repeat(6 << 20))).unwrap();

    let log = read_log(TRACE_LOG, fs::read(log_in(&dir)).unwrap().as_slice()).unwrap();
    assert_eq!((log.problems.len(), log.events.len()), (0, 2));
    let Body::AgentNotice(cut) = &log.events[1].body else { panic!("the second event is the notice") };
    assert!(cut.text.starts_with("长长长") && cut.text.ends_with("the line was too long.]"));
}
