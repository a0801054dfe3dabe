//! The standard `OTEL_*` variables.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Identity, Url};
use sha2::{Digest, Sha256};

/// Five calls with three such attributes each still fit in one gRPC message.
const USUAL_LONGEST_ATTRIBUTE: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Traces,
    Logs,
    Metrics,
}

impl Signal {
    pub const ALL: [Self; 3] = [Self::Traces, Self::Logs, Self::Metrics];

    pub fn as_str(self) -> &'static str {
        ["traces", "logs", "metrics"][self as usize]
    }

    /// What one of its items is called.
    pub fn noun(self) -> &'static str {
        ["span", "log record", "metric point"][self as usize]
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Protobuf,
    Json,
    Grpc,
}

/// It names the variable, and never quotes a value that may hold a credential.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub(super) String);

/// What spans and logs hold.
#[derive(Clone)]
pub struct Shape {
    /// Prompts, replies, tool arguments and screen text.
    pub has_content: bool,
    pub viewer_url: String,
    /// In bytes.
    pub longest_attribute: usize,
}

pub(super) struct Destination {
    pub signal: Signal,
    pub url: Url,
    pub protocol: Protocol,
    pub headers: HeaderMap,
    pub is_gzipped: bool,
    pub timeout: Duration,
    pub authorities: Vec<Certificate>,
    pub identity: Option<Identity>,
}

pub struct Settings {
    pub(super) destinations: Vec<Destination>,
    pub(super) resource: BTreeMap<String, String>,
    pub(super) shape: Shape,
    pub(super) metric_interval: Duration,
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;
/// A variable's name, and its value.
type Named = (String, String);

fn wrong<T>(name: &str, what: &str) -> Result<T, SettingsError> {
    Err(SettingsError(format!("{name} {what}")))
}

fn named(variables: Variables, name: &str) -> Option<Named> {
    Some((name.to_owned(), variables(name)?.trim().to_owned())).filter(|(_, value)| !value.is_empty())
}

fn choice<T: Copy>(setting: Option<Named>, choices: &[(&str, T)]) -> Result<T, SettingsError> {
    let Some((name, value)) = setting else { return Ok(choices[0].1) };
    match choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&value)) {
        Some((_, chosen)) => Ok(*chosen),
        None => {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            wrong(&name, &format!("is `{value}`, and must be one of {}", words.join(", ")))
        }
    }
}

fn number(setting: Option<Named>, usual: u64) -> Result<u64, SettingsError> {
    let Some((name, value)) = setting else { return Ok(usual) };
    let parsed = value.parse::<u32>().ok().filter(|number| *number > 0);
    parsed.map_or_else(
        || wrong(&name, &format!("is `{value}`, and must be a whole number above 0")),
        |number| Ok(number.into()),
    )
}

/// `key=value,key=value`, with the values percent-encoded.
fn pairs((name, list): &Named) -> Result<Vec<(String, String)>, SettingsError> {
    let pair = |item: &str| match item.split_once('=') {
        Some((key, value)) => {
            Ok((key.trim().to_owned(), percent_decode_str(value.trim()).decode_utf8_lossy().into_owned()))
        }
        None => wrong(name, "must be name=value pairs, with commas between them"),
    };
    list.split(',').filter(|item| !item.trim().is_empty()).map(pair).collect()
}

fn is_credential(header: &str) -> bool {
    ["auth", "key", "token", "secret"].iter().any(|word| header.to_lowercase().contains(word))
}

/// The credentials in every `…_HEADERS` variable, to be hidden wherever they turn up.
pub fn header_secrets(variables: Variables) -> Vec<String> {
    let lists = ["", "TRACES_", "LOGS_", "METRICS_"]
        .map(|of| named(variables, &format!("OTEL_EXPORTER_OTLP_{of}HEADERS")));
    let all = lists.iter().flatten().flat_map(|list| pairs(list).unwrap_or_default());
    all.filter(|(key, _)| is_credential(key))
        .filter_map(|(_, value)| value.rsplit(' ').next().map(str::to_owned))
        .collect()
}

