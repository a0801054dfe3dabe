//! Asks a model which texts a script should check and how to title its steps. The model never writes code.

use std::collections::BTreeMap;

use events::Step;
use llm::{CallOptions, Client, Message, ModelRequest, Tool};
use serde_json::{Value, json};

use super::HypiumCase;

const TOOL_NAME: &str = "annotate";

/// A model's suggestions for one script. They reach the script only as string literals.
#[derive(Debug, Default, PartialEq)]
pub struct ScriptAdvice {
    /// The texts to check on the last screen. Each was on that screen in the recording.
    pub(super) texts: Vec<String>,
    /// The titles for steps, by the step's number.
    pub(super) titles: BTreeMap<u32, String>,
}

/// The reason why there is no advice for a case.
#[derive(Debug, thiserror::Error)]
pub enum AdviceError {
    /// The call to the model failed.
    #[error(transparent)]
    Call(#[from] llm::Error),
    /// The model replied without calling the tool that it was given.
    #[error("the model gave no answer")]
    NoAnswer,
}

/// A model, with the settings for asking it for advice.
pub struct ScriptAdviser {
    /// The model to ask.
    pub model: Client,
    /// The timeouts and retries of each call.
    pub options: CallOptions,
    /// The system prompt, which is the text of `hypium.md`.
    pub system_prompt: String,
}

impl ScriptAdviser {
    /// Makes one model call about `case`.
    pub async fn advise(&self, case: &HypiumCase) -> Result<ScriptAdvice, AdviceError> {
        let request = ModelRequest {
            system: self.system_prompt.clone(),
            tools: vec![annotation_tool()],
            messages: vec![Message::user(describe_case(case).to_string())],
            forced_tool: Some(TOOL_NAME.into()),
        };
        let reply = self.model.call("advice", &request, &self.options, |_| {}).await?;
        let calls = reply.runnable_calls();
        let call = calls.iter().find(|call| call.name == TOOL_NAME).ok_or(AdviceError::NoAnswer)?;
        Ok(parse_advice(&call.args.to_value(), &case.last_texts()))
    }
}

fn annotation_tool() -> Tool {
    let comment = json!({
        "type": "object",
        "properties": {"step": {"type": "integer"}, "text": {"type": "string"}},
        "required": ["step", "text"],
    });
    let parameters = json!({
        "type": "object",
        "properties": {
            "texts": {"type": "array", "items": {"type": "string"}},
            "comments": {"type": "array", "items": comment},
        },
        "required": ["texts", "comments"],
    });
    Tool { name: TOOL_NAME.into(), description: "Annotate the script.".into(), parameters }
}

fn describe_case(case: &HypiumCase) -> Value {
    let steps: Value = case.run.steps.iter().map(describe_step).collect();
    json!({"case": case.run.started.case, "steps": steps, "last_screen": case.last_texts()})
}

fn describe_step(step: &Step) -> Value {
    let calls = step.tools.iter().map(|tool| {
        let target = tool.call.target.as_ref().map(|target| target.label());
        json!([tool.call.name, target])
    });
    json!({"step": step.number, "thought": step.thought(), "calls": calls.collect::<Value>()})
}

/// Reads the model's answer. Malformed entries are dropped, and so are texts that are not in `shown_texts`.
fn parse_advice(answer: &Value, shown_texts: &[&str]) -> ScriptAdvice {
    let entries = |name: &str| answer[name].as_array().into_iter().flatten();
    let parse_title = |comment: &Value| {
        let step = u32::try_from(comment["step"].as_u64()?).ok()?;
        Some((step, comment["text"].as_str()?.to_owned()))
    };
    let texts = entries("texts").filter_map(Value::as_str).filter(|text| shown_texts.contains(text));
    ScriptAdvice {
        texts: texts.map(str::to_owned).collect(),
        titles: entries("comments").filter_map(parse_title).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invented_texts_and_malformed_entries_are_dropped() {
        let answer = json!({
            "texts": ["Cart", "Invented", 7],
            "comments": [{"step": 2, "text": "Open it"}, {"step": -1, "text": "Never"}, "loose"],
        });
        let expected = ScriptAdvice { texts: vec!["Cart".into()], titles: [(2, "Open it".into())].into() };
        assert_eq!(parse_advice(&answer, &["Cart", "Mug"]), expected);
    }
}
