//! Translates `DeviceActionEvent` lines, each of which is an operation or one of the `hdc` processes behind
//! it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use events::{DeviceOp, Json, JsonSlice};
use memchr::memmem::Finder;
use serde::Deserialize;

use super::line::{LineFields, TraceLine};

pub(super) const DEVICE_LINE: &str = "DeviceActionEvent";

#[derive(Default)]
struct HdcArgs<'a> {
    serial: Option<Cow<'a, str>>,
    cmd: Option<JsonSlice<'a>>,
    stdout_preview: Option<JsonSlice<'a>>,
    stderr_preview: Option<JsonSlice<'a>>,
}

fn preview_text(preview: JsonSlice) -> Option<String> {
    #[derive(Deserialize)]
    struct TextPreview {
        text: String,
    }
    preview.parse::<TextPreview>().map(|preview| preview.text)
}

impl<'a> HdcArgs<'a> {
    fn parse(args: JsonSlice<'a>) -> Option<Self> {
        let mut fields = Vec::with_capacity(8);
        JsonSlice::split_object(args.as_str(), &mut fields).ok()?;
        let field = |key| fields.iter().find(|(name, _)| name == key).map(|(_, value)| *value);
        Some(Self {
            serial: field("serial").and_then(JsonSlice::to_text),
            cmd: field("cmd"),
            stdout_preview: field("stdout_preview"),
            stderr_preview: field("stderr_preview"),
        })
    }

    /// Returns the failure that hdc printed. hdc exits with 0 when it fails, so the line's `success` is not
    /// enough.
    fn failure(&self) -> Option<String> {
        let previews = [self.stdout_preview, self.stderr_preview].into_iter().flatten();
        let mut texts =
            previews.filter(|preview| preview.as_str().contains("[Fail]")).filter_map(preview_text);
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
    pub fn new(known_serial: Option<String>, lines: &[TraceLine]) -> Self {
        Self { serial: known_serial.or_else(|| guess_serial(lines)), model: None }
    }

    /// Returns true if a process was for the run's own phone, did not fail and did not ask for the phone's
    /// model.
    ///
    /// Such processes make up most of a log, and searching their text is faster than parsing it.
    fn is_routine(&self, args: &str) -> bool {
        const SERIAL_KEY: &str = r#""serial": ""#;
        static FINDERS: LazyLock<[Finder; 3]> =
            LazyLock::new(|| [SERIAL_KEY, "[Fail]", "const.product.model"].map(Finder::new));
        let [serial_key, failure, model_query] = &*FINDERS;
        let after_key = serial_key.find(args.as_bytes()).map(|start| &args[start + SERIAL_KEY.len()..]);
        let rest = after_key.zip(self.serial.as_deref()).and_then(|(value, own)| value.strip_prefix(own));
        rest.is_some_and(|rest| rest.starts_with('"'))
            && failure.find(args.as_bytes()).is_none()
            && model_query.find(args.as_bytes()).is_none()
    }

    /// Returns `None` for a process of another phone. In a pool, each case logs the processes of all phones.
    pub fn parse_operation(&mut self, fields: &mut LineFields) -> Option<DeviceOp> {
        let name = fields.take_with("op", JsonSlice::to_text);
        let args = fields.take_raw("args");
        let mut op = DeviceOp {
            call_id: None,
            parent: None,
            op: name.map(Cow::into_owned).unwrap_or_default(),
            args: args.map(Json::from).unwrap_or_default(),
            transport: None,
            acts: false,
            low_level: false,
            ok: fields.take_with("success", JsonSlice::to_bool).unwrap_or(true),
            duration_ms: fields.take("duration_ms"),
            error: fields.take_text("error"),
        };
        let is_readonly = fields.take_with("readonly", JsonSlice::to_bool).unwrap_or(true);
        if op.op != "hdc" {
            op.acts = !is_readonly && !op.op.ends_with("_hilog_monitor");
            return Some(op);
        }
        let notable_args = args.filter(|args| !self.is_routine(args.as_str()));
        let hdc: HdcArgs = notable_args.and_then(HdcArgs::parse).unwrap_or_default();
        if hdc.serial.as_ref().zip(self.serial.as_deref()).is_some_and(|(serial, own)| serial != own) {
            return None;
        }
        op.low_level = true;
        op.error = op.error.or_else(|| hdc.failure());
        op.ok &= op.error.is_none();
        if self.model.is_none()
            && op.ok
            && hdc.cmd.is_some_and(|cmd| cmd.as_str().contains("get const.product.model\""))
        {
            let answer = hdc.stdout_preview.and_then(preview_text).map(|text| text.trim().to_owned());
            self.model = answer.filter(|model| !model.is_empty() && !model.contains("fail!"));
        }
        Some(op)
    }
}

/// Guesses which phone of a pool the run used. An operation's line comes directly after its own last process,
/// so the run's phone is the one whose processes most often precede an operation.
fn guess_serial(lines: &[TraceLine]) -> Option<String> {
    let device_lines: Vec<_> = lines.iter().filter(|line| line.kind == DEVICE_LINE).collect();
    let is_process = |line: &TraceLine| {
        line.fields.peek_raw("op").and_then(JsonSlice::to_text).is_some_and(|op| op == "hdc")
    };
    let serial_of =
        |line: &TraceLine| Some(HdcArgs::parse(line.fields.peek_raw("args")?)?.serial?.into_owned());
    let mut votes = BTreeMap::new();
    for pair in device_lines.windows(2).filter(|pair| !is_process(pair[1]) && is_process(pair[0])) {
        if let Some(serial) = serial_of(pair[0]) {
            *votes.entry(serial).or_insert(0) += 1;
        }
    }
    let winner = votes.into_iter().max_by_key(|(_, votes)| *votes).map(|(serial, _)| serial);
    winner.or_else(|| device_lines.iter().find_map(|line| serial_of(line)))
}
