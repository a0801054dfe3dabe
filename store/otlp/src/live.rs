//! Exports runs while they are recorded.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use events::{Body, Event, Redactor, Run};
use parking_lot::{Mutex, RwLock};
use reqwest::{ClientBuilder, Url};
use runs::{OpenedRun, RunId, open_run_redacting_own_passwords};
use tokio_util::sync::CancellationToken;

use crate::checkpoints::{CheckpointOptions, ExportCheckpoint, LiveLock};
use crate::exporter::{ExportMode, Exporter, StartError};
use crate::pipeline::{ExportProgress, RunStage, RunUpdate, count_finished_steps};
use crate::report::ExportReport;
use crate::run_slice::trace_id;
use crate::settings::OtlpSettings;

/// Exports the runs that this process records. A run never waits for an endpoint.
pub struct LiveExporter {
    /// The value becomes `None` when the export finishes.
    active: RwLock<Option<ActiveExport>>,
    root: Option<PathBuf>,
    /// The passwords of all runs so far are redacted from each run, because cases share their preconditions.
    passwords: Mutex<Redactor>,
}

struct ActiveExport {
    exporter: Exporter,
    lock: Option<LiveLock>,
}

impl LiveExporter {
    /// Starts the export of runs that are recorded in `root`, or not recorded if that is `None`.
    ///
    /// This function needs a multi-threaded tokio runtime. `secrets` are redacted from the endpoints' messages.
    pub fn start(
        settings: OtlpSettings,
        root: Option<&Path>,
        secrets: &Redactor,
        http_client: fn(&Url) -> ClientBuilder,
    ) -> Result<Arc<Self>, StartError> {
        let options = CheckpointOptions::for_live_runs(root);
        let exporter = Exporter::start(settings, &options, ExportMode::Live, secrets, http_client)?;
        let lock = options.main_folder().and_then(LiveLock::acquire);
        Ok(Arc::new(Self {
            active: RwLock::new(Some(ActiveExport { exporter, lock })),
            root: root.map(Path::to_owned),
            passwords: Mutex::default(),
        }))
    }

    /// Returns the folder that the runs are recorded in, if they are recorded.
    pub fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    /// Returns the receiver for the events of one run. `dir` is the run's folder, if it has one.
    pub fn for_run(self: Arc<Self>, dir: Option<&Path>) -> LiveRun {
        let folder = dir.and_then(|dir| RunFolder::within(self.root()?, dir));
        LiveRun { export: self, folder }
    }

    /// Sends what is queued, within a few seconds. Only the first call returns a report.
    pub async fn finish(&self) -> Option<ExportReport> {
        let active = self.active.write().take()?;
        let stop = CancellationToken::new();
        stop.cancel();
        active.exporter.shut_down_on(stop);
        let report = active.exporter.finish().await;
        // The lock is kept until now, so that no backfill sends what was still queued here.
        drop(active.lock);
        Some(report)
    }
}

impl ActiveExport {
    /// Records that this process exports `run`, so that a backfill of the same folder skips it.
    fn claim_run(&self, run: &Run) {
        let checkpoint = ExportCheckpoint {
            key: trace_id(run),
            live_exporter: self.lock.as_ref().map(|lock| lock.id),
            ..ExportCheckpoint::default()
        };
        for pipeline in &self.exporter.pipelines {
            if !run.resumed_after.is_empty() {
                pipeline.checkpoints.refresh();
            }
            pipeline.checkpoints.record(&[checkpoint]);
        }
    }

    fn offer(&self, update: RunUpdate) {
        static OVERFLOW_WARNING: Once = Once::new();
        for pipeline in &self.exporter.pipelines {
            if pipeline.offer(update) == ExportProgress::Deferred && pipeline.sink.is_ready() {
                OVERFLOW_WARNING.call_once(|| {
                    tracing::warn!(
                        "the OTLP endpoint is too slow, so some data is skipped; `export otlp` can send it later"
                    );
                });
            }
        }
    }
}

struct RunFolder {
    dir: PathBuf,
    path: RunId,
}

impl RunFolder {
    fn within(root: &Path, dir: &Path) -> Option<Self> {
        Some(Self { dir: dir.to_owned(), path: RunId::from_path(root, dir)? })
    }
}

/// Receives the events of one run, and queues each step for export when it finishes.
pub struct LiveRun {
    export: Arc<LiveExporter>,
    folder: Option<RunFolder>,
}

impl LiveRun {
    /// Handles one event. `run` must already include it.
    pub fn on_event(&self, event: &Event, run: &Run) {
        let active = self.export.active.read();
        let Some(active) = active.as_ref() else { return };
        match event.body {
            Body::RunStarted(_) | Body::RunResumed(_) => active.claim_run(run),
            Body::StepFinished(_) => {
                let stage = RunStage::Running { settled_steps: count_finished_steps(run) };
                active.offer(RunUpdate { path: self.path(), run, stage });
            }
            // Reading the run from disk is slow, so the runtime moves its other tasks off this thread.
            Body::RunFinished(_) => tokio::task::block_in_place(|| self.end(active, run)),
            _ => {}
        }
    }

    fn path(&self) -> Option<&RunId> {
        self.folder.as_ref().map(|folder| &folder.path)
    }

    fn end(&self, active: &ActiveExport, run: &Run) {
        match self.read_redacted() {
            Some(opened) => {
                let stage = RunStage::Ended { redacted_screens: Some(&opened.screens) };
                active.offer(RunUpdate { path: self.path(), run: &opened.run, stage });
            }
            // Passwords cannot be detected without the run's screens, so none of its free text is sent.
            None => {
                active.offer(RunUpdate { path: None, run, stage: RunStage::Ended { redacted_screens: None } })
            }
        }
    }

    /// Reads the run from disk. Returns `None` if it has no folder, or if a full disk cut its log short.
    fn read_redacted(&self) -> Option<OpenedRun> {
        let mut opened = open_run_redacting_own_passwords(&self.folder.as_ref()?.dir, &Redactor::default());
        opened.run.finished.as_ref()?;
        let mut passwords = self.export.passwords.lock();
        *passwords = Redactor::union([&passwords, &opened.redactor]);
        opened.redact(&passwords);
        Some(opened)
    }
}
