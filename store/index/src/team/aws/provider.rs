//! Caches AWS credentials, and renews temporary ones before they expire.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{TimeDelta, Utc};
use events::Timestamp;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use super::process::CredentialProcess;
use super::sts::AssumeRole;

/// Credentials are renewed this long before they expire, or halfway through their life if that is later.
const RENEWAL_MARGIN: TimeDelta = TimeDelta::minutes(5);
/// After a failed renewal, credentials that are still valid are used this long before the next attempt.
const RENEWAL_RETRY_DELAY: TimeDelta = TimeDelta::seconds(30);

/// The reason why credentials could not be obtained. No message includes a secret.
#[derive(Debug, thiserror::Error)]
pub(in crate::team) enum CredentialError {
    #[error("the AWS profile's `credential_process` ({program}) {problem}")]
    Process { program: String, problem: String },
    #[error(
        "STS refused to assume the role {role_arn} ({code}); check the source profile's keys and the role's trust policy"
    )]
    RoleRefused { role_arn: String, code: String },
    #[error("STS at {host} gave no credentials: {cause}")]
    StsUnavailable { host: String, cause: String },
}

/// Says where credentials come from.
#[derive(Debug)]
pub(super) enum CredentialSource {
    Static(Arc<AwsCredential>),
    Process(CredentialProcess),
    Role(Box<AssumeRole>),
}

/// Credentials as a program or STS issued them.
pub(super) struct IssuedCredentials {
    keys: Arc<AwsCredential>,
    /// The time when the keys stop working, or `None` if they never do.
    expires_at: Option<Timestamp>,
}

impl IssuedCredentials {
    /// Returns `None` if a value is empty or cannot go in an HTTP header, which would make signing panic.
    pub fn new(keys: AwsCredential, expires_at: Option<Timestamp>) -> Option<Self> {
        let is_valid = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        if !is_valid(&keys.key_id)
            || keys.secret_key.is_empty()
            || !keys.token.as_deref().is_none_or(is_valid)
        {
            return None;
        }
        Some(Self { keys: Arc::new(keys), expires_at })
    }
}

#[derive(Debug)]
struct CachedCredentials {
    keys: Arc<AwsCredential>,
    renew_at: Timestamp,
    expires_at: Timestamp,
}

/// Gives `object_store` the credentials for each request.
#[derive(Debug)]
pub(super) struct CachingProvider {
    source: CredentialSource,
    /// The lock is held during a renewal, so that concurrent requests share one.
    cache: Mutex<Option<CachedCredentials>>,
}

impl CachingProvider {
    pub fn new(source: CredentialSource) -> Self {
        Self { source, cache: Mutex::default() }
    }

    /// Returns credentials that are valid at `now`, renewing them if they expire soon.
    pub async fn credentials_at(&self, now: Timestamp) -> Result<Arc<AwsCredential>, CredentialError> {
        let mut cache = self.cache.lock().await;
        if let Some(cached) = cache.as_ref().filter(|cached| now < cached.renew_at) {
            return Ok(cached.keys.clone());
        }
        let issued = match &self.source {
            CredentialSource::Static(keys) => return Ok(keys.clone()),
            CredentialSource::Process(process) => process.run().await,
            CredentialSource::Role(role) => role.request(now).await,
        };
        match issued {
            Ok(IssuedCredentials { keys, expires_at }) => {
                let expires_at = expires_at.unwrap_or(Timestamp::MAX_UTC);
                let renew_at = expires_at - RENEWAL_MARGIN.min((expires_at - now) / 2);
                *cache = Some(CachedCredentials { keys: keys.clone(), renew_at, expires_at });
                Ok(keys)
            }
            Err(error) => {
                let Some(cached) = cache.as_mut().filter(|cached| now < cached.expires_at) else {
                    return Err(error);
                };
                tracing::warn!("the AWS credentials expire soon, and could not be renewed: {error}");
                cached.renew_at = cached.expires_at.min(now + RENEWAL_RETRY_DELAY);
                Ok(cached.keys.clone())
            }
        }
    }
}

#[async_trait]
impl CredentialProvider for CachingProvider {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let credentials = self.credentials_at(Utc::now()).await;
        credentials.map_err(|error| object_store::Error::Generic { store: "S3", source: Box::new(error) })
    }
}
