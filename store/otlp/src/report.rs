//! The results of an export: what each endpoint accepted, and what went wrong.

use crate::settings::Signal;

const MAX_MESSAGES: usize = 3;

/// The cause of a failure, as far as it changes the advice that the user gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureCause {
    Unauthorized,
    UntrustedCertificate,
    Other,
}

/// A failure that stopped the export of one signal.
#[derive(Debug, PartialEq)]
pub(crate) struct SendFailure {
    pub cause: FailureCause,
    pub message: String,
}

/// The results of exporting one signal. Its counts are of spans, log records or metric points.
pub struct SignalReport {
    /// The signal that was exported.
    pub signal: Signal,
    /// The endpoint's URL, without any credentials.
    pub endpoint: String,
    /// The number of items that the endpoint accepted.
    pub accepted: u64,
    /// True if the endpoint does not offer this signal. That does not count as a failure.
    pub is_unsupported: bool,
    /// The number of items that the endpoint rejected in a partial success. They are never sent again.
    pub(crate) rejected: u64,
    /// The number of items in requests that were refused as a whole. A later export sends them again.
    pub(crate) refused: u64,
    /// The first few distinct messages from the endpoint.
    messages: Vec<String>,
    pub(crate) failure: Option<SendFailure>,
}

impl SignalReport {
    pub(crate) fn new(signal: Signal, endpoint: String) -> Self {
        Self {
            signal,
            endpoint,
            accepted: 0,
            is_unsupported: false,
            rejected: 0,
            refused: 0,
            messages: Vec::new(),
            failure: None,
        }
    }

    pub(crate) fn add_message(&mut self, message: &str) {
        let is_new = !message.is_empty() && self.messages.iter().all(|known| known != message);
        if is_new && self.messages.len() < MAX_MESSAGES {
            self.messages.push(message.to_owned());
        }
    }

    /// Returns true if a request was accepted or refused, apart from items rejected in a partial success.
    pub(crate) fn was_sent(&self) -> bool {
        self.accepted + self.refused > 0
    }
}

/// The results of an export.
pub struct ExportReport {
    /// The results of each signal that is turned on.
    pub signals: Vec<SignalReport>,
}

impl ExportReport {
    /// Returns true if no item was lost or left unsent.
    pub fn is_complete(&self) -> bool {
        !self.has_unsent_items() && self.signals.iter().all(|report| report.rejected == 0)
    }

    /// Returns true if a later export would have items to send again.
    pub fn has_unsent_items(&self) -> bool {
        self.has_failed() || self.signals.iter().any(|report| report.refused > 0)
    }

    /// Returns true if a failure stopped the export of any signal.
    pub fn has_failed(&self) -> bool {
        self.signals.iter().any(|report| report.failure.is_some())
    }

    /// Returns true if the endpoints accepted at least one item.
    pub fn has_accepted_items(&self) -> bool {
        self.signals.iter().any(|report| report.accepted > 0)
    }

    /// Returns true if there was nothing to send.
    pub fn is_empty(&self) -> bool {
        !self.has_failed() && !self.has_counted_items()
    }

    /// Returns true if the endpoint of `signal` accepted or refused at least one item.
    pub fn was_sent(&self, signal: Signal) -> bool {
        self.signals.iter().any(|report| report.signal == signal && report.was_sent())
    }

    fn has_counted_items(&self) -> bool {
        self.signals.iter().any(|report| report.accepted + report.rejected + report.refused > 0)
    }

    /// Describes each problem in one line. `format_count` writes a number with its noun, as in "2 spans".
    pub fn problems(&self, format_count: fn(u64, &str) -> String) -> Vec<String> {
        let mut lines = Vec::new();
        for SignalReport { signal, endpoint, rejected, refused, messages, failure, .. } in &self.signals {
            let mut losses = Vec::new();
            for (verb, count) in [("rejected", *rejected), ("refused", *refused)] {
                if count > 0 {
                    losses.push(format!("{verb} {}", format_count(count, signal.item_name())));
                }
            }
            match (losses.join(" and ").as_str(), messages.join("; ").as_str()) {
                ("", "") => {}
                ("", messages) => lines.push(format!("{endpoint} says: {messages}")),
                (losses, "") => lines.push(format!("{endpoint} {losses}")),
                (losses, messages) => lines.push(format!("{endpoint} {losses}: {messages}")),
            }
            if let Some(failure) = failure {
                lines.push(format!("not all {} reached {endpoint}: {}", signal.as_str(), failure.message));
            }
        }
        lines
    }

    /// Returns what the user can do about an export that is not complete.
    pub fn advice(&self) -> &'static str {
        let failed_with = |cause| {
            let mut failures = self.signals.iter().filter_map(|report| report.failure.as_ref());
            failures.any(|failure| failure.cause == cause)
        };
        if failed_with(FailureCause::Unauthorized) {
            "check OTEL_EXPORTER_OTLP_HEADERS, as in Authorization=Basic%20<base64 of instance:token>"
        } else if failed_with(FailureCause::UntrustedCertificate) {
            "to trust a private authority, name its PEM file in OTEL_EXPORTER_OTLP_CERTIFICATE"
        } else if !self.has_counted_items() {
            "check the address and the protocol: port 4317 usually needs --protocol grpc. The same command then sends what is left"
        } else if self.has_unsent_items() {
            "once the cause is gone, the same command sends what is left; --since leaves out old runs"
        } else {
            "the protocol forbids sending rejected items again; once the cause is gone, --again sends everything"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(change: impl FnOnce(&mut SignalReport), problem: &str, advice: &str) {
        let mut traces = SignalReport::new(Signal::Traces, "URL".to_owned());
        change(&mut traces);
        let report = ExportReport { signals: vec![traces] };
        assert!(!report.is_complete());
        assert_eq!(report.problems(|count, noun| format!("{count} {noun}s")), [problem]);
        assert!(report.advice().contains(advice), "{}", report.advice());
    }

    #[test]
    fn the_advice_follows_the_cause_and_not_the_message() {
        let fail = |cause| {
            move |report: &mut SignalReport| {
                report.failure = Some(SendFailure { cause, message: "HTTP 401".to_owned() });
            }
        };
        let problem = "not all traces reached URL: HTTP 401";
        check(fail(FailureCause::Unauthorized), problem, "OTLP_HEADERS");
        check(fail(FailureCause::UntrustedCertificate), problem, "OTLP_CERTIFICATE");
        check(fail(FailureCause::Other), problem, "check the address");
    }

    #[test]
    fn lost_items_are_reported_with_each_message_once() {
        check(|report| report.refused = 3, "URL refused 3 spans", "sends what is left");
        let reject = |report: &mut SignalReport| {
            report.rejected = 2;
            for message in ["a", "", "a", "b", "c", "d"] {
                report.add_message(message);
            }
        };
        check(reject, "URL rejected 2 spans: a; b; c", "--again");
    }
}
