//! Retries of OTLP requests: the retry policy, the backoff, and the time limits during shutdown.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use events::Redactor;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::report::{FailureCause, SendFailure, SignalReport};
use crate::settings::Signal;
use crate::transport::{ExportRequest, SendOutcome, Transport};

const MIN_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// During shutdown, a request gets this long in all, counted from its first attempt.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
/// A request gets this longer grace period if an endpoint has accepted a request before.
const SHUTDOWN_GRACE_IF_REACHABLE: Duration = Duration::from_secs(5);
/// This long after shutdown begins, all remaining requests are abandoned.
const MAX_SHUTDOWN_TIME: Duration = Duration::from_secs(10);

/// How long a request is retried while its endpoint is unavailable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RetryPolicy {
    /// No retry starts later than this after the first attempt.
    GiveUpAfter(Duration),
    /// The request is retried until the exporter shuts down.
    UntilShutdown,
}

/// The delays between the attempts at one request. They double each time, and have random jitter.
struct RetrySchedule {
    policy: RetryPolicy,
    backoff: ExponentialBackoff,
}

impl RetrySchedule {
    fn new(policy: RetryPolicy) -> Self {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(MIN_BACKOFF)
            .with_max_delay(MAX_BACKOFF)
            .with_jitter()
            .without_max_times()
            .build();
        Self { policy, backoff }
    }

    /// Returns how long to wait before the next attempt, or `None` if the policy allows no more attempts.
    ///
    /// `elapsed` is the time since the first attempt. `retry_after` is the wait that the endpoint asked for.
    fn next_delay(&mut self, elapsed: Duration, retry_after: Option<Duration>) -> Option<Duration> {
        let backoff = self.backoff.next().unwrap_or(MAX_BACKOFF);
        let delay = backoff.max(retry_after.unwrap_or_default());
        match self.policy {
            RetryPolicy::GiveUpAfter(limit) if elapsed.saturating_add(delay) > limit => None,
            RetryPolicy::GiveUpAfter(_) | RetryPolicy::UntilShutdown => Some(delay),
        }
    }
}

/// The shutdown state that all senders of one exporter share.
#[derive(Default)]
pub(crate) struct ShutdownState {
    /// Once this token is cancelled, no more runs are read and each request gets only a grace period.
    pub requested: CancellationToken,
    /// Once this token is cancelled, every request is abandoned.
    aborted: CancellationToken,
    has_reached_an_endpoint: AtomicBool,
}

impl ShutdownState {
    /// Begins the shutdown, and abandons the requests that remain after `MAX_SHUTDOWN_TIME`.
    pub async fn run(&self) {
        self.requested.cancel();
        sleep(MAX_SHUTDOWN_TIME).await;
        self.aborted.cancel();
    }

    fn has_reached_an_endpoint(&self) -> bool {
        self.has_reached_an_endpoint.load(Ordering::Relaxed)
    }

    /// Waits until shutdown has begun and the request that began at `started` has used up its grace period.
    async fn wait_for_grace_period(&self, started: Instant) {
        self.requested.cancelled().await;
        sleep_until(started + SHUTDOWN_GRACE).await;
        if self.has_reached_an_endpoint() {
            sleep_until(started + SHUTDOWN_GRACE_IF_REACHABLE).await;
        }
    }
}

/// The final result of a request, after any retries.
pub(crate) enum DeliveryResult {
    Accepted,
    /// The caller should split the request and send the halves. Its items have not been counted yet.
    TooLarge,
    /// The endpoint refused this request, but may accept others.
    Refused,
    /// No more requests should be sent for this signal.
    Stopped,
}

/// Sends the requests of one signal, retries them, and counts the results.
pub(crate) struct RetryingSender {
    transport: Transport,
    policy: RetryPolicy,
    shutdown: Arc<ShutdownState>,
    /// An endpoint's message may quote our headers, so these secrets are redacted from it.
    secrets: Redactor,
    /// The error of the latest attempt, while the current request is being retried.
    last_error: Option<String>,
    /// The value is true while the latest attempt found the endpoint unavailable.
    pub is_unavailable: watch::Sender<bool>,
    pub report: SignalReport,
}

impl RetryingSender {
    pub fn new(
        transport: Transport,
        policy: RetryPolicy,
        shutdown: Arc<ShutdownState>,
        secrets: Redactor,
    ) -> Self {
        let report = SignalReport::new(transport.destination.signal, transport.destination.display_url());
        let is_unavailable = watch::Sender::new(false);
        Self { transport, policy, shutdown, secrets, last_error: None, is_unavailable, report }
    }

