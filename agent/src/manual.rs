//! A run that someone else steers, a call at a time. It is recorded in the agent's own words, so
//! that it can be viewed, compared and masked like any other.

use std::sync::Arc;
use std::time::Instant;

use device::{
    Action, Capture, CaptureOptions, Device, DeviceError, Mode, Outcome, Perception, Quoted, TargetError,
    Text,
};
use events::{Body, DeviceNotice, Element, RunFinished, RunStarted, Status, ToolCalled, ToolReturned};
use serde_json::{Value, json};

use crate::eyes::{AppVersions, Eyes};
use crate::record::millis_since;
use crate::tools::{find_on_later_screen, takes_a_password};
use crate::verdict::Verdict;
use crate::{Recorder, Settings};

/// An index is one of `shown`, the screen as the caller saw it.
pub enum Deed<'a> {
    Plain(Action),
    Tap { index: u32, shown: &'a Perception },
    TypeInto { index: u32, shown: &'a Perception, text: String, clear: bool },
}

#[derive(Debug, thiserror::Error)]
pub enum NotDone {
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error("element {0} is no longer on the screen, which has changed since you saw it")]
    Gone(u32),
    #[error(transparent)]
    Device(#[from] DeviceError),
}

/// Needs tokio's multi-threaded runtime.
pub struct ManualRun {
    device: Box<dyn Device>,
    settings: Settings,
    recorder: Recorder,
    app_versions: AppVersions,
    /// That of the open step. An action ends its step.
    screen: Option<Perception>,
    notices: Vec<DeviceNotice>,
}

impl ManualRun {
    pub fn begin(
        device: Box<dyn Device>,
        mut settings: Settings,
        recorder: Recorder,
        started: RunStarted,
    ) -> Self {
        (settings.capture.perceive.mode, settings.capture.perceive.normalized_coordinates) =
            (Mode::A11y, false);
        let facts = device.facts();
        recorder.begin(RunStarted {
            device: Some(facts.serial.clone()),
            device_model: facts.model.clone(),
            ..started
        });
        let observing = recorder.clone();
        device.observe(Some(Arc::new(move |op| observing.device_op(op))));
        Self {
            device,
            settings,
            recorder,
            app_versions: AppVersions::default(),
            screen: None,
            notices: Vec::new(),
        }
    }

    fn eyes(&self) -> Eyes<'_> {
        let (device, app_versions) = (self.device.as_ref(), self.app_versions.clone());
        Eyes { settings: &self.settings, device, recorder: &self.recorder, app_versions }
    }

    /// A screen that is on record already is not recorded again.
    pub async fn look(&mut self, with_screenshot: bool) -> Result<Capture, DeviceError> {
        let (began, usual) = (Instant::now(), &self.settings.capture);
        let options =
            CaptureOptions { always_screenshot: usual.always_screenshot || with_screenshot, ..usual.clone() };
        self.recorder.keep_a_step_open();
        let capture = self.eyes().capture_patiently(&options, &self.recorder.mask).await?;
        if self.screen.as_ref().is_none_or(|known| known.elements != capture.perception.elements) {
            if self.screen.replace(capture.perception.clone()).is_some() {
                self.recorder.finish_step();
                self.recorder.begin_step();
            }
            self.eyes().record(&capture, began).await;
        }
        let notices = self.eyes().take_notices().await?;
        self.notices.extend(notices);
        Ok(capture)
    }

    /// Those that the looks since the last call have brought.
    pub fn take_notices(&mut self) -> Vec<DeviceNotice> {
        std::mem::take(&mut self.notices)
    }

    /// Returns what was done, in words.
    pub async fn act(&mut self, deed: Deed<'_>) -> Result<String, NotDone> {
        let is_plain = matches!(deed, Deed::Plain(_));
        if !is_plain || (self.screen.is_none() && self.recorder.is_stored()) {
            match self.look(false).await {
                // Back or Home may be the very way out of a screen that cannot be read.
                Err(error) if is_plain && !error.is_lost() => {}
                looked => drop(looked?),
            }
        }
        self.recorder.keep_a_step_open();
        let (began, call_id, screen) = (Instant::now(), self.recorder.new_id("t"), self.screen.take());
        let aimed = self.aim(&deed, screen.as_ref());
        let target = aimed.as_ref().ok().and_then(|(_, target)| *target);
        let (name, args) = in_the_agents_words(&deed, target);
        self.recorder.emit(Body::ToolCalled(Box::new(ToolCalled {
            call_id: call_id.clone(),
            parent: None,
            name: name.to_owned(),
            args: args.into(),
            target: target.cloned(),
            // With the field unknown, a leak is worse than one word hidden in vain.
            into_password_field: name == "type"
                && (aimed.is_err() || screen.as_ref().is_none_or(|screen| takes_a_password(target, screen))),
        })));
        self.recorder.set_open_call(Some(call_id.clone()));
        let outcome = async { Ok(told(self.device.act(&aimed?.0).await?, target)) }.await;
        self.recorder.emit(Body::ToolReturned(ToolReturned {
            call_id,
            ok: outcome.is_ok(),
            result: Some(outcome.as_ref().map_or_else(NotDone::to_string, String::clone)),
            duration_ms: Some(millis_since(began)),
        }));
        self.recorder.finish_step();
        outcome
    }

    fn aim<'a>(
        &self,
        deed: &Deed<'a>,
        now: Option<&'a Perception>,
    ) -> Result<(Action, Option<&'a Element>), NotDone> {
        let locate = |index: u32, shown: &'a Perception| {
            let meant = shown.element(index)?;
            let found = now.and_then(|now| Some((now, find_on_later_screen(meant, shown, now)?)));
            let (now, found) = found.ok_or(NotDone::Gone(index))?;
            let point = now.tap_point(found.index.unwrap_or_default(), self.settings.aim).map_err(
                |error| match error {
                    TargetError::Covered(_) => TargetError::Covered(index),
                    _ => TargetError::OffScreen(index),
                },
            )?;
            Ok::<_, NotDone>((point, Some(found)))
        };
        Ok(match deed {
            Deed::Tap { index, shown } => {
                locate(*index, shown).map(|(point, found)| (Action::Tap(point), found))?
            }
            Deed::TypeInto { index, shown, text, clear } => {
                let (point, found) = locate(*index, shown)?;
                (Action::InputText { text: Text::plain(text), into: Some(point), clear: *clear }, found)
            }
            Deed::Plain(action) => {
                let target = now.and_then(|now| match action {
                    Action::Tap(point) | Action::LongPress(point) => now.element_at(*point),
                    Action::InputText { .. } => now.focused_field(),
                    _ => None,
                });
                (action.clone(), target)
            }
        })
    }

    /// Gives the phone back. `lost` is the error with which it went, if it did.
    pub async fn finish(self, lost: Option<DeviceError>) {
        self.recorder.finish_step();
        if lost.is_none() && self.screen.is_none() && self.recorder.is_stored() {
            _ = self.eyes().look().await;
        }
        let closed = self.device.close().await;
        if lost.is_none() {
            self.recorder.warn_on_failure("giving the phone back its settings", closed);
        }
        self.device.observe(None);
        self.recorder.fault().inspect(|fault| tracing::warn!("{fault}"));
        self.recorder.finish(
            lost.map_or(RunFinished::new(Status::Unjudged, None), |error| Verdict::from(error).into()),
        );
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

/// The call with which the agent would have done it. An index is that of the step's own screen.
fn in_the_agents_words(deed: &Deed, target: Option<&Element>) -> (&'static str, Value) {
    let on_record = |index: &u32| target.and_then(|target| target.index).unwrap_or(*index);
    let action = match deed {
        Deed::Tap { index, .. } => return ("click", json!({"index": on_record(index)})),
        Deed::TypeInto { index, text, clear, .. } => {
            return ("type", json!({"text": text, "index": on_record(index), "clear": clear}));
        }
        Deed::Plain(action) => action,
    };
    match action {
        Action::Tap(point) => ("click_at", json!(point)),
        Action::LongPress(point) => ("long_press_at", json!(point)),
        Action::Swipe { from, to, duration_ms, fast } => {
            let (from, to, seconds) = ([from.x, from.y], [to.x, to.y], f64::from(*duration_ms) / 1000.0);
            ("swipe", json!({"coordinate": from, "coordinate2": to, "duration": seconds, "fast": fast}))
        }
        Action::InputText { .. } => ("type", action.logged_args()),
        Action::PressKey(key) if key.name().is_some() => ("system_button", json!({"button": key.name()})),
        Action::StartApp { package, .. } => ("open_app", json!({"text": package})),
        Action::Rotate(_) => ("set_rotation", action.logged_args()),
        Action::Fold { .. } => ("fold_display", action.logged_args()),
        _ => (action.name(), action.logged_args()),
    }
}
