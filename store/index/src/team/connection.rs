//! Hands an open connection to a team store over to another process.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use object_store::aws::AmazonS3;
use serde::{Deserialize, Serialize};

use super::{StoreClient, StoreError};

/// Holds what a client of a bucket was built from.
pub(super) struct BucketSource {
    pub bucket: String,
    /// The variables that were read, which may hold keys.
    pub variables: BTreeMap<String, String>,
    pub client: Arc<AmazonS3>,
}

impl std::fmt::Debug for BucketSource {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "BucketSource({})", self.bucket)
    }
}

/// Says how to reach a store that is known to exist. It holds credentials, so it must never be stored.
#[derive(Serialize, Deserialize)]
pub struct StoreConnection {
    name: String,
    place: ConnectedPlace,
}

#[derive(Serialize, Deserialize)]
enum ConnectedPlace {
    /// This is an `OsString` because serde cannot serialize a `PathBuf` that is not valid Unicode.
    Folder(OsString),
    Bucket {
        bucket: String,
        prefix: String,
        variables: BTreeMap<String, String>,
    },
}

impl StoreClient {
    /// Returns the connection with the keys that this client uses now, so that the receiver need not obtain any.
    pub async fn connection(&self) -> Result<StoreConnection, StoreError> {
        let Some(source) = &self.bucket else {
            let folder = self.folder.clone().unwrap_or_default();
            return Ok(StoreConnection {
                name: self.name.clone(),
                place: ConnectedPlace::Folder(folder.into()),
            });
        };
        let keys =
            source.client.credentials().get_credential().await.map_err(|error| self.classify(error))?;
        let mut variables = source.variables.clone();
        variables.insert("AWS_ACCESS_KEY_ID".into(), keys.key_id.clone());
        variables.insert("AWS_SECRET_ACCESS_KEY".into(), keys.secret_key.clone());
        variables.remove("AWS_SESSION_TOKEN");
        variables.extend(keys.token.clone().map(|token| ("AWS_SESSION_TOKEN".into(), token)));
        let place = ConnectedPlace::Bucket {
            bucket: source.bucket.clone(),
            prefix: self.prefix.to_string(),
            variables,
        };
        Ok(StoreConnection { name: self.name.clone(), place })
    }
}

impl StoreConnection {
    /// Returns a client for reading. This sends no request.
    pub fn connect(self) -> Result<StoreClient, StoreError> {
        match self.place {
            ConnectedPlace::Folder(folder) => StoreClient::for_folder(&self.name, folder.into()),
            ConnectedPlace::Bucket { bucket, prefix, variables } => {
                let client =
                    StoreClient::for_bucket(&self.name, &bucket, &|name| variables.get(name).cloned())?;
                client.with_prefix(&self.name, &prefix)
            }
        }
    }
}
