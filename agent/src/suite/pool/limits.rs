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
    /// A budget that cannot be measured stops the pool too: going on could cost anything.
    pub(super) fn overspent(&self, spent: &Totals) -> Option<String> {
        let is_metered = spent.unmetered_calls == 0;
        if let Some(most) = self.most_tokens {
            match spent.tokens().filter(|_| is_metered) {
                Some(tokens) if tokens < most => {}
                Some(tokens) => {
                    return Some(format!("The budget of {most} tokens is used up: {tokens} were spent."));
                }
                None if spent.llm_calls == 0 => {}
                None => {
                    return Some(
                        "The model reports no token counts, so the budget cannot be kept.".to_owned(),
                    );
                }
            }
        }
        let most = self.most_cost_usd.filter(|_| spent.llm_calls > 0)?;
        match spent.cost_usd.filter(|_| is_metered) {
            Some(cost) => (cost >= most).then(|| format!("The budget of ${most} is used up: ${cost:.4} was spent.")),
            None => Some("The cost is unknown, so the budget cannot be kept; add the model under `prices` in the config.".to_owned()),
        }
    }
}

pub(super) async fn reached(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
