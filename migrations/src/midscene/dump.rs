//! The fields of a dump that the importer reads. A field whose type differs between versions is a `Value`.

use std::collections::HashMap;

use events::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// A JSON file, which is a dump or has one under `dump`.
pub(super) struct DumpFile {
    pub dump: MidsceneDump,
    pub pictures: HashMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct MidsceneDump {
    pub sdk_version: Value,
    pub group_name: Value,
    pub device_type: Value,
    pub platform: Value,
    pub executions: Vec<MidsceneExecution>,
    dump: Option<Box<MidsceneDump>>,
    images: HashMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct MidsceneExecution {
    pub id: Option<String>,
    pub sdk_version: Value,
    pub log_time: Value,
    pub name: Value,
    pub tasks: Vec<MidsceneTask>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct MidsceneTask {
    #[serde(rename = "type")]
    category: TaskCategory,
    sub_type: Option<String>,
    pub status: TaskStatus,
    pub param: Value,
    /// Before version 0.26, the element of an action is here and not in `param`.
    pub locate: Value,
    pub output: Value,
    pub thought: Value,
    pub error_message: Value,
    timing: Value,
    pub usage: Value,
    pub search_area_usage: Value,
    pub ui_context: Option<UiContext>,
    pub recorder: Value,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum TaskCategory {
    Planning,
    Insight,
    #[serde(alias = "Action Space")]
    Action,
    #[default]
    #[serde(other)]
    Other,
}

/// What a task does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TaskKind {
    Plan,
    Locate,
    Assert,
    /// The task asks the model about the screen.
    Query,
    Action,
    /// The task only records a screenshot or a remark.
    Log,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum TaskStatus {
    Finished,
    Failed,
    Pending,
    Cancelled,
    #[default]
    #[serde(other)]
    Running,
}

/// The screen before a task.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct UiContext {
    pub shot_size: Value,
    pub size: Value,
    pub screenshot: Value,
    pub screenshot_base64: Value,
    pub url: Value,
    /// A web page's tree can be deeper than a `Value` allows, which must not fail the whole dump.
    pub tree: Option<Box<RawValue>>,
}

impl DumpFile {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        let mut outer = MidsceneDump::parse(text)?;
        let pictures = std::mem::take(&mut outer.images);
        Ok(Self { dump: outer.dump.take().map_or(outer, |inner| *inner), pictures })
    }
}

impl MidsceneDump {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(&text.replace("__midscene_lt__", "<").replace("__midscene_gt__", ">"))
    }

    /// Adds the executions of a later dump of the same run. One that has an id replaces its earlier state.
    pub fn update(&mut self, later: Self) {
        for execution in later.executions {
            let has_same_id =
                |earlier: &&mut MidsceneExecution| earlier.id.is_some() && earlier.id == execution.id;
            match self.executions.iter_mut().rfind(has_same_id) {
                Some(earlier) => *earlier = execution,
                None => self.executions.push(execution),
            }
        }
    }
}

impl MidsceneExecution {
    /// Returns the start of the first task. `logTime` is when the execution was last written.
    pub fn started_at(&self) -> Option<Timestamp> {
        self.tasks.iter().find_map(MidsceneTask::started_at).or(time_of(&self.log_time))
    }
}

impl MidsceneTask {
    pub fn name(&self) -> &str {
        self.sub_type.as_deref().unwrap_or("")
    }

    pub fn kind(&self) -> TaskKind {
        match (self.category, self.name()) {
            (TaskCategory::Action, _) => TaskKind::Action,
            (TaskCategory::Planning | TaskCategory::Insight, "Locate") => TaskKind::Locate,
            (TaskCategory::Planning, _) => TaskKind::Plan,
            (TaskCategory::Insight, "Assert") => TaskKind::Assert,
            (TaskCategory::Insight, _) => TaskKind::Query,
            (TaskCategory::Other, _) => TaskKind::Log,
        }
    }

    pub fn has_started(&self) -> bool {
        !matches!(self.status, TaskStatus::Pending | TaskStatus::Cancelled)
    }

    pub fn started_at(&self) -> Option<Timestamp> {
        time_of(&self.timing["start"])
    }

    pub fn ended_at(&self) -> Option<Timestamp> {
        time_of(&self.timing["end"])
    }

    pub fn duration_ms(&self) -> Option<f64> {
        self.timing["cost"].as_f64()
    }
}

fn time_of(unix_millis: &Value) -> Option<Timestamp> {
    // A time after the year 9999 has no RFC 3339 form.
    let millis = unix_millis.as_f64().filter(|millis| (1.0..2.5e14).contains(millis))?;
    Timestamp::from_timestamp_millis(millis as i64)
}
