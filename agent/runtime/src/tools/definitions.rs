//! Choosing the tools for a request, and writing their definitions as the model gets them.

use std::collections::HashMap;
use std::sync::LazyLock;

use device::{DeviceFacts, PerceptionMode};
use events::ToolName;
use llm::Tool;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::call::spec;
use crate::StepLoopSettings;

static SPECS: LazyLock<HashMap<ToolName, ToolSpec>> =
    LazyLock::new(|| ToolName::ALL.iter().map(|tool| (*tool, spec(*tool))).collect());

/// What a tool needs in order to be available.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ToolRequirement {
    /// The model may act on the phone.
    Phone,
    /// The model may act, and is shown numbered elements.
    Elements,
    /// The model may act, and the phone is foldable.
    Foldable,
    /// The model may act, and the lock screen's PIN is known.
    Pin,
    /// The model works alone. A manager keeps its notes in its plan instead.
    Notes,
    /// The model is the manager.
    Plans,
    /// The model may judge, and the task has checkpoints.
    Checkpoints,
    /// The model may judge.
    Verdict,
}

/// A tool's definition, and the conditions under which it is available.
pub(super) struct ToolSpec {
    requirement: ToolRequirement,
    description: &'static str,
    parameters: Value,
    withheld_with: Option<ToolName>,
    redundant_with: &'static [ToolName],
}

// A doc comment here would be sent to the model with each tool that takes no arguments.
#[derive(JsonSchema)]
pub(super) struct NoArguments {}

impl ToolSpec {
    pub fn new<Arguments: JsonSchema>(requirement: ToolRequirement, description: &'static str) -> Self {
        let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
        let parameters = simplify(generator.into_generator().into_root_schema_for::<Arguments>().as_value());
        Self { requirement, description, parameters, withheld_with: None, redundant_with: &[] }
    }

    /// Makes a config that withholds `tool` withhold this tool too, because both make the same gesture.
    pub fn withheld_with(self, tool: ToolName) -> Self {
        Self { withheld_with: Some(tool), ..self }
    }

    /// Leaves this tool out of requests in which all of `tools` are available. A call of it is still accepted.
    pub fn redundant_with(self, tools: &'static [ToolName]) -> Self {
        Self { redundant_with: tools, ..self }
    }
}

/// Keeps only the keywords that every provider accepts. An optional argument loses `null` as a type and as a choice.
fn simplify(schema: &Value) -> Value {
    let mut simple = Map::new();
    let own_type = match &schema["type"] {
        Value::Array(types) => types.iter().find(|name| *name != "null").unwrap_or(&Value::Null),
        only_type => only_type,
    };
    simple.insert("type".to_owned(), own_type.clone());
    if let Some(choices) = schema["enum"].as_array() {
        simple
            .insert("enum".to_owned(), choices.iter().filter(|choice| !choice.is_null()).cloned().collect());
    }
    if let Some(items) = schema.get("items") {
        simple.insert("items".to_owned(), simplify(items));
    }
    // OpenAI refuses an object without `properties`, and some compatible servers one without `required`, even if empty.
    if own_type == "object" {
        let mut properties = json!({});
        for (name, property) in schema["properties"].as_object().unwrap_or(&Map::new()) {
            properties[name] = simplify(property);
        }
        simple.insert("properties".to_owned(), properties);
        simple.insert("required".to_owned(), json!([]));
    }
    for keyword in ["required", "description"] {
        if let Some(value) = schema.get(keyword) {
            simple.insert(keyword.to_owned(), value.clone());
        }
    }
    simple.into()
}

/// The model's role in a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RequestRole {
    /// The model acts and judges by itself.
    Direct,
    /// The model plans and judges.
    Manager,
    /// The model only acts, on the manager's plan.
    Executor,
    /// The model may only judge, because the steps have run out.
    Judge,
}

impl RequestRole {
    pub fn may_act(self) -> bool {
        matches!(self, Self::Direct | Self::Executor)
    }
}

/// Returns true if `name` is the name of a built-in tool.
pub fn is_a_tool(name: &str) -> bool {
    ToolName::parse(name).is_some()
}

/// Returns the names that `tools.disabled_tools` may hold. A run cannot end without the other tools.
pub fn withholdable_tools() -> Vec<&'static str> {
    let is_optional = |tool: &&ToolName| {
        !matches!(
            SPECS[*tool].requirement,
            ToolRequirement::Plans | ToolRequirement::Checkpoints | ToolRequirement::Verdict
        )
    };
    ToolName::ALL.iter().filter(is_optional).map(|tool| tool.as_str()).collect()
}

/// The facts that decide which built-in tools a request has.
#[derive(Clone, Copy)]
pub(crate) struct ToolSelection<'a> {
    pub(super) audience: RequestRole,
    pub(super) mode: PerceptionMode,
    pub(super) withheld: &'a [String],
    pub(super) phone: &'a DeviceFacts,
    pub(super) has_checkpoints: bool,
}

impl<'a> ToolSelection<'a> {
    pub fn new(
        audience: RequestRole,
        settings: &'a StepLoopSettings,
        phone: &'a DeviceFacts,
        has_checkpoints: bool,
    ) -> Self {
        let mode = settings.capture.perceive.mode;
        Self { audience, mode, withheld: &settings.withheld_tools, phone, has_checkpoints }
    }

    /// Returns true if a call of `tool` may be run, whether or not the request lists it.
    pub fn accepts(&self, tool: ToolName) -> bool {
        let spec = &SPECS[&tool];
        let may_act = self.audience.may_act();
        let is_met = match spec.requirement {
            ToolRequirement::Phone => may_act,
            ToolRequirement::Elements => may_act && self.mode != PerceptionMode::Screenshot,
            ToolRequirement::Foldable => may_act && self.phone.foldable,
            ToolRequirement::Pin => may_act && self.phone.has_pin,
            ToolRequirement::Notes => self.audience == RequestRole::Direct,
            ToolRequirement::Plans => self.audience == RequestRole::Manager,
            ToolRequirement::Checkpoints => self.audience != RequestRole::Executor && self.has_checkpoints,
            ToolRequirement::Verdict => self.audience != RequestRole::Executor,
        };
        let is_withheld = |tool: ToolName| self.withheld.iter().any(|name| name == tool.as_str());
        is_met && !is_withheld(tool) && !spec.withheld_with.is_some_and(is_withheld)
    }

    /// Returns the definitions that the request lists.
    pub fn definitions(&self) -> Vec<Tool> {
        let mut definitions = Vec::new();
        for tool in ToolName::ALL {
            let ToolSpec { description, parameters, redundant_with, .. } = &SPECS[tool];
            let is_redundant =
                !redundant_with.is_empty() && redundant_with.iter().all(|other| self.accepts(*other));
            if self.accepts(*tool) && !is_redundant {
                definitions.push(Tool {
                    name: tool.as_str().to_owned(),
                    description: (*description).to_owned(),
                    parameters: parameters.clone(),
                });
            }
        }
        definitions
    }
}
