//! Every built-in tool: its arguments, how they are parsed, and how the tool is described to the model.
//!
//! To add a tool, add it to [`ToolName`]. The compiler then asks for it in this file, and where it is executed.
//!
//! A doc comment on a field of an argument struct is sent to the model in every request, so keep it short. Use a
//! plain comment for anything else. Tools that the Python tool also has keep its names and parameters, because app
//! cards, `disabled_tools` and older runs refer to them.

use events::{Json, Orientation, ToolName};
use schemars::JsonSchema;
use serde::Deserialize;

use super::definitions::{NoArguments, ToolRequirement, ToolSpec};
use super::raw_arguments::{ArgumentError, RawArguments};
use crate::case::Judgement;

/// The index by which `type` means the field that has the focus.
pub(super) const FOCUSED_FIELD: i64 = -1;

/// A call of a built-in tool, with its arguments.
#[derive(Debug)]
pub(crate) enum ToolCall {
    Phone(PhoneCall),
    Remember(RememberArguments),
    Plan(PlanArguments),
    Checkpoint(CheckpointArguments),
    Complete(CompleteArguments),
}

/// A call that acts on the phone or waits for it.
#[derive(Debug)]
pub(crate) enum PhoneCall {
    Click(ElementArguments),
    ClickText(ClickTextArguments),
    DoubleClick(ElementArguments),
    LongPress(ElementArguments),
    Type(TypeArguments),
    ClickAt(PointArguments),
    ClickArea(AreaArguments),
    LongPressAt(PointArguments),
    TypeAt(TypeAtArguments),
    Scroll(ScrollArguments),
    ScrollTo(ScrollToArguments),
    Swipe(SwipeArguments),
    Drag(StrokeArguments),
    PinchZoom(PinchArguments),
    SystemButton(ButtonArguments),
    OpenApp(OpenAppArguments),
    Wait(DurationArguments),
    SetRotation(RotationArguments),
    FoldDisplay(FoldArguments),
    UnlockDevice,
}

impl ToolCall {
    /// Parses the arguments of a call of `tool`. Arguments that the tool does not have are ignored.
    pub fn parse(tool: ToolName, arguments: &Json) -> Result<Self, ArgumentError> {
        let raw = &RawArguments::new(arguments);
        let phone_call = match tool {
            ToolName::Click => PhoneCall::Click(ElementArguments::parse(raw)?),
            ToolName::ClickText => PhoneCall::ClickText(ClickTextArguments { text: raw.text("text")? }),
            ToolName::DoubleClick => PhoneCall::DoubleClick(ElementArguments::parse(raw)?),
            ToolName::LongPress => PhoneCall::LongPress(ElementArguments::parse(raw)?),
            ToolName::Type => PhoneCall::Type(TypeArguments {
                index: raw.optional_integer("index")?.unwrap_or(FOCUSED_FIELD),
                input: TextInput::parse(raw),
            }),
            ToolName::ClickAt => PhoneCall::ClickAt(PointArguments::parse(raw)?),
            ToolName::ClickArea => PhoneCall::ClickArea(AreaArguments {
                x1: raw.number("x1")?,
                y1: raw.number("y1")?,
                x2: raw.number("x2")?,
                y2: raw.number("y2")?,
            }),
            ToolName::LongPressAt => PhoneCall::LongPressAt(PointArguments::parse(raw)?),
            ToolName::TypeAt => PhoneCall::TypeAt(TypeAtArguments {
                point: PointArguments::parse(raw)?,
                input: TextInput::parse(raw),
            }),
            ToolName::Scroll => {
                PhoneCall::Scroll(ScrollArguments { direction: ScrollDirection::parse(raw)? })
            }
            ToolName::ScrollTo => PhoneCall::ScrollTo(ScrollToArguments {
                text: raw.text("text")?,
                direction: ScrollDirection::parse(raw)?,
            }),
            ToolName::Swipe => PhoneCall::Swipe(SwipeArguments {
                stroke: StrokeArguments::parse(raw)?,
                fast: raw.optional_flag("fast")?,
            }),
            ToolName::Drag => PhoneCall::Drag(StrokeArguments::parse(raw)?),
            ToolName::PinchZoom => PhoneCall::PinchZoom(PinchArguments::parse(raw)?),
            ToolName::SystemButton => {
                PhoneCall::SystemButton(ButtonArguments { button: raw.text("button")? })
            }
            ToolName::OpenApp => PhoneCall::OpenApp(OpenAppArguments { text: raw.text("text")? }),
            ToolName::Wait => PhoneCall::Wait(DurationArguments::parse(raw)?),
            ToolName::SetRotation => PhoneCall::SetRotation(RotationArguments {
                orientation: raw.required(
                    "orientation",
                    "portrait, landscape, portrait_inverted or landscape_inverted",
                )?,
            }),
            ToolName::FoldDisplay => {
                PhoneCall::FoldDisplay(FoldArguments { expanded: raw.flag("expanded")? })
            }
            ToolName::UnlockDevice => PhoneCall::UnlockDevice,
            ToolName::Remember => return RememberArguments::parse(raw).map(Self::Remember),
            ToolName::Plan => return Ok(Self::Plan(PlanArguments::parse(raw))),
            ToolName::Checkpoint => return CheckpointArguments::parse(raw).map(Self::Checkpoint),
            ToolName::Complete => return CompleteArguments::parse(raw).map(Self::Complete),
        };
        Ok(Self::Phone(phone_call))
    }
}

