//! One client's phone, and what its tools do with it.

use std::sync::Arc;

use device::{
    Capture, Device, DeviceError, Perception, Picture, Reservation, Target, TargetError, TargetState,
};
use events::{Action, Element, Key, Origin, Point, RunStarted, Text};
use runtime::{Deed, ManualRun, NotDone};
use serde_json::{Value, json};

use super::event_queue::EventQueue;
use super::tools::{Button, PhoneCall};
use super::{Answer, NewRun, Server};
use remote_api::phone_state;

pub(super) struct Seat {
    server: Arc<Server>,
    /// Its own name for itself.
    pub client: Option<String>,
    /// It stays chosen while it is lost or lent out, and the next call takes it again.
    serial: Option<String>,
    held: Option<(ManualRun, Reservation)>,
    /// The last screen whose numbers the client was given.
    shown: Option<Perception>,
    events: EventQueue,
}

impl Seat {
    pub fn new(server: Arc<Server>) -> Self {
        Self { server, client: None, serial: None, held: None, shown: None, events: EventQueue::default() }
    }

    pub async fn answer(&mut self, call: PhoneCall) -> Result<Answer, String> {
        let is_about_the_screen = !matches!(call, PhoneCall::ListDevices {});
        let answer = self.carry_out(call).await;
        self.held.iter().filter(|_| is_about_the_screen).for_each(|(run, _)| run.read_ahead());
        answer
    }

    async fn carry_out(&mut self, call: PhoneCall) -> Result<Answer, String> {
        let point = |x: i64, y: i64| {
            let pixel = |value: i64| value.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
            Point::new(pixel(x), pixel(y))
        };
        let action = match call {
            PhoneCall::ListDevices {} => return self.list().await,
            PhoneCall::ConnectDevice { serial } => return self.connect(serial).await,
            PhoneCall::DisconnectDevice {} => return Ok(self.disconnect().await),
            PhoneCall::GetUiState { raw } => return self.state(raw).await,
            PhoneCall::GetScreenshot { annotated } => return self.screenshot(annotated).await,
            PhoneCall::GetRecentEvents {} => return self.recent_events().await,
            PhoneCall::TapElement { index } => {
                let (index, shown) = self.element(index)?;
                return self.act(Deed::Tap { index, shown: &shown }).await;
            }
            PhoneCall::InputText { text, element_index: Some(index), clear } => {
                let (index, shown) = self.element(index)?;
                return self
                    .act(Deed::TypeInto { index, shown: &shown, text: Text::plain(text), clear })
                    .await;
            }
            PhoneCall::InputText { text, clear, .. } => {
                Action::InputText { text: Text::plain(text), into: None, clear }
            }
            PhoneCall::Tap { x, y } => Action::Tap(point(x, y)),
            PhoneCall::LongPress { x, y } => Action::LongPress(point(x, y)),
            PhoneCall::Swipe { x1, y1, x2, y2, duration_ms, fast } => {
                let duration_ms = duration_ms.clamp(0, u32::MAX.into()) as u32;
                Action::Swipe { from: point(x1, y1), to: point(x2, y2), duration_ms, fast }
            }
            PhoneCall::PressKey { keycode } => {
                Action::PressKey(Key(keycode.try_into().map_err(|_| format!("there is no key {keycode}"))?))
            }
            PhoneCall::Back {} => Action::PressKey(Key::BACK),
            PhoneCall::Home {} => Action::PressKey(Key::HOME),
            PhoneCall::SystemButton { button } => Action::PressKey(key_of(button)),
            PhoneCall::SetRotation { orientation } => {
                Action::Rotate(events::Orientation::ALL[orientation as usize])
            }
            PhoneCall::SetFoldDisplay { expanded } => Action::Fold { expanded },
            PhoneCall::OpenApp { bundle } => Action::StartApp { package: bundle, ability: None },
        };
        self.act(Deed::Plain(action)).await
    }

    async fn targets(&self) -> Result<Vec<Target>, String> {
        self.server.rack.hdc.targets().await.map_err(|error| error.to_string())
    }

