//! Deciding what to reuse, what to read again, and where to keep it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use events::Mask;
use runs::{Discovery, Entry, EntryKind, Location, SuiteFolder, discover, is_at_or_under};

use super::disk::{IndexFolder, Writer};
use super::encode::{Encoded, SEGMENT_BYTES, Segments, encode};
use super::latest::Latest;
use super::manifest::{Segment, Unclaimed};
use super::{IndexError, Progress, Snapshot};
use crate::Archive;
use crate::sql::DecodedTable;

/// Queries add a small segment at a time, and merge them when there are more than this.
const MOST_SMALL_SEGMENTS: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Upkeep {
    /// Write if that is possible now, and answer in any case.
    AsNeeded,
    /// Wait for the lock, merge all that is small, and fail if the index cannot be written.
    Compact,
    /// Trust nothing that is on disk.
    Rebuild,
}

pub struct Store {
    location: Location,
    /// The part of the root that queries see.
    scope: String,
    folder: IndexFolder,
    archive: Option<Arc<dyn Archive>>,
    #[cfg(feature = "cluster")]
    cluster: Option<String>,
    progress: Progress,
    secrets: Arc<Mask>,
    /// Finished runs that could not be written to the index, kept for the next snapshot.
    unwritten: Mutex<Vec<Arc<Encoded>>>,
    decoded: HashMap<&'static str, Arc<DecodedTable>>,
    latest_snapshot: Latest<Snapshot>,
    latest_stamp: Latest<u64>,
}

pub struct Compaction {
    pub snapshot: Snapshot,
    /// Runs that had to be read.
    pub runs_read: usize,
    /// Runs and suite runs left out because they are still running.
    pub running: usize,
    pub index_bytes: u64,
}

impl Store {
    /// Sees all the root that `location` lies in, so that a run has its history.
    pub fn of_root(location: Location, progress: Progress) -> Self {
        let (scope, folder) = (location.confined_to.clone(), IndexFolder::of(&location.root));
        Self {
            location,
            scope,
            folder,
            archive: None,
            #[cfg(feature = "cluster")]
            cluster: None,
            progress,
            secrets: Arc::default(),
            unwritten: Mutex::default(),
            decoded: HashMap::new(),
            latest_snapshot: Latest::default(),
            latest_stamp: Latest::default(),
        }
    }

    /// Sees only the runs at or under `location`.
    pub fn of_target(location: Location, progress: Progress) -> Self {
        Self { scope: location.path.clone(), ..Self::of_root(location, progress) }
    }

    /// Keeps `secrets` out of the rows that it writes, and out of every answer, whoever wrote the rows.
    pub fn hiding(self, secrets: Mask) -> Self {
        Self { secrets: secrets.into(), ..self }
    }

    /// Its root is then only where `archive` brings its runs.
    pub fn backed_by(self, archive: Option<Arc<dyn Archive>>) -> Self {
        Self { archive, ..self }
    }

    /// For one that is backed by an archive. `scheduler` is such as `df://host:50050`.
    #[cfg(feature = "cluster")]
    pub fn on_cluster(self, scheduler: Option<String>) -> Self {
        Self { cluster: scheduler, ..self }
    }

    /// For a store that is asked many times. It costs about a kilobyte of memory a run.
    pub fn keeping_summaries(self) -> Self {
        Self { decoded: ["runs", "suite_runs"].map(|table| (table, Arc::default())).into(), ..self }
    }

    /// The folder as it is now. This blocks while new and changed runs are read.
    pub fn snapshot(&self) -> Result<Snapshot, IndexError> {
        Ok(self.update(Upkeep::AsNeeded)?.snapshot)
    }

    /// The same, once for all who ask at once.
    pub(crate) async fn shared_snapshot(self: &Arc<Self>) -> Result<Snapshot, IndexError> {
        let store = self.clone();
        self.latest_snapshot.get(move || store.snapshot()).await
    }

    /// The stamp that a snapshot would have now. This reads no run.
    pub async fn stamp(self: &Arc<Self>) -> u64 {
        let store = self.clone();
        let look = move || match &store.archive {
            Some(archive) => archive.stamp().unwrap_or(0),
            None => discover(&store.location.root, &store.location.confined_to).stamp(),
        };
        let Ok(stamp) = self.latest_stamp.get(move || Ok::<_, Infallible>(look())).await;
        stamp
    }