/// Returns how `tool` is described to the model, and when it is available.
pub(super) fn spec(tool: ToolName) -> ToolSpec {
    use ToolRequirement::{Checkpoints, Elements, Foldable, Notes, Phone, Pin, Plans, Verdict};
    match tool {
        ToolName::Click => ToolSpec::new::<ElementArguments>(Elements, "Tap an element."),
        ToolName::ClickText => ToolSpec::new::<ClickTextArguments>(
            Elements,
            "Tap the one element with this text, in any letter case. Part of a label will do on the page that \
             you see. After a call that opens another page, give the whole label.",
        )
        .withheld_with(ToolName::Click),
        ToolName::DoubleClick => ToolSpec::new::<ElementArguments>(Elements, "Tap an element twice."),
        ToolName::LongPress => ToolSpec::new::<ElementArguments>(Elements, "Press and hold an element."),
        ToolName::Type => {
            ToolSpec::new::<TypeArguments>(Elements, "Tap a field and add text. Index -1 is the focused field.")
        }
        ToolName::ClickAt => ToolSpec::new::<PointArguments>(Phone, "Tap a point."),
        ToolName::ClickArea => {
            ToolSpec::new::<AreaArguments>(Phone, "Tap the middle of a box.").redundant_with(&[ToolName::ClickAt])
        }
        ToolName::LongPressAt => ToolSpec::new::<PointArguments>(Phone, "Press and hold a point."),
        ToolName::TypeAt => ToolSpec::new::<TypeAtArguments>(Phone, "Tap a point and add text there.")
            ,
        ToolName::Scroll => ToolSpec::new::<ScrollArguments>(Phone, "Scroll the main list by half its size.")
            .withheld_with(ToolName::Swipe),
        ToolName::ScrollTo => ToolSpec::new::<ScrollToArguments>(
            Elements,
            "Scroll until an element contains this text; by default down, then up.",
        )
        .withheld_with(ToolName::Swipe),
        ToolName::Swipe => ToolSpec::new::<SwipeArguments>(Phone, "Slide a finger."),
        ToolName::Drag => ToolSpec::new::<StrokeArguments>(Phone, "Hold something, then move it."),
        ToolName::PinchZoom => ToolSpec::new::<PinchArguments>(Phone, "Zoom with two fingers."),
        ToolName::SystemButton => ToolSpec::new::<ButtonArguments>(Phone, "Press a key."),
        ToolName::OpenApp => {
            ToolSpec::new::<OpenAppArguments>(Phone, "Open an app by its name, bundle or purpose.")
        }
        ToolName::Wait => ToolSpec::new::<DurationArguments>(
            Phone,
            "Wait up to 60 s for something slow. Page changes are waited for already.",
        ),
        ToolName::SetRotation => ToolSpec::new::<RotationArguments>(Phone, "Turn the screen."),
        ToolName::FoldDisplay => ToolSpec::new::<FoldArguments>(Foldable, "Open or fold the phone."),
        ToolName::UnlockDevice => ToolSpec::new::<NoArguments>(Pin, "Pass the lock screen."),
        ToolName::Remember => {
            ToolSpec::new::<RememberArguments>(Notes, "Keep a note. Your last ten are shown each turn.")
        }
        ToolName::Plan => ToolSpec::new::<PlanArguments>(Plans, "Set the plan."),
        ToolName::Checkpoint => ToolSpec::new::<CheckpointArguments>(Checkpoints, "Judge a checkpoint."),
        ToolName::Complete => ToolSpec::new::<CompleteArguments>(Verdict, "End the task."),
    }
}