    async fn list(&self) -> Result<Answer, String> {
        let describe = |Target { serial, state, .. }| json!({"serial": serial, "state": if state == TargetState::Connected { "device" } else { state.as_str() }});
        Ok(Answer::Wrapped(self.targets().await?.into_iter().map(describe).collect()))
    }

    /// The phone that it has is kept if the other cannot be had.
    async fn connect(&mut self, wanted: Option<String>) -> Result<Answer, String> {
        let server = self.server.clone();
        let wanted = wanted.filter(|serial| !serial.is_empty()).or(server.usual_serial.clone());
        let mut candidates =
            vec![server.rack.hdc.choose(wanted.as_deref()).await.map_err(|error| error.to_string())?];
        if wanted.is_none() {
            let online =
                self.targets().await?.into_iter().filter(|target| target.state == TargetState::Connected);
            candidates.extend(online.map(|target| target.serial));
        }
        let mut taken = None;
        for serial in &candidates {
            if self.serial.as_ref() == Some(serial) {
                self.let_go(None).await;
            }
            taken = server.rack.hdc.try_reserve(serial).map(|reservation| (serial, reservation));
            if taken.is_some() {
                break;
            }
        }
        let (serial, reservation) = taken.ok_or_else(|| in_use(&candidates[0]))?;
        let (run, run_id) = self.begin(serial).await?;
        self.disconnect().await;
        (self.serial, self.held) = (Some(serial.clone()), Some((run, reservation)));
        let message = format!("Connected to {serial}");
        Ok(Answer::Object(json!({"serial": serial, "state": "device", "message": message, "run_id": run_id})))
    }

    async fn begin(&self, serial: &str) -> Result<(ManualRun, Option<String>), String> {
        let device = Box::new(self.server.rack.connect(serial).await.map_err(|error| error.to_string())?);
        let NewRun { recorder, started, run_id } = match self.server.records.new_run(serial) {
            Ok(new) => new,
            Err(why) => {
                _ = device.close().await;
                return Err(why);
            }
        };
        let goal = Some(format!("MCP: {}", self.client.as_deref().unwrap_or("an unnamed client")));
        let started = RunStarted { origin: Origin::Mcp, goal, ..started };
        Ok((ManualRun::begin(device, self.server.settings.clone(), recorder, started), run_id))
    }

    async fn disconnect(&mut self) -> Answer {
        self.let_go(None).await;
        (self.shown, self.events) = (None, EventQueue::default());
        let message = if self.serial.is_some() { "Disconnected" } else { "No phone was connected" };
        Answer::Object(json!({"serial": self.serial.take().unwrap_or_default(), "message": message}))
    }

    /// Ends the run, and frees the phone.
    pub async fn let_go(&mut self, lost: Option<DeviceError>) {
        if let Some((run, _reservation)) = self.held.take() {
            run.finish(lost).await;
        }
    }

    pub fn is_wanted_elsewhere(&self) -> bool {
        self.held.as_ref().is_some_and(|(_, reservation)| reservation.is_wanted())
    }

    fn serial(&self) -> Result<&str, String> {
        self.serial.as_deref().ok_or_else(|| "no phone is connected; call connect_device first".to_owned())
    }

    async fn run(&mut self) -> Result<&mut ManualRun, String> {
        let held = match self.held.take() {
            Some(held) => held,
            None => {
                let serial = self.serial()?;
                let reservation = self.server.rack.hdc.try_reserve(serial).ok_or_else(|| in_use(serial))?;
                (self.begin(serial).await?.0, reservation)
            }
        };
        Ok(&mut self.held.insert(held).0)
    }

    async fn mishap(&mut self, error: DeviceError) -> String {
        let words = error.to_string();
        if error.is_lost() {
            self.let_go(Some(error)).await;
        }
        words
    }

    async fn look(&mut self, with_screenshot: bool) -> Result<Capture, String> {
        let run = self.run().await?;
        match run.look(with_screenshot).await {
            Ok(capture) => {
                let notices = run.take_notices();
                self.events.hear(notices, &capture.perception, self.server.most_events);
                Ok(capture)
            }
            Err(error) => Err(self.mishap(error).await),
        }
    }

