//! An action that no model asked for, recorded in the agent's own words, so that its run can be
//! viewed, compared and masked like any other.

use std::time::Instant;

use device::{DeviceError, Outcome, Perception, Quoted, TargetError};
use events::{Action, Body, Element, Text, ToolCalled, ToolName, ToolReturned};
use serde_json::{Value, json};

use crate::record::millis_since;
use crate::screen_observer::ScreenObserver;
use crate::tools::{find_on_later_screen, is_password_input};

/// An index is one of `shown`, the screen as the caller saw it.
pub enum ManualAction<'a> {
    Plain(Action),
    Tap { index: u32, shown: &'a Perception },
    TypeInto { index: u32, shown: &'a Perception, text: Text, clear: bool },
}

#[derive(Debug, thiserror::Error)]
pub enum ManualActionError {
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error("element {0} is no longer on the screen, which has changed since you saw it")]
    Gone(u32),
    #[error(transparent)]
    Device(#[from] DeviceError),
}

impl<'a> ManualAction<'a> {
    /// `screen` is that of the open step, which this ends. Returns what was done, in words.
    pub(crate) async fn execute(
        self,
        observer: &ScreenObserver<'_>,
        screen: Option<&'a Perception>,
    ) -> Result<String, ManualActionError> {
        let (recorder, began) = (observer.recorder, Instant::now());
        recorder.ensure_step_open();
        let (call_id, aimed) = (recorder.new_id("t"), self.aim(screen, observer.settings.aim));
        let target = aimed.as_ref().ok().and_then(|(_, target)| *target);
        let (name, args) = self.in_the_agents_words(target);
        let typed = args["text"].as_str().filter(|_| name == "type").map(str::to_owned);
        let is_a_password = screen.is_some_and(|screen| is_password_input(target, screen));
        // With the field unknown, readers hide the text: a leak is worse than one word hidden in vain.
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
            let (mut action, _) = aimed?;
            if let Action::InputText { text, .. } = &mut action {
                *text = Text::shown_as(text.expose(), recorder.redactor().label(text.shown()));
            }
            let outcome = observer.device.act(&action).await;
            if let Some(typed) = &typed {
                observer.redact_if_password(typed, &outcome).await;
            }
            Ok(told(outcome?, target))
        };
        let outcome = outcome.await;
        recorder.emit(Body::ToolReturned(ToolReturned {
            call_id,
            ok: outcome.is_ok(),
            result: Some(outcome.as_ref().map_or_else(ManualActionError::to_string, String::clone)),
            duration_ms: Some(millis_since(began)),
        }));
        recorder.finish_step();
        outcome
    }

    fn aim(
        &self,
        now: Option<&'a Perception>,
        aim: device::Aim,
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
                if !(0..=now.size.width as i32).contains(&point.x)
                    || !(0..=now.size.height as i32).contains(&point.y)
                {
                    return Err(TargetError::Outside {
                        x: point.x.into(),
                        y: point.y.into(),
                        size: now.size,
                    }
                    .into());
                }
                (action.clone(), now.element_at(*point))
            }
            (Self::Plain(action @ Action::InputText { into, .. }), Some(now)) => {
                (action.clone(), into.map_or(now.focused_field(), |point| now.element_at(point)))
            }
            (Self::Plain(action), _) => (action.clone(), None),
        })
    }

    /// An index is that of the step's own screen.
    fn in_the_agents_words(&self, target: Option<&Element>) -> (&'static str, Value) {
        let on_record = |index: &u32| target.and_then(|target| target.index).unwrap_or(*index);
        match self {
            Self::Tap { index, .. } => (ToolName::Click.as_str(), json!({"index": on_record(index)})),
            Self::TypeInto { index, text, clear, .. } => (
                ToolName::Type.as_str(),
                json!({"text": text.shown(), "index": on_record(index), "clear": clear}),
            ),
            Self::Plain(action) => action.as_tool_call(),
        }
    }
}

fn told(outcome: Outcome, target: Option<&Element>) -> String {
    let place =
        target.map_or(String::new(), |target| format!(" on {} {}", target.class, Quoted(target.label())));
    match outcome {
        Outcome::Typed { confirmed: false } => {
            format!("Done{place}, but the field's content could not be read back.")
        }
        Outcome::Opened { app: Some(app) } => format!("Done; {app} is in front."),
        _ => format!("Done{place}."),
    }
}