    pub fn compact(&self) -> Result<Compaction, IndexError> {
        if !self.location.confined_to.is_empty() {
            return Err(IndexError::NoRoot(self.location.root.join(&self.location.confined_to)));
        }
        self.update(Upkeep::Compact)
    }

    pub(crate) fn rebuild(&self) -> Result<Snapshot, IndexError> {
        Ok(self.update(Upkeep::Rebuild)?.snapshot)
    }

    fn snapshot_of(&self, archive: &Arc<dyn Archive>) -> Result<Snapshot, IndexError> {
        let rows =
            archive.rows(&self.decoded.keys().copied().collect::<Vec<_>>()).map_err(IndexError::Archive)?;
        Ok(Snapshot {
            root: self.location.root.clone(),
            decoded: self.decoded.clone(),
            secrets: self.secrets.clone(),
            stamp: rows.stamp,
            run_count: rows.run_count,
            archive: Some((archive.clone(), rows)),
            #[cfg(feature = "cluster")]
            cluster: self.cluster.clone(),
            ..Snapshot::default()
        })
    }

    fn update(&self, upkeep: Upkeep) -> Result<Compaction, IndexError> {
        if let Some(archive) = &self.archive {
            return Ok(Compaction {
                snapshot: self.snapshot_of(archive)?,
                runs_read: 0,
                running: 0,
                index_bytes: 0,
            });
        }
        loop {
            if let Some(updated) = self.try_to_update(upkeep)? {
                return Ok(updated);
            }
        }
    }

    /// `None` if a run was deleted while it was being read.
    fn try_to_update(&self, upkeep: Upkeep) -> Result<Option<Compaction>, IndexError> {
        let mut unwritten = self.unwritten.lock().unwrap_or_else(PoisonError::into_inner);
        let cannot_write = |source| IndexError::Write { folder: self.folder.path.clone(), source };
        let discovery = discover(&self.location.root, &self.location.confined_to);
        let (stamp, Discovery { entries, mut problems }) = (discovery.stamp(), discovery);
        let has_index = self.location.confined_to.is_empty();

        let mut plan =
            Plan::new(&self.location.root, &entries, has_index.then_some(&self.folder), upkeep, None);
        let mut writer = None;
        if has_index && (plan.changes_index || !plan.unclaimed.is_empty() || upkeep == Upkeep::Compact) {
            match self.folder.writer(upkeep == Upkeep::Compact) {
                Ok(granted) => writer = granted,
                Err(error) if upkeep == Upkeep::Compact => return Err(cannot_write(error)),
                Err(error) => tracing::debug!("answering without writing the index: {error}"),
            }
        }
        if writer.is_some() {
            // Another process may have done the work since the manifest was read.
            let most_small = if upkeep == Upkeep::Compact { 1 } else { MOST_SMALL_SEGMENTS };
            plan = Plan::new(&self.location.root, &entries, Some(&self.folder), upkeep, Some(most_small));
        }
        let Plan { mut kept, mut unclaimed, changes_index } = plan;
        unwritten.retain(|segment| {
            upkeep == Upkeep::AsNeeded && segment.sources.claim(&self.location.root, &mut unclaimed)
        });

        let fresh: Vec<_> =
            entries.iter().filter(|entry| unclaimed.contains_key(entry.path.as_str())).collect();
        let runs_read = fresh.iter().map(|entry| entry.run_count()).sum();
        let Segments { finished, running, has_lost_one } =
            encode(&self.location.root, fresh.clone(), &self.secrets, &self.progress, |encoded| {
                stage(writer.as_ref(), encoded)
            })?;
        let mut staged = Vec::new();
        for outcome in finished {
            match outcome {
                Ok(segment) => staged.push(segment),
                Err((_, Some(error))) if upkeep == Upkeep::Compact => return Err(cannot_write(error)),
                Err((encoded, _)) => unwritten.push(Arc::new(*encoded)),
            }
        }
        if let Some(writer) =
            writer.filter(|_| changes_index || !staged.is_empty() || upkeep == Upkeep::Compact)
        {
            match writer.publish(&kept, &staged) {
                Ok(()) => kept.append(&mut staged),
                Err(error) if upkeep == Upkeep::Compact => return Err(cannot_write(error)),
                Err(error) => {
                    tracing::debug!("answering without writing the index: {error}");
                    let lost: Unclaimed = staged
                        .iter()
                        .flat_map(|segment| &segment.sources.entries)
                        .map(|(path, stamp)| (path.as_str(), *stamp))
                        .collect();
                    let again =
                        fresh.into_iter().filter(|entry| lost.contains_key(entry.path.as_str())).collect();
                    unwritten.extend(
                        encode(&self.location.root, again, &self.secrets, &self.progress, Arc::new)?.finished,
                    );
                }
            }
        }

        if has_lost_one {
            return Ok(None);
        }

        let running_count = running.iter().map(|segment| segment.sources.entries.len()).sum();
        let in_memory: Vec<_> = unwritten.iter().cloned().chain(running.into_iter().map(Arc::new)).collect();
        let sources = kept
            .iter()
            .map(|segment| &segment.sources)
            .chain(in_memory.iter().map(|segment| &segment.sources));
        problems.extend(sources.flat_map(|sources| sources.problems_now()));
        problems.retain(|problem| is_at_or_under(&problem.file, &self.scope));
        problems.sort_by(|left, right| left.file.cmp(&right.file));
        Ok(Some(Compaction {
            runs_read,
            running: running_count,
            index_bytes: kept.iter().flat_map(|segment| &segment.files).map(|file| file.size).sum(),
            snapshot: Snapshot {
                root: self.location.root.clone(),
                index_folder: self.folder.path.clone(),
                on_disk: kept.into(),
                in_memory,
                decoded: self.decoded.clone(),
                stamp,
                scope: self.scope.clone(),
                secrets: self.secrets.clone(),
                run_count: entries.iter().map(|entry| self.runs_in_scope(entry)).sum(),
                problems,
                ..Snapshot::default()
            },
        }))
    }