    async fn state(&mut self, is_raw: bool) -> Result<Answer, String> {
        let capture = self.look(false).await?;
        let screen = &capture.perception;
        let (serial, width, height) = (&self.serial, screen.size.width, screen.size.height);
        if is_raw {
            let tree = as_json(&capture.snapshot.layout).map_err(|error| error.to_string())?;
            return Ok(Answer::Wrapped(json!({
                "serial": serial, "raw_tree": tree, "fg_bundle": screen.app, "screen_width": width, "screen_height": height,
            })));
        }
        let describe = |element: &Element| {
            let Element { index, text, class, bounds, id, .. } = element;
            json!({"index": index, "text": text, "className": class, "type": null, "bounds": bounds, "resourceId": id})
        };
        let place = [&screen.app, &screen.ability, &Some(screen.page.to_string())]
            .map(|part| part.clone().unwrap_or_default());
        let state = json!({
            "serial": serial, "formatted_text": screen.text,
            "focused_text": screen.focused_field().map_or("", |field| &field.text),
            "phone_state": phone_state(&capture), "page_signature": place.join("::"),
            "screen_width": width, "screen_height": height,
            "elements": screen.elements.elements.iter().map(describe).collect::<Value>(),
        });
        self.shown = Some(capture.perception);
        Ok(Answer::Wrapped(state))
    }

    async fn screenshot(&mut self, is_annotated: Option<bool>) -> Result<Answer, String> {
        let Capture { perception, snapshot, .. } = self.look(true).await?;
        let screenshot = snapshot.screenshot.ok_or("the phone gave no screenshot")?;
        let is_annotated = is_annotated.unwrap_or(self.server.annotates_screenshots);
        let marks = is_annotated.then_some((&perception.elements, self.server.settings.capture.annotation));
        let picture = tokio::task::block_in_place(|| Picture::of(&screenshot, marks))
            .map_err(|error| error.to_string())?;
        let remark = (picture.size != perception.size).then(|| {
            let factor = f64::from(perception.size.height) / f64::from(picture.size.height);
            format!(
                "This picture is {}, and the screen is {}. Multiply a position in the picture by {factor:.3} for tap, long_press and swipe.",
                picture.size, perception.size
            )
        });
        if is_annotated {
            self.shown = Some(perception);
        }
        Ok(Answer::Image { bytes: picture.jpeg, media_type: "image/jpeg", remark })
    }

    async fn recent_events(&mut self) -> Result<Answer, String> {
        self.look(false).await?;
        let (events, lost) = self.events.take();
        Ok(Answer::Object(json!({"serial": self.serial, "events": events, "lost": lost})))
    }

    fn element(&self, index: i64) -> Result<(u32, Perception), String> {
        self.serial()?;
        let shown = self.shown.clone().ok_or("you have seen no numbers yet; call get_ui_state first")?;
        Ok((index.try_into().map_err(|_| format!("there is no element {index}"))?, shown))
    }

    async fn act(&mut self, deed: Deed<'_>) -> Result<Answer, String> {
        let (ok, message) = match self.run().await?.act(deed).await {
            Ok(done) => (true, done),
            Err(NotDone::Target(error @ TargetError::NoSuchIndex { .. })) => return Err(error.to_string()),
            Err(NotDone::Device(error)) if error.is_lost() => return Err(self.mishap(error).await),
            Err(refusal) => (false, refusal.to_string()),
        };
        Ok(Answer::Object(json!({"ok": ok, "message": message})))
    }
}

/// A layout that has been perceived is known not to be too deep.
fn as_json(layout: &[u8]) -> serde_json::Result<Value> {
    let (text, _) = events::decode_text(layout);
    let mut reader = serde_json::Deserializer::from_str(&text);
    reader.disable_recursion_limit();
    serde::Deserialize::deserialize(&mut reader)
}

fn in_use(serial: &str) -> String {
    format!(
        "{serial} is in use by another MCP client or another harmonyrun; try again when that has finished"
    )
}

fn key_of(button: Button) -> Key {
    match button {
        Button::Back => Key::BACK,
        Button::Home => Key::HOME,
        Button::Menu => Key::MENU,
        Button::Power => Key::POWER,
        Button::VolumeUp => Key::VOLUME_UP,
        Button::VolumeDown => Key::VOLUME_DOWN,
    }
}
