//! The pane that shows the selected span of the Spans tab.

use askama::Template;
use events::{Json, LlmCall, Run, SpanKind};
use serde_json::Value;

use super::conversation::{
    ConversationEntry, indent_if_json, preview, prompt_entries, reply_entries, tool_entry,
};
use super::span_list::{SpanCall, SpanRow};
use crate::page::Page;
use crate::{format, urls};

#[derive(Template)]
#[template(path = "run/span_details.html")]
pub(super) struct SpanDetails<'a> {
    page: &'a Page,
    path: &'a str,
    row: &'a SpanRow<'a>,
    /// The time from the start of the run to the start of the span.
    elapsed: String,
    step: Option<u32>,
    model_call: Option<&'a LlmCall>,
    /// These parts of the prompt were in the agent's previous prompt too. A saved report leaves them out.
    earlier_entries: Vec<ConversationEntry<'a>>,
    entries: Vec<ConversationEntry<'a>>,
    /// The span's input and output, each with the locale key of its label.
    texts: Vec<(&'static str, String)>,
    attributes: Vec<(String, String)>,
    /// Each event has its name and its attributes.
    events: Vec<(String, Vec<(String, String)>)>,
}

impl<'a> SpanDetails<'a> {
    pub fn new(run: &'a Run, row: &'a SpanRow<'a>, path: &'a str, page: &'a Page) -> Self {
        let span = row.span;
        let value_of = |json: &Option<Json>| json.as_ref().map(Json::to_value).unwrap_or_default();
        let describe_event = |event: &Value| (text_of(&event["name"]), pairs_of(&event["attributes"]));
        let texts = [("fact.input", &span.input), ("fact.output", &span.output)];
        let mut details = Self {
            page,
            path,
            row,
            elapsed: format::elapsed(run.started_at(), row.started_at),
            step: None,
            model_call: None,
            earlier_entries: Vec::new(),
            entries: Vec::new(),
            texts: texts
                .into_iter()
                .filter_map(|(key, text)| Some((key, indent_if_json(text.as_deref()?).into_owned())))
                .collect(),
            attributes: pairs_of(&value_of(&span.attributes)),
            events: value_of(&span.events).as_array().into_iter().flatten().map(describe_event).collect(),
        };
        match row.call {
            Some(SpanCall::Model(step, call)) => {
                let earlier_steps =
                    &run.steps[..run.steps.partition_point(|other| other.number < step.number)];
                let previous = earlier_steps
                    .iter()
                    .flat_map(|step| &step.llm_calls)
                    .rfind(|other| other.role == call.role);
                for (entry, is_new) in prompt_entries(call, previous, path) {
                    if is_new {
                        details.entries.push(entry);
                    } else if !page.is_saved_report {
                        details.earlier_entries.push(entry);
                    }
                }
                details.entries.extend(reply_entries(call, &[]));
                (details.step, details.model_call) = (Some(step.number), Some(call));
            }
            Some(SpanCall::Tool(step, tool)) => {
                (details.step, details.entries) = (Some(step.number), vec![tool_entry(tool)])
            }
            None => {}
        }
        details.step.take_if(|number| *number == 0);
        details
    }

    /// Returns true for a model span whose usage is not counted, because another span reports the same call.
    fn is_wrapper(&self) -> bool {
        self.row.span.kind == SpanKind::Model && self.row.call.is_none()
    }
}

fn pairs_of(object: &Value) -> Vec<(String, String)> {
    object.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), text_of(value))).collect()
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
