//! Asking a model for a script's assertions and step titles. It never writes code.

use llm::{CallOptions, Client, Message, Request, Tool};
use replay::hypium::{Advice, Case};
use runtime::{Prompts, Role};
use serde_json::{Value, json};

use crate::error::CliResult;
use config::LoadedConfig;

pub(super) struct Adviser {
    model: Client,
    options: CallOptions,
    prompts: Prompts,
}

impl Adviser {
    pub fn new(loaded: &LoadedConfig) -> CliResult<Self> {
        Ok(Self {
            model: loaded.models(&[Role::Hypium])?.main,
            options: loaded.config.call_options(),
            prompts: loaded.prompts()?,
        })
    }

    pub async fn advise(&self, case: &Case) -> Result<Advice, String> {
        let step = |step: &events::Step| {
            let calls = step
                .tools
                .iter()
                .map(|tool| json!([tool.call.name, tool.call.target.as_ref().map(|target| target.label())]));
            json!({"step": step.number, "thought": step.thought(), "calls": calls.collect::<Value>()})
        };
        let steps: Value = case.run.steps.iter().map(step).collect();
        let account =
            json!({"case": case.run.started.case, "steps": steps, "last_screen": case.last_texts()});
        let comment = json!({"type": "object", "properties": {"step": {"type": "integer"}, "text": {"type": "string"}}, "required": ["step", "text"]});
        let properties = json!({"texts": {"type": "array", "items": {"type": "string"}}, "comments": {"type": "array", "items": comment}});
        let parameters =
            json!({"type": "object", "properties": properties, "required": ["texts", "comments"]});
        let request = Request {
            system: self.prompts.plain("hypium.md").map_err(|error| error.to_string())?,
            tools: vec![Tool {
                name: "annotate".into(),
                description: "Annotate the script.".into(),
                parameters,
            }],
            messages: vec![Message::user(account.to_string())],
            forced_tool: Some("annotate".into()),
        };
        let reply = self
            .model
            .call("advice", &request, &self.options, |_| {})
            .await
            .map_err(|error| error.to_string())?;
        let answer = reply
            .runnable_calls()
            .iter()
            .find(|call| call.name == "annotate")
            .ok_or("the model gave no answer")?
            .args
            .to_value();
        let items = |name: &str| answer[name].as_array().into_iter().flatten();
        let shown = case.last_texts();
        let comment = |comment: &Value| {
            Some((comment["step"].as_u64()?.try_into().ok()?, comment["text"].as_str()?.to_owned()))
        };
        Ok(Advice {
            texts: items("texts")
                .filter_map(Value::as_str)
                .filter(|text| shown.contains(text))
                .map(str::to_owned)
                .collect(),
            comments: items("comments").filter_map(comment).collect(),
        })
    }
}
