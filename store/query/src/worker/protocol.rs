//! Defines what a parent and its worker send to each other.
//!
//! - The worker's second argument is the folder for its temporary files, which the parent makes and deletes.
//! - The worker's standard input carries a [`WorkerRequest`] as one line of JSON, and then the snapshot. The parent keeps
//!   it open, and the worker exits when it closes.
//! - Standard output carries the result as an Arrow IPC stream.
//! - The last line of standard error is an [`WorkerOutcome`] as JSON. It has its own pipe, because a query can be given up
//!   in the middle of a batch.

use std::io;
use std::time::Duration;

use events::truncate;
use serde::{Deserialize, Serialize};

use crate::{QueryError, QueryLimits};

/// The program is a worker if this is its first argument.
pub(super) const WORKER_COMMAND: &str = "__query-worker";
/// An error can quote a value of any size.
const MAX_MESSAGE_CHARS: usize = 4000;

#[derive(Serialize, Deserialize)]
pub(super) struct WorkerRequest {
    pub sql: String,
    pub limits: QueryLimits,
    /// The worker sends this many rows, and only counts the rest.
    pub max_rows: usize,
    /// The length of the snapshot that follows.
    pub snapshot_bytes: usize,
}

/// The number of rows that were counted but not sent, or the reason why the query failed.
pub(super) type WorkerOutcome = Result<usize, WorkerFailure>;

/// A [`QueryError`] in a form that can be sent.
#[derive(Serialize, Deserialize)]
pub(super) enum WorkerFailure {
    Invalid { message: String, position: Option<(usize, usize)>, hint: Option<String> },
    Refused,
    TimedOut(Duration),
    OutOfMemory,
    Unreadable(String),
    Output(String),
    Failed(String),
}

impl From<QueryError> for WorkerFailure {
    fn from(error: QueryError) -> Self {
        let shorten = |message: String| truncate(&message, MAX_MESSAGE_CHARS);
        match error {
            QueryError::Invalid { message, position, hint } => {
                Self::Invalid { message: shorten(message), position, hint }
            }
            QueryError::Refused => Self::Refused,
            QueryError::TimedOut(limit) => Self::TimedOut(limit),
            QueryError::OutOfMemory => Self::OutOfMemory,
            QueryError::Unreadable(message) => Self::Unreadable(shorten(message)),
            QueryError::Output(error) => Self::Output(shorten(error.to_string())),
            QueryError::Failed(message) => Self::Failed(shorten(message)),
            QueryError::Index(error) => Self::Failed(shorten(error.to_string())),
        }
    }
}

impl From<WorkerFailure> for QueryError {
    fn from(failure: WorkerFailure) -> Self {
        match failure {
            WorkerFailure::Invalid { message, position, hint } => Self::Invalid { message, position, hint },
            WorkerFailure::Refused => Self::Refused,
            WorkerFailure::TimedOut(limit) => Self::TimedOut(limit),
            WorkerFailure::OutOfMemory => Self::OutOfMemory,
            WorkerFailure::Unreadable(message) => Self::Unreadable(message),
            WorkerFailure::Output(message) => Self::Output(io::Error::other(message)),
            WorkerFailure::Failed(message) => Self::Failed(message),
        }
    }
}
