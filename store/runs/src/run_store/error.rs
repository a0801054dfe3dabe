//! Defines the error of every operation on a team store, or on the index of a folder.

/// The reason why an operation on a store failed. Each message is written for the user.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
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
    /// The object exists, but its contents cannot be used.
    #[error("{store}: {object} is damaged ({cause})")]
    Damaged {
        /// The store's address.
        store: String,
        /// The path of the object.
        object: String,
        /// What is wrong with the contents.
        cause: String,
    },
    /// A file on this computer could not be read, written or encoded.
    #[error("{0}")]
    Local(String),
}

impl StoreError {
    /// Returns the path of the object that is missing or damaged, if that is the error.
    pub fn lost_object(&self) -> Option<&str> {
        match self {
            Self::Missing { object, .. } | Self::Damaged { object, .. } => Some(object),
            _ => None,
        }
    }

    /// Returns true if an object is missing or damaged.
    pub fn is_lost_object(&self) -> bool {
        self.lost_object().is_some()
    }

    /// Returns true if an entry could not be fetched for a reason that does not apply to other entries.
    pub fn affects_only_one_entry(&self) -> bool {
        matches!(self, Self::Missing { .. } | Self::RowsOnly(_) | Self::Damaged { .. })
    }
}
