//! The parts of an ATIF file that our events can hold. The names follow ATIF's specification.

use chrono::NaiveDateTime;
use events::{Json, Timestamp};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub(super) struct AtifTrajectory {
    pub schema_version: Option<String>,
    pub session_id: Option<String>,
    pub trajectory_id: Option<String>,
    pub agent: AtifAgent,
    pub steps: Vec<AtifStep>,
    pub subagent_trajectories: Option<Vec<AtifTrajectory>>,
    #[serde(default)]
    pub extra: Value,
}

#[derive(Deserialize)]
pub(super) struct AtifAgent {
    pub name: String,
    pub version: Option<String>,
    pub model_name: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct AtifStep {
    pub source: String,
    pub message: Option<MessageContent>,
    timestamp: Option<String>,
    pub is_copied_context: Option<bool>,
    pub llm_call_count: Option<u32>,
    pub model_name: Option<String>,
    pub reasoning_content: Option<String>,
    pub tool_calls: Option<Vec<ToolCall>>,
    observation: Option<AtifObservation>,
    pub metrics: Option<AtifMetrics>,
    #[serde(default)]
    pub extra: Value,
}

impl AtifStep {
    /// Returns the step's time. A time without a zone is taken as UTC.
    pub fn time(&self) -> Option<Timestamp> {
        let text = self.timestamp.as_deref()?;
        text.parse().ok().or_else(|| Some(text.replace(' ', "T").parse::<NaiveDateTime>().ok()?.and_utc()))
    }

    pub fn results(&self) -> &[ObservationResult] {
        self.observation.as_ref().map_or(&[], |observation| &observation.results)
    }
}

#[derive(Deserialize)]
pub(super) struct ToolCall {
    pub tool_call_id: String,
    pub function_name: String,
    #[serde(default)]
    pub arguments: Json,
}

#[derive(Deserialize)]
struct AtifObservation {
    results: Vec<ObservationResult>,
}

#[derive(Deserialize)]
pub(super) struct ObservationResult {
    pub source_call_id: Option<String>,
    pub content: Option<MessageContent>,
    #[serde(default)]
    pub extra: Value,
}

#[derive(Default, Deserialize)]
pub(super) struct AtifMetrics {
    /// The counts are floats, because Harbor's validator accepts `10.0` as a count.
    pub prompt_tokens: Option<f64>,
    pub completion_tokens: Option<f64>,
    pub cached_tokens: Option<f64>,
    pub cost_usd: Option<f64>,
    #[serde(default)]
    pub extra: Value,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum MessageContent {
    Text(String),
    Parts(Vec<ContentPart>),
}

#[derive(Deserialize)]
pub(super) struct ContentPart {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
    source: Option<ImageSource>,
}

#[derive(Deserialize)]
struct ImageSource {
    path: String,
}

impl MessageContent {
    /// Returns all the text, or `None` if it is blank.
    pub fn text(&self) -> Option<String> {
        let text = match self {
            Self::Text(text) => text.clone(),
            Self::Parts(parts) => {
                parts.iter().filter_map(|part| part.text.as_deref()).collect::<Vec<_>>().join("\n")
            }
        };
        Some(text).filter(|text| !text.trim().is_empty())
    }

    /// Returns the path of the last image that is at or under the folder of the ATIF file.
    pub fn image(&self) -> Option<String> {
        let Self::Parts(parts) = self else { return None };
        let paths = parts.iter().filter(|part| part.kind == "image").filter_map(|part| part.source.as_ref());
        let mut names = paths.map(|source| source.path.trim_start_matches("./"));
        names.rfind(|name| events::RunFiles::is_plain_name(name) && !name.contains(':')).map(str::to_owned)
    }
}
