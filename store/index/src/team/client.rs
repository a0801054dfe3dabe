//! Opens a team store by its address, and sends requests to it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::path::{Path as FilePath, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use runs::RunId;

use super::aws::{self, CredentialError};
use super::connection::BucketSource;
use super::shared_folder::{self, MARKER_FILE};
use super::{StoreError, spawn_blocking};

const STORE_FORMAT: u64 = 2;
/// S3 and compatible services list this many keys in one response.
const KEYS_PER_PAGE: usize = 1000;

/// A function that looks up an environment variable by name.
pub type VariableLookup<'a> = &'a dyn Fn(&str) -> Option<String>;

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
    pub(super) prefix: Path,
    /// The store's own folder, or `None` for a bucket.
    pub(super) folder: Option<PathBuf>,
    pub(super) bucket: Option<Arc<BucketSource>>,
    /// True while the marker file names an older format.
    has_old_format: Arc<AtomicBool>,
}

/// Returns true if `address` names a team store, and false if it may name a folder of runs.
pub fn is_team_store(address: &FilePath) -> bool {
    address.to_str().is_some_and(|text| text.contains("://")) || address.join(MARKER_FILE).is_file()
}

/// Returns true if `address` names a team store, or a path within one.
pub fn is_in_team_store(address: &FilePath) -> bool {
    is_team_store(address) || store_folder_of(address).is_some()
}

/// Returns the longest prefix of `path` that is the folder of a team store.
fn store_folder_of(path: &FilePath) -> Option<&FilePath> {
    path.ancestors().find(|prefix| !prefix.as_os_str().is_empty() && prefix.join(MARKER_FILE).is_file())
}

/// The two kinds of address.
enum StoreAddress<'a> {
    Bucket { bucket: &'a str, prefix: &'a str },
    Folder(PathBuf),
}

impl<'a> StoreAddress<'a> {
    fn parse(address: &'a str) -> Result<Self, StoreError> {
        let Some((scheme, rest)) = address.split_once("://") else { return Ok(Self::Folder(address.into())) };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        match scheme.to_lowercase().as_str() {
            "s3" if !bucket.contains([':', '@', '?']) => Ok(Self::Bucket { bucket, prefix }),
            "file" => {
                let folder = url::Url::parse(address).ok().and_then(|url| url.to_file_path().ok());
                folder.map(Self::Folder).ok_or_else(unsupported_address)
            }
            _ => Err(unsupported_address()),
        }
    }
}

/// This message does not repeat the address, which may hold a password.
fn unsupported_address() -> StoreError {
    StoreError::Invalid(
        "a store is s3://BUCKET/PREFIX or a folder; the service's address goes in AWS_ENDPOINT_URL"
            .to_owned(),
    )
}

impl StoreClient {
    /// Opens the store at `s3://bucket/prefix`, `file:///folder` or a folder's path.
    ///
    /// With `may_create`, an empty location becomes a new store.
    pub async fn open(
        address: &str,
        variables: VariableLookup<'_>,
        may_create: bool,
    ) -> Result<Self, StoreError> {
        let address = address.trim();
        let client = match StoreAddress::parse(address)? {
            StoreAddress::Folder(folder) => Self::for_folder(address, folder)?,
            StoreAddress::Bucket { bucket, prefix } => {
                Self::for_bucket(address, bucket, variables)?.with_prefix(address, prefix)?
            }
        };
        client.read_or_create_marker(may_create).await
    }

