//! Implements the calls that the uitest socket accepts.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::broadcast;

use crate::phone::{ClickKind, Point, SwipeKind, key};
use crate::ui::layout;
use crate::{DumpFault, SimulatedPhone};

const MODULE: &str = "com.ohos.devicetest.hypiumApiHelper";
const DRIVER: &str = "Driver#0";
const MATRIX: &str = "PointerMatrix#0";

/// A failed call. The client receives the text as the message of an exception.
pub(super) struct Exception(pub String);

impl<T: Into<String>> From<T> for Exception {
    fn from(message: T) -> Self {
        Self(message.into())
    }
}

/// The objects that one connection has created.
pub(super) struct Session<'a> {
    phone: &'a SimulatedPhone,
    has_driver: bool,
    toasts: Option<broadcast::Receiver<(&'static str, String)>>,
    /// For each finger of the pointer matrix, this holds its first and last point once it has any.
    fingers: Vec<Option<(Point, Point)>>,
}

fn number(value: &Value) -> Result<i32, Exception> {
    let number = value.as_i64().and_then(|number| number.try_into().ok());
    number.ok_or_else(|| format!("Check arg failed: expect integer, got {value}").into())
}

fn point(x: &Value, y: &Value) -> Result<Point, Exception> {
    let point = (number(x)?, number(y)?);
    if point.0 < 0 || point.1 < 0 {
        Err("Check arg failed: coordinates cannot be negative".into())
    } else {
        Ok(point)
    }
}

fn named_point(value: &Value) -> Result<Point, Exception> {
    point(&value["x"], &value["y"])
}

impl<'a> Session<'a> {
    pub fn new(phone: &'a SimulatedPhone) -> Self {
        Self { phone, has_driver: false, toasts: None, fingers: Vec::new() }
    }

    /// Runs one call, and returns its result as JSON text.
    pub async fn call(&mut self, request: &Value, api: &str) -> Result<String, Exception> {
        let this = &request["params"]["this"];
        let args = &request["params"]["args"];
        let method = request["method"].as_str().filter(|_| request["module"] == MODULE);
        let result = match (method.unwrap_or_default(), api) {
            ("Captures", "captureLayout") => return self.capture_layout(),
            ("Gestures", "touchDown" | "touchMove" | "touchUp") => {
                let at = named_point(args)?;
                let mut state = self.phone.lock();
                match api {
                    "touchDown" => state.finger_down(at),
                    "touchUp" => state.finger_up(at),
                    _ => {}
                }
                true.into()
            }
            ("callHypiumApi", "Driver.create") => {
                self.has_driver = true;
                DRIVER.into()
            }
            ("callHypiumApi", "PointerMatrix.create") => {
                self.fingers = vec![None; number(&args[0])?.clamp(0, 10) as usize];
                MATRIX.into()
            }
            ("callHypiumApi", "PointerMatrix.setPoint") if this == MATRIX => {
                let at = named_point(&args[2])?;
                let finger = self
                    .fingers
                    .get_mut(number(&args[0])? as usize)
                    .ok_or("Check arg failed: no such finger")?;
                *finger = Some((finger.map_or(at, |(first, _)| first), at));
                Value::Null
            }
            ("callHypiumApi", _) if this != DRIVER || !self.has_driver => {
                return Err(format!("Bad object ref: {this}").into());
            }
            ("callHypiumApi", "Driver.getRecentUiEvent") => self.next_toast(number(&args[0])?).await,
            ("callHypiumApi", _) => self.call_driver(api, args)?,
            (method, _) => return Err(format!("Unsupported call: {method} {api}").into()),
        };
        Ok(result.to_string())
    }

    /// Returns the layout. Newer agents return the tree as an object, and older ones as a string of JSON.
    fn capture_layout(&self) -> Result<String, Exception> {
        let mut state = self.phone.lock();
        let fault = state.options.switches.dump_fault;
        if fault == Some(DumpFault::AlreadyRunning) {
            return Err("Capture task is already running".into());
        }
        let json = state.capture(layout::merged)?;
        Ok(if fault.is_some() || state.is_legacy() { Value::String(json).to_string() } else { json })
    }

    /// Waits for a toast and returns it, or null after the timeout. The observer is removed after one toast.
    async fn next_toast(&mut self, millis: i32) -> Value {
        let Some(toasts) = &mut self.toasts else { return Value::Null };
        let timeout = Duration::from_millis(millis.max(0) as u64);
        let Ok(Ok((bundle, text))) = tokio::time::timeout(timeout, toasts.recv()).await else {
            return Value::Null;
        };
        self.toasts = None;
        json!({"bundleName": bundle, "text": text, "type": "Toast"})
    }

    fn call_driver(&mut self, api: &str, args: &Value) -> Result<Value, Exception> {
        let mut state = self.phone.lock();
        match api.strip_prefix("Driver.").unwrap_or_default() {
            "click" => state.click(ClickKind::Single, point(&args[0], &args[1])?),
            "doubleClick" => state.click(ClickKind::Double, point(&args[0], &args[1])?),
            "longClick" => state.click(ClickKind::Long, point(&args[0], &args[1])?),
            name @ ("swipe" | "drag") => {
                let kind = if name == "drag" { SwipeKind::Drag } else { SwipeKind::Swipe };
                let from = point(&args[0], &args[1])?;
                let to = point(&args[2], &args[3])?;
                state.swipe_at_speed(kind, from, to, number(&args[4]).ok());
            }
            "fling" => state.swipe(SwipeKind::Fling, named_point(&args[0])?, named_point(&args[1])?),
            "inputText" => {
                let text = args[1].as_str().ok_or("Check arg failed: expect string")?;
                state.click_into_text(named_point(&args[0])?);
                state.enter_text(text);
            }
            "pressBack" => state.press(&[key::BACK]),
            "pressHome" => state.press(&[key::HOME]),
            "triggerKey" | "triggerCombineKeys" => match args.as_array().map(Vec::as_slice) {
                Some(codes @ ([_] | [_, _] | [_, _, _])) => {
                    state.press(&codes.iter().map(number).collect::<Result<Vec<_>, _>>()?)
                }
                _ => return Err("Illegal argument count".into()),
            },
            "injectMultiPointerAction" => {
                match self.fingers[..] {
                    [Some((from, to))] => state.swipe(SwipeKind::Swipe, from, to),
                    [Some(first), Some(second)] => state.pinch(first, second),
                    _ => return Err("Check arg failed: the pointer matrix is incomplete".into()),
                }
                return Ok(true.into());
            }
            "wakeUpDisplay" => state.awake = true,
            "setDisplayRotation" => state.body_rotation = number(&args[0])?.rem_euclid(4) as u8,
            "getDisplayRotation" => return Ok(state.rotation().into()),
            "getDisplaySize" => {
                let area = state.area().scaled(state.scale());
                return Ok(json!({"x": area.w, "y": area.h}));
            }
            "uiEventObserverOnce" if args[0] == "toastShow" => {
                self.toasts = Some(state.log.toasts.subscribe());
                return Ok(true.into());
            }
            _ => return Err(format!("No handler found for api '{api}'").into()),
        }
        Ok(Value::Null)
    }
}
