//! Implements the tools that use a phone, and keeps track of which phone a client has.

use std::sync::Arc;

use device::{
    ConnectionState, DeviceError, ListedDevice, Perception, Picture, Reservation, ScreenCapture, TargetError,
};
use events::{Action, Element, Key, Point, Text};
use remote_api::phone_state;
use runtime::{ManualAction, ManualActionError, ManualRun};
use serde_json::{Value, json};

use crate::Server;
use crate::error::ToolError;
use crate::event_queue::EventQueue;
use crate::output::ToolOutput;
use crate::recording::start_run;
use crate::tools::PhoneCall;

type Result<T = ToolOutput> = std::result::Result<T, ToolError>;

/// One client's use of a phone.
pub(crate) struct DeviceSession {
    server: Arc<Server>,
    /// The name that the client gave in its handshake. It becomes part of the run's goal.
    pub client_name: Option<String>,
    /// The phone that the client chose. It stays chosen after it is lost or released to another process,
    /// and the next call reserves it again.
    serial: Option<String>,
    active: Option<ActiveRun>,
    /// The last screen whose element numbers the client was given.
    shown_screen: Option<Perception>,
    events: EventQueue,
    /// The client's last action named an element by its number. Such an action needs a fresh screen, while an
    /// action at coordinates needs none and would only wait for the read to end.
    acts_on_elements: bool,
}

/// A run in progress, with the reservation that keeps other processes off its phone.
struct ActiveRun {
    run: ManualRun,
    reservation: Reservation,
}

impl DeviceSession {
    pub fn new(server: Arc<Server>) -> Self {
        let events = EventQueue::new(server.loaded.config.mcp.event_buffer_size as usize);
        Self {
            server,
            client_name: None,
            serial: None,
            active: None,
            shown_screen: None,
            events,
            acts_on_elements: true,
        }
    }

    /// Runs a tool. Afterwards the phone starts to read its screen, if the next call is likely to need that.
    pub async fn call(&mut self, call: PhoneCall) -> Result {
        let uses_phone = !matches!(call, PhoneCall::ListDevices {});
        let result = self.dispatch(call).await;
        if uses_phone
            && let Some(active) = &self.active
            && (self.acts_on_elements || !active.run.has_current_screen())
        {
            active.run.read_ahead();
        }
        result
    }

    async fn dispatch(&mut self, call: PhoneCall) -> Result {
        let action = match call {
            PhoneCall::ListDevices {} => return self.list_devices().await,
            PhoneCall::ConnectDevice { serial } => return self.connect(serial).await,
            PhoneCall::DisconnectDevice {} => return Ok(self.disconnect().await),
            PhoneCall::GetUiState { raw: false } => return self.read_ui_state().await,
            PhoneCall::GetUiState { raw: true } => return self.read_raw_ui_state().await,
            PhoneCall::GetScreenshot { annotated } => return self.take_screenshot(annotated).await,
            PhoneCall::GetRecentEvents {} => return self.take_recent_events().await,
            PhoneCall::TapElement { index } => {
                let (index, shown) = self.resolve_index(index)?;
                return self.act(ManualAction::Tap { index, shown: &shown }).await;
            }
            PhoneCall::InputText { text, element_index: Some(index), clear } => {
                let (index, shown) = self.resolve_index(index)?;
                let text = Text::plain(text);
                return self.act(ManualAction::TypeInto { index, shown: &shown, text, clear }).await;
            }
            PhoneCall::InputText { text, element_index: None, clear } => {
                Action::InputText { text: Text::plain(text), into: None, clear }
            }
            PhoneCall::Tap { x, y } => Action::Tap(point(x, y)),
            PhoneCall::LongPress { x, y } => Action::LongPress(point(x, y)),
            PhoneCall::Swipe { x1, y1, x2, y2, duration_ms, fast } => {
                let duration_ms = duration_ms.clamp(0, u32::MAX.into()) as u32;
                Action::Swipe { from: point(x1, y1), to: point(x2, y2), duration_ms, fast }
            }
            PhoneCall::PressKey { keycode } => {
                Action::PressKey(Key(keycode.try_into().map_err(|_| ToolError::InvalidKey(keycode))?))
            }
            PhoneCall::Back {} => Action::PressKey(Key::BACK),
            PhoneCall::Home {} => Action::PressKey(Key::HOME),
            PhoneCall::SystemButton { button } => Action::PressKey(button.into()),
            PhoneCall::SetRotation { orientation } => Action::Rotate(orientation.into()),
            PhoneCall::SetFoldDisplay { expanded } => Action::Fold { expanded },
            PhoneCall::OpenApp { bundle } => Action::StartApp { package: bundle, ability: None },
        };
        self.act(ManualAction::Plain(action)).await
    }

