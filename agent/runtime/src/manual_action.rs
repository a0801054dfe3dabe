//! Actions that no model asked for. They are recorded as calls of the agent's tools, so that their run can be
//! viewed, compared and redacted like any other.

use std::time::Instant;

use device::{ActionOutcome, DeviceError, Perception, Quoted, TargetError};
use events::{Action, Body, Element, Text, ToolCalled, ToolName, ToolReturned};
use serde_json::{Value, json};

use crate::record::millis_since;
use crate::screen_observer::ScreenObserver;
use crate::tools::{find_on_later_screen, is_password_input};

/// An action that a replay or another program has chosen.
pub enum ManualAction<'a> {
    /// An action that names no element, and is sent to the phone as it is.
    Plain(Action),
    /// Taps an element, even if it has moved since the caller saw it.
    Tap {
        /// The element's number on `shown`.
        index: u32,
        /// The screen as the caller saw it.
        shown: &'a Perception,
    },
    /// Types into a field, even if it has moved since the caller saw it.
    TypeInto {
        /// The field's number on `shown`.
        index: u32,
        /// The screen as the caller saw it.
        shown: &'a Perception,
        /// The text to type, with the form in which it is recorded.
        text: Text,
        /// If this is set, the text replaces what the field holds.
        clear: bool,
    },
}

/// Why a [`ManualAction`] was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum ManualActionError {
    /// The element or the point cannot be touched.
    #[error(transparent)]
    Target(#[from] TargetError),
    /// The element with this number is no longer on the screen.
    #[error("element {0} is no longer on the screen, which has changed since you saw it")]
    Gone(u32),
    /// The phone refused the action, or was lost.
    #[error(transparent)]
    Device(#[from] DeviceError),
}

impl<'a> ManualAction<'a> {
    /// Executes and records the action, which ends the open step. `screen` is that step's screen. Returns a
    /// sentence that says what was done.
    pub(crate) async fn execute(
        self,
        observer: &ScreenObserver<'_>,
        screen: Option<&'a Perception>,
    ) -> Result<String, ManualActionError> {
        let recorder = observer.recorder;
        let began = Instant::now();
        recorder.ensure_step_open();
        let call_id = recorder.new_id("t");
        let resolved = self.resolve(screen, observer.settings.aim);
        let target = resolved.as_ref().ok().and_then(|(_, target)| *target);
        let (name, args) = self.as_tool_call(target);
        let typed = self.typed_text().map(str::to_owned);
        let is_a_password = screen.is_some_and(|screen| is_password_input(target, screen));
        // If the field is unknown, readers of the log redact the text. A leak is worse than a needless redaction.
        let into_password_field = typed.is_some() && (is_a_password || target.is_none());
        match &typed {
            Some(typed) if is_a_password => recorder.redact_password(typed),
            Some(_) => recorder.hold(),
            None => {}
        }
        recorder.emit(Body::ToolCalled(Box::new(ToolCalled {
            call_id: call_id.clone(),
            parent: None,
            name: name.to_owned(),
            args: args.into(),
            target: target.cloned(),
            skill: None,
            into_password_field,
        })));
        recorder.set_open_call(Some(call_id.clone()));
        let outcome = async {
            let (mut action, _) = resolved?;
            if let Action::InputText { text, .. } = &mut action {
                *text = Text::shown_as(text.expose(), recorder.redactor().redact_element_text(text.shown()));
            }
            let outcome = observer.device.act(&action).await;
            if let Some(typed) = &typed {
                observer.redact_if_password(typed, &outcome).await;
            }
            Ok(describe_outcome(outcome?, target))
        };
        let outcome = outcome.await;
        recorder.emit(Body::ToolReturned(ToolReturned {
            call_id,
            ok: Some(outcome.is_ok()),
            result: Some(outcome.as_ref().map_or_else(ManualActionError::to_string, String::clone)),
            duration_ms: Some(millis_since(began)),
        }));
        recorder.finish_step();
        outcome
    }

    /// Returns the action for the phone, and the element of the current screen `now` that it lands on.
    fn resolve(
        &self,
        now: Option<&'a Perception>,
        aim: device::TapPlacement,
    ) -> Result<(Action, Option<&'a Element>), ManualActionError> {
        let locate = |index: u32, shown: &'a Perception| {
            let meant = shown.element(index)?;
            let found = now.and_then(|now| Some((now, find_on_later_screen(meant, shown, now)?)));
            let (now, found) = found.ok_or(ManualActionError::Gone(index))?;
            let point = now.tap_point(found.index.unwrap_or_default(), aim).map_err(|error| match error {
                TargetError::Covered(_) => TargetError::Covered(index),
                _ => TargetError::OffScreen(index),
            })?;
            Ok::<_, ManualActionError>((point, Some(found)))
        };
        Ok(match (self, now) {
            (Self::Tap { index, shown }, _) => {
                locate(*index, shown).map(|(point, found)| (Action::Tap(point), found))?
            }
            (Self::TypeInto { index, shown, text, clear }, _) => {
                let (point, found) = locate(*index, shown)?;
                (Action::InputText { text: text.clone(), into: Some(point), clear: *clear }, found)
            }
            (
                Self::Plain(
                    action @ (Action::Tap(point) | Action::DoubleTap(point) | Action::LongPress(point)),
                ),
                Some(now),
            ) => {
                let size = now.size;
                if !(0..=size.width as i32).contains(&point.x) || !(0..=size.height as i32).contains(&point.y)
                {
                    return Err(TargetError::Outside { x: point.x.into(), y: point.y.into(), size }.into());
                }
                (action.clone(), now.element_at(*point))
            }
            (Self::Plain(action @ Action::InputText { into, .. }), Some(now)) => {
                (action.clone(), into.map_or(now.focused_field(), |point| now.element_at(point)))
            }
            (Self::Plain(action), _) => (action.clone(), None),
        })
    }

    /// Returns the text that the action types, in the form that may be shown.
    fn typed_text(&self) -> Option<&str> {
        match self {
            Self::TypeInto { text, .. } | Self::Plain(Action::InputText { text, .. }) => Some(text.shown()),
            Self::Tap { .. } | Self::Plain(_) => None,
        }
    }

    /// Returns the tool's name and arguments for the log. An index in them refers to the step's own screen.
    fn as_tool_call(&self, target: Option<&Element>) -> (&'static str, Value) {
        let recorded_index = |index: &u32| target.and_then(|target| target.index).unwrap_or(*index);
        match self {
            Self::Tap { index, .. } => (ToolName::Click.as_str(), json!({"index": recorded_index(index)})),
            Self::TypeInto { index, text, clear, .. } => (
                ToolName::Type.as_str(),
                json!({"text": text.shown(), "index": recorded_index(index), "clear": clear}),
            ),
            Self::Plain(action) => action.as_tool_call(),
        }
    }
}

fn describe_outcome(outcome: ActionOutcome, target: Option<&Element>) -> String {
    let place =
        target.map_or(String::new(), |target| format!(" on {} {}", target.class, Quoted(target.label())));
    match outcome {
        ActionOutcome::Typed { confirmed: false } => {
            format!("Done{place}, but the field's content could not be read back.")
        }
        ActionOutcome::Opened { app: Some(app) } => format!("Done; {app} is in front."),
        _ => format!("Done{place}."),
    }
}
