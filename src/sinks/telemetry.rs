//! Connects the recorder's events to the live OTLP export.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use config::{LoadedConfig, Otlp};
use events::{Event, Run};
use otlp::{LiveExporter, LiveRun};
use runtime::Listener;

use crate::terminal::counted;

/// The live export, if an endpoint is configured.
#[derive(Clone, Default)]
pub struct Telemetry(Option<Arc<LiveExporter>>);

impl Telemetry {
    /// Starts to export the runs in `root`. Bad variables only warn, as they may be for another program.
    pub fn start(loaded: &LoadedConfig, root: Option<&Path>) -> Self {
        let start = || -> Result<_, Box<dyn Error>> {
            let settings = crate::settings::otlp_settings(loaded, &Otlp::default())?;
            let Some(settings) = settings else { return Ok(None) };
            Ok(Some(LiveExporter::start(settings, root, &loaded.known_secrets(), llm::http_client)?))
        };
        Self(
            start().inspect_err(|error| tracing::warn!("nothing is sent over OTLP: {error}")).unwrap_or(None),
        )
    }

    /// Returns a listener that calls `inner`, and also exports the run that is recorded in `dir`.
    pub fn wrap_listener(&self, inner: Arc<dyn Listener>, dir: Option<&Path>) -> Arc<dyn Listener> {
        let Some(exporter) = self.0.clone() else { return inner };
        Arc::new(ExportingListener { inner, export: exporter.for_run(dir) })
    }

    pub async fn finish(self) {
        let Some(exporter) = self.0 else { return };
        let Some(report) = exporter.finish().await else { return };
        for problem in report.problems(counted) {
            tracing::warn!("{problem}");
        }
        if report.has_unsent_items()
            && let Some(root) = exporter.root()
        {
            tracing::info!("to send the rest: harmonyrun export otlp {}", export::shell_argument(root));
        }
    }
}

struct ExportingListener {
    inner: Arc<dyn Listener>,
    export: LiveRun,
}

impl Listener for ExportingListener {
    fn event(&self, event: &Event, run: &Run) {
        self.inner.event(event, run);
        self.export.on_event(event, run);
    }

    fn words(&self, words: &str) {
        self.inner.words(words);
    }
}
