//! Sums over model calls that never pass off the unknown as zero.

use crate::{LlmCall, Usage};

#[derive(Clone, Copy, Debug, PartialEq)]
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
        let mut totals = Self { llm_calls: 0, unmetered_calls: 0, usage: Usage::default(), cost_usd: None };
        let mut lacks_a_price = false;
        for call in calls {
            let (usage, answered) = (call.usage(), u64::from(call.answered));
            totals.llm_calls += answered;
            totals.usage = totals.usage.plus(usage);
            if !usage.is_reported() {
                totals.unmetered_calls += answered;
            }
            match call.cost_usd() {
                Some(cost) => *totals.cost_usd.get_or_insert(0.0) += cost,
                None => lacks_a_price |= usage.is_reported(),
            }
        }
        if lacks_a_price {
            totals.cost_usd = None;
        }
        if totals.llm_calls == 0 && !totals.usage.is_reported() {
            totals.usage = Usage::ZERO;
        }
        totals
    }
}
