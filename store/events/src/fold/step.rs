//! A folded step, and the model calls and tool calls within it.

use crate::{
    AgentNotice, BlockKind, CheckpointJudged, DeviceNotice, DeviceOp, LlmFailed, LlmReplied, PhaseName,
    PromptBlock, PromptSizes, ScreenSeen, Timestamp, ToolCalled, ToolReturned, Totals, Usage,
};

/// The body of an event, with the event's position in the log and its start time.
#[derive(Clone, Debug, PartialEq)]
pub struct Timed<T> {
    /// The event's `seq`.
    pub seq: u64,
    /// When it began, which is the event's `ts` minus its duration.
    pub at: Timestamp,
    /// The event's body.
    pub value: T,
}

/// One attempt at a model call.
#[derive(Clone, Debug, PartialEq)]
pub struct LlmCall {
    /// The id of the request, which all of its attempts share.
    pub call_id: String,
    /// The job that the model has in the agent, such as `fast_agent`.
    pub role: Option<String>,
    /// The provider's name.
    pub provider: Option<String>,
    /// The provider's name for the model.
    pub model: Option<String>,
    /// When this attempt was sent.
    pub started_at: Timestamp,
    /// The prompt with the text of every block. A block lacks its text only if the line that stored it is
    /// lost.
    pub prompt: Vec<PromptBlock>,
    /// The sizes of the parts of the prompt that its blocks do not show.
    pub sizes: PromptSizes,
    /// The reply. An attempt with neither a reply nor a failure is under way, or the run was cut off during
    /// it.
    pub reply: Option<LlmReplied>,
    /// The failure, if the attempt failed.
    pub failure: Option<LlmFailed>,
    /// How many answered calls this stands for. It is 0 or 1, unless `is_sum` is true.
    pub answered: u32,
    /// This stands for the calls of a `usage_adjusted` event, and has no text or time of its own.
    pub is_sum: bool,
}

impl LlmCall {
    /// Returns the reported tokens. A usage with an impossibly large count is damaged, and is treated as unknown
    /// so that it does not swamp every sum.
    pub fn usage(&self) -> Usage {
        const MAX_TOKENS: u64 = 1 << 40;
        let usage = match (&self.reply, &self.failure) {
            (Some(reply), _) => reply.usage,
            (None, Some(failure)) => failure.usage,
            (None, None) => Usage::default(),
        };
        let counts = [
            usage.input_tokens,
            usage.output_tokens,
            usage.cached_tokens,
            usage.cache_write_tokens,
            usage.reasoning_tokens,
        ];
        if counts.into_iter().flatten().all(|count| count < MAX_TOKENS) { usage } else { Usage::default() }
    }

    /// Returns true if the provider may have served this attempt without its whole usage being reported.
    pub fn is_cut_off(&self) -> bool {
        match &self.failure {
            Some(failure) => failure.cut_off_after_bytes.is_some(),
            None => self.reply.is_none(),
        }
    }

    /// Returns how many of the calls that this stands for have no complete token count.
    pub fn unmetered(&self) -> u32 {
        if self.is_cut_off() {
            1
        } else if self.usage().is_reported() {
            0
        } else {
            self.answered
        }
    }

    /// Estimates the tokens that a cut-off attempt used beyond those that were reported. It is only for budgets.
    pub(super) fn unreported_tokens(&self) -> u64 {
        /// A Chinese character takes three bytes and about one token. English takes fewer tokens than this gives.
        const BYTES_PER_TOKEN: u64 = 3;
        const TOKENS_PER_IMAGE: u64 = 1500;
        if !self.is_cut_off() {
            return 0;
        }
        let tokens_of = |block: &PromptBlock| match block.kind {
            BlockKind::Image => TOKENS_PER_IMAGE,
            _ => block.text.as_ref().map_or(0, |text| text.len() as u64 / BYTES_PER_TOKEN),
        };
        let usage = self.usage();
        let input = if usage.input_tokens.is_some() { 0 } else { self.prompt.iter().map(tokens_of).sum() };
        let output_bytes = self.failure.as_ref().and_then(|failure| failure.cut_off_after_bytes).unwrap_or(0);
        input + (output_bytes / BYTES_PER_TOKEN).saturating_sub(usage.output_tokens.unwrap_or(0))
    }

    /// Returns the cost in US dollars, or `None` if it is unknown.
    pub fn cost_usd(&self) -> Option<f64> {
        self.reply.as_ref().and_then(|reply| reply.cost_usd).or_else(|| self.failure.as_ref()?.cost_usd)
    }

