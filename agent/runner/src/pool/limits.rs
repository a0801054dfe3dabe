//! When a pool tries again, and when it stops.

use events::Totals;
use tokio::time::Instant;

#[derive(Clone, Copy, Default)]
pub struct Limits {
    /// More attempts at a case that failed or ended in error.
    pub retries: u32,
    /// Cases under way are interrupted.
    pub deadline: Option<Instant>,
    /// Once a budget is used up, cases under way finish and no more begin.
    pub most_tokens: Option<u64>,
    pub most_cost_usd: Option<f64>,
}

impl Limits {
    /// Returns why no more cases may begin. A call that was cut off counts by an estimate of its tokens.
    ///
    /// A budget that cannot be measured stops the pool too: going on could cost anything.
    pub(super) fn overspent(&self, spent: &Totals) -> Option<String> {
        let is_metered = spent.unmetered_calls == spent.cut_off_calls;
        let reported = spent.tokens().unwrap_or(0);
        let tokens = reported.saturating_add(spent.estimated_tokens);
        let about = if spent.cut_off_calls > 0 { "about " } else { "" };
        if let Some(most) = self.most_tokens {
            if !is_metered {
                return Some("The model reports no token counts, so the budget cannot be kept.".to_owned());
            }
            if tokens >= most {
                return Some(format!("The budget of {most} tokens is used up: {about}{tokens} were spent."));
            }
        }
        let most = self.most_cost_usd.filter(|_| spent.llm_calls + spent.cut_off_calls > 0)?;
        if spent.llm_calls == 0 {
            return Some(
                "Every model call was cut off, so the cost is unknown and the budget cannot be kept."
                    .to_owned(),
            );
        }
        let Some(reported_cost) = spent.cost_usd.filter(|_| is_metered) else {
            let advice = "add the model under `prices` in the config";
            return Some(format!("The cost is unknown, so the budget cannot be kept; {advice}."));
        };
        // The estimated tokens are taken to cost what the reported ones did on average.
        let cost = reported_cost * (1.0 + spent.estimated_tokens as f64 / reported.max(1) as f64);
        (cost >= most).then(|| format!("The budget of ${most} is used up: {about}${cost:.4} was spent."))
    }
}

/// Waits until `deadline`, or for ever if there is none.
pub async fn reached(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