#[derive(Debug, JsonSchema)]
pub(crate) struct ElementArguments {
    pub index: i64,
}

impl ElementArguments {
    fn parse(raw: &RawArguments) -> Result<Self, ArgumentError> {
        Ok(Self { index: raw.integer("index")? })
    }
}

#[derive(Debug, JsonSchema)]
pub(crate) struct ClickTextArguments {
    pub text: String,
}

// The model is asked for whole coordinates, but fractions are accepted.
#[derive(Debug, JsonSchema)]
pub(crate) struct PointArguments {
    #[schemars(with = "i64")]
    pub x: f64,
    #[schemars(with = "i64")]
    pub y: f64,
}

impl PointArguments {
    fn parse(raw: &RawArguments) -> Result<Self, ArgumentError> {
        // Models that were trained on other tools give the point in the way that `swipe` takes it.
        match raw.optional("coordinate", "[x, y]")? {
            Some((x, y)) => Ok(Self { x, y }),
            None => Ok(Self { x: raw.number("x")?, y: raw.number("y")? }),
        }
    }
}

#[derive(Debug, JsonSchema)]
pub(crate) struct AreaArguments {
    #[schemars(with = "i64")]
    pub x1: f64,
    #[schemars(with = "i64")]
    pub y1: f64,
    #[schemars(with = "i64")]
    pub x2: f64,
    #[schemars(with = "i64")]
    pub y2: f64,
}

// A typing call keeps an error in its input until it is executed. Its field is then still looked up, so that a
// password is redacted even if the call is never carried out.
#[derive(Debug, JsonSchema)]
pub(crate) struct TypeArguments {
    pub index: i64,
    #[schemars(flatten, with = "TextInput")]
    pub input: Result<TextInput, ArgumentError>,
}

#[derive(Debug, JsonSchema)]
pub(crate) struct TypeAtArguments {
    #[schemars(flatten)]
    pub point: PointArguments,
    #[schemars(flatten, with = "TextInput")]
    pub input: Result<TextInput, ArgumentError>,
}

#[derive(Debug, JsonSchema)]
pub(crate) struct TextInput {
    pub text: String,
    /// Replace what the field holds
    pub clear: Option<bool>,
    /// Close the keyboard afterwards
    pub dismiss_after: Option<bool>,
}

impl TextInput {
    fn parse(raw: &RawArguments) -> Result<Self, ArgumentError> {
        Ok(Self {
            text: raw.text("text")?,
            clear: raw.optional_flag("clear")?,
            dismiss_after: raw.optional_flag("dismiss_after")?,
        })
    }
}

// A direction names the side from which more content comes into view.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ScrollDirection {
    Down,
    Up,
    Left,
    Right,
}

impl ScrollDirection {
    fn parse(raw: &RawArguments) -> Result<Option<Self>, ArgumentError> {
        raw.optional("direction", "down, up, left or right")
    }
}

