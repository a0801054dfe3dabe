//! The providers that a profile can name, and the vendor behind a URL.

use serde::Deserialize;
use url::{Host, Url};

use crate::protocol::Protocol;

/// Every environment variable from which an API key is read.
pub const KEY_VARIABLES: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "OPENAI_API_KEY",
    "DEEPSEEK_API_KEY",
    "OPENROUTER_API_KEY",
    "GOOGLE_API_KEY",
    "GEMINI_API_KEY",
];

/// One valid value of a profile's `provider`, with its defaults.
pub(super) struct Provider {
    /// The name that users write.
    pub name: &'static str,
    /// The name that the log stores.
    pub id: &'static str,
    pub protocol: Protocol,
    pub default_url: Option<&'static str>,
    /// The environment variables that may hold the API key, in order of priority. The list is empty if the
    /// provider needs no key.
    pub key_variables: &'static [&'static str],
}

const GEMINI: Provider = Provider {
    name: "Gemini",
    id: "gemini",
    protocol: Protocol::Gemini,
    default_url: Some("https://generativelanguage.googleapis.com"),
    key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
};

const OPENAI: Provider = Provider {
    name: "OpenAI",
    id: "openai",
    protocol: Protocol::ChatCompletions,
    default_url: Some("https://api.openai.com/v1"),
    key_variables: &["OPENAI_API_KEY"],
};

const PROVIDERS: &[Provider] = &[
    Provider {
        name: "Anthropic",
        id: "anthropic",
        protocol: Protocol::Anthropic,
        default_url: Some("https://api.anthropic.com"),
        key_variables: &["ANTHROPIC_API_KEY"],
    },
    OPENAI,
    Provider { name: "OpenAILike", id: "openailike", default_url: None, ..OPENAI },
    Provider {
        name: "DeepSeek",
        id: "deepseek",
        default_url: Some("https://api.deepseek.com/v1"),
        key_variables: &["DEEPSEEK_API_KEY"],
        ..OPENAI
    },
    Provider {
        name: "OpenRouter",
        id: "openrouter",
        default_url: Some("https://openrouter.ai/api/v1"),
        key_variables: &["OPENROUTER_API_KEY"],
        ..OPENAI
    },
    GEMINI,
    Provider { name: "GoogleGenAI", ..GEMINI },
    Provider {
        name: "Ollama",
        id: "ollama",
        protocol: Protocol::Ollama,
        default_url: Some("http://127.0.0.1:11434"),
        key_variables: &[],
    },
];

pub(super) fn find(name: &str) -> Option<&'static Provider> {
    PROVIDERS.iter().find(|provider| provider.name.eq_ignore_ascii_case(name.trim()))
}

/// Lists the names of all providers, for an error message.
pub(super) fn names() -> String {
    PROVIDERS.iter().map(|provider| provider.name).collect::<Vec<_>>().join(", ")
}

/// The company whose server is behind a URL. Vendors that share a protocol still differ in its details.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Vendor {
    OpenAi,
    Google,
    DashScope,
    DeepSeek,
    OpenRouter,
    Other,
}

impl Provider {
    /// Returns whether `url` is expected to offer the Responses protocol.
    pub fn offers_responses(&self, url: &Url) -> bool {
        match Vendor::detect(url, self) {
            Vendor::OpenAi => true,
            Vendor::Other => self.id == OPENAI.id || is_azure(url),
            _ => false,
        }
    }
}

impl Vendor {
    /// Recognises the vendor by the URL's host. The provider's name decides for a gateway to OpenRouter or
    /// DeepSeek.
    pub(super) fn detect(url: &Url, provider: &Provider) -> Self {
        let host = url.host_str().unwrap_or_default();
        let is_alibaba =
            host.ends_with(".aliyuncs.com") && (host.contains("dashscope") || host.contains(".maas."));
        let is_openai = host == "api.openai.com"
            || host.ends_with(".api.openai.com")
            || host.ends_with(".openai.azure.com");
        match (host, provider.id) {
            _ if is_alibaba => Self::DashScope,
            _ if is_openai => Self::OpenAi,
            ("generativelanguage.googleapis.com", _) => Self::Google,
            ("openrouter.ai", _) | (_, "openrouter") => Self::OpenRouter,
            ("api.deepseek.com", _) | (_, "deepseek") => Self::DeepSeek,
            _ => Self::Other,
        }
    }
}

pub(crate) fn is_azure(url: &Url) -> bool {
    const DOMAINS: [&str; 4] =
        [".openai.azure.com", ".openai.azure.cn", ".cognitiveservices.azure.com", ".services.ai.azure.com"];
    url.host_str().is_some_and(|host| DOMAINS.iter().any(|domain| host.ends_with(domain)))
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        // Servers print 0.0.0.0 as their address, and people copy it.
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}