    /// Opens the store that `address` is in, and returns it with the rest of the address, which is a path in it.
    ///
    /// The store is the longest prefix of the address that has a marker file. Nothing else is searched.
    pub async fn open_containing(
        address: &str,
        variables: VariableLookup<'_>,
    ) -> Result<(Self, RunId), StoreError> {
        let address = address.trim();
        let (bucket, prefix) = match StoreAddress::parse(address)? {
            StoreAddress::Bucket { bucket, prefix } => (bucket, prefix),
            StoreAddress::Folder(path) => {
                let folder = store_folder_of(&path).unwrap_or(&path);
                let client = Self::for_folder(&folder.to_string_lossy(), folder.to_owned())?;
                let within = RunId::from_path(folder, &path).unwrap_or_default();
                return Ok((client.read_or_create_marker(false).await?, within));
            }
        };
        let connection = Self::for_bucket(address, bucket, variables)?;
        let names: Vec<_> = prefix.split(std::path::is_separator).filter(|name| !name.is_empty()).collect();
        for length in (0..=names.len()).rev() {
            let (store, within) = names.split_at(length);
            let name = [&["s3:/", bucket][..], store].concat().join("/");
            let Ok(client) = connection.with_prefix(&name, &store.join("/")) else { continue };
            match client.store.get(&client.path(MARKER_FILE)).await {
                Ok(response) => {
                    client.check_format(&response.bytes().await.map_err(|error| client.classify(error))?)?;
                    return Ok((client, within.join("/").into()));
                }
                // A bucket may refuse to say that an object is missing, if the keys cover only one prefix.
                Err(object_store::Error::NotFound { .. } | object_store::Error::PermissionDenied { .. }) => {}
                Err(error) => return Err(client.classify(error)),
            }
        }
        // No prefix is a store. Opening the whole address produces the error that explains why.
        Ok((connection.with_prefix(address, prefix)?.read_or_create_marker(false).await?, RunId::default()))
    }

    async fn read_or_create_marker(mut self, may_create: bool) -> Result<Self, StoreError> {
        let marker = match self.get_object(MARKER_FILE).await {
            Err(StoreError::Missing { .. }) => {
                self.is_new = true;
                self.create_marker(may_create).await?
            }
            marker => marker?,
        };
        self.check_format(&marker)?;
        Ok(self)
    }

    fn check_format(&self, marker: &[u8]) -> Result<(), StoreError> {
        let marker = serde_json::from_slice::<serde_json::Value>(marker).unwrap_or_default();
        match marker["format"].as_u64() {
            Some(format @ ..=STORE_FORMAT) => {
                self.has_old_format.store(format < STORE_FORMAT, Ordering::Relaxed);
                Ok(())
            }
            _ => Err(StoreError::Invalid(format!(
                "{} has a newer format; upgrade harmonyrun to open it",
                self.name
            ))),
        }
    }

