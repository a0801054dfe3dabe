//! Reads the facts about a whole run from its spans: the goal, the test case and the verdict.

use events::{Case, FailureKind, Origin, RunFinished, RunStarted, SpanKind, Status};
use serde_json::Value;

use super::messages::{MessagePart, PartContent, parse_if_json};
use super::names::{self, AttributeNames};
use super::tree::SpanTree;
use crate::event_list::{text_of, text_or_json};

/// An agent's input often has the user's request under one of these keys.
const GOAL_KEYS: [&str; 6] = ["goal", "task", "input", "question", "query", "prompt"];

/// Returns the first value of a fact in any span. The spans that began first are the outermost ones.
fn find_text<'a>(tree: &SpanTree<'a>, names: AttributeNames) -> Option<&'a str> {
    let spans = || tree.nodes.iter().map(|node| node.span);
    spans().find_map(|span| span.text(names)).or_else(|| spans().next()?.own_or_resource_text(names))
}

/// `first_prompt` is that of the first model call.
pub(super) fn describe_start(tree: &SpanTree, first_prompt: &[MessagePart]) -> RunStarted {
    let owned = |names| find_text(tree, names).map(str::to_owned);
    let first_span = tree.nodes[0].span;
    let is_ours =
        tree.nodes.iter().any(|node| node.span.get(names::STEP).or(node.span.get(names::STATUS)).is_some());
    let mut started = RunStarted {
        run_uid: owned(names::SESSION)
            .filter(|uid| is_ours && uid.len() == 32 && hex::decode(uid).is_ok())
            .unwrap_or_else(|| first_span.trace_id.to_string()),
        origin: Origin::Import,
        goal: if is_ours { owned(names::GOAL) } else { find_goal(tree, first_prompt) },
        case: owned(names::CASE).map(|case_id| Case {
            suite_id: owned(names::SUITE),
            case_id,
            ..Case::default()
        }),
        device: owned(names::DEVICE),
        device_model: owned(names::DEVICE_MODEL),
        app: owned(names::APP),
        app_version: owned(names::APP_VERSION).or_else(|| owned(names::SERVICE_VERSION).filter(|_| !is_ours)),
        producer: owned(names::SERVICE),
        is_untimed: first_span.end_nanos == 0,
        lacks_device_ops: !is_ours,
        is_exported_copy: is_ours,
        ..RunStarted::default()
    };
    for (name, value) in first_span.resource.iter().chain(&first_span.attributes) {
        if let (Some(label), Some(value)) = (name.strip_prefix(names::LABEL_PREFIX), text_or_json(value)) {
            started.labels.insert(label.to_owned(), value);
        }
    }
    started
        .labels
        .extend(owned(names::SESSION).filter(|_| !is_ours).map(|session| ("session".to_owned(), session)));
    started
}

fn find_goal(tree: &SpanTree, first_prompt: &[MessagePart]) -> Option<String> {
    let outermost = tree.nodes.iter().find(|node| matches!(node.kind, SpanKind::Agent | SpanKind::Chain));
    let input = outermost.and_then(|node| node.span.get(names::INPUT)).map(parse_if_json).unwrap_or_default();
    let named = |fields: &Value| GOAL_KEYS.iter().find_map(|key| text_of(&fields[key])).map(str::to_owned);
    let from_input =
        text_of(&input).map(str::to_owned).or_else(|| named(&input)).or_else(|| named(&input["kwargs"]));
    // In a conversation, the newest message of the user is what this trace answers.
    let from_prompt = || {
        first_prompt.iter().rev().find_map(|part| match &part.content {
            PartContent::Text(text) if part.role == "user" => Some(text.clone()),
            _ => None,
        })
    };
    find_text(tree, names::GOAL)
        .map(str::to_owned)
        .or(from_input)
        .or_else(from_prompt)
        .or_else(|| outermost.or(tree.nodes.first()).map(|node| node.span.name.clone()))
}

/// A span's status OK is no verdict, and neither is the failure of any span but the root.
pub(super) fn describe_end(tree: &SpanTree) -> RunFinished {
    let spans = || tree.nodes.iter().map(|node| node.span);
    let root_error = spans().find(|span| span.is_root()).and_then(|root| root.error());
    let judged = spans().find(|span| span.text(names::CASE_RESULT).is_some());
    let reason = judged.and_then(|span| span.error()).or(root_error.clone());
    if let Some(status) =
        find_text(tree, names::STATUS).and_then(Status::parse).filter(|status| *status != Status::Running)
    {
        let failure_kind = find_text(tree, names::FAILURE_KIND).and_then(FailureKind::parse);
        return RunFinished { failure_kind, ..RunFinished::new(status, reason) };
    }
    match find_text(tree, names::CASE_RESULT).map(str::to_ascii_lowercase).as_deref() {
        Some("pass" | "passed" | "success") => RunFinished::new(Status::Passed, None),
        Some("fail" | "failed" | "failure") => RunFinished::failure(FailureKind::Expectation, reason),
        Some("skip" | "skipped") => RunFinished::new(Status::Skipped, None),
        Some("error") => RunFinished::new(Status::Error, reason),
        _ if root_error.is_some() => RunFinished::new(Status::Error, root_error),
        _ => RunFinished::new(Status::Unjudged, None),
    }
}
