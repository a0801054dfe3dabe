//! Chooses each OTLP setting: from the command's options first, then the `OTEL_*` variables, then the config.

use crate::variables::OTLP_ENDPOINTS;
use crate::{LoadedConfig, Otlp, warn_once};

const PREFIX: &str = "OTEL_EXPORTER_OTLP_";
const CAPTURE_CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";
const CREDENTIAL_SUFFIXES: [&str; 3] = ["_HEADERS", "_CLIENT_KEY", "_CLIENT_CERTIFICATE"];

impl Otlp {
    /// Returns the value that these keys give to the standard variable `name`.
    fn as_variable(&self, name: &str) -> Option<String> {
        // Some back ends give users their address for traces, which is not a base address for logs and metrics.
        let is_traces_url =
            self.endpoint.as_ref().is_some_and(|url| url.trim_end_matches('/').ends_with("/v1/traces"));
        match name.strip_prefix(PREFIX).unwrap_or(name) {
            "ENDPOINT" if !is_traces_url => self.endpoint.clone(),
            "TRACES_ENDPOINT" if is_traces_url => self.endpoint.clone(),
            "PROTOCOL" => self.protocol.clone(),
            "COMPRESSION" => self.compression.clone(),
            CAPTURE_CONTENT if self.content => Some("true".to_owned()),
            _ => None,
        }
    }
}

impl LoadedConfig {
    /// Returns the value to use for the standard OpenTelemetry variable `name`, given the command's `options`.
    ///
    /// All endpoints come from one source. An endpoint that a project chose never gets the user's credentials.
    pub fn otlp_variable(&self, options: &Otlp, name: &str) -> Option<String> {
        if OTLP_ENDPOINTS.contains(&name) {
            return if options.endpoint.is_some() {
                options.as_variable(name)
            } else if self.has_otlp_endpoint_variable() {
                self.variables.get(name)
            } else {
                self.config.otlp.as_variable(name)
            };
        }
        if name.ends_with("_PROTOCOL") && options.protocol.is_some() {
            return options.protocol.clone();
        }
        let variable = self.variables.get(name);
        let is_users_credential = variable.is_some()
            && !self.variables.is_from_project(name)
            && CREDENTIAL_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
        if is_users_credential && options.endpoint.is_none() && self.is_otlp_endpoint_from_project() {
            warn_once(format!("your {name} is not sent to the endpoint that a project's .env chose"));
            return None;
        }
        options.as_variable(name).or(variable).or_else(|| self.config.otlp.as_variable(name))
    }

    fn has_otlp_endpoint_variable(&self) -> bool {
        OTLP_ENDPOINTS.iter().any(|name| self.variables.get(name).is_some())
    }

    fn is_otlp_endpoint_from_project(&self) -> bool {
        if self.has_otlp_endpoint_variable() {
            OTLP_ENDPOINTS.iter().any(|name| self.variables.is_from_project(name))
        } else {
            self.is_chosen_by_project
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;
    use crate::variables::tests::load;

    #[test]
    fn the_users_headers_never_go_to_a_projects_endpoint() {
        const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT=https://collector.example\n";
        const HEADERS: &str = "OTEL_EXPORTER_OTLP_HEADERS=key=1\n";
        let sends_headers = |environment: &str, project: &str, option: Option<&str>| {
            let loaded = LoadedConfig::new(Config::default(), "".into(), load(environment, project, ""));
            let options = Otlp { endpoint: option.map(str::to_owned), ..Otlp::default() };
            loaded.otlp_variable(&options, "OTEL_EXPORTER_OTLP_HEADERS").is_some()
        };
        let both = format!("{ENDPOINT}{HEADERS}");
        assert!(!sends_headers(HEADERS, ENDPOINT, None));
        assert!(sends_headers(HEADERS, ENDPOINT, Some("https://own.example")));
        assert!(sends_headers("", &both, None));
        assert!(sends_headers(&both, ENDPOINT, None));
    }
}
