//! Why a call failed, and what to do about it.

/// A failed call. Its text names the cause and the way out, and holds no key.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The provider's word for why it stopped, if it got that far.
    pub finish_reason: Option<String>,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Auth,
    InsufficientBalance,
    RateLimit,
    Overloaded,
    /// A shorter prompt may succeed.
    ContextOverflow,
    BadRequest,
    /// The model or its safety filter declined.
    Refusal,
    /// An error of no other kind inside a reply with status 200.
    StreamError,
    /// The reply ended before its completion mark.
    IncompleteReply,
    /// A redirect, a reply past the size limit, or one in another protocol.
    BadReply,
    Timeout,
    Unreachable,
}

impl ErrorKind {
    /// Whether the same request may succeed later. Such errors have already been retried.
    pub fn is_transient(self) -> bool {
        use ErrorKind::*;
        matches!(self, RateLimit | Overloaded | StreamError | IncompleteReply | Timeout | Unreachable)
    }

    pub(crate) fn cause(self) -> &'static str {
        match self {
            Self::Auth => "refused the key",
            Self::InsufficientBalance => "reports that the account is out of money",
            Self::RateLimit => "is limiting the rate of requests",
            Self::Overloaded => "is overloaded or failing",
            Self::ContextOverflow => "found the prompt too long",
            Self::BadRequest => "rejected the request",
            Self::Refusal => "declined to answer",
            Self::StreamError => "failed while answering",
            Self::IncompleteReply => "broke off its reply",
            Self::BadReply => "sent a reply that cannot be used",
            Self::Timeout => "did not answer in time",
            Self::Unreachable => "could not be reached",
        }
    }

    pub fn hint(self) -> &'static str {
        match self {
            Self::Auth => "Check that the key is current and belongs to this address and region",
            Self::InsufficientBalance => "Top up the account, or use another key",
            Self::RateLimit => "Wait, run fewer phones at once, or raise agent.fast_agent.llm_max_retries",
            Self::Overloaded | Self::StreamError => "Try again later, or use another model",
            Self::ContextOverflow => {
                "Use a model with a larger context, or set agent.perception_mode to a11y"
            }
            Self::BadRequest => "Check the profile's model, base_url and kwargs",
            Self::Refusal => "Reword the goal, or use another model",
            Self::IncompleteReply => "Check the network and any proxy, then try again",
            Self::BadReply => "Check that the profile's base_url is an API of the profile's provider",
            Self::Timeout => "Raise agent.fast_agent.llm_timeout (or the profile's kwargs.timeout, if set)",
            Self::Unreachable => {
                "Check the profile's base_url, the network and any proxy, and that the server runs"
            }
        }
    }
}