    async fn list_devices(&self) -> Result {
        let describe = |ListedDevice { serial, state, .. }| {
            let state = if state == ConnectionState::Connected { "device" } else { state.as_str() };
            json!({"serial": serial, "state": state})
        };
        let targets = self.server.devices.hdc.list_devices().await?;
        Ok(ToolOutput::Wrapped(targets.into_iter().map(describe).collect()))
    }

    /// Switches to the requested phone, or else the configured one, or else the first free one.
    ///
    /// If the new phone cannot be used, the client keeps the phone that it has.
    async fn connect(&mut self, requested: Option<String>) -> Result {
        let server = self.server.clone();
        let requested = requested.filter(|serial| !serial.is_empty());
        let requested = requested.or_else(|| server.loaded.config.device.serial.clone());
        let mut candidates = vec![server.devices.hdc.choose(requested.as_deref()).await?];
        if requested.is_none() {
            candidates.extend(server.devices.online_serials().await?);
        }
        let (serial, reservation) = self.reserve_first_free(&candidates).await?;
        let (run, run_id) = start_run(&server, &serial, self.client_name.as_deref()).await?;

        self.disconnect().await;
        self.serial = Some(serial.clone());
        self.active = Some(ActiveRun { run, reservation });
        let message = format!("Connected to {serial}");
        Ok(ToolOutput::Object(
            json!({"serial": serial, "state": "device", "message": message, "run_id": run_id}),
        ))
    }

    /// Reserves one of `candidates`, which must not be empty. The client's own phone counts as free.
    async fn reserve_first_free(&mut self, candidates: &[String]) -> Result<(String, Reservation)> {
        for serial in candidates {
            if self.serial.as_ref() == Some(serial) {
                self.release_phone(None).await;
            }
            if let Some(reservation) = self.server.devices.hdc.try_reserve(serial) {
                return Ok((serial.clone(), reservation));
            }
        }
        Err(ToolError::PhoneInUse(candidates[0].clone()))
    }

    async fn disconnect(&mut self) -> ToolOutput {
        self.release_phone(None).await;
        self.shown_screen = None;
        self.events.reset();
        let serial = self.serial.take();
        let message = if serial.is_some() { "Disconnected" } else { "No phone was connected" };
        ToolOutput::Object(json!({"serial": serial.unwrap_or_default(), "message": message}))
    }

    /// Ends the run, and then frees the phone. If the phone was lost, `lost` is the error that showed it.
    pub async fn release_phone(&mut self, lost: Option<DeviceError>) {
        if let Some(ActiveRun { run, reservation }) = self.active.take() {
            run.finish(lost).await;
            drop(reservation);
        }
    }

    pub fn is_phone_wanted_elsewhere(&self) -> bool {
        self.active.as_ref().is_some_and(|active| active.reservation.has_waiter())
    }

    /// Returns the run in progress. If the phone was released, reserves it again and starts a new run.
    async fn active_run(&mut self) -> Result<&mut ManualRun> {
        let active = match self.active.take() {
            Some(active) => active,
            None => {
                let serial = self.serial.as_deref().ok_or(ToolError::NotConnected)?;
                let reservation = self.server.devices.hdc.try_reserve(serial);
                let reservation = reservation.ok_or_else(|| ToolError::PhoneInUse(serial.to_owned()))?;
                let (run, _) = start_run(&self.server, serial, self.client_name.as_deref()).await?;
                ActiveRun { run, reservation }
            }
        };
        Ok(&mut self.active.insert(active).run)
    }

    /// Ends the run if `error` means that the phone is gone, and returns the error for the client.
    async fn handle_device_error(&mut self, error: DeviceError) -> ToolError {
        if error.is_lost() {
            self.release_phone(Some(error.clone())).await;
        }
        error.into()
    }

    /// Reads the screen, and queues the events that happened since the previous read.
    async fn capture(&mut self, with_screenshot: bool) -> Result<ScreenCapture> {
        let run = self.active_run().await?;
        match run.observe(with_screenshot).await {
            Ok(capture) => {
                let notices = run.take_notices();
                self.events.record(notices, capture.perception.modal, capture.perception.app.as_deref());
                Ok(capture)
            }
            Err(error) => Err(self.handle_device_error(error).await),
        }
    }

