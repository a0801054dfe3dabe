//! Opens a team store by its address, and sends requests to it.

use std::fmt::Display;
use std::path::{Path as FilePath, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::TeamStoreError;
use super::aws::{self, CredentialError};

/// This file marks a location as a team store. Where it is missing, nothing is read, written or deleted.
const MARKER_FILE: &str = "harmonyrun-store.json";
const STORE_FORMAT: u64 = 1;
/// S3 and compatible services list this many keys in one response.
const KEYS_PER_PAGE: usize = 1000;

/// A function that looks up an environment variable by name.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A connection to one team store.
#[derive(Clone, Debug)]
pub struct StoreClient {
    /// The address as the user gave it.
    pub name: String,
    /// The bucket, or the folder that contains the store's folder.
    pub store: Arc<dyn ObjectStore>,
    /// The URL under which a query engine registers `store`.
    pub root_url: String,
    /// True if [`StoreClient::open`] created the store.
    pub is_new: bool,
    prefix: Path,
}

/// Returns true if `address` names a team store, and false if it may name a folder of runs.
pub fn is_team_store(address: &FilePath) -> bool {
    address.to_str().is_some_and(|text| text.contains("://")) || address.join(MARKER_FILE).is_file()
}

impl StoreClient {
    /// Opens the store at `s3://bucket/prefix`, `file:///folder` or a folder's path.
    ///
    /// With `may_create`, an empty location becomes a new store.
    pub async fn open(
        address: &str,
        variables: Variables<'_>,
        may_create: bool,
    ) -> Result<Self, TeamStoreError> {
        let mut client = Self::from_address(address.trim(), variables)?;
        let marker = match client.get(MARKER_FILE).await {
            Err(TeamStoreError::Missing { .. }) => {
                client.is_new = true;
                client.create_marker(may_create).await?
            }
            marker => marker?,
        };
        let marker = serde_json::from_slice::<serde_json::Value>(&marker).unwrap_or_default();
        match marker["format"].as_u64() {
            Some(..=STORE_FORMAT) => Ok(client),
            _ => Err(TeamStoreError::Invalid(format!(
                "{address} has a newer format; upgrade harmonyrun to open it"
            ))),
        }
    }

    /// Parses the address, without sending a request.
    fn from_address(address: &str, variables: Variables) -> Result<Self, TeamStoreError> {
        // This message does not repeat the address, which may hold a password.
        let unsupported = || {
            TeamStoreError::Invalid(
                "a store is s3://BUCKET/PREFIX or a folder; the service's address goes in AWS_ENDPOINT_URL"
                    .to_owned(),
            )
        };
        let Some((scheme, rest)) = address.split_once("://") else {
            return Self::for_folder(address, address.into());
        };
        match scheme.to_lowercase().as_str() {
            "s3" if !rest.contains(['@', '?']) => Self::for_bucket(address, rest, variables),
            "file" => {
                let folder = url::Url::parse(address).ok().and_then(|url| url.to_file_path().ok());
                Self::for_folder(address, folder.ok_or_else(unsupported)?)
            }
            _ => Err(unsupported()),
        }
    }

    fn for_bucket(
        address: &str,
        bucket_and_prefix: &str,
        variables: Variables,
    ) -> Result<Self, TeamStoreError> {
        let (bucket, prefix) = bucket_and_prefix.split_once('/').unwrap_or((bucket_and_prefix, ""));
        Ok(Self {
            name: address.to_owned(),
            store: Arc::new(aws::connect(bucket, variables).map_err(|error| invalid(address, error))?),
            root_url: format!("s3://{bucket}"),
            is_new: false,
            prefix: Path::parse(prefix).map_err(|error| invalid(address, error))?,
        })
    }

    fn for_folder(address: &str, folder: PathBuf) -> Result<Self, TeamStoreError> {
        let folder = std::path::absolute(folder).map_err(|error| invalid(address, error))?;
        // The parent must exist, so that a share which is not mounted is not replaced by a folder on this disk.
        let parent = folder.parent().and_then(|parent| dunce::canonicalize(parent).ok());
        let Some((parent, folder_name)) = parent.zip(folder.file_name().and_then(|name| name.to_str()))
        else {
            return Err(invalid(address, "its parent folder does not exist"));
        };
        let store = LocalFileSystem::new_with_prefix(parent).map_err(|error| invalid(address, error))?;
        Ok(Self {
            name: address.to_owned(),
            store: Arc::new(store.with_automatic_cleanup(true)),
            root_url: "shared://folder".to_owned(),
            is_new: false,
            prefix: Path::parse(folder_name).map_err(|error| invalid(address, error))?,
        })
    }

    /// Writes the marker file if that is allowed and the location is empty, and returns the marker's contents.
    async fn create_marker(&self, is_allowed: bool) -> Result<Bytes, TeamStoreError> {
        let first_object = self.store.list(Some(&self.prefix)).try_next().await;
        let is_empty = first_object.map_err(|error| self.classify(error))?.is_none();
        if is_empty && is_allowed {
            self.put(MARKER_FILE, format!("{{\"format\": {STORE_FORMAT}}}\n").into()).await?;
        }
        // Another push may have created the store in the meantime.
        match self.get(MARKER_FILE).await {
            Err(TeamStoreError::Missing { .. }) if is_empty => {
                Err(TeamStoreError::Invalid(format!("nothing has been pushed to {}", self.name)))
            }
            Err(TeamStoreError::Missing { .. }) => Err(TeamStoreError::Invalid(format!(
                "{} holds other things than a team's runs; name an empty place",
                self.name
            ))),
            marker => marker,
        }
    }

    /// Returns the full path of an object. This crate generates every `name`, so none needs escaping.
    pub(super) fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain(name.split('/').map(Into::into)).collect()
    }

    /// Converts the object store's error into one that tells the caller what happened.
    fn classify(&self, error: object_store::Error) -> TeamStoreError {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};

        let store = self.name.clone();
        let causes =
            || std::iter::successors(Some(&error as &dyn std::error::Error), |error| (*error).source());
        match causes().find_map(|cause| cause.downcast_ref::<CredentialError>()) {
            Some(cause @ CredentialError::StsUnavailable { .. }) => {
                return TeamStoreError::Unreachable { store, cause: cause.to_string() };
            }
            Some(cause) => return invalid(&store, cause),
            None => {}
        }
        // The library gives the service's XML response only as a part of its message.
        let message = error.to_string();
        let code = aws::xml_text(&message, "Code").unwrap_or("");
        let is_refused = matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
            || matches!(code, "AccessDenied" | "InvalidAccessKeyId" | "SignatureDoesNotMatch");
        if code == "NoSuchBucket" {
            invalid(&store, "there is no such bucket; make it, or correct the name")
        } else if is_refused {
            TeamStoreError::Invalid(format!(
                "{store} refused the credentials ({code}); check the keys, their rights and the region"
            ))
        } else if let NotFound { path, .. } = &error {
            TeamStoreError::Missing { store, object: path.clone() }
        } else if !code.is_empty() {
            TeamStoreError::BadResponse(format!("{store} answered {code}"))
        } else {
            TeamStoreError::Unreachable { store, cause: causes().last().unwrap_or(&error).to_string() }
        }
    }

    pub(super) async fn get(&self, name: &str) -> Result<Bytes, TeamStoreError> {
        let response = self.store.get(&self.path(name)).await.map_err(|error| self.classify(error))?;
        response.bytes().await.map_err(|error| self.classify(error))
    }

    pub(super) async fn put(&self, name: &str, bytes: Bytes) -> Result<(), TeamStoreError> {
        self.store.put(&self.path(name), bytes.into()).await.map_err(|error| self.classify(error))?;
        Ok(())
    }

    /// Lists the objects at any depth under `folder`, each with its name within the store.
    pub(super) async fn list(&self, folder: &str) -> Result<Vec<(String, ObjectMeta)>, TeamStoreError> {
        let listing = self.store.list(Some(&self.path(folder))).try_collect().await;
        let mut objects = listing.map_err(|error| self.classify(error))?;
        if self.root_url.starts_with("s3://") {
            self.list_remaining_pages(folder, &mut objects).await?;
        }
        Ok(objects.into_iter().map(|object| (self.name_of(&object), object)).collect())
    }

    /// Asks a bucket what follows the last listed key, because some services end a page without a token for the next.
    async fn list_remaining_pages(
        &self,
        folder: &str,
        objects: &mut Vec<ObjectMeta>,
    ) -> Result<(), TeamStoreError> {
        let prefix = self.path(folder);
        while let Some(last) = objects.iter().map(|object| &object.location).max().cloned() {
            let page = self.store.list_with_offset(Some(&prefix), &last).try_collect().await;
            let mut page: Vec<ObjectMeta> = page.map_err(|error| self.classify(error))?;
            let ignores_offset = page.iter().any(|object| object.location <= last);
            if ignores_offset && page.len().is_multiple_of(KEYS_PER_PAGE) {
                return Err(TeamStoreError::Invalid(format!(
                    "{} cannot list more than {} objects in {folder}/, so its listing may be incomplete",
                    self.name,
                    page.len()
                )));
            }
            page.retain(|object| object.location > last);
            if page.is_empty() {
                break;
            }
            objects.append(&mut page);
        }
        Ok(())
    }

    fn name_of(&self, object: &ObjectMeta) -> String {
        let parts = object.location.parts().skip(self.prefix.parts_count());
        parts.map(|part| part.as_ref().to_owned()).collect::<Vec<_>>().join("/")
    }

    /// Lists the names of the folders directly under `folder`.
    pub(super) async fn list_folders(&self, folder: &str) -> Result<Vec<String>, TeamStoreError> {
        let listing = self.store.list_with_delimiter(Some(&self.path(folder))).await;
        let folders = listing.map_err(|error| self.classify(error))?.common_prefixes;
        Ok(folders.iter().filter_map(Path::filename).map(str::to_owned).collect())
    }

    /// Deletes the objects. An object that is already gone is not an error.
    pub(super) async fn delete(&self, objects: Vec<Path>) -> Result<(), TeamStoreError> {
        let mut outcomes = self.store.delete_stream(futures::stream::iter(objects).map(Ok).boxed());
        while let Some(outcome) = outcomes.next().await {
            match outcome.map_err(|error| self.classify(error)) {
                Ok(_) | Err(TeamStoreError::Missing { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

fn invalid(address: &str, reason: impl Display) -> TeamStoreError {
    TeamStoreError::Invalid(format!("{address}: {reason}"))
}