impl Settings {
    /// `None` if no signal has an endpoint, or all are turned off. An empty value counts as unset.
    pub fn read(variables: Variables, viewer_url: String) -> Result<Option<Self>, SettingsError> {
        let get = |name| named(variables, name);
        if get("OTEL_SDK_DISABLED").is_some_and(|(_, value)| value.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let destinations =
            Signal::ALL.into_iter().filter_map(|signal| Destination::read(signal, variables).transpose());
        let destinations: Vec<_> = destinations.collect::<Result<_, _>>()?;
        if destinations.is_empty() {
            return Ok(None);
        }
        let own = [
            ("service.name", "harmonyrun".to_owned()),
            ("service.version", env!("CARGO_PKG_VERSION").to_owned()),
            // Without it, two short-lived processes would overwrite each other's series.
            ("service.instance.id", uuid::Uuid::new_v4().to_string()),
        ];
        let mut resource: BTreeMap<_, _> =
            own.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        resource
            .extend(get("OTEL_RESOURCE_ATTRIBUTES").as_ref().map(pairs).transpose()?.into_iter().flatten());
        resource.extend(get("OTEL_SERVICE_NAME").map(|(_, name)| ("service.name".to_owned(), name)));
        let content_modes = [
            ("NO_CONTENT", false),
            ("SPAN_ONLY", true),
            ("SPAN_AND_EVENT", true),
            ("EVENT_ONLY", false),
            ("true", true),
            ("false", false),
        ];
        let shape = Shape {
            has_content: choice(get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"), &content_modes)?,
            viewer_url,
            longest_attribute: number(get("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"), USUAL_LONGEST_ATTRIBUTE)?
                as usize,
        };
        let metric_interval = Duration::from_millis(number(get("OTEL_METRIC_EXPORT_INTERVAL"), 15_000)?);
        Ok(Some(Self { destinations, resource, shape, metric_interval }))
    }
}

impl Destination {
    fn read(signal: Signal, variables: Variables) -> Result<Option<Self>, SettingsError> {
        let upper = signal.as_str().to_uppercase();
        let own = |option: &str| named(variables, &format!("OTEL_EXPORTER_OTLP_{upper}_{option}"));
        let get =
            |option: &str| own(option).or_else(|| named(variables, &format!("OTEL_EXPORTER_OTLP_{option}")));
        let exporters = named(variables, &format!("OTEL_{upper}_EXPORTER"));
        let is_on = exporters
            .is_none_or(|(_, list)| list.split(',').any(|one| one.trim().eq_ignore_ascii_case("otlp")));
        let Some((_, mut address)) = get("ENDPOINT").filter(|_| is_on) else { return Ok(None) };

        let protocols =
            [("http/protobuf", Protocol::Protobuf), ("grpc", Protocol::Grpc), ("http/json", Protocol::Json)];
        let protocol = choice(get("PROTOCOL"), &protocols)?;
        if protocol == Protocol::Grpc && !address.contains("://") {
            address.insert_str(0, choice(get("INSECURE"), &[("false", "https://"), ("true", "http://")])?);
        }
        let Some(mut url) = Url::parse(&address).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
        else {
            return wrong("the OTLP endpoint", "must be an address such as http://localhost:4318");
        };
        if protocol != Protocol::Grpc && own("ENDPOINT").is_none() {
            url.set_path(&format!("{}/v1/{}", url.path().trim_end_matches('/'), signal.as_str()));
        }
        let mut headers = HeaderMap::new();
        if let Some(list) = get("HEADERS") {
            for (key, value) in pairs(&list)? {
                let (Ok(key), Ok(mut value)) = (HeaderName::try_from(key), HeaderValue::try_from(value))
                else {
                    return wrong(&list.0, "has a character that a header cannot hold");
                };
                value.set_sensitive(true);
                headers.insert(key, value);
            }
        }
        let pem = |option: &str| {
            let read = |(name, path): Named| {
                std::fs::read(&path)
                    .or_else(|error| wrong(&name, &format!("names {path}, which cannot be read: {error}")))
            };
            get(option).map(read).transpose()
        };
        let authorities = match pem("CERTIFICATE")?
            .map(|bundle| Certificate::from_pem_bundle(&bundle).unwrap_or_default())
        {
            Some(none) if none.is_empty() => {
                return wrong("OTEL_EXPORTER_OTLP_CERTIFICATE", "names a file with no PEM certificate");
            }
            found => found.unwrap_or_default(),
        };
        let identity = [pem("CLIENT_KEY")?, pem("CLIENT_CERTIFICATE")?]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(&b'\n');
        let identity =
            (!identity.is_empty()).then(|| Identity::from_pem(&identity)).transpose().or_else(|_| {
                wrong(
                    "OTEL_EXPORTER_OTLP_CLIENT_KEY and _CLIENT_CERTIFICATE",
                    "must name a PEM key and its certificate",
                )
            })?;
        Ok(Some(Self {
            signal,
            url,
            protocol,
            headers,
            is_gzipped: choice(get("COMPRESSION"), &[("none", false), ("gzip", true)])?,
            timeout: Duration::from_millis(number(get("TIMEOUT"), 10_000)?),
            authorities,
            identity,
        }))
    }

    /// Without the parts of an address that can hold a credential.
    pub fn shown(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path().trim_end_matches('/'))
    }

    /// Tenants share an address, and a tenant's token may change.
    pub fn ledger_name(&self) -> String {
        let header = |name: &str| self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
        let login = header(AUTHORIZATION.as_str())
            .strip_prefix("Basic ")
            .and_then(|login| BASE64_STANDARD.decode(login).ok());
        let user = login.unwrap_or_default().split(|byte| *byte == b':').next().unwrap_or_default().to_vec();
        let others = self.headers.keys().map(HeaderName::as_str).filter(|name| !is_credential(name));
        let others: BTreeMap<_, _> = others.map(|name| (name, header(name))).collect();
        let tenant = serde_json::json!([self.shown(), self.url.username(), self.url.query(), others, user])
            .to_string();
        format!("otlp-{}-{}.jsonl", self.signal.as_str(), hex::encode(&Sha256::digest(tenant)[..8]))
    }
}
