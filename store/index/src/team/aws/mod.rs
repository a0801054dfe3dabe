//! Connects to an S3 bucket, using the variables and profile files that AWS's own tools read.

mod process;
mod profile;
mod provider;
mod sts;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::{BackoffConfig, Certificate, ClientOptions, RetryConfig};
use profile::{AwsProfile, ProfileFiles};
pub(super) use provider::CredentialError;
use provider::{CachingProvider, CredentialSource};
use sts::StsClient;
use url::Url;

use super::VariableLookup;

/// Alibaba's and Huawei's services accept a bucket's name only as a part of the host name.
const VIRTUAL_HOST_DOMAINS: [&str; 2] = [".aliyuncs.com", ".myhuaweicloud.com"];
/// Each of these variables gives this computer a role, whose credentials `object_store` fetches itself.
const HOST_ROLE_VARIABLES: [&str; 3] = [
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
];
/// These variables are passed to `object_store` unchanged, as are `HOST_ROLE_VARIABLES`.
const FORWARDED_VARIABLES: [&str; 5] = [
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_SERVER_SIDE_ENCRYPTION",
    "AWS_SSE_KMS_KEY_ID",
];
/// Uploading a recording takes minutes on a slow connection.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);

/// The reason why the AWS settings cannot be used.
#[derive(Debug, thiserror::Error)]
pub(super) enum SettingsError {
    #[error("there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")]
    NoCredentials,
    #[error(
        "the AWS profile gets its credentials through `{0}`, which harmonyrun does not follow; \
         set the variables that `aws configure export-credentials --format env` prints"
    )]
    Unsupported(&'static str),
    #[error("the AWS profile `{profile}` {problem}")]
    Profile { profile: String, problem: &'static str },
    #[error("{path}: {reason}")]
    File { path: String, reason: String },
    #[error("the CA bundle {path} cannot be used: {reason}")]
    CaBundle { path: String, reason: String },
    #[error("the endpoint's address does not begin with https:// or http://")]
    EndpointScheme,
    #[error("the AWS region must consist of letters, digits, `-` and `_`, such as eu-west-1")]
    Region,
    #[error(transparent)]
    Url(#[from] url::ParseError),
    #[error(transparent)]
    Client(#[from] object_store::Error),
}

/// Looks up each setting in the variables first, and then in the selected profile.
struct AwsSettings<'a> {
    variables: VariableLookup<'a>,
    files: ProfileFiles,
    profile: AwsProfile,
}

impl<'a> AwsSettings<'a> {
    fn load(variables: VariableLookup<'a>) -> Result<Self, SettingsError> {
        let files = ProfileFiles::read(variables)?;
        let profile = files.profile(variables("AWS_PROFILE").as_deref().unwrap_or("default"));
        let settings = Self { variables, files, profile };
        if settings.region().is_some_and(|region| !is_valid_region(&region)) {
            return Err(SettingsError::Region);
        }
        Ok(settings)
    }

    fn variable(&self, name: &str) -> Option<String> {
        (self.variables)(name)
    }

    fn get(&self, variable_names: &[&str], profile_key: &str) -> Option<String> {
        variable_names.iter().find_map(|name| self.variable(name)).or_else(|| self.profile.get(profile_key))
    }

    fn region(&self) -> Option<String> {
        self.get(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region")
    }

    /// Returns the configured endpoint of one service, whose own variable is `service_variable`.
    fn endpoint(&self, service_variable: &str) -> Option<String> {
        self.get(&[service_variable, "AWS_ENDPOINT_URL", "AWS_ENDPOINT"], "endpoint_url")
    }

    /// Returns the HTTP options for `endpoint`. Plain HTTP is allowed only if the endpoint asks for it.
    fn client_options(&self, endpoint: Option<&str>) -> Result<ClientOptions, SettingsError> {
        let is_plain_http = endpoint.is_some_and(|url| url.starts_with("http:"));
        let mut options = ClientOptions::new().with_allow_http(is_plain_http);
        if let Some(path) = self.get(&["AWS_CA_BUNDLE"], "ca_bundle") {
            let unusable = |reason| SettingsError::CaBundle { path: path.clone(), reason };
            let pem = std::fs::read(&path).map_err(|error| unusable(error.to_string()))?;
            for certificate in
                Certificate::from_pem_bundle(&pem).map_err(|error| unusable(error.to_string()))?
            {
                options = options.with_root_certificate(certificate);
            }
        }
        Ok(options)
    }

    /// Returns `None` if the bucket is at Amazon's default address.
    fn bucket_endpoint(&self, bucket: &str) -> Result<Option<BucketEndpoint>, SettingsError> {
        // This variable is for a bucket that has a domain of its own.
        if let Some(url) = self.variable("AWS_BUCKET_URL") {
            return Ok(Some(BucketEndpoint { url: url_text(&parse_endpoint(&url)?), names_bucket: true }));
        }
        // `object_store` would look for Amazon's regions in China under `amazonaws.com`.
        let in_china =
            self.region().filter(|region| is_in_china(region)).map(|region| amazon_endpoint("s3", &region));
        let Some(endpoint) = self.endpoint("AWS_ENDPOINT_URL_S3").or(in_china) else { return Ok(None) };
        let virtual_hosted =
            self.variable("AWS_VIRTUAL_HOSTED_STYLE_REQUEST").map(|flag| flag.eq_ignore_ascii_case("true"));
        BucketEndpoint::new(bucket, &endpoint, virtual_hosted).map(Some)
    }

    /// Chooses the first of these: the variables' keys, the profile that `AWS_PROFILE` names, a web identity, the
    /// default profile, and the role of a container or an EC2 instance.
    ///
    /// Returns `None` for a web identity or this computer's role, whose credentials `object_store` fetches.
    fn credential_source(&self) -> Result<Option<CredentialSource>, SettingsError> {
        let is_set = |name: &str| self.variable(name).is_some();
        if let Some(key_id) = self.variable("AWS_ACCESS_KEY_ID") {
            let keys = static_keys(
                Some(key_id),
                self.variable("AWS_SECRET_ACCESS_KEY"),
                self.variable("AWS_SESSION_TOKEN"),
            );
            return keys.map(Some).ok_or(SettingsError::NoCredentials);
        }
        if is_set("AWS_WEB_IDENTITY_TOKEN_FILE") && !is_set("AWS_PROFILE") {
            return Ok(None);
        }
        if let Some(source) = self.files.credential_source(&self.profile, &|| StsClient::new(self))? {
            return Ok(Some(source));
        }
        let has_host_role = HOST_ROLE_VARIABLES.into_iter().any(is_set)
            || self
                .variable("AWS_EC2_METADATA_DISABLED")
                .is_some_and(|flag| flag.eq_ignore_ascii_case("false"));
        if has_host_role { Ok(None) } else { Err(SettingsError::NoCredentials) }
    }
}

/// Builds the client of `bucket`. This sends no request and starts no program.
pub(super) fn connect(bucket: &str, variables: VariableLookup) -> Result<AmazonS3, SettingsError> {
    let settings = AwsSettings::load(variables)?;
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: 6, ..RetryConfig::default() };
    let endpoint = settings.bucket_endpoint(bucket)?;
    let options = settings.client_options(endpoint.as_ref().map(|endpoint| endpoint.url.as_str()))?;
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_retry(retry)
        .with_client_options(options.with_timeout(REQUEST_TIMEOUT));
    if let Some(region) = settings.region() {
        builder = builder.with_region(region);
    }
    if let Some(BucketEndpoint { url, names_bucket }) = endpoint {
        builder = builder.with_endpoint(url).with_virtual_hosted_style_request(names_bucket);
    }
    for name in HOST_ROLE_VARIABLES.into_iter().chain(FORWARDED_VARIABLES) {
        if let Some(value) = variables(name) {
            builder = builder.with_config(name.to_lowercase().parse()?, value);
        }
    }
    // `object_store` ignores a key unless the kind of encryption is set too.
    if let (Some(key), None) = (variables("AWS_SSE_KMS_KEY_ID"), variables("AWS_SERVER_SIDE_ENCRYPTION")) {
        builder = builder.with_sse_kms_encryption(key);
    }
    if let Some(source) = settings.credential_source()? {
        builder = builder.with_credentials(Arc::new(CachingProvider::new(source)));
    }
    Ok(builder.build()?)
}

/// Returns `None` unless both the key's id and its secret are given.
fn static_keys(
    key_id: Option<String>,
    secret_key: Option<String>,
    token: Option<String>,
) -> Option<CredentialSource> {
    let trim = |text: String| text.trim().to_owned();
    let keys = AwsCredential { key_id: trim(key_id?), secret_key: trim(secret_key?), token: token.map(trim) };
    Some(CredentialSource::Static(Arc::new(keys)))
}

#[derive(Debug, PartialEq)]
struct BucketEndpoint {
    url: String,
    /// True if the host name identifies the bucket, and false if the bucket's name goes in the path.
    names_bucket: bool,
}

impl BucketEndpoint {
    /// If `virtual_hosted` is `None`, the service's domain decides where the bucket's name goes.
    fn new(bucket: &str, endpoint: &str, virtual_hosted: Option<bool>) -> Result<Self, SettingsError> {
        let mut url = parse_endpoint(endpoint)?;
        let host = url.host_str().unwrap_or("").to_owned();
        let names_bucket =
            virtual_hosted.unwrap_or(VIRTUAL_HOST_DOMAINS.iter().any(|domain| host.ends_with(domain)));
        if names_bucket && !host.starts_with(&format!("{bucket}.")) {
            url.set_host(Some(&format!("{bucket}.{host}")))?;
        }
        Ok(Self { url: url_text(&url), names_bucket })
    }
}

fn parse_endpoint(endpoint: &str) -> Result<Url, SettingsError> {
    let url = Url::parse(endpoint.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or(SettingsError::EndpointScheme)
}

fn url_text(url: &Url) -> String {
    url.as_str().trim_end_matches('/').to_owned()
}

/// A region becomes a part of a host name, where a character such as `@` or `/` would select another host.
fn is_valid_region(region: &str) -> bool {
    !region.is_empty()
        && region.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

fn is_in_china(region: &str) -> bool {
    region.starts_with("cn-")
}

fn amazon_endpoint(service: &str, region: &str) -> String {
    let domain = if is_in_china(region) { "amazonaws.com.cn" } else { "amazonaws.com" };
    format!("https://{service}.{region}.{domain}")
}

/// Returns the text of the first `<tag>` in a service's XML response. Entities are not decoded.
pub(super) fn xml_text<'a>(xml: &'a str, tag: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{tag}>"))?;
    let (text, _) = rest.split_once('<')?;
    Some(text.trim())
}
