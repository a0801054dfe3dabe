//! Assumes a profile's role through the `AssumeRole` action of AWS's Security Token Service (STS).

use std::time::Duration;

use events::Timestamp;
use futures::FutureExt;
use futures::future::BoxFuture;
use object_store::HeaderValue;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpClient, HttpConnector, HttpRequest, ReqwestConnector};
use url::Url;

use super::provider::{CachingProvider, CredentialError, IssuedCredentials};
use super::{AwsSettings, SettingsError, amazon_endpoint, parse_endpoint, xml_text};

const API_VERSION: &str = "2011-06-15";
const DEFAULT_REGION: &str = "us-east-1";
/// A request is sent again after each of these delays, while STS is unavailable.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

#[derive(Debug)]
pub(super) struct StsClient {
    http: HttpClient,
    pub endpoint: Url,
    region: String,
}

impl StsClient {
    pub fn new(settings: &AwsSettings) -> Result<Self, SettingsError> {
        let region = settings.region().unwrap_or_else(|| DEFAULT_REGION.to_owned());
        let endpoint =
            settings.endpoint("AWS_ENDPOINT_URL_STS").unwrap_or_else(|| amazon_endpoint("sts", &region));
        let endpoint = parse_endpoint(&endpoint)?;
        let http = ReqwestConnector::default().connect(&settings.client_options(Some(endpoint.as_str()))?)?;
        Ok(Self { http, endpoint, region })
    }

    /// Posts a signed form, and returns the response's status code and body.
    async fn post(&self, form: &str, keys: &AwsCredential) -> Result<(u16, String), CredentialError> {
        let mut request = HttpRequest::new(form.to_owned().into());
        *request.method_mut() = "POST".parse().expect("POST is a method");
        *request.uri_mut() = self.endpoint.as_str().parse().map_err(|error| self.unreachable(&error))?;
        let content_type = HeaderValue::from_static("application/x-www-form-urlencoded; charset=utf-8");
        request.headers_mut().insert("content-type", content_type);
        AwsAuthorizer::new(keys, "sts", &self.region).authorize(&mut request, None);

        let response = self.http.execute(request).await.map_err(|error| self.unreachable(&error))?;
        let status = response.status().as_u16();
        let body = response.into_body().bytes().await.map_err(|error| self.unreachable(&error))?;
        Ok((status, String::from_utf8_lossy(&body).into_owned()))
    }

    fn unreachable(&self, error: &dyn std::error::Error) -> CredentialError {
        self.unavailable(events::root_cause(error))
    }

    fn unavailable(&self, cause: String) -> CredentialError {
        CredentialError::StsUnavailable { host: self.endpoint.host_str().unwrap_or("").to_owned(), cause }
    }
}

/// A role, and the credentials that are allowed to assume it. The optional fields are the profile's settings.
#[derive(Debug)]
pub(super) struct AssumeRole {
    pub sts: StsClient,
    pub source: CachingProvider,
    pub role_arn: String,
    pub session_name: Option<String>,
    pub external_id: Option<String>,
    pub duration_seconds: Option<String>,
}

impl AssumeRole {
    /// Asks STS for new credentials. The future is boxed, because the source may itself be a role.
    pub fn request(&self, now: Timestamp) -> BoxFuture<'_, Result<IssuedCredentials, CredentialError>> {
        async move {
            let keys = self.source.credentials_at(now).await?;
            let form = self.form(now);
            for delay in RETRY_DELAYS {
                match self.request_once(&form, &keys).await {
                    Err(CredentialError::StsUnavailable { .. }) => tokio::time::sleep(delay).await,
                    outcome => return outcome,
                }
            }
            self.request_once(&form, &keys).await
        }
        .boxed()
    }

    fn form(&self, now: Timestamp) -> String {
        let session_name =
            self.session_name.clone().unwrap_or_else(|| format!("harmonyrun-{}", now.timestamp()));
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.append_pair("Action", "AssumeRole")
            .append_pair("Version", API_VERSION)
            .append_pair("RoleArn", &self.role_arn)
            .append_pair("RoleSessionName", &session_name);
        if let Some(id) = &self.external_id {
            form.append_pair("ExternalId", id);
        }
        if let Some(seconds) = &self.duration_seconds {
            form.append_pair("DurationSeconds", seconds);
        }
        form.finish()
    }

    async fn request_once(
        &self,
        form: &str,
        keys: &AwsCredential,
    ) -> Result<IssuedCredentials, CredentialError> {
        let (status, body) = self.sts.post(form, keys).await?;
        if status == 200 {
            return parse_response(&body)
                .ok_or_else(|| self.sts.unavailable("its answer could not be understood".to_owned()));
        }
        let code = xml_text(&body, "Code").map_or_else(|| format!("HTTP {status}"), str::to_owned);
        if status >= 500 || status == 429 || code == "Throttling" {
            Err(self.sts.unavailable(format!("it answered {code}")))
        } else {
            Err(CredentialError::RoleRefused { role_arn: self.role_arn.clone(), code })
        }
    }
}

fn parse_response(xml: &str) -> Option<IssuedCredentials> {
    let keys = AwsCredential {
        key_id: xml_text(xml, "AccessKeyId")?.to_owned(),
        secret_key: xml_text(xml, "SecretAccessKey")?.to_owned(),
        token: Some(xml_text(xml, "SessionToken")?.to_owned()),
    };
    IssuedCredentials::new(keys, Some(xml_text(xml, "Expiration")?.parse().ok()?))
}
