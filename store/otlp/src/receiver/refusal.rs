//! The answers that OTLP prescribes for a request that is not stored, or is stored only in part.

use std::io;

use axum::http::StatusCode;
use tonic::Code;

use super::limits::{MAX_REQUEST_MIB, MAX_TRACE_MIB};

/// A client is told to wait this long before it sends a request again.
pub(super) const RETRY_AFTER_SECONDS: u64 = 1;

/// The reason why nothing of a request is stored.
#[derive(Debug, thiserror::Error)]
pub(super) enum RequestRefusal {
    #[error("the body is cut short")]
    CutShort,
    #[error("the body is not valid {0}")]
    Invalid(&'static str),
    #[error("the content type must be application/x-protobuf or application/json")]
    UnknownEncoding,
    #[error("the body must be compressed with gzip, or not at all")]
    UnknownCompression,
    #[error("the body is over the limit of {MAX_REQUEST_MIB} MiB; send smaller batches")]
    TooManyBytes,
    #[error("the body has too many spans or attributes; send smaller batches")]
    TooManyFields,
    #[error("the receiver is busy; send the request again")]
    Busy,
    #[error("the request cannot be written to disk: {0}")]
    CannotWrite(io::Error),
}

impl RequestRefusal {
    /// Returns the status for each transport. Clients retry only 503 and `Unavailable`.
    pub fn statuses(&self) -> (StatusCode, Code) {
        match self {
            Self::CutShort | Self::Invalid(_) => (StatusCode::BAD_REQUEST, Code::InvalidArgument),
            Self::UnknownEncoding | Self::UnknownCompression => {
                (StatusCode::UNSUPPORTED_MEDIA_TYPE, Code::Unimplemented)
            }
            Self::TooManyBytes | Self::TooManyFields => {
                (StatusCode::PAYLOAD_TOO_LARGE, Code::ResourceExhausted)
            }
            Self::Busy | Self::CannotWrite(_) => (StatusCode::SERVICE_UNAVAILABLE, Code::Unavailable),
        }
    }
}

/// The answer to a request of which some spans were rejected. With no rejected span, it is a warning.
pub(super) type PartialSuccess = opentelemetry_proto::tonic::collector::trace::v1::ExportTracePartialSuccess;

/// Returns the answer to logs and metrics. An SDK sends them to the same address, and would report an error as a fault.
pub(super) fn only_traces_warning() -> PartialSuccess {
    PartialSuccess {
        rejected_spans: 0,
        error_message: "HarmonyRun stores only traces, and ignores logs and metrics".to_owned(),
    }
}

/// The spans of a request that are not stored.
#[derive(Clone, Copy, Default)]
pub(super) struct RejectedSpans {
    pub without_id: usize,
    pub of_oversized_traces: usize,
}

impl RejectedSpans {
    pub fn total(self) -> usize {
        self.without_id + self.of_oversized_traces
    }

    pub fn to_partial_success(self) -> Option<PartialSuccess> {
        let reasons = [
            (self.without_id, "spans without a valid trace id or span id".to_owned()),
            (
                self.of_oversized_traces,
                format!("spans of a trace that is over the limit of {MAX_TRACE_MIB} MiB"),
            ),
        ];
        let sentences: Vec<_> = reasons
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, reason)| format!("{reason}: {count}"))
            .collect();
        (self.total() > 0).then(|| PartialSuccess {
            rejected_spans: self.total() as i64,
            error_message: sentences.join("; "),
        })
    }
}
