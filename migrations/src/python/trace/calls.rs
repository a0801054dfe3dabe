//! Model calls and tool calls. The tool writes one line for each, at its end.

use chrono::TimeDelta;
use events::{
    AgentNoticeKind, Block, BlockKind, Body, Element, Json, LlmFailed, LlmReplied, LlmRequested, Timestamp,
    ToolCalled, ToolRequest, ToolReturned, Usage, millis_before,
};
use serde::Deserialize;

use super::Translator;
use crate::python::debug_logs::LoggedCall;
use crate::python::line::Fields;
use crate::python::provider_of;
use crate::python::python_calls::parse_call;
use crate::python::side_file::text;

#[derive(Deserialize)]
struct ReportedUsage {
    request_tokens: Option<u64>,
    response_tokens: Option<u64>,
    cache_read_tokens: Option<u64>,
    cache_creation_tokens: Option<u64>,
}

impl ReportedUsage {
    /// No prompt is empty, so all zeros stand for "not reported".
    fn normalised(self) -> Option<Usage> {
        (self.request_tokens > Some(0) || self.response_tokens > Some(0)).then_some(Usage {
            input_tokens: self.request_tokens,
            output_tokens: self.response_tokens,
            cached_tokens: self.cache_read_tokens,
            cache_write_tokens: self.cache_creation_tokens,
            reasoning_tokens: None,
        })
    }
}

impl<'a> Translator<'a> {
    pub(super) fn response(
        &mut self,
        ended_at: Timestamp,
        usual_role: &str,
        text_field: &str,
        mut fields: Fields<'a>,
    ) {
        let duration_ms = fields.take("latency_ms");
        let started_at = millis_before(ended_at, duration_ms);
        // The tool drops lines under load; a step whose screen was dropped is still a step.
        let has_had_its_turn = self.step.as_ref().is_none_or(|step| step.reply.is_some());
        if has_had_its_turn && (self.announced_at.is_some() || self.step.is_none()) {
            self.begin_step(started_at);
        }
        self.place_pending();
        let logged = self.logged_call_ending_at(ended_at);

        let call_id = self.new_id("llm");
        let role = fields.take_text("llm_role").unwrap_or_else(|| usual_role.to_owned());
        let request = LlmRequested {
            call_id: call_id.clone(),
            parent: None,
            provider: fields.peek::<&str>("llm_class").map(provider_of),
            model: logged
                .as_ref()
                .and_then(|logged| logged.model.clone())
                .or_else(|| text(&self.models[&role])),
            role: Some(role),
            prompt: logged.map(|logged| self.stored_prompt(logged.prompt)).unwrap_or_default(),
        };
        let context = std::mem::take(&mut self.context);
        self.push(started_at, Body::LlmRequested(request), context);

        let raw_usage = fields.take_raw("usage").map(Json::from);
        let usage =
            raw_usage.as_ref().and_then(Json::parse).and_then(ReportedUsage::normalised).unwrap_or_default();
        let reply = LlmReplied {
            call_id,
            text: fields.take_text(text_field),
            usage,
            raw_usage,
            duration_ms,
            ..LlmReplied::default()
        };
        let position = self.push(ended_at, Body::LlmReplied(Box::new(reply)), fields);
        if let Some(step) = &mut self.step {
            step.reply = Some(position);
        }
    }

    fn last_reply(&mut self) -> Option<&mut LlmReplied> {
        match &mut self.drafts[self.step.as_ref()?.reply?].body {
            Body::LlmReplied(reply) => Some(reply),
            _ => None,
        }
    }

    /// A call that was cut off is known only from the reply's Python notation. It matters because
    /// it may hold a password.
    pub(super) fn add_calls_never_made(&mut self) {
        let Some(position) = self.step.as_ref().and_then(|step| step.reply) else { return };
        let draft = &mut self.drafts[position];
        let Body::LlmReplied(reply) = &mut draft.body else { return };
        let notation =
            ["code", "tool_calls_repr", "description"].iter().find_map(|key| draft.extra.peek::<String>(key));
        let unmade = notation.iter().flat_map(|code| code.lines()).enumerate().skip(reply.tool_calls.len());
        for (number, (name, args)) in unmade.filter_map(|(number, line)| Some((number, parse_call(line)?))) {
            let call_id = format!("{}.{number}", reply.call_id);
            reply.tool_calls.push(ToolRequest { call_id, provider_call_id: None, name, args });
        }
    }

    /// The manager's reply, taken apart. In reasoning mode it is also where the verdict is.
    pub(super) fn plan(&mut self, ts: Timestamp, mut fields: Fields<'a>) {
        let tagged_reply = fields.peek::<String>("full_response");
        if let Some(reply) = self.last_reply().filter(|reply| reply.text == tagged_reply) {
            reply.text = fields.take_text("thought").or(tagged_reply);
        }
        match fields.peek("success") {
            Some(success) => {
                let answer = fields.take_text("answer");
                self.ending.verdict = Some((success, answer.clone()));
                self.notice(ts, AgentNoticeKind::Answer, answer, fields);
            }
            None => {
                self.ending.verdict = None;
                self.notice(ts, AgentNoticeKind::Plan, fields.take_text("plan"), fields);
            }
        }
    }

