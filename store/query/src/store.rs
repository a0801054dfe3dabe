//! Takes snapshots of a local index or an archive, and retries a query when the index changes under it.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use datafusion::prelude::SessionContext;
use events::{Problem, Redactor};
use index::{
    Archive, ArchiveSnapshot, IndexError, IndexUpdate, LocalIndex, LocalSnapshot, Progress, RUNS, SUITE_RUNS,
    StoreLocation, UpdateMode,
};
use runs::{Location, LocationKind, RunId, RunStore};

use crate::single_flight::SingleFlight;
use crate::sql::{ResultCache, TableCache, parse};
use crate::{QueryError, QueryLimits, ResultSink};

/// The runs that SQL can see, in a local folder or in an archive.
pub struct Store {
    index: LocalIndex,
    /// If this is set, the rows come from the archive, and `index` only gives the scope.
    archive: Option<Arc<dyn Archive>>,
    run_store: Arc<dyn RunStore>,
    #[cfg(feature = "cluster")]
    cluster: Option<String>,
    secrets: Arc<Redactor>,
    table_caches: HashMap<&'static str, Arc<TableCache>>,
    shared_snapshot: SingleFlight<Snapshot>,
    shared_stamp: SingleFlight<u64>,
}

/// The runs of a [`Store`] at one moment. Cloning it copies no rows.
#[derive(Clone)]
pub struct Snapshot {
    /// The store from which a view reads the logs of runs.
    pub(crate) run_store: Arc<dyn RunStore>,
    /// The part of the root that queries see. It is empty for the whole root.
    pub(crate) scope: String,
    pub(crate) segments: Segments,
    pub(crate) table_caches: HashMap<&'static str, Arc<TableCache>>,
    pub(crate) results: Arc<ResultCache>,
    /// The address of the scheduler that runs the queries.
    #[cfg(feature = "cluster")]
    pub(crate) cluster: Option<String>,
    pub(crate) secrets: Arc<Redactor>,
    /// The value of [`Store::stamp`] at that moment.
    pub stamp: u64,
    /// The number of runs that queries see.
    pub run_count: usize,
    /// What could not be read, with paths relative to the root.
    pub problems: Vec<Problem>,
}

/// Says where a snapshot's rows are stored.
#[derive(Clone)]
pub(crate) enum Segments {
    Local(LocalSnapshot),
    Archived { contents: Arc<ArchiveSnapshot> },
}

/// Says how an attempt at a query gets its snapshot.
#[derive(Clone, Copy)]
enum Attempt {
    /// The query reads the index's files in place.
    InPlace,
    /// The files are loaded into memory first, where no compaction can delete them.
    InMemory,
    /// The index is rebuilt, because a file that is unreadable even in memory is damaged.
    Rebuilt,
}

/// A query makes these attempts in turn while a file is unreadable, and then ends with [`Attempt::Rebuilt`].
const EARLY_ATTEMPTS: [Attempt; 3] = [Attempt::InPlace, Attempt::InPlace, Attempt::InMemory];

impl Store {
    /// Returns a store of the whole root that contains `location`, so that a run's history is visible too.
    pub fn of_root(location: impl Into<StoreLocation>, progress: Progress) -> Self {
        let location = location.into();
        let scope = location.surroundings().path;
        Self::new(location, scope, progress)
    }

    /// Returns a store of only the runs at or under `location`.
    pub fn of_target(location: impl Into<StoreLocation>, progress: Progress) -> Self {
        let location = location.into();
        let scope = location.selection().path;
        Self::new(location, scope, progress)
    }

    fn new(location: StoreLocation, scope: RunId, progress: Progress) -> Self {
        let run_store = location.selection().store;
        let (folder, archive): (_, Option<Arc<dyn Archive>>) = match location {
            StoreLocation::Folder(folder) => (folder, None),
            StoreLocation::Team { reader, path, .. } => {
                let root = reader.temporary_folder().to_owned();
                (
                    Location { root, target: LocationKind::Root, path, confined_to: RunId::default() },
                    Some(reader),
                )
            }
        };
        Self {
            index: LocalIndex::new(folder, scope, progress),
            archive,
            run_store,
            #[cfg(feature = "cluster")]
            cluster: None,
            secrets: Arc::default(),
            table_caches: HashMap::new(),
            shared_snapshot: SingleFlight::default(),
            shared_stamp: SingleFlight::default(),
        }
    }

    /// Redacts `secrets` from the rows that this store writes, and from all rows that it reads, whoever wrote them.
    pub fn with_secrets(self, secrets: Redactor) -> Self {
        Self { secrets: secrets.into(), ..self }
    }

    /// Runs the queries of an archive on a cluster. `scheduler` is an address such as `df://host:50050`.
    #[cfg(feature = "cluster")]
    pub fn on_cluster(self, scheduler: Option<String>) -> Self {
        Self { cluster: scheduler, ..self }
    }

