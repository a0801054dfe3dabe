//! Defines the error of every operation on a team store.

/// The reason why an operation on a team store failed. Each message is written for the user.
#[derive(Clone, Debug, thiserror::Error)]
pub enum TeamStoreError {
    /// The address, the settings, the credentials or the store's contents are wrong. Trying again will not help.
    #[error("{0}")]
    Invalid(String),
    /// The store answered that it has no such object.
    #[error("{store} has no {object}")]
    Missing {
        /// The store's address.
        store: String,
        /// The path of the object.
        object: String,
    },
    /// The store did not answer, so nothing is known about the object. Trying again may help.
    #[error("{store} cannot be reached: {cause}")]
    Unreachable {
        /// The store's address.
        store: String,
        /// The innermost error, such as a refused connection.
        cause: String,
    },
    /// The store answered with an error, or with data that cannot be used.
    #[error("{0}")]
    BadResponse(String),
    /// The entry at this path was pushed without its logs.
    #[error("only the rows of {0} were pushed, and not its files")]
    RowsOnly(String),
    /// An entry's zip of logs cannot be unpacked.
    #[error("the logs of {path} are damaged: {cause}")]
    Damaged {
        /// The entry's address.
        path: String,
        /// What is wrong with the zip.
        cause: String,
    },
    /// A file on this computer could not be read, written or encoded.
    #[error("{0}")]
    Local(String),
}

impl TeamStoreError {
    /// Returns true if an entry could not be fetched for a reason that does not apply to other entries.
    pub fn affects_only_one_entry(&self) -> bool {
        matches!(self, Self::Missing { .. } | Self::RowsOnly(_) | Self::Damaged { .. })
    }
}
