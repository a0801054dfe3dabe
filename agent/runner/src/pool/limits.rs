//! The limits on retries, time, tokens and cost.

use events::Totals;
use tokio::time::Instant;

#[derive(Clone, Copy, Default)]
pub(crate) struct PoolLimits {
    /// How many more attempts a case gets after it fails or ends in an error.
    pub retries: u32,
    /// At this time, running cases are interrupted.
    pub deadline: Option<Instant>,
    /// After this many tokens, running cases finish and no more begin.
    pub max_tokens: Option<u64>,
    /// After this cost, running cases finish and no more begin.
    pub max_cost_usd: Option<f64>,
}

impl PoolLimits {
    /// Returns why a budget allows no more cases. A call that was cut off counts with an estimate of its tokens.
    ///
    /// A budget that cannot be measured also stops the pool, because going on could cost any amount.
    pub(super) fn check_budgets(&self, spent: &Totals) -> Option<String> {
        let is_metered = spent.unmetered_calls == spent.cut_off_calls;
        let reported_tokens = spent.tokens().unwrap_or(0);
        let about = if spent.cut_off_calls > 0 { "about " } else { "" };
        if let Some(max) = self.max_tokens {
            if !is_metered {
                return Some("The model reports no token counts, so the budget cannot be kept.".to_owned());
            }
            let tokens = reported_tokens.saturating_add(spent.estimated_tokens);
            if tokens >= max {
                return Some(format!("The budget of {max} tokens is used up: {about}{tokens} were spent."));
            }
        }
        let max = self.max_cost_usd?;
        if spent.llm_calls == 0 {
            let reason =
                "Every model call was cut off, so the cost is unknown and the budget cannot be kept.";
            return (spent.cut_off_calls > 0).then(|| reason.to_owned());
        }
        let Some(reported_cost) = spent.cost_usd.filter(|_| is_metered) else {
            let advice = "add the model under `prices` in the config";
            return Some(format!("The cost is unknown, so the budget cannot be kept; {advice}."));
        };
        // Each estimated token is assumed to cost as much as the average reported one.
        let cost = reported_cost * (1.0 + spent.estimated_tokens as f64 / reported_tokens.max(1) as f64);
        (cost >= max).then(|| format!("The budget of ${max} is used up: {about}${cost:.4} was spent."))
    }
}

/// Waits until `deadline`, or forever if there is none.
pub(crate) async fn wait_for_deadline(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
