//! Reads the standard `OTEL_*` variables.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Identity, Url};
use sha2::{Digest, Sha256};

/// Five model calls, each with three attributes of this size, still fit in one gRPC message.
const DEFAULT_MAX_ATTRIBUTE_BYTES: u32 = 256 << 10;
const DEFAULT_METRIC_INTERVAL_MS: u32 = 15_000;
const DEFAULT_TIMEOUT_MS: u32 = 10_000;

/// One of the kinds of telemetry that OTLP carries. Each has its own endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// Each run is a trace, with spans for its steps and calls.
    Traces,
    /// Notices, errors and verdicts are log records.
    Logs,
    /// Tokens, costs, durations and verdicts are added up as metrics.
    Metrics,
}

impl Signal {
    const ALL: [Self; 3] = [Self::Traces, Self::Logs, Self::Metrics];

    /// Returns the name that URLs and variables use for the signal.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Traces => "traces",
            Self::Logs => "logs",
            Self::Metrics => "metrics",
        }
    }

    /// Returns the noun for one item of the signal, such as "span".
    pub fn item_name(self) -> &'static str {
        match self {
            Self::Traces => "span",
            Self::Logs => "log record",
            Self::Metrics => "metric point",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Protobuf,
    Json,
    Grpc,
}

/// A variable cannot be used. The message never quotes a value that may hold a credential.
#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    /// The value, or the content of the file that it names, has the wrong form.
    #[error("{variable} {problem}")]
    Invalid {
        /// The name of the variable.
        variable: String,
        /// The rest of a sentence that begins with the name.
        problem: String,
    },
    /// The variable names a file that cannot be read.
    #[error("{variable} names {path}, which cannot be read: {error}")]
    UnreadableFile {
        /// The name of the variable.
        variable: String,
        /// The value of the variable.
        path: String,
        /// The reason why reading failed.
        error: std::io::Error,
    },
}

fn invalid(variable: &str, problem: impl Into<String>) -> SettingsError {
    SettingsError::Invalid { variable: variable.to_owned(), problem: problem.into() }
}

/// Controls what spans and log records contain.
#[derive(Clone)]
pub(crate) struct ContentOptions {
    /// If true, prompts, replies, tool arguments and screen text are sent.
    pub captures_content: bool,
    pub viewer_url: String,
    pub max_attribute_bytes: usize,
}

/// The endpoint of one signal, and how to connect to it.
pub(crate) struct Destination {
    pub signal: Signal,
    pub url: Url,
    pub protocol: Protocol,
    pub headers: HeaderMap,
    pub is_gzipped: bool,
    pub timeout: Duration,
    /// If there are any, only these authorities are trusted.
    pub root_certificates: Vec<Certificate>,
    pub identity: Option<Identity>,
}

/// Where each signal is sent, and what it contains.
pub struct OtlpSettings {
    pub(crate) destinations: Vec<Destination>,
    pub(crate) resource: BTreeMap<String, String>,
    pub(crate) content_options: ContentOptions,
    pub(crate) metric_interval: Duration,
}

/// Returns the value of the variable with the given name.
type VariableLookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A variable that has a value.
struct Variable {
    name: String,
    value: String,
}

impl Variable {
    /// Returns `None` if the variable is unset or empty.
    fn get(lookup: VariableLookup, name: &str) -> Option<Self> {
        let value = lookup(name)?.trim().to_owned();
        if value.is_empty() { None } else { Some(Self { name: name.to_owned(), value }) }
    }

    /// Parses `key=value,key=value`, in which the values are percent-encoded.
    fn parse_pairs(&self) -> Result<Vec<(String, String)>, SettingsError> {
        let mut pairs = Vec::new();
        for item in self.value.split(',').filter(|item| !item.trim().is_empty()) {
            let Some((key, value)) = item.split_once('=') else {
                return Err(invalid(&self.name, "must be name=value pairs, with commas between them"));
            };
            let value = percent_decode_str(value.trim()).decode_utf8_lossy();
            pairs.push((key.trim().to_owned(), value.into_owned()));
        }
        Ok(pairs)
    }

    fn read_file(self) -> Result<Vec<u8>, SettingsError> {
        let Self { name: variable, value: path } = self;
        std::fs::read(&path).map_err(|error| SettingsError::UnreadableFile { variable, path, error })
    }
}

/// Returns the choice that the variable names, in any letter case. The first choice is the default.
fn parse_choice<T: Copy>(variable: Option<Variable>, choices: &[(&str, T)]) -> Result<T, SettingsError> {
    let Some(Variable { name, value }) = variable else { return Ok(choices[0].1) };
    if let Some((_, choice)) = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&value)) {
        return Ok(*choice);
    }
    let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
    Err(invalid(&name, format!("is `{value}`, and must be one of {}", words.join(", "))))
}