    /// Returns the time until the reply or the failure, or `None` if neither has one.
    pub fn duration_ms(&self) -> Option<f64> {
        self.reply.as_ref().and_then(|reply| reply.duration_ms).or_else(|| self.failure.as_ref()?.duration_ms)
    }
}

/// A tool call together with its result.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolUse {
    /// When the tool was called.
    pub started_at: Timestamp,
    /// The call.
    pub call: ToolCalled,
    /// The result, or `None` if the call is under way or the run was cut off during it.
    pub outcome: Option<ToolReturned>,
}

/// One turn of the agent, or one call of a skill, with all of its events.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    /// The step's number, from 1. The events outside every step are gathered under 0.
    pub number: u32,
    /// The step's name if it calls a skill, or `None` for a turn of the agent.
    pub name: Option<String>,
    /// The phase that was under way when the step began.
    pub phase: Option<PhaseName>,
    /// The time of the step's first event.
    pub started_at: Timestamp,
    /// How long the step took, or `None` until it has finished.
    pub duration_ms: Option<f64>,
    /// The screen that the step acted on.
    pub screen: Option<Timed<ScreenSeen>>,
    /// Each attempt at a model call, in order.
    pub llm_calls: Vec<LlmCall>,
    /// The tool calls, in order.
    pub tools: Vec<ToolUse>,
    /// The operations on the phone, without the low-level ones.
    pub device_ops: Vec<Timed<DeviceOp>>,
    /// The toasts, dialogs, crashes and freezes that were noticed in this step.
    pub device_notices: Vec<Timed<DeviceNotice>>,
    /// The agent's remarks about its own work.
    pub agent_notices: Vec<Timed<AgentNotice>>,
    /// The judgements that were made in this step.
    pub checkpoints: Vec<Timed<CheckpointJudged>>,
}

impl Step {
    /// Returns what the model said about its intent: its first text, or its first reasoning if it wrote no
    /// text.
    pub fn thought(&self) -> Option<&str> {
        // A reply to a screen that was replaced within the step was not acted on, so it comes last.
        let is_current =
            |call: &&LlmCall| self.screen.as_ref().is_none_or(|screen| call.started_at >= screen.at);
        let calls = || self.llm_calls.iter().filter(is_current).chain(&self.llm_calls);
        let replies = || calls().filter_map(|call| call.reply.as_ref());
        let texts = replies().map(|reply| &reply.text).chain(replies().map(|reply| &reply.reasoning));
        texts.filter_map(Option::as_deref).find(|text| !text.trim().is_empty())
    }

    /// Returns whether every tool call succeeded, or `None` if none has returned or the log does not say.
    /// For a step that calls a skill, only the last attempt counts.
    pub fn ok(&self) -> Option<bool> {
        if self.name.is_some() {
            let last_attempt = self.tools.iter().rfind(|tool| tool.call.parent.is_none())?;
            return last_attempt.outcome.as_ref()?.ok;
        }
        let outcomes = || self.tools.iter().filter_map(|tool| tool.outcome.as_ref());
        if outcomes().any(ToolReturned::has_failed) {
            return Some(false);
        }
        (outcomes().next().is_some() && outcomes().all(ToolReturned::has_succeeded)).then_some(true)
    }

    /// Returns the names and arguments of the step's tool calls as one text, such as `click {"index":4}`.
    /// Two steps made the same calls if these texts are equal.
    pub fn calls_fingerprint(&self) -> String {
        let calls = self.tools.iter().map(|tool| format!("{} {}", tool.call.name, tool.call.args.as_str()));
        calls.collect::<Vec<_>>().join(", ")
    }

    /// Splits the step's duration into the milliseconds spent on reading the screen (`perceive`), in the
    /// model, on actions (`act`), and on everything else (`wait`).
    pub fn time_split(&self) -> [(&'static str, Option<f64>); 4] {
        let sum = |left: f64, right: f64| left + right;
        let perceive = self.screen.as_ref().and_then(|seen| seen.value.duration_ms);
        let model = self.llm_calls.iter().filter_map(LlmCall::duration_ms).reduce(sum);
        let act = self
            .device_ops
            .iter()
            .filter(|op| op.value.acts)
            .filter_map(|op| op.value.duration_ms)
            .reduce(sum);
        let wait = self.duration_ms.map(|whole| {
            [perceive, model, act].into_iter().flatten().fold(whole, |left, part| left - part).max(0.0)
        });
        [("perceive", perceive), ("model", model), ("act", act), ("wait", wait)]
    }

    /// Adds up the step's model calls, tokens and cost.
    pub fn totals(&self) -> Totals {
        Totals::of(&self.llm_calls)
    }
}