    /// Marks the store as having the current format, so that an older release refuses it instead of misreading it.
    ///
    /// Nothing else changes, because the records of both formats are read side by side.
    pub(super) async fn upgrade_format(&self) -> Result<(), StoreError> {
        if self.has_old_format.load(Ordering::Relaxed) {
            self.put(MARKER_FILE, marker_contents()).await?;
            self.has_old_format.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Returns a client for the top of `bucket`, without sending a request.
    pub(super) fn for_bucket(
        address: &str,
        bucket: &str,
        variables: VariableLookup,
    ) -> Result<Self, StoreError> {
        // What follows a `?` may be a secret, so messages leave it out.
        let address = address.split('?').next().unwrap_or_default();
        let used = RefCell::new(BTreeMap::new());
        let look_up = |name: &str| {
            variables(name).inspect(|value| _ = used.borrow_mut().insert(name.into(), value.clone()))
        };
        let client = Arc::new(aws::connect(bucket, &look_up).map_err(|error| invalid(address, error))?);
        Ok(Self {
            name: address.to_owned(),
            store: client.clone(),
            bucket: Some(Arc::new(BucketSource {
                bucket: bucket.to_owned(),
                variables: used.take(),
                client,
            })),
            has_old_format: Arc::default(),
            root_url: format!("s3://{bucket}"),
            is_new: false,
            prefix: Path::default(),
            folder: None,
        })
    }

    /// Returns a client for the store at `prefix` in the same bucket.
    pub(super) fn with_prefix(&self, address: &str, prefix: &str) -> Result<Self, StoreError> {
        if prefix.contains(['@', '?']) {
            return Err(unsupported_address());
        }
        let prefix = Path::parse(prefix).map_err(|error| invalid(address, error))?;
        Ok(Self { name: address.to_owned(), prefix, ..self.clone() })
    }

    pub(super) fn for_folder(address: &str, folder: PathBuf) -> Result<Self, StoreError> {
        let folder = std::path::absolute(folder).map_err(|error| invalid(address, error))?;
        // The parent must exist, so that a share which is not mounted is not replaced by a folder on this disk.
        let parent = folder.parent().and_then(|parent| dunce::canonicalize(parent).ok());
        let Some((parent, folder_name)) = parent.zip(folder.file_name().and_then(|name| name.to_str()))
        else {
            return Err(invalid(address, "its parent folder does not exist"));
        };
        let store = LocalFileSystem::new_with_prefix(&parent).map_err(|error| invalid(address, error))?;
        Ok(Self {
            name: address.to_owned(),
            store: Arc::new(store.with_automatic_cleanup(true)),
            root_url: "shared://folder".to_owned(),
            is_new: false,
            prefix: Path::parse(folder_name).map_err(|error| invalid(address, error))?,
            folder: Some(parent.join(folder_name)),
            bucket: None,
            has_old_format: Arc::default(),
        })
    }

    /// Writes the marker file if that is allowed and the location is empty, and returns the marker's contents.
    async fn create_marker(&self, is_allowed: bool) -> Result<Bytes, StoreError> {
        let first_object = self.store.list(Some(&self.prefix)).try_next().await;
        let is_empty = first_object.map_err(|error| self.classify(error))?.is_none();
        if is_empty && is_allowed {
            self.put_object(MARKER_FILE, marker_contents()).await?;
        }
        // Another push may have created the store in the meantime.
        match self.get_object(MARKER_FILE).await {
            Err(StoreError::Missing { .. }) if is_empty => {
                Err(StoreError::Invalid(format!("nothing has been pushed to {}", self.name)))
            }
            Err(StoreError::Missing { .. }) => Err(StoreError::Invalid(format!(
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
    pub(super) fn classify(&self, error: object_store::Error) -> StoreError {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};

        let store = self.name.clone();
        let causes =
            || std::iter::successors(Some(&error as &dyn std::error::Error), |error| (*error).source());
        match causes().find_map(|cause| cause.downcast_ref::<CredentialError>()) {
            Some(cause @ CredentialError::StsUnavailable { .. }) => {
                return StoreError::Unreachable { store, cause: cause.to_string() };
            }
            Some(cause) => return invalid(&store, cause),
            None => {}
        }
        let is_denied = |cause: &io::Error| cause.kind() == io::ErrorKind::PermissionDenied;
        if self.folder.is_some()
            && causes().filter_map(|cause| cause.downcast_ref::<io::Error>()).any(is_denied)
        {
            return self.permission_denied();
        }
        // The library gives the service's XML response only as a part of its message.
        let message = error.to_string();
        let code = aws::xml_text(&message, "Code").unwrap_or("");
        let is_refused = matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
            || matches!(code, "AccessDenied" | "InvalidAccessKeyId" | "SignatureDoesNotMatch");
        if code == "NoSuchBucket" {
            invalid(&store, "there is no such bucket; make it, or correct the name")
        } else if is_refused {
            StoreError::Invalid(format!(
                "{store} refused the credentials ({code}); check the keys, their rights and the region"
            ))
        } else if let NotFound { path, .. } = &error {
            StoreError::Missing { store, object: path.clone() }
        } else if !code.is_empty() {
            StoreError::BadResponse(format!("{store} answered {code}"))
        } else {
            StoreError::Unreachable { store, cause: causes().last().unwrap_or(&error).to_string() }
        }
    }

    fn permission_denied(&self) -> StoreError {
        invalid(
            &self.name,
            "this account lacks permission; give everyone who uses the store permission to read and write \
            its folder and every folder in it",
        )
    }

    /// Runs `work` on the store's folder. For a bucket, this does nothing.
    async fn in_folder(
        &self,
        work: impl FnOnce(&FilePath) -> io::Result<()> + Send + 'static,
    ) -> Result<(), StoreError> {
        let Some(folder) = self.folder.clone() else { return Ok(()) };
        spawn_blocking(move || work(&folder)).await.map_err(|error| {
            let cause = match error.kind() {
                io::ErrorKind::PermissionDenied => return self.permission_denied(),
                io::ErrorKind::NotFound => "its folder has been moved, or is no longer mounted".to_owned(),
                _ => error.to_string(),
            };
            StoreError::Unreachable { store: self.name.clone(), cause }
        })
    }

    /// Fails if the store's folder is gone. Until this succeeds, a missing object or a short listing means nothing.
    async fn check_reachable(&self) -> Result<(), StoreError> {
        self.in_folder(shared_folder::check_marker).await
    }

    pub(super) async fn get(&self, name: &str) -> Result<Bytes, StoreError> {
        let outcome = self.get_object(name).await;
        if matches!(outcome, Err(StoreError::Missing { .. })) {
            self.check_reachable().await?;
        }
        outcome
    }

    async fn get_object(&self, name: &str) -> Result<Bytes, StoreError> {
        let response = self.store.get(&self.path(name)).await.map_err(|error| self.classify(error))?;
        response.bytes().await.map_err(|error| self.classify(error))
    }

    pub(super) async fn put(&self, name: &str, bytes: Bytes) -> Result<(), StoreError> {
        let file = name.to_owned();
        self.in_folder(move |root| shared_folder::create_parents(root, &root.join(file))).await?;
        self.put_object(name, bytes).await
    }

    async fn put_object(&self, name: &str, bytes: Bytes) -> Result<(), StoreError> {
        self.store.put(&self.path(name), bytes.into()).await.map_err(|error| self.classify(error))?;
        let file = name.to_owned();
        self.in_folder(move |root| {
            shared_folder::share_file(root, &root.join(file));
            // If the folder went away during the write, the object is not in the store.
            shared_folder::check_marker(root)
        })
        .await
    }

    /// Lists the objects at any depth under `folder`, each with its name within the store.
    pub(super) async fn list(&self, folder: &str) -> Result<Vec<(String, ObjectMeta)>, StoreError> {
        let listing = self.store.list(Some(&self.path(folder))).try_collect().await;
        self.check_reachable().await?;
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
    ) -> Result<(), StoreError> {
        let prefix = self.path(folder);
        while let Some(last) = objects.iter().map(|object| &object.location).max().cloned() {
            let page = self.store.list_with_offset(Some(&prefix), &last).try_collect().await;
            let mut page: Vec<ObjectMeta> = page.map_err(|error| self.classify(error))?;
            let ignores_offset = page.iter().any(|object| object.location <= last);
            if ignores_offset && page.len().is_multiple_of(KEYS_PER_PAGE) {
                return Err(StoreError::Invalid(format!(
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
    pub(super) async fn list_folders(&self, folder: &str) -> Result<Vec<String>, StoreError> {
        let listing = self.store.list_with_delimiter(Some(&self.path(folder))).await;
        self.check_reachable().await?;
        let folders = listing.map_err(|error| self.classify(error))?.common_prefixes;
        Ok(folders.iter().filter_map(Path::filename).map(str::to_owned).collect())
    }

    /// Deletes the objects. An object that is already gone is not an error.
    pub(super) async fn delete(&self, objects: Vec<Path>) -> Result<(), StoreError> {
        let mut outcomes = self.store.delete_stream(futures::stream::iter(objects).map(Ok).boxed());
        while let Some(outcome) = outcomes.next().await {
            match outcome.map_err(|error| self.classify(error)) {
                Ok(_) | Err(StoreError::Missing { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        self.check_reachable().await
    }
}

fn marker_contents() -> Bytes {
    format!("{{\"format\": {STORE_FORMAT}}}\n").into()
}

fn invalid(address: &str, reason: impl Display) -> StoreError {
    StoreError::Invalid(format!("{address}: {reason}"))
}
