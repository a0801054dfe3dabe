//! Translates a trajectory into events. Each turn is a step.

use events::{
    ActionKind, AgentNoticeKind, Body, Element, FailureKind, LlmReplied, LlmRequested, Origin, RunFinished,
    RunStarted, Status, StepStarted, ToolCalled, ToolReturned,
};
use serde_json::{Value, json};

use super::alignment::turns_of_actions;
use super::macro_file::MacroFile;
use super::screens::CapturedScreen;
use super::turns::{AgentTurn, DroidrunTrajectory};
use crate::RunSource;
use crate::event_list::{EventList, derive_run_uid};

const STEP_LIMIT_REASON: &str = "Reached max";
const MISSING_SCREENS: &str = "The run has fewer screens than steps and does not say which are missing, so a step may show a later screen.";

pub(super) fn translate(
    source: &RunSource,
    DroidrunTrajectory { turns, verdict }: DroidrunTrajectory,
    macro_file: Option<MacroFile>,
    mut screens: Vec<CapturedScreen>,
) -> EventList {
    let mut events = EventList::default();
    let folder_name = source.files.dir().file_name().unwrap_or_default().to_string_lossy();
    events.add(Body::RunStarted(Box::new(RunStarted {
        run_uid: derive_run_uid(&json!([folder_name, source.name])),
        origin: Origin::Import,
        goal: macro_file.as_ref().and_then(|file| file.goal.clone()),
        producer: Some("droidrun".to_owned()),
        is_untimed: true,
        lacks_device_ops: macro_file.is_none(),
        ..RunStarted::default()
    })));
    if let Some((width, height)) = macro_file.as_ref().and_then(|file| file.screen_size) {
        for screen in &mut screens {
            screen.seen.width = Some(width);
            screen.seen.height = Some(height);
        }
    }
    let actions = macro_file.map_or_else(Vec::new, |file| file.actions);
    let mut operations = vec![Vec::new(); turns.len() + 1];
    let mut tapped_field = None;
    for (turn, mut action) in turns_of_actions(&turns, &actions).into_iter().zip(actions) {
        let mut args = action.operation.args.to_value();
        // Typing goes to the element that was tapped last. Redaction needs that element to recognise a password.
        if action.kind == Some(ActionKind::Tap) {
            tapped_field = turn.and_then(|turn| describe_element_at(screens.get(turn)?, &args));
        } else if action.kind == Some(ActionKind::InputText)
            && args.get("field").is_none()
            && tapped_field.is_some()
        {
            args["field"] = tapped_field.clone().into();
            action.operation.args = args.into();
        }
        operations[turn.unwrap_or(turns.len())].push(Body::DeviceOp(action.operation));
    }

    let lacks_screens = (1..turns.len()).contains(&screens.len());
    let mut screens = screens.into_iter();
    let mut operations = operations.into_iter();
    for (number, turn) in (1..).zip(turns) {
        events.step = Some(number);
        events.add(Body::StepStarted(StepStarted::default()));
        if let Some(screen) = screens.next() {
            events.add_screen(screen.seen, screen.contents);
        }
        if number == 1 && lacks_screens {
            events.add_notice(AgentNoticeKind::Warning, MISSING_SCREENS);
        }
        add_turn(&mut events, turn);
        for operation in operations.next().into_iter().flatten() {
            events.add(operation);
        }
    }
    events.step = None;
    for operation in operations.flatten() {
        events.add(operation);
    }
    if let Some(screen) = screens.next_back() {
        events.add_screen(screen.seen, screen.contents);
    }
    events.add(Body::RunFinished(match verdict {
        Some((true, reason)) => RunFinished::new(Status::Passed, reason.map(str::to_owned)),
        Some((false, reason)) => {
            let is_step_limit = reason.is_some_and(|reason| reason.starts_with(STEP_LIMIT_REASON));
            let kind = if is_step_limit { FailureKind::StepLimit } else { FailureKind::Expectation };
            RunFinished::failure(kind, reason.map(str::to_owned))
        }
        None => RunFinished::new(Status::Unjudged, None),
    }));
    events
}

/// Returns the id and the text of the innermost element at the point of a tap.
fn describe_element_at(screen: &CapturedScreen, tap: &Value) -> Option<String> {
    let (x, y) = (tap["x"].as_f64()? as i32, tap["y"].as_f64()? as i32);
    let is_at_point = |element: &&Element| {
        let bounds = element.bounds;
        (bounds.left..bounds.right).contains(&x) && (bounds.top..bounds.bottom).contains(&y)
    };
    let element = screen.contents.as_ref()?.elements.iter().rfind(is_at_point)?;
    Some(format!("{} {}", element.id, element.text).trim().to_owned())
}

fn add_turn(events: &mut EventList, turn: AgentTurn) {
    let mut parent = None;
    for reply in turn.replies {
        let call_id = events.new_call_id();
        let role = Some(reply.role.to_owned());
        events.add(Body::LlmRequested(LlmRequested {
            call_id: call_id.clone(),
            role,
            ..LlmRequested::default()
        }));
        events.add(Body::LlmReplied(Box::new(LlmReplied {
            call_id: call_id.clone(),
            text: reply.text.map(str::to_owned),
            usage: reply.usage,
            ..LlmReplied::default()
        })));
        parent = Some(call_id);
    }
    for call in turn.calls {
        let call_id = events.new_call_id();
        events.add(Body::ToolCalled(Box::new(ToolCalled {
            call_id: call_id.clone(),
            parent: parent.clone(),
            name: call.name,
            args: call.args.into(),
            ..ToolCalled::default()
        })));
        if call.has_returned {
            let result = call.result.map(str::to_owned);
            events.add(Body::ToolReturned(ToolReturned { call_id, ok: call.ok, result, duration_ms: None }));
        }
    }
}
