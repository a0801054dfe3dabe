//! Sums over model calls that never pass off the unknown as zero.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{LlmCall, Usage};

#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    /// Answered calls. A failed attempt is not one, though its tokens count.
    pub llm_calls: u64,
    /// Answered calls that reported no usage. Above 0, the tokens and cost are lower bounds.
    pub unmetered_calls: u64,
    pub usage: Usage,
    /// `None` if nothing was priced, or if any call that used tokens has no price.
    pub cost_usd: Option<f64>,
}

impl Totals {
    pub fn of<'a>(calls: impl IntoIterator<Item = &'a LlmCall>) -> Self {
        // An attempt that failed with no count was not served. One that was cut off may have been.
        let counted = calls.into_iter().filter(|call| call.failure.is_none() || call.usage().is_reported());
        Self::sum(counted.map(|call| {
            let (usage, llm_calls) = (call.usage(), u64::from(call.answered));
            Self {
                llm_calls,
                unmetered_calls: if usage.is_reported() { 0 } else { llm_calls },
                usage,
                cost_usd: call.cost_usd(),
            }
        }))
    }

    pub fn sum(parts: impl IntoIterator<Item = Self>) -> Self {
        let (mut totals, mut lacks_a_price) = (Self::default(), false);
        // The zeros of a part with no calls must not turn the others' unknown into a number.
        let mut parts =
            parts.into_iter().filter(|part| part.llm_calls > 0 || part.usage != Usage::ZERO).peekable();
        if parts.peek().is_none() {
            totals.usage = Usage::ZERO;
        }
        for part in parts {
            totals.llm_calls = totals.llm_calls.saturating_add(part.llm_calls);
            totals.unmetered_calls = totals.unmetered_calls.saturating_add(part.unmetered_calls);
            totals.usage = totals.usage.plus(part.usage);
            match part.cost_usd {
                Some(cost) => *totals.cost_usd.get_or_insert(0.0) += cost,
                None => lacks_a_price |= part.usage.input_tokens.max(part.usage.output_tokens) > Some(0),
            }
        }
        // Whole billionths, so that a sum does not show the noise of its floats.
        totals.cost_usd = totals.cost_usd.filter(|_| !lacks_a_price).map(|cost| (cost * 1e9).round() / 1e9);
        totals
    }

    /// In and out together.
    pub fn tokens(&self) -> Option<u64> {
        Some(self.usage.input_tokens?.saturating_add(self.usage.output_tokens?))
    }
}
