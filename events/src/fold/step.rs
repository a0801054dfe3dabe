//! A step, and the calls within it.

use crate::{
    AgentNotice, Block, CheckpointJudged, DeviceNotice, DeviceOp, LlmFailed, LlmReplied, PhaseName,
    ScreenSeen, Timestamp, ToolCalled, ToolReturned, Totals, Usage,
};

/// An event's payload, with its place in the log and the time at which it began.
#[derive(Clone, Debug, PartialEq)]
pub struct Timed<T> {
    pub seq: u64,
    pub at: Timestamp,
    pub what: T,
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
        let replies = || self.llm_calls.iter().filter_map(|call| call.reply.as_ref());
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
        let perceive = self.screen.as_ref().and_then(|seen| seen.what.duration_ms);
        let model = self.llm_calls.iter().filter_map(LlmCall::duration_ms).reduce(sum);
        let act =
            self.device_ops.iter().filter(|op| op.what.acts).filter_map(|op| op.what.duration_ms).reduce(sum);
        let wait = self.duration_ms.map(|whole| {
            [perceive, model, act].into_iter().flatten().fold(whole, |left, part| left - part).max(0.0)
        });
        [("perceive", perceive), ("model", model), ("act", act), ("wait", wait)]
    }

    pub fn totals(&self) -> Totals {
        Totals::of(&self.llm_calls)
    }
}
