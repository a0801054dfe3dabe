//! Where a team's store lies, and the requests to it.

use std::path::{Path as FilePath, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use crate::credentials;

/// Nothing is read, written or deleted where this is lacking.
const MARKER: &str = "harmonyrun-store.json";
const FORMAT: u64 = 1;
/// S3 and the services like it list this many keys at a time.
const KEYS_A_PAGE: usize = 1000;

pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Trying again will not help.
    #[error("{0}")]
    Wrong(String),
    #[error("{0}")]
    Missing(String),
    #[error("{0}")]
    Failed(String),
}

#[derive(Clone, Debug)]
pub struct Place {
    /// As the user gave it.
    pub name: String,
    pub store: Arc<dyn ObjectStore>,
    /// Of the root of `store`.
    pub root_url: String,
    prefix: Path,
    /// Opening it made it a store.
    pub is_new: bool,
}

/// Whether `text` names a team's store, and not a folder of runs.
pub fn is_a_store(text: &FilePath) -> bool {
    text.to_str().is_some_and(|text| text.contains("://")) || text.join(MARKER).is_file()
}

impl Place {
    /// `s3://bucket/prefix`, `file:///folder` or a folder's path. This makes no request.
    pub fn named(name: &str, variables: Variables) -> Result<Self, Error> {
        let (name, wrong) = (name.trim(), |why: String| Error::Wrong(format!("{}: {why}", name.trim())));
        let folder = match name.split_once("://").map(|(scheme, rest)| (scheme.to_lowercase(), rest)) {
            Some((scheme, rest)) if scheme == "s3" && !rest.contains(['@', '?']) => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                let store = Arc::new(credentials::bucket(bucket, variables).map_err(wrong)?);
                let prefix = Path::parse(prefix).map_err(|error| wrong(error.to_string()))?;
                return Ok(Self {
                    name: name.to_owned(),
                    store,
                    root_url: format!("s3://{bucket}"),
                    prefix,
                    is_new: false,
                });
            }
            Some((scheme, _)) if scheme == "file" => {
                url::Url::parse(name).ok().and_then(|url| url.to_file_path().ok())
            }
            Some(_) => None,
            None => Some(PathBuf::from(name)),
        };
        // The address is not repeated, as it may hold a password.
        let folder = folder.ok_or_else(|| {
            Error::Wrong(
                "a store is s3://BUCKET/PREFIX or a folder; the service's address goes in AWS_ENDPOINT_URL"
                    .to_owned(),
            )
        })?;
        let folder = std::path::absolute(folder).map_err(|error| wrong(error.to_string()))?;
        // A share that is not mounted must not be replaced by a folder on this disk.
        let around = folder
            .parent()
            .and_then(|around| dunce::canonicalize(around).ok())
            .zip(folder.file_name().and_then(|own| own.to_str()));
        let (around, own) = around.ok_or_else(|| wrong("the folder around it does not exist".to_owned()))?;
        let store = LocalFileSystem::new_with_prefix(around)
            .map_err(|error| wrong(error.to_string()))?
            .with_automatic_cleanup(true);
        let prefix = Path::parse(own).map_err(|error| wrong(error.to_string()))?;
        Ok(Self {
            name: name.to_owned(),
            store: Arc::new(store),
            root_url: "shared://folder".to_owned(),
            prefix,
            is_new: false,
        })
    }

    /// With `may_create`, an empty place becomes a store.
    pub async fn open(name: &str, variables: Variables<'_>, may_create: bool) -> Result<Self, Error> {
        let mut place = Self::named(name, variables)?;
        let marker = match place.get(MARKER).await {
            Err(Error::Missing(_)) => {
                place.is_new = true;
                place.create(may_create).await?
            }
            marker => marker?,
        };
        match serde_json::from_slice::<serde_json::Value>(&marker)
            .ok()
            .and_then(|marker| marker["format"].as_u64())
        {
            Some(..=FORMAT) => Ok(place),
            _ => Err(Error::Wrong(format!("{name} is of a newer format; upgrade harmonyrun to open it"))),
        }
    }

    async fn create(&self, is_allowed: bool) -> Result<Bytes, Error> {
        let is_empty = self
            .store
            .list(Some(&self.prefix))
            .next()
            .await
            .transpose()
            .map_err(|error| self.explain(error))?
            .is_none();
        if is_empty && is_allowed {
            self.put(MARKER, format!("{{\"format\": {FORMAT}}}\n").into()).await?;
        }
        // Another push may have made it meanwhile.
        self.get(MARKER).await.map_err(|error| match error {
            Error::Missing(_) if is_empty => {
                Error::Wrong(format!("nothing has been pushed to {}", self.name))
            }
            Error::Missing(_) => Error::Wrong(format!(
                "{} holds other things than a team's runs; name an empty place",
                self.name
            )),
            error => error,
        })
    }

    /// `name` is of our own making, and needs no escape.
    pub(crate) fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain(name.split('/').map(Into::into)).collect()
    }

    fn explain(&self, error: object_store::Error) -> Error {
        let (told, name) = (error.to_string(), &self.name);
        let code =
            told.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map_or("", |(code, _)| code);
        let is_refused = matches!(
            error,
            object_store::Error::PermissionDenied { .. } | object_store::Error::Unauthenticated { .. }
        ) || matches!(code, "AccessDenied" | "InvalidAccessKeyId" | "SignatureDoesNotMatch");
        let cause =
            std::iter::successors(Some(&error as &dyn std::error::Error), |error| (*error).source()).last();
        match error {
            _ if code == "NoSuchBucket" => {
                Error::Wrong(format!("{name}: there is no such bucket; make it, or correct the name"))
            }
            _ if is_refused => Error::Wrong(format!(
                "{name} refused the credentials ({code}); check the keys, their rights and the region"
            )),
            object_store::Error::NotFound { path, .. } => Error::Missing(format!("{name} has no {path}")),
            _ if !code.is_empty() => Error::Failed(format!("{name} answered {code}")),
            _ => Error::Failed(format!(
                "{name} cannot be reached: {}",
                cause.map_or(told, ToString::to_string)
            )),
        }
    }

    pub(crate) async fn get(&self, name: &str) -> Result<Bytes, Error> {
        async { self.store.get(&self.path(name)).await?.bytes().await }
            .await
            .map_err(|error| self.explain(error))
    }

    pub(crate) async fn put(&self, name: &str, bytes: Bytes) -> Result<(), Error> {
        self.store.put(&self.path(name), bytes.into()).await.map(drop).map_err(|error| self.explain(error))
    }

    /// Each object at any depth under `folder`, by its name in this place.
    pub(crate) async fn list(&self, folder: &str) -> Result<Vec<(String, ObjectMeta)>, Error> {
        let named = |object: ObjectMeta| {
            let parts: Vec<_> = object
                .location
                .parts()
                .skip(self.prefix.parts_count())
                .map(|part| part.as_ref().to_owned())
                .collect();
            (parts.join("/"), object)
        };
        let prefix = self.path(folder);
        let explain = |error| self.explain(error);
        let mut objects: Vec<_> = self.store.list(Some(&prefix)).try_collect().await.map_err(explain)?;
        // Some services end a page without a token for the next one, so a bucket is asked what follows its last key.
        while let Some(last) =
            objects.iter().map(|object| object.location.clone()).max().filter(|_| self.is_a_bucket())
        {
            let page: Vec<_> =
                self.store.list_with_offset(Some(&prefix), &last).try_collect().await.map_err(explain)?;
            let ignores_the_offset = page.iter().any(|object| object.location <= last);
            if ignores_the_offset && page.len() % KEYS_A_PAGE == 0 {
                return Err(Error::Wrong(format!(
                    "{} cannot list more than {} objects in {folder}/, so its listing may be incomplete",
                    self.name,
                    page.len()
                )));
            }
            let count = objects.len();
            objects.extend(page.into_iter().filter(|object| object.location > last));
            if objects.len() == count {
                break;
            }
        }
        Ok(objects.into_iter().map(named).collect())
    }

    fn is_a_bucket(&self) -> bool {
        self.root_url.starts_with("s3://")
    }

    pub(crate) async fn folders_in(&self, folder: &str) -> Result<Vec<String>, Error> {
        let listed = self
            .store
            .list_with_delimiter(Some(&self.path(folder)))
            .await
            .map_err(|error| self.explain(error))?;
        Ok(listed.common_prefixes.iter().filter_map(Path::filename).map(str::to_owned).collect())
    }

    /// One that is gone already counts as deleted.
    pub(crate) async fn delete(&self, objects: Vec<Path>) -> Result<(), Error> {
        let mut deleted = self.store.delete_stream(futures::stream::iter(objects).map(Ok).boxed());
        while let Some(outcome) = deleted.next().await {
            match outcome.map_err(|error| self.explain(error)) {
                Ok(_) | Err(Error::Missing(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