#[derive(Debug, JsonSchema)]
pub(crate) struct ScrollArguments {
    pub direction: Option<ScrollDirection>,
}

#[derive(Debug, JsonSchema)]
pub(crate) struct ScrollToArguments {
    pub text: String,
    pub direction: Option<ScrollDirection>,
}

#[derive(Debug, JsonSchema)]
pub(crate) struct DurationArguments {
    /// Seconds, default 1
    duration: Option<f64>,
}

impl DurationArguments {
    fn parse(raw: &RawArguments) -> Result<Self, ArgumentError> {
        Ok(Self { duration: raw.optional("duration", "a number of seconds")? })
    }

    /// Returns the duration, limited to the range from 0 to `max_seconds`.
    pub fn seconds(&self, max_seconds: f64) -> f64 {
        self.duration.unwrap_or(1.0).clamp(0.0, max_seconds)
    }
}

#[derive(Debug, JsonSchema)]
pub(crate) struct StrokeArguments {
    /// Start, [x, y]
    #[schemars(rename = "coordinate", with = "Vec<i64>")]
    pub from: (f64, f64),
    /// End, [x, y]
    #[schemars(rename = "coordinate2", with = "Vec<i64>")]
    pub to: (f64, f64),
    #[schemars(flatten)]
    pub duration: DurationArguments,
}

impl StrokeArguments {
    fn parse(raw: &RawArguments) -> Result<Self, ArgumentError> {
        Ok(Self {
            from: raw.required("coordinate", "[x, y]")?,
            to: raw.required("coordinate2", "[x, y]")?,
            duration: DurationArguments::parse(raw)?,
        })
    }
}

#[derive(Debug, JsonSchema)]
pub(crate) struct SwipeArguments {
    #[schemars(flatten)]
    pub stroke: StrokeArguments,
    /// Fling, to scroll far
    pub fast: Option<bool>,
}

#[derive(Clone, Copy, Debug, JsonSchema)]
#[schemars(rename_all = "lowercase")]
enum ZoomDirection {
    In,
    Out,
}

#[derive(Debug, JsonSchema)]
pub(crate) struct PinchArguments {
    direction: ZoomDirection,
    /// Centre, [x, y]
    #[schemars(rename = "coordinate", with = "Option<Vec<i64>>")]
    pub centre: Option<(f64, f64)>,
    /// 101 to 500 for in, 1 to 99 for out
    scale_percent: Option<u32>,
}

impl PinchArguments {
    fn parse(raw: &RawArguments) -> Result<Self, ArgumentError> {
        let (direction, min, max) = match raw.text("direction")?.to_lowercase().as_str() {
            "in" => (ZoomDirection::In, 101.0, 500.0),
            "out" => (ZoomDirection::Out, 1.0, 99.0),
            _ => return Err(ArgumentError::Invalid { name: "direction", expected: "in or out" }),
        };
        let scale = raw.optional::<f64>("scale_percent", "a number")?;
        if scale.is_some_and(|scale| scale < min || scale > max) {
            return Err(ArgumentError::ScaleOutOfRange { min, max });
        }
        let centre = raw.optional("coordinate", "[x, y]")?;
        Ok(Self { direction, centre, scale_percent: scale.map(|scale| scale as u32) })
    }

    pub fn scale_percent(&self) -> u32 {
        self.scale_percent.unwrap_or(match self.direction {
            ZoomDirection::In => 120,
            ZoomDirection::Out => 80,
        })
    }
}

#[derive(Debug, JsonSchema)]
pub(crate) struct ButtonArguments {
    // The name of any other key is accepted too.
    #[schemars(extend("enum" = ["back", "home", "enter", "recent_apps", "volume_up", "volume_down"]))]
    pub button: String,
}

#[derive(Debug, JsonSchema)]
pub(crate) struct OpenAppArguments {
    pub text: String,
}

#[derive(Debug, JsonSchema)]
pub(crate) struct RotationArguments {
    #[schemars(with = "String", extend("enum" = Orientation::ALL))]
    pub orientation: Orientation,
}

