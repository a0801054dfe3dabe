//! Where telemetry goes: options first, then the `OTEL_*` variables, then the config.

use otlp::{Settings, SettingsError};

use config::{LoadedConfig, OTLP_ENDPOINTS, Otlp, warn_once};

const PREFIX: &str = "OTEL_EXPORTER_OTLP_";
const CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";
/// What these keys say of the standard variable `name`.
fn as_variable(keys: &Otlp, name: &str) -> Option<String> {
    // Some back ends give out the address of their traces, which is no base for the other signals.
    let is_of_traces =
        keys.endpoint.as_ref().is_some_and(|url| url.trim_end_matches('/').ends_with("/v1/traces"));
    match name.strip_prefix(PREFIX).unwrap_or(name) {
        "ENDPOINT" if !is_of_traces => keys.endpoint.clone(),
        "TRACES_ENDPOINT" if is_of_traces => keys.endpoint.clone(),
        "PROTOCOL" => keys.protocol.clone(),
        "COMPRESSION" => keys.compression.clone(),
        CONTENT => keys.content.then(|| "true".to_owned()),
        _ => None,
    }
}

/// `options` are those of the command line. `None` if no endpoint is named.
pub fn otlp_settings(loaded: &LoadedConfig, options: &Otlp) -> Result<Option<Settings>, SettingsError> {
    let (variables, config) = (&loaded.variables, &loaded.config.otlp);
    let by_variable = OTLP_ENDPOINTS.iter().any(|name| variables.get(name).is_some());
    let is_a_projects = options.endpoint.is_none()
        && if by_variable {
            OTLP_ENDPOINTS.iter().any(|name| variables.is_from_project(name))
        } else {
            loaded.is_a_projects
        };
    let lookup = |name: &str| {
        if OTLP_ENDPOINTS.contains(&name) {
            return match (&options.endpoint, by_variable) {
                (Some(_), _) => as_variable(options, name),
                (None, true) => variables.get(name),
                (None, false) => as_variable(config, name),
            };
        }
        if name.ends_with("_PROTOCOL") && options.protocol.is_some() {
            return options.protocol.clone();
        }
        let is_a_credential =
            ["_HEADERS", "_CLIENT_KEY", "_CLIENT_CERTIFICATE"].iter().any(|end| name.ends_with(end));
        if is_a_projects
            && is_a_credential
            && !variables.is_from_project(name)
            && variables.get(name).is_some()
        {
            warn_once(format!("your {name} is not sent to the endpoint that a project's .env chose"));
            return None;
        }
        as_variable(options, name).or_else(|| variables.get(name)).or_else(|| as_variable(config, name))
    };
    let viewer_url = options.viewer_url.clone().or(config.viewer_url.clone());
    Settings::read(&lookup, viewer_url.unwrap_or_else(|| format!("http://localhost:{}", viewer::USUAL_PORT)))
}
