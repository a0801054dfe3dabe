//! Why a call failed, and what to do about it.

/// A failed call. Its message gives the cause and a hint, and contains no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The category of the last attempt's failure.
    pub kind: ErrorKind,
    /// Why the model stopped, in the provider's own term, if the reply got that far.
    pub finish_reason: Option<String>,
    pub(crate) message: String,
}

/// The category of a failure, which decides whether the call is retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The API key is missing or invalid, or has no access to the model.
    Auth,
    /// The account has no credit or quota left.
    InsufficientBalance,
    /// The account has sent too many requests or tokens in a short time.
    RateLimit,
    /// The server is overloaded or has an internal error.
    Overloaded,
    /// The prompt is too long for the model. A shorter prompt may succeed.
    ContextOverflow,
    /// The provider rejected the request for a reason that no other kind covers.
    BadRequest,
    /// The model or its safety filter declined to answer.
    Refusal,
    /// A response with status 200 held an error that no other kind covers.
    StreamError,
    /// The response ended before the reply was complete.
    IncompleteReply,
    /// The response is a redirect, is over the size limit, or uses another protocol.
    BadReply,
    /// The reply was not complete within the time limit of one attempt.
    Timeout,
    /// No connection could be made to the server or the proxy.
    Unreachable,
}

impl ErrorKind {
    /// Returns whether the same request may succeed later. The client retries only these errors.
    pub(crate) fn is_transient(self) -> bool {
        use ErrorKind::*;
        matches!(self, RateLimit | Overloaded | StreamError | IncompleteReply | Timeout | Unreachable)
    }

    /// Describes the failure as a phrase that follows the model's name.
    pub(crate) fn cause(self) -> &'static str {
        match self {
            Self::Auth => "refused the key",
            Self::InsufficientBalance => "reports that the account has no credit left",
            Self::RateLimit => "is limiting the rate of requests",
            Self::Overloaded => "is overloaded or failing",
            Self::ContextOverflow => "found the prompt too long",
            Self::BadRequest => "rejected the request",
            Self::Refusal => "declined to answer",
            Self::StreamError => "failed while answering",
            Self::IncompleteReply => "sent an incomplete reply",
            Self::BadReply => "sent a reply that cannot be used",
            Self::Timeout => "did not answer in time",
            Self::Unreachable => "could not be reached",
        }
    }

    /// Returns a sentence, without a full stop, that tells the user what to do.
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
                "Check the profile's base_url, the network and any proxy, and that the server is running"
            }
        }
    }
}
