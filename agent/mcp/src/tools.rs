//! The tools. Each comment here is what a client's model reads, and each type its schema.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use rmcp::schemars::generate::SchemaSettings;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Server;

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case")]
pub(super) enum PhoneCall {
    /// List the HarmonyOS phones and emulators that this computer knows. One whose state is "device" can be used.
    ListDevices {},
    /// Take a phone, in place of any that you have. Do this before looking or acting.
    ConnectDevice {
        /// A serial, or address:port. By default, the first phone that is free.
        serial: Option<String>,
    },
    /// Give the phone back, and end the run that is being recorded.
    DisconnectDevice {},
    /// Read the screen once it has stopped moving: the app, the page, and numbered elements with their bounds in pixels.
    GetUiState {
        /// Give uitest's own tree instead, which is much longer and has no numbers.
        #[serde(default)]
        raw: bool,
    },
    /// Take a screenshot. If it is smaller than the screen, a text after it gives the scale.
    GetScreenshot {
        /// Draw each element's box and number on it.
        annotated: Option<bool>,
    },
    /// List the toasts, dialogs, pop-ups and crashes since you last asked.
    GetRecentEvents {},
    /// Tap a point, in pixels. Prefer tap_element.
    Tap { x: i64, y: i64 },
    /// Tap an element, wherever it has moved to. Nothing is tapped if it is gone or covered.
    TapElement {
        /// Its number in the state or annotated screenshot that you got last.
        index: i64,
    },
    /// Move a finger from one point to another, in pixels. To scroll down, swipe upwards.
    Swipe {
        x1: i64,
        y1: i64,
        x2: i64,
        y2: i64,
        #[serde(default = "one_second")]
        duration_ms: i64,
        /// Fling, so that a list keeps moving.
        #[serde(default)]
        fast: bool,
    },
    /// Press and hold a point, in pixels.
    LongPress { x: i64, y: i64 },
    /// Type into a field, and check that the text arrived.
    InputText {
        text: String,
        /// The field to tap first, numbered as for tap_element. By default, the one that has the focus.
        element_index: Option<i64>,
        /// Replace what the field holds, instead of adding to it.
        #[serde(default)]
        clear: bool,
    },
    /// Press a key by its OpenHarmony code, such as 2054 for Enter. These are not Android's codes.
    PressKey { keycode: i64 },
    /// Go back, or close the keyboard.
    Back {},
    /// Go to the home screen.
    Home {},
    /// Press one of the system's buttons.
    SystemButton { button: Button },
    /// Turn the screen. Not every app allows it.
    SetRotation { orientation: Orientation },
    /// Open or close a foldable phone.
    SetFoldDisplay { expanded: bool },
    /// Start an app, or bring it to the front.
    OpenApp {
        /// Its bundle name, such as com.huawei.hmos.settings.
        bundle: String,
    },
}

fn one_second() -> i64 {
    1000
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Button {
    Back,
    Home,
    Menu,
    Power,
    VolumeUp,
    VolumeDown,
}

// In the order of `events::Orientation::ALL`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Orientation {
    Portrait,
    Landscape,
    PortraitInverted,
    LandscapeInverted,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case")]
pub enum Question {
    /// List the recorded runs and suite runs, newest first. Start here to learn why a test failed.
    ListRuns {
        /// Only runs that are passed, failed, error, skipped, interrupted, running or unjudged.
        status: Option<String>,
        /// Only those of this suite.
        suite_id: Option<String>,
        /// How many of each; at most 200.
        #[serde(default = "twenty")]
        limit: u32,
    },
    /// Explain a run: its verdict, its cause, the step at which it parted from its latest pass, and every step.
    /// Of a suite run, give its failures grouped by cause, and which causes are new.
    ShowRun {
        /// A run_id or suite_run_id. By default, the newest.
        run_id: Option<String>,
    },
    /// Find where two runs part, or what changed between two suite runs.
    CompareRuns {
        /// A run_id or suite_run_id.
        a: String,
        /// Another of the same sort.
        b: String,
    },
    /// Get the screenshot that a recorded step began with.
    GetStepScreenshot {
        run_id: String,
        /// From 1.
        step: u32,
    },
    /// Ask read-only SQL, in the PostgreSQL dialect, about all recorded runs. The main tables are runs, steps, llm_calls,
    /// suite_runs, failure_groups, divergences and case_history; SHOW TABLES and DESCRIBE tell more. Gives at most 200 rows.
    RunSql { query: String },
}

fn twenty() -> u32 {
    20
}

pub(super) enum Call {
    Phone(PhoneCall),
    Records(Question),
}

fn tools_of<T: JsonSchema>() -> impl Iterator<Item = Tool> {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    schema["oneOf"].as_array().cloned().into_iter().flatten().map(|variant| {
        let text = |value: &Value| value.as_str().unwrap_or_default().replace('\n', " ");
        let mut arguments = variant["properties"]["arguments"].as_object().cloned().unwrap_or_default();
        // Some models' APIs refuse an object without it.
        let properties = arguments.entry("properties").or_insert(json!({}));
        // And some refuse formats that they do not know, such as int64.
        let properties = properties.as_object_mut().into_iter().flat_map(|all| all.values_mut());
        properties.filter_map(Value::as_object_mut).for_each(|property| _ = property.shift_remove("format"));
        Tool::new(text(&variant["properties"]["name"]["const"]), text(&variant["description"]), arguments)
    })
}

pub(super) fn listing(server: &Server) -> Vec<Tool> {
    let annotated = |tool: Tool, is_read_only| tool.annotate(ToolAnnotations::new().read_only(is_read_only));
    let on_the_phone =
        tools_of::<PhoneCall>().filter(|tool| server.offers_open_app || tool.name != "open_app");
    let on_the_phone = on_the_phone.map(|tool| {
        let only_looks = tool.name.starts_with("get_") || tool.name.starts_with("list_");
        annotated(tool, only_looks)
    });
    on_the_phone.chain(tools_of::<Question>().map(|tool| annotated(tool, true))).collect()
}

impl Call {
    pub fn parse(tool: &Tool, mut arguments: JsonObject) -> Result<Self, String> {
        for (name, value) in &mut arguments {
            let kind = tool.input_schema["properties"][name]["type"].to_string();
            *value = as_meant(value, &kind).unwrap_or_else(|| value.take());
        }
        let call = json!({"name": tool.name, "arguments": arguments});
        let parsed = if tools_of::<Question>().any(|question| question.name == tool.name) {
            serde_json::from_value(call).map(Self::Records)
        } else {
            serde_json::from_value(call).map(Self::Phone)
        };
        parsed.map_err(|error| format!("wrong arguments for {}: {error}", tool.name))
    }
}

/// Models write `"270"` or `270.0` for a whole number and `"true"` for a flag, and the Python tool takes those.
fn as_meant(value: &Value, kind: &str) -> Option<Value> {
    let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_lowercase());
    if kind.contains("integer") {
        text.parse::<f64>().ok().filter(|number| number.fract() == 0.0).map(|number| json!(number as i64))
    } else if kind.contains("boolean") {
        [("true", true), ("1", true), ("false", false), ("0", false)]
            .into_iter()
            .find_map(|(spelling, flag)| (text == spelling).then_some(flag.into()))
    } else {
        None
    }
}
