//! Sending runs over OTLP as they happen.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use events::{Body, Event, Mask, Run};
use otlp::{Exporter, Memory, Patience, Tally};
use runs::{EXPORTED_FOLDER, open_run_alone};
use runtime::Listener;
use tokio_util::sync::CancellationToken;

use crate::terminal::counted;
use config::{LoadedConfig, Otlp};

#[derive(Clone, Default)]
pub struct Telemetry(Option<Arc<Shared>>);

struct Shared {
    exporter: RwLock<Option<Exporter>>,
    root: Option<PathBuf>,
    /// Those that any run so far has typed, since cases share their preconditions.
    passwords: Mutex<Mask>,
}

impl Telemetry {
    /// `root` is the folder that the runs are recorded in. The variables may be meant for another
    /// program, so settings that cannot be used stop no run.
    pub fn start(loaded: &LoadedConfig, root: Option<&Path>) -> Self {
        let memory =
            Memory { folders: Vec::from_iter(root.map(|root| root.join(EXPORTED_FOLDER))), forgets: false };
        let start = |settings| {
            Exporter::start(settings, &memory, Patience::Live, &loaded.known_secrets(), llm::http_client)
        };
        let exporter = crate::settings::otlp_settings(&loaded, &Otlp::default())
            .and_then(|settings| settings.map(start).transpose());
        let exporter = exporter
            .inspect_err(|error| tracing::warn!("nothing is sent over OTLP: {error}"))
            .unwrap_or_default();
        Self(exporter.map(|exporter| {
            Arc::new(Shared {
                exporter: RwLock::new(Some(exporter)),
                root: root.map(Path::to_owned),
                passwords: Mutex::default(),
            })
        }))
    }

    /// `listener`, and the export of the run that is recorded in `dir`.
    pub fn beside(&self, listener: Arc<dyn Listener>, dir: Option<&Path>) -> Arc<dyn Listener> {
        let Some(shared) = self.0.clone() else { return listener };
        let within_root = dir.zip(shared.root.as_ref()).and_then(|(dir, root)| dir.strip_prefix(root).ok());
        let path = within_root
            .map(|path| path.iter().map(|name| name.to_string_lossy()).collect::<Vec<_>>().join("/"));
        Arc::new(Sending { shared, listener, place: dir.map(Path::to_owned).zip(path) })
    }

    pub async fn finish(self) {
        let Some(shared) = self.0 else { return };
        let Some(exporter) = shared.exporter.write().unwrap_or_else(PoisonError::into_inner).take() else {
            return;
        };
        let now = CancellationToken::new();
        now.cancel();
        exporter.hurry_on(now);
        let tallies = exporter.finish().await;
        troubles(&tallies).iter().for_each(|trouble| tracing::warn!("{trouble}"));
        let is_incomplete = tallies.iter().any(|tally| tally.stopped.is_some() || tally.refused > 0);
        if let Some(root) = shared.root.as_ref().filter(|_| is_incomplete) {
            tracing::info!("to send the rest: harmonyrun export otlp {}", export::shell_argument(root));
        }
    }
}

/// A line for each thing that did not go as it should.
pub fn troubles(tallies: &[Tally]) -> Vec<String> {
    let mut lines = Vec::new();
    for Tally { signal, endpoint, rejected, refused, remarks, stopped, .. } in tallies {
        let remarks = remarks.join("; ");
        let counts =
            [(*rejected, "rejected"), (*refused, "refused")].into_iter().filter(|(count, _)| *count > 0);
        let counts: Vec<_> =
            counts.map(|(count, verb)| format!("{verb} {}", counted(count, signal.noun()))).collect();
        match (counts.join(" and ").as_str(), remarks.as_str()) {
            ("", "") => {}
            ("", _) => lines.push(format!("{endpoint} says: {remarks}")),
            (counts, _) => {
                lines.push(format!("{endpoint} {counts}: {remarks}").trim_end_matches([':', ' ']).to_owned())
            }
        }
        lines.extend(
            stopped.as_ref().map(|why| format!("not all {} reached {endpoint}: {why}", signal.as_str())),
        );
    }
    lines
}

struct Sending {
    shared: Arc<Shared>,
    listener: Arc<dyn Listener>,
    /// The run's folder, and its path within the root.
    place: Option<(PathBuf, String)>,
}

impl Sending {
    fn end(&self, exporter: &Exporter, run: &Run) {
        let read_back = self.place.as_ref().map(|(dir, path)| (open_run_alone(dir, &Mask::default()), path));
        // On a full disk, the log may lack its end.
        let Some((mut opened, path)) = read_back.filter(|(opened, _)| opened.run.finished.is_some()) else {
            return exporter.end_unrecorded_run(run);
        };
        let mut passwords = self.shared.passwords.lock().unwrap_or_else(PoisonError::into_inner);
        *passwords = Mask::union([&passwords, &opened.mask]);
        opened.hide(&passwords);
        drop(passwords);
        exporter.end_recorded_run(path, &opened);
    }
}

impl Listener for Sending {
    fn event(&self, event: &Event, run: &Run) {
        self.listener.event(event, run);
        let Some(exporter) = &*self.shared.exporter.read().unwrap_or_else(PoisonError::into_inner) else {
            return;
        };
        match event.body {
            Body::RunStarted(_) | Body::RunResumed(_) => exporter.begin_run(run),
            Body::StepFinished(_) => {
                exporter.send_steps(self.place.as_ref().map(|(_, path)| path.as_str()), run)
            }
            Body::RunFinished(_) => self.end(exporter, run),
            _ => {}
        }
    }

    fn words(&self, words: &str) {
        self.listener.words(words);
    }
}
