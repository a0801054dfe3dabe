//! Translates model calls and tool calls. The tool writes one line for each call, when the call ends.

use chrono::TimeDelta;
use events::{
    AgentNoticeKind, BlockKind, Body, Element, Json, LlmFailed, LlmReplied, LlmRequested, PromptBlock,
    Timestamp, ToolCalled, ToolRequest, ToolReturned, Usage, millis_before,
};
use serde::Deserialize;
use serde_json_borrow::Value;

use super::TraceTranslator;
use crate::python::debug_logs::LoggedCall;
use crate::python::line::LineFields;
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
    /// Returns `None` if the counts are zero. No prompt is empty, so zeros mean that nothing was reported.
    fn into_usage(self) -> Option<Usage> {
        (self.request_tokens > Some(0) || self.response_tokens > Some(0)).then_some(Usage {
            input_tokens: self.request_tokens,
            output_tokens: self.response_tokens,
            cached_tokens: self.cache_read_tokens,
            cache_write_tokens: self.cache_creation_tokens,
            reasoning_tokens: None,
        })
    }
}

impl<'a> TraceTranslator<'a> {
    pub(super) fn add_response(
        &mut self,
        ended_at: Timestamp,
        default_role: &str,
        text_field: &str,
        mut fields: LineFields<'a>,
    ) {
        let duration_ms = fields.take("latency_ms");
        let started_at = millis_before(ended_at, duration_ms);
        // The tool drops lines under load, so a step may have to begin without its screen.
        let is_step_answered = self.step.as_ref().is_none_or(|step| step.reply.is_some());
        if is_step_answered && (self.announced_at.is_some() || self.step.is_none()) {
            self.begin_step(started_at);
        }
        self.flush_pending_ops();
        let logged = self.take_logged_call(ended_at);

        let call_id = self.new_id("llm");
        let role = fields.take_text("llm_role").unwrap_or_else(|| default_role.to_owned());
        let request = LlmRequested {
            call_id: call_id.clone(),
            parent: None,
            provider: fields.peek::<&str>("llm_class").map(provider_of),
            model: logged
                .as_ref()
                .and_then(|logged| logged.model.clone())
                .or_else(|| text(self.models.get(role.as_str()))),
            role: Some(role),
            prompt: logged.map(|logged| self.prepare_prompt(logged.prompt)).unwrap_or_default(),
            ..LlmRequested::default()
        };
        let context = std::mem::take(&mut self.context);
        self.push(started_at, Body::LlmRequested(request), context);

        let raw_usage = fields.take_raw("usage").map(Json::from);
        let usage =
            raw_usage.as_ref().and_then(Json::parse).and_then(ReportedUsage::into_usage).unwrap_or_default();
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

    /// Adds to the last reply the tool calls that it asked for but that were never made.
    ///
    /// They are known only from the reply's Python notation. They matter because they may hold a password.
    pub(super) fn add_calls_never_made(&mut self) {
        let Some(position) = self.step.as_ref().and_then(|step| step.reply) else { return };
        let draft = &mut self.drafts[position];
        let Body::LlmReplied(reply) = &mut draft.body else { return };
        let keys = ["code", "tool_calls_repr", "description"];
        let Some(code) = keys.iter().find_map(|key| draft.extra.peek::<String>(key)) else { return };
        for (number, line) in code.lines().enumerate().skip(reply.tool_calls.len()) {
            let Some((name, args)) = parse_call(line) else { continue };
            let call_id = format!("{}.{number}", reply.call_id);
            reply.tool_calls.push(ToolRequest { call_id, provider_call_id: None, name, args });
        }
    }

    /// Translates the line that splits the manager's reply into parts. In reasoning mode, it also has the
    /// verdict.
    pub(super) fn add_plan(&mut self, ts: Timestamp, mut fields: LineFields<'a>) {
        let tagged_reply = fields.peek::<String>("full_response");
        if let Some(reply) = self.last_reply().filter(|reply| reply.text == tagged_reply) {
            reply.text = fields.take_text("thought").or(tagged_reply);
        }
        match fields.peek("success") {
            Some(success) => {
                let answer = fields.take_text("answer");
                self.ending.verdict = Some((success, answer.clone()));
                self.add_notice(ts, AgentNoticeKind::Answer, answer, fields);
            }
            None => {
                self.ending.verdict = None;
                self.add_notice(ts, AgentNoticeKind::Plan, fields.take_text("plan"), fields);
            }
        }
    }

    pub(super) fn add_tool_call(&mut self, ended_at: Timestamp, mut fields: LineFields<'a>) {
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
        self.push(
            millis_before(ended_at, duration_ms),
            Body::ToolCalled(Box::new(call)),
            LineFields::default(),
        );

        for pending in self.pending.iter_mut().filter(|pending| !pending.op.low_level) {
            pending.op.parent = Some(call_id.clone());
        }
        self.flush_pending_ops();
        let result = fields.take_text("summary").or_else(|| fields.take_text("error"));
        let outcome = ToolReturned { call_id, ok: fields.take("success"), result, duration_ms };
        self.push(ended_at, Body::ToolReturned(outcome), fields);
    }

    fn target_of(&self, args: &Json) -> Option<&Element> {
        let elements = &self.current_screen()?.1?.elements;
        let args: Value = serde_json::from_str(args.as_str()).ok()?;
        // The tool accepts "3" in place of 3.
        let number =
            |key: &str| args.get(key).as_i64().or_else(|| args.get(key).as_str()?.trim().parse().ok());
        if let Some(index) = number("index") {
            return elements.iter().find(|element| element.index.map(i64::from) == Some(index));
        }
        // The model's coordinates may be scaled, so those of the resulting tap are used, which are in pixels.
        number("x")?;
        let tap = self.pending.iter().find(|pending| pending.op.acts)?.op.args.to_value();
        let coordinate = |key: &str| i32::try_from(tap[key].as_i64()?).ok();
        let x = coordinate("x")?;
        let y = coordinate("y")?;
        elements.iter().rfind(|element| element.index.is_some() && element.bounds.contains(x, y))
    }

    /// Returns the debug log of the model call that ended at `ended_at`, after adding any earlier logged
    /// calls.
    ///
    /// Only time links a debug log to a line of the trace: the log is written just before the line.
    fn take_logged_call(&mut self, ended_at: Timestamp) -> Option<LoggedCall> {
        let earlier = self
            .logged_calls
            .iter()
            .take_while(|call| call.ended_at <= ended_at + TimeDelta::milliseconds(20));
        let own = earlier.enumerate().filter(|(_, call)| call.error.is_none()).last()?.0;
        let unmatched: Vec<_> = self.logged_calls.drain(..own).collect();
        for call in unmatched {
            self.add_logged_call(call);
        }
        self.logged_calls.pop_front()
    }

    /// Adds the logged calls that ended by `until`, or all that are left if it is `None`.
    pub(super) fn flush_logged_calls(&mut self, until: Option<Timestamp>) {
        while let Some(call) =
            self.logged_calls.pop_front_if(|call| until.is_none_or(|until| call.ended_at <= until))
        {
            self.add_logged_call(call);
        }
    }

    /// Adds a call that left no line in the trace, such as a failed attempt, a repeated question or the app
    /// opener's.
    fn add_logged_call(&mut self, call: LoggedCall) {
        let call_id = self.new_id("llm");
        let LoggedCall { ended_at, kind, attempt, provider, model, prompt, reply, usage, error } = call;
        let role = kind.filter(|kind| kind != "chat");
        let request = LlmRequested {
            call_id: call_id.clone(),
            parent: None,
            role,
            provider,
            model,
            prompt: self.prepare_prompt(prompt),
            ..LlmRequested::default()
        };
        self.push(ended_at, Body::LlmRequested(request), LineFields::default());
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
        self.push(ended_at, outcome, LineFields::default());
    }

    /// Points each image at the step's screenshot, and drops the text of blocks that an earlier prompt
    /// stored.
    fn prepare_prompt(&mut self, mut prompt: Vec<PromptBlock>) -> Vec<PromptBlock> {
        let screenshot =
            self.current_screen().and_then(|(seen, _)| seen.screenshot.clone()).unwrap_or_default();
        for block in &mut prompt {
            if block.kind == BlockKind::Image {
                *block = PromptBlock::new(&block.role, BlockKind::Image, &screenshot);
            }
            if !self.stored_blocks.insert(block.hash.clone()) {
                block.text = None;
            }
        }
        prompt
    }
}
