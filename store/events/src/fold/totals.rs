//! Sums over model calls. An unknown count or cost stays unknown, and never becomes zero.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{LlmCall, Usage};

/// The model calls, tokens and cost of a step, a run or a suite run.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    /// How many calls were answered. A failed attempt is not counted here, but its tokens are in `usage`.
    pub llm_calls: u64,
    /// How many calls reported no usage or were cut off. If there are any, the tokens and cost are lower
    /// bounds.
    pub unmetered_calls: u64,
    /// How many of the unmetered calls were cut off or timed out.
    pub cut_off_calls: u64,
    /// An estimate of the tokens that the cut-off calls used and did not report. Only budgets count it.
    pub estimated_tokens: u64,
    /// The reported tokens.
    pub usage: Usage,
    /// The cost in US dollars. It is `None` if no call has a price, or if any call that used tokens lacks
    /// one.
    pub cost_usd: Option<f64>,
}

impl Totals {
    /// Adds up `calls`.
    pub fn of<'a>(calls: impl IntoIterator<Item = &'a LlmCall>) -> Self {
        // An attempt that the provider refused used no tokens.
        let was_served =
            |call: &&LlmCall| call.failure.is_none() || call.is_cut_off() || call.usage().is_reported();
        Self::sum(calls.into_iter().filter(was_served).map(|call| Self {
            llm_calls: call.answered.into(),
            unmetered_calls: call.unmetered().into(),
            cut_off_calls: call.is_cut_off().into(),
            estimated_tokens: call.unreported_tokens(),
            usage: call.usage(),
            cost_usd: call.cost_usd(),
        }))
    }

    /// Adds up several totals. If none of them has a call, the token counts are zero rather than unknown.
    pub fn sum(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut totals = Self::default();
        let mut lacks_a_price = false;
        // A part with no calls has zero tokens. It is skipped, or it would turn the others' unknown count
        // into 0.
        let mut parts =
            parts.into_iter().filter(|part| part.llm_calls > 0 || part.usage != Usage::ZERO).peekable();
        if parts.peek().is_none() {
            totals.usage = Usage::ZERO;
        }
        for part in parts {
            totals.llm_calls = totals.llm_calls.saturating_add(part.llm_calls);
            totals.unmetered_calls = totals.unmetered_calls.saturating_add(part.unmetered_calls);
            totals.cut_off_calls = totals.cut_off_calls.saturating_add(part.cut_off_calls);
            totals.estimated_tokens = totals.estimated_tokens.saturating_add(part.estimated_tokens);
            totals.usage = totals.usage.plus(part.usage);
            match part.cost_usd {
                Some(cost) => *totals.cost_usd.get_or_insert(0.0) += cost,
                None => lacks_a_price |= part.usage.input_tokens.max(part.usage.output_tokens) > Some(0),
            }
        }
        // The cost is rounded to billionths, so that it shows no floating-point noise.
        totals.cost_usd = totals.cost_usd.filter(|_| !lacks_a_price).map(|cost| (cost * 1e9).round() / 1e9);
        totals
    }

    /// Returns the input and output tokens together, or `None` if either count is unknown.
    pub fn tokens(&self) -> Option<u64> {
        Some(self.usage.input_tokens?.saturating_add(self.usage.output_tokens?))
    }
}
