//! Defines the few operations that the catalogue and the compactor need from a folder or a bucket.

use bytes::Bytes;
use events::Timestamp;

use crate::StoreError;

/// A bucket answers this many requests at once.
pub(crate) const MAX_CONCURRENT_REQUESTS: usize = 16;

/// Describes one stored object.
#[derive(Clone, Debug)]
pub(crate) struct ObjectInfo {
    /// The path within the store, with `/`.
    pub name: String,
    pub size: u64,
    pub modified: Timestamp,
}

/// A place that stores objects by name. Every method blocks.
pub(crate) trait ObjectStorage: Send + Sync {
    /// Returns the address that messages show.
    fn address(&self) -> String;

    /// Returns an object's contents, or [`StoreError::Missing`].
    fn get(&self, name: &str) -> Result<Bytes, StoreError>;

    /// Stores an object, so that no reader sees a part of it. Returns its modification time if that is known.
    fn put(&self, name: &str, contents: Bytes) -> Result<Option<Timestamp>, StoreError>;

    /// Lists the objects under `folder`.
    fn list(&self, folder: &str) -> Result<Vec<ObjectInfo>, StoreError>;
}
