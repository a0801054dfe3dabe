//! Translates `DeviceActionEvent` lines, each of which is an operation or one of the `hdc` processes behind
//! it.

use std::collections::BTreeMap;

use events::{DeviceOp, Json};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::line::{Fields, Line, Text};

pub(super) const DEVICE_LINE: &str = "DeviceActionEvent";

#[derive(Default, Deserialize)]
struct HdcArgs<'a> {
    #[serde(borrow)]
    serial: Option<Text<'a>>,
    cmd: Option<&'a RawValue>,
    stdout_preview: Option<&'a RawValue>,
    stderr_preview: Option<&'a RawValue>,
}

fn preview_text(preview: &RawValue) -> Option<String> {
    #[derive(Deserialize)]
    struct Preview {
        text: String,
    }
    serde_json::from_str::<Preview>(preview.get()).ok().map(|preview| preview.text)
}

impl HdcArgs<'_> {
    /// Returns the failure that hdc printed. hdc exits with 0 when it fails, so the line's `success` is not
    /// enough.
    fn failure(&self) -> Option<String> {
        let previews = [self.stdout_preview, self.stderr_preview].into_iter().flatten();
        let mut texts = previews.filter(|preview| preview.get().contains("[Fail]")).filter_map(preview_text);
        texts.find_map(|text| text.lines().find(|line| line.starts_with("[Fail]")).map(str::to_owned))
    }
}

/// The facts about the run's own phone that its `hdc` lines reveal.
#[derive(Default)]
pub(super) struct PhoneFacts {
    pub serial: Option<String>,
    pub model: Option<String>,
}

impl PhoneFacts {
    pub fn new(known_serial: Option<String>, lines: &[Line]) -> Self {
        Self { serial: known_serial.or_else(|| guess_serial(lines)), model: None }
    }

    /// Returns true if a process was for the run's own phone, did not fail and did not ask for the phone's
    /// model.
    ///
    /// Such processes make up most of a log, and searching their text is faster than parsing it.
    fn is_routine(&self, args: &str) -> bool {
        let after_key = args.split_once("\"serial\": \"").map(|(_, rest)| rest);
        let rest = after_key.zip(self.serial.as_deref()).and_then(|(value, own)| value.strip_prefix(own));
        rest.is_some_and(|rest| rest.starts_with('"'))
            && !args.contains("[Fail]")
            && !args.contains("const.product.model")
    }

    /// Returns `None` for a process of another phone. In a pool, each case logs the processes of all phones.
    pub fn parse_operation(&mut self, fields: &mut Fields) -> Option<DeviceOp> {
        let args = fields.take_raw("args");
        let mut op = DeviceOp {
            call_id: None,
            parent: None,
            op: fields.take("op").unwrap_or_default(),
            args: args.map(Json::from).unwrap_or_default(),
            transport: None,
            acts: false,
            low_level: false,
            ok: fields.take("success").unwrap_or(true),
            error: fields.take_text("error"),
            duration_ms: fields.take("duration_ms"),
        };
        let is_readonly = fields.take("readonly").unwrap_or(true);
        if op.op != "hdc" {
            op.acts = !is_readonly && !op.op.ends_with("_hilog_monitor");
            return Some(op);
        }
        let notable_args = args.filter(|args| !self.is_routine(args.get()));
        let hdc: HdcArgs =
            notable_args.and_then(|args| serde_json::from_str(args.get()).ok()).unwrap_or_default();
        if hdc.serial.as_ref().zip(self.serial.as_deref()).is_some_and(|(Text(serial), own)| serial != own) {
            return None;
        }
        op.low_level = true;
        op.error = op.error.or_else(|| hdc.failure());
        op.ok &= op.error.is_none();
        if self.model.is_none()
            && op.ok
            && hdc.cmd.is_some_and(|cmd| cmd.get().contains("get const.product.model\""))
        {
            let answer = hdc.stdout_preview.and_then(preview_text).map(|text| text.trim().to_owned());
            self.model = answer.filter(|model| !model.is_empty() && !model.contains("fail!"));
        }
        Some(op)
    }
}

/// Guesses which phone of a pool the run used. An operation's line comes directly after its own last process,
/// so the run's phone is the one whose processes most often precede an operation.
fn guess_serial(lines: &[Line]) -> Option<String> {
    let device_lines: Vec<_> = lines.iter().filter(|line| line.kind == DEVICE_LINE).collect();
    let is_process = |line: &Line| line.fields.peek::<Text>("op").is_some_and(|Text(op)| op == "hdc");
    let serial_of = |line: &Line| Some(line.fields.peek::<HdcArgs>("args")?.serial?.0.into_owned());
    let mut votes = BTreeMap::new();
    for pair in device_lines.windows(2).filter(|pair| !is_process(pair[1]) && is_process(pair[0])) {
        if let Some(serial) = serial_of(pair[0]) {
            *votes.entry(serial).or_insert(0) += 1;
        }
    }
    let winner = votes.into_iter().max_by_key(|(_, votes)| *votes).map(|(serial, _)| serial);
    winner.or_else(|| device_lines.iter().find_map(|line| serial_of(line)))
}
