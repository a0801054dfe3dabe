//! A step, and the calls within it.

use crate::{
    AgentNotice, Block, BlockKind, CheckpointJudged, DeviceNotice, DeviceOp, LlmFailed, LlmReplied,
    PhaseName, ScreenSeen, Timestamp, ToolCalled, ToolReturned, Totals, Usage,
};

/// An event's payload, with its place in the log and the time at which it began.
#[derive(Clone, Debug, PartialEq)]
pub struct Timed<T> {
    pub seq: u64,
    pub at: Timestamp,
    pub value: T,
}

/// One attempt at a model call.
#[derive(Clone, Debug, PartialEq)]
pub struct LlmCall {
    pub call_id: String,
    pub role: Option<String>,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub started_at: Timestamp,
    /// A block has no text if the line that stored it was lost.
    pub prompt: Vec<Block>,
    /// With neither a reply nor a failure, the call is under way or was cut off.
    pub reply: Option<LlmReplied>,
    pub failure: Option<LlmFailed>,
    /// How many answered calls this stands for: 0 or 1, or more for a sum.
    pub answered: u32,
    /// It comes from a summary, and has no text or time of its own.
    pub is_sum: bool,
}

impl LlmCall {
    /// A count that no call could reach is damage, and would swamp every sum.
    pub fn usage(&self) -> Usage {
        const MOST_TOKENS: u64 = 1 << 40;
        let usage = self
            .reply
            .as_ref()
            .map(|reply| reply.usage)
            .or(self.failure.as_ref().map(|failure| failure.usage));
        let counts = |usage: &Usage| {
            [
                usage.input_tokens,
                usage.output_tokens,
                usage.cached_tokens,
                usage.cache_write_tokens,
                usage.reasoning_tokens,
            ]
        };
        usage
            .filter(|usage| counts(usage).into_iter().all(|count| count < Some(MOST_TOKENS)))
            .unwrap_or_default()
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
        const BYTES_A_TOKEN: u64 = 3;
        const TOKENS_AN_IMAGE: u64 = 1500;
        if !self.is_cut_off() {
            return 0;
        }
        let tokens_of = |block: &Block| match block.kind {
            BlockKind::Image => TOKENS_AN_IMAGE,
            _ => block.text.as_ref().map_or(0, |text| text.len() as u64 / BYTES_A_TOKEN),
        };
        let usage = self.usage();
        let input = if usage.input_tokens.is_some() { 0 } else { self.prompt.iter().map(tokens_of).sum() };
        let output_bytes = self.failure.as_ref().and_then(|failure| failure.cut_off_after_bytes).unwrap_or(0);
        input + (output_bytes / BYTES_A_TOKEN).saturating_sub(usage.output_tokens.unwrap_or(0))
    }

    pub fn cost_usd(&self) -> Option<f64> {
        self.reply.as_ref().and_then(|reply| reply.cost_usd).or_else(|| self.failure.as_ref()?.cost_usd)
    }

    pub fn duration_ms(&self) -> Option<f64> {
        self.reply.as_ref().and_then(|reply| reply.duration_ms).or_else(|| self.failure.as_ref()?.duration_ms)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolUse {
    pub started_at: Timestamp,
    pub call: ToolCalled,
    /// `None` while it is under way, or if the run was cut off in it.
    pub outcome: Option<ToolReturned>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    /// From 1. The events outside every step are gathered under 0.
    pub number: u32,
    pub name: Option<String>,
    pub phase: Option<PhaseName>,
    pub started_at: Timestamp,
    /// `None` until it finishes.
    pub duration_ms: Option<f64>,
    /// The screen that the step acted on.
    pub screen: Option<Timed<ScreenSeen>>,
    pub llm_calls: Vec<LlmCall>,
    pub tools: Vec<ToolUse>,
    /// Without the low-level ones.
    pub device_ops: Vec<Timed<DeviceOp>>,
    pub device_notices: Vec<Timed<DeviceNotice>>,
    pub agent_notices: Vec<Timed<AgentNotice>>,
    pub checkpoints: Vec<Timed<CheckpointJudged>>,
}

impl Step {
    /// What the model said of its intent: its first text, else its first reasoning.
    pub fn thought(&self) -> Option<&str> {
        // A reply to a screen that was replaced within the step was not acted on, so it comes last.
        let is_current =
            |call: &&LlmCall| self.screen.as_ref().is_none_or(|screen| call.started_at >= screen.at);
        let calls = || self.llm_calls.iter().filter(is_current).chain(&self.llm_calls);
        let replies = || calls().filter_map(|call| call.reply.as_ref());
        let texts = replies().map(|reply| &reply.text).chain(replies().map(|reply| &reply.reasoning));
        texts.filter_map(Option::as_deref).find(|text| !text.trim().is_empty())
    }

    /// Whether every tool call succeeded, or a skill's last attempt did; `None` if none returned.
    pub fn ok(&self) -> Option<bool> {
        if self.name.is_some() {
            return Some(self.tools.iter().rfind(|tool| tool.call.parent.is_none())?.outcome.as_ref()?.ok);
        }
        self.tools
            .iter()
            .filter_map(|tool| tool.outcome.as_ref())
            .map(|outcome| outcome.ok)
            .reduce(|all, ok| all && ok)
    }

    /// Milliseconds spent to perceive, in the model, to act and to wait.
    pub fn time_split(&self) -> [(&'static str, Option<f64>); 4] {
        let sum = |left: f64, right: f64| left + right;
        let perceive = self.screen.as_ref().and_then(|seen| seen.value.duration_ms);
        let model = self.llm_calls.iter().filter_map(LlmCall::duration_ms).reduce(sum);
        let act =
            self.device_ops.iter().filter(|op| op.value.acts).filter_map(|op| op.value.duration_ms).reduce(sum);
        let wait = self.duration_ms.map(|whole| {
            [perceive, model, act].into_iter().flatten().fold(whole, |left, part| left - part).max(0.0)
        });
        [("perceive", perceive), ("model", model), ("act", act), ("wait", wait)]
    }

    pub fn totals(&self) -> Totals {
        Totals::of(&self.llm_calls)
    }
}