#[derive(Debug, JsonSchema)]
pub(crate) struct FoldArguments {
    pub expanded: bool,
}

#[derive(Debug, JsonSchema)]
pub(crate) struct RememberArguments {
    pub information: String,
}

impl RememberArguments {
    fn parse(raw: &RawArguments) -> Result<Self, ArgumentError> {
        let missing = ArgumentError::Missing { name: "information", expected: "a text" };
        Ok(Self { information: raw.prose("information").ok_or(missing)? })
    }
}

// The thought and the note go into the history even if the items are invalid.
#[derive(Debug, JsonSchema)]
pub(crate) struct PlanArguments {
    /// What the screen shows, and what follows from it
    #[schemars(with = "String")]
    pub thought: Option<String>,
    #[schemars(with = "Vec<PlanItem>")]
    pub items: Result<Vec<PlanItem>, ArgumentError>,
    /// A fact to keep for later
    pub note: Option<String>,
}

impl PlanArguments {
    fn parse(raw: &RawArguments) -> Self {
        Self {
            thought: raw.nonblank_string("thought"),
            items: raw.required("items", "a list of items, each with a text and a status"),
            note: raw.nonblank_string("note"),
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct PlanItem {
    pub text: String,
    // Any other status, or none, is accepted and counts as open.
    #[serde(default)]
    #[schemars(!default, extend("enum" = ["todo", "doing", "done", "failed"]))]
    pub status: String,
}

impl PlanItem {
    pub fn is_open(&self) -> bool {
        !matches!(self.status.as_str(), "done" | "failed")
    }
}

#[derive(Debug, JsonSchema)]
pub(crate) struct CheckpointArguments {
    pub number: i64,
    #[schemars(rename = "passed", with = "bool")]
    pub judgement: Judgement,
    /// What on this screen shows it
    pub evidence: String,
    #[schemars(flatten)]
    pub details: JudgementDetails,
}

impl CheckpointArguments {
    fn parse(raw: &RawArguments) -> Result<Self, ArgumentError> {
        let number = raw.integer("number")?;
        let details = JudgementDetails::parse(raw)?;
        let judgement = details.judgement(raw, "passed")?;
        Ok(Self { number, judgement, evidence: raw.prose("evidence").unwrap_or_default(), details })
    }
}

#[derive(Debug, JsonSchema)]
pub(crate) struct CompleteArguments {
    #[schemars(rename = "success", with = "bool")]
    pub judgement: Judgement,
    /// The result or the obstacle, with what you saw
    pub message: String,
    #[schemars(flatten)]
    #[expect(dead_code, reason = "a replay reads the elements from the log")]
    details: JudgementDetails,
}

impl CompleteArguments {
    fn parse(raw: &RawArguments) -> Result<Self, ArgumentError> {
        let details = JudgementDetails::parse(raw)?;
        let message = raw.prose("message").or_else(|| raw.prose("reason")).unwrap_or_default();
        Ok(Self { judgement: details.judgement(raw, "success")?, message, details })
    }
}

#[derive(Debug, JsonSchema)]
pub(crate) struct JudgementDetails {
    /// Every element that shows it
    pub elements: Option<Vec<u32>>,
    // The system prompt explains this flag.
    cannot_tell: Option<bool>,
}

impl JudgementDetails {
    fn parse(raw: &RawArguments) -> Result<Self, ArgumentError> {
        // The elements only narrow what a replay checks, so an invalid list is ignored.
        let elements = raw.optional("elements", "a list of numbers").ok().flatten();
        Ok(Self { elements, cannot_tell: raw.optional_flag("cannot_tell")? })
    }

    /// Reads the flag `name`, which is not needed if the model cannot tell.
    fn judgement(&self, raw: &RawArguments, name: &'static str) -> Result<Judgement, ArgumentError> {
        if self.cannot_tell == Some(true) {
            return Ok(Judgement::CannotTell);
        }
        Ok(if raw.flag(name)? { Judgement::Yes } else { Judgement::No })
    }
}
