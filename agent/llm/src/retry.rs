//! The retry policy: which failures are retried, and after what delay.

use std::time::{Duration, SystemTime};

use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};

use crate::attempt_error::AttemptError;

/// The longest delay before a retry. If the provider asks for a longer one, the call fails instead.
pub(crate) const MAX_RETRY_DELAY: Duration = Duration::from_secs(120);

/// The streaming, timeout and retry settings of one call.
#[derive(Clone, Copy, Debug)]
pub struct CallOptions {
    /// Whether to ask for a streamed reply. A profile's `kwargs.disable_streaming` overrides this.
    pub stream: bool,
    /// The time limit of each attempt, up to the end of its reply. A profile's `kwargs.timeout` overrides
    /// this.
    pub timeout: Duration,
    /// The largest number of attempts, including the first. One attempt is made even if this is 0.
    pub attempts: u32,
    /// The delay after the first failure. It is multiplied by the number of failures so far, and a delay that
    /// the provider asks for replaces it.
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
    /// Returns the delay before the next attempt, or `None` to give up. `failure_count` includes `failure`.
    pub(crate) fn delay_after(&self, failure_count: u32, failure: &AttemptError) -> Option<Duration> {
        if !failure.kind.is_transient() || failure_count >= self.attempts {
            return None;
        }
        let delay = match failure.retry_after {
            Some(requested) if requested > MAX_RETRY_DELAY => return None,
            Some(requested) => requested,
            None => self.retry_delay.saturating_mul(failure_count).min(MAX_RETRY_DELAY),
        };
        // Up to 25% of jitter keeps the parallel runs of one suite from all retrying at the same moment.
        let jitter = 1.0 + fastrand::f64() / 4.0;
        Some(delay.mul_f64(jitter).min(MAX_RETRY_DELAY))
    }
}

/// Reads the delay that the server asks for, in milliseconds, in seconds or as a date.
pub(crate) fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let duration = |name, units_per_second: f64| {
        let units: f64 = text(name)?.parse().ok()?;
        Duration::try_from_secs_f64(units / units_per_second).ok()
    };
    if let Some(delay) = duration("retry-after-ms", 1000.0).or_else(|| duration(RETRY_AFTER.as_str(), 1.0)) {
        return Some(delay);
    }
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let retry_at = date(RETRY_AFTER.as_str())?;
    // The server's clock is preferred, because the local clock may differ from it.
    let now = date(DATE.as_str()).unwrap_or_else(SystemTime::now);
    Some(retry_at.duration_since(now).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    /// Expects a delay of `expected` seconds plus jitter, or no retry.
    #[track_caller]
    fn check(kind: ErrorKind, failure_count: u32, retry_after: Option<u64>, expected: Option<u64>) {
        fastrand::seed(1);
        let failure =
            AttemptError { retry_after: retry_after.map(Duration::from_secs), ..AttemptError::new(kind, "") };
        let options = CallOptions { attempts: 100, ..CallOptions::default() };
        let delay = options.delay_after(failure_count, &failure);
        let shortest = expected.map(Duration::from_secs);
        let longest = shortest.map(|delay| delay.mul_f64(1.25).min(MAX_RETRY_DELAY));
        assert!((shortest..=longest).contains(&delay), "{delay:?}");
    }

    #[test]
    fn the_delay_grows_up_to_a_limit_unless_the_provider_sets_it() {
        check(ErrorKind::Overloaded, 1, None, Some(2));
        check(ErrorKind::Overloaded, 3, None, Some(6));
        check(ErrorKind::Overloaded, 99, None, Some(120));
        check(ErrorKind::Overloaded, 100, None, None);
        check(ErrorKind::RateLimit, 3, Some(1), Some(1));
        check(ErrorKind::RateLimit, 1, Some(120), Some(120));
        check(ErrorKind::RateLimit, 1, Some(121), None);
        check(ErrorKind::Auth, 1, Some(1), None);
    }
}