    async fn read_ui_state(&mut self) -> Result {
        let capture = self.capture(false).await?;
        let screen = &capture.perception;
        let describe = |element: &Element| {
            let Element { index, text, class, bounds, id, .. } = element;
            json!({"index": index, "text": text, "className": class, "type": null, "bounds": bounds, "resourceId": id})
        };
        let app = screen.app.as_deref().unwrap_or("");
        let ability = screen.ability.as_deref().unwrap_or("");
        let state = json!({
            "serial": self.serial,
            "formatted_text": screen.text,
            "focused_text": screen.focused_field().map_or("", |field| &field.text),
            "phone_state": phone_state(&capture),
            "page_signature": format!("{app}::{ability}::{}", screen.page),
            "screen_width": screen.size.width,
            "screen_height": screen.size.height,
            "elements": screen.elements.elements.iter().map(describe).collect::<Value>(),
        });
        self.shown_screen = Some(capture.perception);
        Ok(ToolOutput::Wrapped(state))
    }

    async fn read_raw_ui_state(&mut self) -> Result {
        let ScreenCapture { perception: screen, snapshot, .. } = self.capture(false).await?;
        let tree = parse_layout(&snapshot.layout).map_err(ToolError::InvalidLayout)?;
        Ok(ToolOutput::Wrapped(json!({
            "serial": self.serial,
            "raw_tree": tree,
            "fg_bundle": screen.app,
            "screen_width": screen.size.width,
            "screen_height": screen.size.height,
        })))
    }

    async fn take_screenshot(&mut self, is_annotated: Option<bool>) -> Result {
        let ScreenCapture { perception: screen, snapshot, .. } = self.capture(true).await?;
        let screenshot = snapshot.screenshot.ok_or(ToolError::NoScreenshot)?;
        let is_annotated = is_annotated.unwrap_or(self.server.loaded.config.mcp.screenshot_default_annotated);
        let marks = is_annotated.then_some((&screen.elements, self.server.settings.capture.annotation));
        let picture = tokio::task::block_in_place(|| Picture::for_model(&screenshot, marks))
            .map_err(|error| ToolError::InvalidScreenshot(error.into()))?;
        let caption = (picture.size != screen.size).then(|| {
            let factor = f64::from(screen.size.height) / f64::from(picture.size.height);
            format!(
                "This picture is {}, and the screen is {}. Multiply a position in the picture by {factor:.3} for tap, long_press and swipe.",
                picture.size, screen.size
            )
        });
        if is_annotated {
            self.shown_screen = Some(screen);
        }
        Ok(ToolOutput::Image { bytes: picture.jpeg, media_type: "image/jpeg", caption })
    }

    async fn take_recent_events(&mut self) -> Result {
        self.capture(false).await?;
        let (events, dropped) = self.events.take();
        Ok(ToolOutput::Object(json!({"serial": self.serial, "events": events, "lost": dropped})))
    }

    /// Returns an element's number together with the screen on which the client saw that number.
    fn resolve_index(&self, index: i64) -> Result<(u32, Perception)> {
        if self.serial.is_none() {
            return Err(ToolError::NotConnected);
        }
        let shown = self.shown_screen.clone().ok_or(ToolError::NoScreenShown)?;
        let index = u32::try_from(index).map_err(|_| ToolError::InvalidIndex(index))?;
        Ok((index, shown))
    }

    /// Performs an action. An unknown element number or a lost phone is an error. Any other failure is a
    /// normal result with `ok: false`.
    async fn act(&mut self, action: ManualAction<'_>) -> Result {
        self.acts_on_elements = !matches!(action, ManualAction::Plain(_));
        let (ok, message) = match self.active_run().await?.act(action).await {
            Ok(message) => (true, message),
            Err(ManualActionError::Target(error @ TargetError::NoSuchIndex { .. })) => {
                return Err(ToolError::Target(error));
            }
            Err(ManualActionError::Device(error)) if error.is_lost() => {
                return Err(self.handle_device_error(error).await);
            }
            Err(error) => (false, error.to_string()),
        };
        Ok(ToolOutput::Object(json!({"ok": ok, "message": message})))
    }
}

fn point(x: i64, y: i64) -> Point {
    let saturate = |value: i64| value.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
    Point::new(saturate(x), saturate(y))
}

/// Parses uitest's JSON without a depth limit. That is safe because perception has already checked the depth.
fn parse_layout(layout: &[u8]) -> serde_json::Result<Value> {
    let (text, _) = events::decode_text(layout);
    let mut reader = serde_json::Deserializer::from_str(&text);
    reader.disable_recursion_limit();
    serde::Deserialize::deserialize(&mut reader)
}