    /// Keeps `runs` and `suite_runs` in memory between queries, at a cost of about a kilobyte for each run.
    pub fn with_table_cache(self) -> Self {
        Self { table_caches: [RUNS.name, SUITE_RUNS.name].map(|name| (name, Arc::default())).into(), ..self }
    }

    /// Returns the runs as they are now. This blocks while new and changed runs are read.
    pub fn snapshot(&self) -> Result<Snapshot, IndexError> {
        self.take_snapshot(UpdateMode::AsNeeded)
    }

    /// Returns a number that changes when any run does. This reads no run, and fails if an archive is unreachable.
    pub async fn stamp(self: &Arc<Self>) -> Result<u64, IndexError> {
        let store = self.clone();
        let read_stamp = move || match &store.archive {
            Some(archive) => Ok(archive.stamp()?),
            None => Ok(store.index.stamp()),
        };
        self.shared_stamp.run(read_stamp).await
    }

    /// Updates the local index and merges its small segments. This waits for any other process that is writing it.
    pub fn compact(&self) -> Result<IndexUpdate, IndexError> {
        self.index.update(UpdateMode::Compact, &self.secrets)
    }

    /// Runs a query on the runs as they are now, and returns the snapshot that it used.
    pub async fn query(
        self: &Arc<Self>,
        sql: &str,
        limits: QueryLimits,
        sink: &mut dyn ResultSink,
    ) -> Result<Snapshot, QueryError> {
        // A query that will be refused should not wait for the index.
        parse(&SessionContext::new(), sql)?;
        let start = |snapshot: Snapshot| async move {
            let query = snapshot.start(sql, &[], limits).await?;
            Ok((query, snapshot))
        };
        let (query, snapshot) = self.with_snapshot(start).await?;
        query.write_to(sink).await?;
        Ok(snapshot)
    }

    /// Calls `read` with a snapshot, and again with a newer one if the index changes under it.
    pub async fn with_snapshot<T, F>(self: &Arc<Self>, read: impl Fn(Snapshot) -> F) -> Result<T, QueryError>
    where
        F: Future<Output = Result<T, QueryError>>,
    {
        for attempt in EARLY_ATTEMPTS {
            match read(self.snapshot_for(attempt).await?).await {
                Err(QueryError::Unreadable(_)) => {}
                outcome => return outcome,
            }
        }
        read(self.snapshot_for(Attempt::Rebuilt).await?).await
    }

    async fn snapshot_for(self: &Arc<Self>, attempt: Attempt) -> Result<Snapshot, QueryError> {
        let store = self.clone();
        let mode = match attempt {
            Attempt::InPlace => return Ok(self.shared_snapshot.run(move || store.snapshot()).await?),
            Attempt::InMemory => UpdateMode::AsNeeded,
            Attempt::Rebuilt => UpdateMode::Rebuild,
        };
        let task = tokio::task::spawn_blocking(move || store.snapshot_in_memory(mode));
        Ok(task.await.map_err(io::Error::other)??)
    }

    /// Returns a snapshot whose local files are all in memory, unless they cannot be read.
    fn snapshot_in_memory(&self, mode: UpdateMode) -> Result<Snapshot, IndexError> {
        let mut snapshot = self.take_snapshot(mode)?;
        while let Segments::Local(local) = &snapshot.segments {
            match local.load_into_memory() {
                Ok(loaded) => {
                    snapshot.segments = Segments::Local(loaded);
                    break;
                }
                // Another process has compacted the index in the meantime.
                Err(error) if error.kind() == io::ErrorKind::NotFound => snapshot = self.snapshot()?,
                // The query reads the same file, and reports the error.
                Err(_) => return Ok(snapshot),
            }
        }
        snapshot.table_caches.clear();
        Ok(snapshot)
    }

    fn take_snapshot(&self, mode: UpdateMode) -> Result<Snapshot, IndexError> {
        let (stamp, run_count, problems, segments) = match &self.archive {
            Some(archive) => {
                let cached_tables: Vec<_> = self.table_caches.keys().copied().collect();
                let contents = archive.snapshot(&cached_tables)?;
                (contents.stamp, contents.run_count, Vec::new(), Segments::Archived { contents })
            }
            None => {
                let mut local = self.index.update(mode, &self.secrets)?.snapshot;
                (local.stamp, local.run_count, std::mem::take(&mut local.problems), Segments::Local(local))
            }
        };
        Ok(Snapshot {
            run_store: self.run_store.clone(),
            scope: self.index.scope().to_owned(),
            segments,
            table_caches: self.table_caches.clone(),
            results: Arc::default(),
            #[cfg(feature = "cluster")]
            cluster: self.cluster.clone().filter(|_| self.archive.is_some()),
            secrets: self.secrets.clone(),
            stamp,
            run_count,
            problems,
        })
    }
}
