//! Gives the catalogue and the compactor blocking access to a team store.

use std::sync::Arc;

use bytes::Bytes;
use events::Timestamp;
use tokio::runtime::Handle;

use super::{StoreClient, StoreError};
use crate::catalogue::{Catalogue, CatalogueRecord};
use crate::objects::{ObjectInfo, ObjectStorage};

/// The objects of a team store, which is in a bucket or in a shared folder.
pub(super) struct Bucket {
    pub client: StoreClient,
    runtime: Handle,
}

impl Bucket {
    /// The caller must be in a tokio runtime, which then sends the requests.
    pub fn new(client: StoreClient) -> Arc<Self> {
        Arc::new(Self { client, runtime: Handle::current() })
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::task::block_in_place(|| self.runtime.block_on(work))
    }

    pub fn read_catalogue(self: &Arc<Self>) -> Result<Arc<Catalogue>, StoreError> {
        Catalogue::read(self.clone())
    }

    /// Writes `record`, and returns its name. A store of format 1 is first marked as having format 2.
    pub fn commit(&self, record: &mut CatalogueRecord) -> Result<String, StoreError> {
        self.block_on(self.client.upgrade_format())?;
        record.commit(self)
    }

    /// Deletes the objects, and returns their total size.
    pub fn delete(&self, objects: Vec<ObjectInfo>) -> Result<u64, StoreError> {
        let paths = objects.iter().map(|object| self.client.path(&object.name)).collect();
        self.block_on(self.client.delete(paths))?;
        Ok(objects.iter().map(|object| object.size).sum())
    }
}

impl ObjectStorage for Bucket {
    fn address(&self) -> String {
        self.client.name.clone()
    }

    fn get(&self, name: &str) -> Result<Bytes, StoreError> {
        self.block_on(self.client.get(name)).map_err(|error| match error {
            StoreError::Missing { store, .. } => StoreError::Missing { store, object: name.to_owned() },
            other => other,
        })
    }

    fn put(&self, name: &str, contents: Bytes) -> Result<Option<Timestamp>, StoreError> {
        self.block_on(self.client.put(name, contents)).map(|()| None)
    }

    fn list(&self, folder: &str) -> Result<Vec<ObjectInfo>, StoreError> {
        let objects = self.block_on(self.client.list(folder))?.into_iter();
        Ok(objects
            .map(|(name, object)| ObjectInfo { name, size: object.size, modified: object.last_modified })
            .collect())
    }
}