fn parse_positive(variable: Option<Variable>, default: u32) -> Result<u32, SettingsError> {
    let Some(Variable { name, value }) = variable else { return Ok(default) };
    match value.parse() {
        Ok(number) if number > 0 => Ok(number),
        _ => Err(invalid(&name, format!("is `{value}`, and must be a whole number above 0"))),
    }
}

fn parse_millis(variable: Option<Variable>, default: u32) -> Result<Duration, SettingsError> {
    Ok(Duration::from_millis(parse_positive(variable, default)?.into()))
}

fn is_credential(header_name: &str) -> bool {
    ["auth", "key", "token", "secret"].iter().any(|word| header_name.to_lowercase().contains(word))
}

/// Returns the credentials in all `OTEL_EXPORTER_OTLP_*HEADERS` variables, so that they can be redacted.
pub fn header_secrets(lookup: VariableLookup) -> Vec<String> {
    let mut secrets = Vec::new();
    for signal in ["", "TRACES_", "LOGS_", "METRICS_"] {
        let Some(variable) = Variable::get(lookup, &format!("OTEL_EXPORTER_OTLP_{signal}HEADERS")) else {
            continue;
        };
        for (name, value) in variable.parse_pairs().unwrap_or_default() {
            if is_credential(&name) {
                // A scheme before the credential, such as `Bearer`, is not secret.
                let credential = value.rsplit(' ').next().unwrap_or(&value);
                secrets.push(credential.to_owned());
            }
        }
    }
    secrets
}

impl OtlpSettings {
    /// Reads the variables through `lookup`. Spans and logs will link to the viewer at `viewer_url`.
    ///
    /// Returns `None` if no signal has an endpoint, or if all are turned off. An empty value counts as unset.
    pub fn read(lookup: VariableLookup, viewer_url: String) -> Result<Option<Self>, SettingsError> {
        let get = |name| Variable::get(lookup, name);
        if get("OTEL_SDK_DISABLED").is_some_and(|variable| variable.value.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let mut destinations = Vec::new();
        for signal in Signal::ALL {
            destinations.extend(SignalVariables { signal, lookup }.read_destination()?);
        }
        if destinations.is_empty() {
            return Ok(None);
        }
        let resource = read_resource(lookup)?;
        let content_modes = [
            ("NO_CONTENT", false),
            ("SPAN_ONLY", true),
            ("SPAN_AND_EVENT", true),
            ("EVENT_ONLY", false),
            ("true", true),
            ("false", false),
        ];
        let captures_content =
            parse_choice(get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"), &content_modes)?;
        let max_attribute_bytes =
            parse_positive(get("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"), DEFAULT_MAX_ATTRIBUTE_BYTES)? as usize;
        let content_options = ContentOptions { captures_content, viewer_url, max_attribute_bytes };
        let metric_interval = parse_millis(get("OTEL_METRIC_EXPORT_INTERVAL"), DEFAULT_METRIC_INTERVAL_MS)?;
        Ok(Some(Self { destinations, resource, content_options, metric_interval }))
    }
}

fn read_resource(lookup: VariableLookup) -> Result<BTreeMap<String, String>, SettingsError> {
    let mut resource = BTreeMap::from([
        ("service.name".to_owned(), "harmonyrun".to_owned()),
        ("service.version".to_owned(), env!("CARGO_PKG_VERSION").to_owned()),
        // Without an instance id, two short-lived processes would overwrite each other's series.
        ("service.instance.id".to_owned(), uuid::Uuid::new_v4().to_string()),
    ]);
    if let Some(attributes) = Variable::get(lookup, "OTEL_RESOURCE_ATTRIBUTES") {
        resource.extend(attributes.parse_pairs()?);
    }
    if let Some(service_name) = Variable::get(lookup, "OTEL_SERVICE_NAME") {
        resource.insert("service.name".to_owned(), service_name.value);
    }
    Ok(resource)
}

/// The `OTEL_EXPORTER_OTLP_*` variables as they apply to one signal.
struct SignalVariables<'a> {
    signal: Signal,
    lookup: VariableLookup<'a>,
}

impl SignalVariables<'_> {
    /// Returns the signal's own variable for `option`, such as `OTEL_EXPORTER_OTLP_LOGS_TIMEOUT`.
    fn get_specific(&self, option: &str) -> Option<Variable> {
        let signal = self.signal.as_str().to_uppercase();
        Variable::get(self.lookup, &format!("OTEL_EXPORTER_OTLP_{signal}_{option}"))
    }

    /// Returns the signal's own variable for `option`, or else the one that all signals share.
    fn get(&self, option: &str) -> Option<Variable> {
        self.get_specific(option)
            .or_else(|| Variable::get(self.lookup, &format!("OTEL_EXPORTER_OTLP_{option}")))
    }

    fn is_enabled(&self) -> bool {
        let name = format!("OTEL_{}_EXPORTER", self.signal.as_str().to_uppercase());
        let Some(exporters) = Variable::get(self.lookup, &name) else { return true };
        exporters.value.split(',').any(|exporter| exporter.trim().eq_ignore_ascii_case("otlp"))
    }