    fn runs_in_scope(&self, entry: &Entry) -> usize {
        match &entry.kind {
            _ if is_at_or_under(&entry.path, &self.scope) => entry.run_count(),
            EntryKind::SuiteRun(cases) => {
                cases.iter().filter(|name| SuiteFolder::case_path(&entry.path, name) == self.scope).count()
            }
            EntryKind::Run => 0,
        }
    }
}

/// A segment that cannot be staged, as on a full disk, is handed back to be kept in memory.
fn stage(writer: Option<&Writer>, encoded: Encoded) -> Result<Segment, (Box<Encoded>, Option<io::Error>)> {
    match writer.map(|writer| writer.stage(&encoded)) {
        Some(Ok(segment)) => Ok(segment),
        failed => Err((Box::new(encoded), failed.and_then(Result::err))),
    }
}

struct Plan<'a> {
    kept: Vec<Segment>,
    unclaimed: Unclaimed<'a>,
    /// Something on disk is out of date, or is to be merged.
    changes_index: bool,
}

impl<'a> Plan<'a> {
    /// Merging is giving up the small segments, so that their runs are read into one.
    fn new(
        root: &Path,
        entries: &'a [Entry],
        folder: Option<&IndexFolder>,
        upkeep: Upkeep,
        most_small: Option<usize>,
    ) -> Self {
        let all = || entries.iter().map(|entry| (entry.path.as_str(), entry.stamp)).collect();
        let mut unclaimed: Unclaimed = all();
        let Some(loaded) = folder.filter(|_| upkeep != Upkeep::Rebuild).map(IndexFolder::load) else {
            return Self { kept: Vec::new(), unclaimed, changes_index: true };
        };
        let (listed, mut kept) = (loaded.segments.len(), loaded.segments);
        let is_small = |segment: &Segment| segment.sources.bytes < SEGMENT_BYTES / 2;
        kept.retain(|segment| segment.sources.claim(root, &mut unclaimed));
        let small =
            kept.iter().filter(|segment| is_small(segment)).count() + usize::from(!unclaimed.is_empty());
        if most_small.is_some_and(|most| small > most) {
            unclaimed = all();
            kept.retain(|segment| !is_small(segment) && segment.sources.claim(root, &mut unclaimed));
        }
        Self { changes_index: !loaded.is_tidy || kept.len() < listed, kept, unclaimed }
    }
}