    pub(super) fn tool(&mut self, ended_at: Timestamp, mut fields: Fields<'a>) {
        let duration_ms = fields.take("latency_ms");
        let call_id = self.new_id("tool");
        let name: String = fields.take("tool_name").unwrap_or_default();
        let args = fields.take_raw("tool_args").map(Json::from).unwrap_or_default();
        let parent = self.last_reply().map(|reply| {
            reply.tool_calls.push(ToolRequest {
                call_id: call_id.clone(),
                provider_call_id: None,
                name: name.clone(),
                args: args.clone(),
            });
            reply.call_id.clone()
        });
        let target = self.target_of(&args).cloned();
        let call =
            ToolCalled { call_id: call_id.clone(), parent, name, args, target, ..ToolCalled::default() };
        self.push(millis_before(ended_at, duration_ms), Body::ToolCalled(Box::new(call)), Fields::default());

        for pending in self.pending.iter_mut().filter(|pending| !pending.op.low_level) {
            pending.op.parent = Some(call_id.clone());
        }
        self.place_pending();
        let result = fields.take_text("summary").or_else(|| fields.take_text("error"));
        let outcome =
            ToolReturned { call_id, ok: fields.take("success").unwrap_or(false), result, duration_ms };
        self.push(ended_at, Body::ToolReturned(outcome), fields);
    }

    fn target_of(&self, args: &Json) -> Option<&Element> {
        let elements = &self.current_screen()?.1?.elements;
        let args = args.to_value();
        // The tool takes "3" for 3.
        let number = |key: &str| args[key].as_i64().or_else(|| args[key].as_str()?.trim().parse().ok());
        if let Some(index) = number("index") {
            return elements.iter().find(|element| element.index.map(i64::from) == Some(index));
        }
        // The tap is in pixels whatever the model's own scale was.
        number("x")?;
        let tap = self.pending.iter().find(|pending| pending.op.acts)?.op.args.to_value();
        let coordinate = |key: &str| i32::try_from(tap[key].as_i64()?).ok();
        let (x, y) = (coordinate("x")?, coordinate("y")?);
        elements.iter().rfind(|element| element.index.is_some() && element.bounds.contains(x, y))
    }

    /// Nothing links a log to its line but time: it is written just before it.
    fn logged_call_ending_at(&mut self, ended_at: Timestamp) -> Option<LoggedCall> {
        let earlier = self
            .logged_calls
            .iter()
            .take_while(|call| call.ended_at <= ended_at + TimeDelta::milliseconds(20));
        let own = earlier.enumerate().filter(|(_, call)| call.error.is_none()).last()?.0;
        let unmatched: Vec<_> = self.logged_calls.drain(..own).collect();
        unmatched.into_iter().for_each(|call| self.logged_only(call));
        self.logged_calls.pop_front()
    }

    pub(super) fn unmatched_logged_calls(&mut self, until: Option<Timestamp>) {
        while let Some(call) =
            self.logged_calls.pop_front_if(|call| until.is_none_or(|until| call.ended_at <= until))
        {
            self.logged_only(call);
        }
    }

    /// A call that left no line in the trace: a failed attempt, a re-ask or the app opener's.
    fn logged_only(&mut self, call: LoggedCall) {
        let call_id = self.new_id("llm");
        let LoggedCall { ended_at, kind, attempt, provider, model, prompt, reply, usage, error } = call;
        let role = kind.filter(|kind| kind != "chat");
        let request = LlmRequested {
            call_id: call_id.clone(),
            parent: None,
            role,
            provider,
            model,
            prompt: self.stored_prompt(prompt),
        };
        self.push(ended_at, Body::LlmRequested(request), Fields::default());
        let outcome = match error {
            Some(error) => Body::LlmFailed(Box::new(LlmFailed {
                call_id,
                attempt,
                error,
                usage,
                ..LlmFailed::default()
            })),
            None => Body::LlmReplied(Box::new(LlmReplied {
                call_id,
                text: reply,
                usage,
                ..LlmReplied::default()
            })),
        };
        self.push(ended_at, outcome, Fields::default());
    }

    fn stored_prompt(&mut self, mut prompt: Vec<Block>) -> Vec<Block> {
        let screenshot =
            self.current_screen().and_then(|(seen, _)| seen.screenshot.clone()).unwrap_or_default();
        for block in &mut prompt {
            if block.kind == BlockKind::Image {
                *block = Block::new(&block.role, BlockKind::Image, &screenshot);
            }
            if !self.stored_blocks.insert(block.hash.clone()) {
                block.text = None;
            }
        }
        prompt
    }
}