    fn read_destination(&self) -> Result<Option<Destination>, SettingsError> {
        if !self.is_enabled() {
            return Ok(None);
        }
        let Some(endpoint) = self.get("ENDPOINT") else { return Ok(None) };
        let protocols =
            [("http/protobuf", Protocol::Protobuf), ("grpc", Protocol::Grpc), ("http/json", Protocol::Json)];
        let protocol = parse_choice(self.get("PROTOCOL"), &protocols)?;
        Ok(Some(Destination {
            signal: self.signal,
            url: self.parse_url(endpoint.value, protocol)?,
            protocol,
            headers: self.read_headers()?,
            root_certificates: self.read_root_certificates()?,
            identity: self.read_identity()?,
            is_gzipped: parse_choice(self.get("COMPRESSION"), &[("none", false), ("gzip", true)])?,
            timeout: parse_millis(self.get("TIMEOUT"), DEFAULT_TIMEOUT_MS)?,
        }))
    }

    fn parse_url(&self, mut endpoint: String, protocol: Protocol) -> Result<Url, SettingsError> {
        if protocol == Protocol::Grpc && !endpoint.contains("://") {
            let scheme = parse_choice(self.get("INSECURE"), &[("false", "https://"), ("true", "http://")])?;
            endpoint.insert_str(0, scheme);
        }
        let mut url = match Url::parse(&endpoint) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => url,
            _ => {
                return Err(invalid("the OTLP endpoint", "must be an address such as http://localhost:4318"));
            }
        };
        // Over HTTP, the shared endpoint is a base URL, but a signal's own endpoint is used as it is.
        if protocol != Protocol::Grpc && self.get_specific("ENDPOINT").is_none() {
            url.set_path(&format!("{}/v1/{}", url.path().trim_end_matches('/'), self.signal.as_str()));
        }
        Ok(url)
    }

    fn read_headers(&self) -> Result<HeaderMap, SettingsError> {
        let mut headers = HeaderMap::new();
        let Some(variable) = self.get("HEADERS") else { return Ok(headers) };
        for (name, value) in variable.parse_pairs()? {
            let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
                return Err(invalid(&variable.name, "has a character that a header cannot hold"));
            };
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }

    fn read_root_certificates(&self) -> Result<Vec<Certificate>, SettingsError> {
        let Some(variable) = self.get("CERTIFICATE") else { return Ok(Vec::new()) };
        let certificates = Certificate::from_pem_bundle(&variable.read_file()?).unwrap_or_default();
        if certificates.is_empty() {
            return Err(invalid("OTEL_EXPORTER_OTLP_CERTIFICATE", "names a file with no PEM certificate"));
        }
        Ok(certificates)
    }

    fn read_identity(&self) -> Result<Option<Identity>, SettingsError> {
        let mut files = Vec::new();
        for option in ["CLIENT_KEY", "CLIENT_CERTIFICATE"] {
            if let Some(variable) = self.get(option) {
                files.push(variable.read_file()?);
            }
        }
        let pem = files.join(&b'\n');
        if pem.is_empty() {
            return Ok(None);
        }
        let variables = "OTEL_EXPORTER_OTLP_CLIENT_KEY and _CLIENT_CERTIFICATE";
        Identity::from_pem(&pem)
            .map(Some)
            .map_err(|_| invalid(variables, "must name a PEM key and its certificate"))
    }
}

impl Destination {
    /// Returns the URL without its user, password and query, any of which can hold a credential.
    pub fn display_url(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path().trim_end_matches('/'))
    }

    /// Returns the name of the file that holds this destination's export checkpoints.
    ///
    /// Tenants can share a URL, so the name depends on the user and on the headers too. It does not depend
    /// on the headers' credentials, because a tenant's token may change.
    pub fn checkpoint_file_name(&self) -> String {
        let mut plain_headers = BTreeMap::new();
        for name in self.headers.keys().map(HeaderName::as_str).filter(|name| !is_credential(name)) {
            plain_headers.insert(name, self.header(name));
        }
        let tenant = serde_json::json!([
            self.display_url(),
            self.url.username(),
            self.url.query(),
            plain_headers,
            self.basic_auth_user().unwrap_or_default(),
        ]);
        let hash = hex::encode(&Sha256::digest(tenant.to_string())[..8]);
        format!("otlp-{}-{hash}.jsonl", self.signal.as_str())
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("")
    }

    fn basic_auth_user(&self) -> Option<Vec<u8>> {
        let encoded = self.header(AUTHORIZATION.as_str()).strip_prefix("Basic ")?;
        let login = BASE64_STANDARD.decode(encoded).ok()?;
        Some(login.into_iter().take_while(|byte| *byte != b':').collect())
    }
}

#[cfg(test)]
mod tests;
