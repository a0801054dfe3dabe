//! When to try again.

use std::time::{Duration, SystemTime};

use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};

use crate::attempt_error::AttemptError;

/// A provider that asks for a longer wait is not tried again.
pub(crate) const MAX_RETRY_DELAY: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug)]
pub struct CallOptions {
    /// A profile's `kwargs.disable_streaming` beats it.
    pub stream: bool,
    /// For each attempt, up to the end of its reply. A profile's `kwargs.timeout` beats it.
    pub timeout: Duration,
    /// Attempts in all; one is always made.
    pub attempts: u32,
    /// The pause after a failure, multiplied by the attempt's number, unless the provider names one.
    pub retry_delay: Duration,
}

impl Default for CallOptions {
    fn default() -> Self {
        Self {
            stream: true,
            timeout: Duration::from_secs(120),
            attempts: 3,
            retry_delay: Duration::from_secs(2),
        }
    }
}

impl CallOptions {
    /// The wait after the `failures`-th failure, or `None` to give up.
    pub(crate) fn delay_after(&self, failures: u32, failure: &AttemptError) -> Option<Duration> {
        if !failure.kind.is_transient() || failures >= self.attempts {
            return None;
        }
        let wait =
            failure.retry_after.unwrap_or(self.retry_delay.saturating_mul(failures).min(MAX_RETRY_DELAY));
        // Jitter keeps the phones of one suite from coming back together.
        (wait <= MAX_RETRY_DELAY).then(|| wait.mul_f64(1.0 + fastrand::f64() / 4.0).min(MAX_RETRY_DELAY))
    }
}

pub(crate) fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let number = |name, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? / unit).ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    number("retry-after-ms", 1000.0).or_else(|| number(RETRY_AFTER.as_str(), 1.0)).or_else(|| {
        // The server's own clock, since ours may differ from it.
        let now = date(DATE.as_str()).unwrap_or_else(SystemTime::now);
        Some(date(RETRY_AFTER.as_str())?.duration_since(now).unwrap_or_default())
    })
}
