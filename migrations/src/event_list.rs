//! Collects the events that an importer makes from another agent's run.

use std::collections::HashSet;

use events::{
    AgentNotice, AgentNoticeKind, BlockKind, Body, Event, Problem, PromptBlock, Screen, ScreenSeen, Screens,
    Timestamp,
};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{Format, ImportedRun};

/// The events of one run so far. Each new event gets the time `now` and the step `step`.
#[derive(Default)]
pub(crate) struct EventList {
    pub now: Timestamp,
    pub step: Option<u32>,
    events: Vec<Event>,
    screens: Screens,
    stored_blocks: HashSet<String>,
}

impl EventList {
    pub fn add(&mut self, body: Body) {
        self.events.push(Event {
            seq: self.events.len() as u64,
            ts: self.now,
            step: self.step,
            body,
            extra: None,
        });
    }

    pub fn add_screen(&mut self, seen: ScreenSeen, contents: Option<Screen>) {
        self.screens.extend(contents.map(|contents| (self.events.len() as u64, contents)));
        self.add(Body::ScreenSeen(Box::new(seen)));
    }

    pub fn add_notice(&mut self, kind: AgentNoticeKind, text: &str) {
        self.add(Body::AgentNotice(AgentNotice { kind, text: text.to_owned() }));
    }

    /// Returns an id that no earlier call of this run has.
    pub fn new_call_id(&self) -> String {
        format!("c{}", self.events.len())
    }

    /// Creates a block of a prompt. As in a log, only the first block with some text holds that text.
    pub fn new_block(&mut self, role: &str, kind: BlockKind, text: &str) -> PromptBlock {
        let mut block = PromptBlock::new(role, kind, text);
        if !self.stored_blocks.insert(block.hash.clone()) {
            block.text = None;
        }
        block
    }

    pub fn into_run(self, format: Format, problems: Vec<Problem>) -> ImportedRun {
        ImportedRun { format, events: self.events, screens: self.screens, problems, is_live: false }
    }
}

/// Returns a `run_uid` for a run that has no id of its own. `facts` must be the same in each copy of the run.
pub(crate) fn derive_run_uid(facts: &Value) -> String {
    hex::encode(&Sha256::digest(facts.to_string())[..16])
}

/// Returns the text of `value`, unless it is blank or is not a string.
pub(crate) fn text_of(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty())
}

/// Returns a string without its quotes, and any other value but null as JSON.
pub(crate) fn text_or_json(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

/// Reads a count that is written as an integer, a float or a string.
pub(crate) fn count_of(value: &Value) -> Option<u64> {
    let as_float = || value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    value.as_u64().or_else(|| as_float().filter(|number| *number >= 0.0).map(|number| number as u64))
}