    /// Sends `request`, which holds `item_count` items. An empty request is not sent.
    pub async fn send(&mut self, request: &impl ExportRequest, item_count: usize) -> DeliveryResult {
        if item_count == 0 {
            return DeliveryResult::Accepted;
        }
        let shutdown = self.shutdown.clone();
        let started = Instant::now();
        let outcome = tokio::select! {
            outcome = self.send_with_retries(request, started) => Some(outcome),
            () = shutdown.wait_for_grace_period(started) => None,
            () = shutdown.aborted.cancelled() => None,
        };
        let Some(outcome) = outcome else {
            shutdown.aborted.cancel();
            let message = self.last_error.take().unwrap_or_else(|| "no answer in time".to_owned());
            return self.stop(FailureCause::Other, &message);
        };
        self.record_outcome(outcome, item_count as u64)
    }

    async fn send_with_retries(&mut self, request: &impl ExportRequest, started: Instant) -> SendOutcome {
        let mut schedule = RetrySchedule::new(self.policy);
        loop {
            let outcome = self.transport.send(request).await;
            self.is_unavailable.send_replace(matches!(outcome, SendOutcome::Retryable { .. }));
            let SendOutcome::Retryable { message, retry_after } = &outcome else {
                self.last_error = None;
                return outcome;
            };
            let Some(delay) = schedule.next_delay(started.elapsed(), *retry_after) else { return outcome };
            let is_first_failure = self.last_error.replace(message.clone()).is_none();
            if is_first_failure && !self.shutdown.requested.is_cancelled() {
                tracing::info!(
                    "{}: {}; trying again",
                    self.report.endpoint,
                    self.secrets.redact_text(message)
                );
            }
            // Shutdown does not wait for an endpoint that has never answered.
            let should_stop_waiting = async {
                self.shutdown.requested.cancelled().await;
                !self.shutdown.has_reached_an_endpoint()
            };
            tokio::select! {
                () = sleep(delay) => {}
                true = should_stop_waiting => return outcome,
            }
        }
    }

    fn record_outcome(&mut self, outcome: SendOutcome, item_count: u64) -> DeliveryResult {
        let signal = self.report.signal;
        match outcome {
            SendOutcome::Accepted { rejected, message } => {
                self.shutdown.has_reached_an_endpoint.store(true, Ordering::Relaxed);
                self.report.rejected += rejected.min(item_count);
                self.report.accepted += item_count.saturating_sub(rejected);
                self.report.add_message(&self.secrets.redact_text(&message));
                DeliveryResult::Accepted
            }
            SendOutcome::TooLarge(_) if item_count > 1 && signal != Signal::Metrics => {
                DeliveryResult::TooLarge
            }
            SendOutcome::Refused(message) | SendOutcome::TooLarge(message) => {
                self.report.refused += item_count;
                self.report.add_message(&self.secrets.redact_text(&message));
                DeliveryResult::Refused
            }
            // Many back ends store only traces. But if this signal was accepted before, the answer is a fault.
            SendOutcome::Unsupported(_) if signal != Signal::Traces && self.report.accepted == 0 => {
                self.report.is_unsupported = true;
                DeliveryResult::Stopped
            }
            SendOutcome::Unsupported(message) | SendOutcome::Retryable { message, .. } => {
                self.stop(FailureCause::Other, &message)
            }
            SendOutcome::Fatal(SendFailure { cause, message }) => self.stop(cause, &message),
        }
    }

    fn stop(&mut self, cause: FailureCause, message: &str) -> DeliveryResult {
        let message = self.secrets.redact_text(message).into_owned();
        // Under this policy the final report may be hours away, so the user is warned now.
        if self.policy == RetryPolicy::UntilShutdown && !self.shutdown.requested.is_cancelled() {
            let SignalReport { signal, endpoint, .. } = &self.report;
            tracing::warn!("no more {} are sent to {endpoint}: {message}", signal.as_str());
        }
        self.report.failure = Some(SendFailure { cause, message });
        DeliveryResult::Stopped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_backoff_doubles_up_to_its_maximum() {
        let mut schedule = RetrySchedule::new(RetryPolicy::UntilShutdown);
        for base in [200, 400, 800, 1600, 3200, 5000, 5000, 5000] {
            let delay = schedule.next_delay(Duration::ZERO, None).unwrap().as_millis();
            // Jitter adds at most the delay itself.
            assert!((base - 1..=2 * base).contains(&delay), "{delay} ms for a base of {base} ms");
        }
    }

    #[test]
    fn retry_after_is_obeyed_within_the_time_limit() {
        #[track_caller]
        fn check(policy: RetryPolicy, elapsed: u64, retry_after: u64, expected: Option<u64>) {
            let delay = RetrySchedule::new(policy)
                .next_delay(Duration::from_secs(elapsed), Some(Duration::from_secs(retry_after)));
            assert_eq!(delay, expected.map(Duration::from_secs));
        }
        let limited = RetryPolicy::GiveUpAfter(Duration::from_secs(30));
        check(limited, 0, 7, Some(7));
        check(limited, 23, 7, Some(7));
        check(limited, 24, 7, None);
        check(limited, 30, 0, None);
        check(limited, 1, u64::MAX, None);
        check(RetryPolicy::GiveUpAfter(Duration::ZERO), 0, 0, None);
        check(RetryPolicy::UntilShutdown, 86_400, 3600, Some(3600));
    }
}
