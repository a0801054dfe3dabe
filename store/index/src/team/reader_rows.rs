//! Lists the rows of a team store for SQL.

use std::collections::HashMap;
use std::time::Duration;

use events::{Problem, Redactor};
use runs::RunId;

use super::entry_cache::lock;
use super::reader::CATALOGUE_MAX_AGE;
use super::repair::{RepairedSegment, SegmentRepairer, find_broken};
use super::{StoreClient, StoreError, TeamReader};
use crate::snapshot::SnapshotParts;
use crate::{Exclusions, Freshness, INDEX_VERSION, IndexSnapshot};

/// Holds the replacement that a reader has derived for each broken segment. The key is the broken segment's id and
/// its excluded rows.
pub(super) type RepairedSegments = HashMap<(String, Exclusions), RepairedSegment>;

impl TeamReader {
    /// Returns the connection to the store, whose object store holds the files of a snapshot.
    pub fn client(&self) -> &StoreClient {
        &self.bucket.client
    }

    /// Returns the rows at or under `scope` as they are now. This blocks on the network.
    ///
    /// If `freshness` finds a segment missing or damaged, its rows are derived from the logs and kept in memory.
    pub fn snapshot(
        &self,
        scope: &RunId,
        freshness: Freshness,
        secrets: &Redactor,
    ) -> Result<IndexSnapshot, StoreError> {
        self.snapshot_within(Duration::ZERO, scope, freshness, secrets)
    }

    /// Returns the stamp of a snapshot that may be a few seconds old.
    pub fn recent_stamp(&self, scope: &RunId) -> Result<u64, StoreError> {
        Ok(self.snapshot_within(CATALOGUE_MAX_AGE, scope, Freshness::Usual, &Redactor::default())?.stamp)
    }

    fn snapshot_within(
        &self,
        max_age: Duration,
        scope: &RunId,
        freshness: Freshness,
        secrets: &Redactor,
    ) -> Result<IndexSnapshot, StoreError> {
        let catalogue = self.catalogue(max_age)?;
        let mut repairs = lock(&self.repairs);
        let keys: Vec<_> =
            catalogue.segments.iter().map(|segment| (segment.id.clone(), segment.excluded.clone())).collect();
        repairs.retain(|key, _| keys.contains(key));
        if freshness > Freshness::Usual {
            let broken = find_broken(&self.bucket, &catalogue.segments, freshness)?;
            let repairer = SegmentRepairer { bucket: &self.bucket, secrets, may_write: false };
            for (segment, key) in catalogue.segments.iter().zip(&keys) {
                if broken.contains(&segment.id) && !repairs.contains_key(key) {
                    repairs.insert(key.clone(), repairer.derive_again(segment)?);
                }
            }
        }

        let mut segments = Vec::new();
        let mut stale_runs = 0;
        for (segment, key) in catalogue.segments.iter().zip(&keys) {
            if let Some(repaired) = repairs.get(key) {
                segments.extend(&repaired.derived);
                continue;
            }
            segments.push(segment);
            if segment.index_version < INDEX_VERSION {
                stale_runs += segment.summary.run_count;
            }
        }
        let parts = SnapshotParts {
            objects: &*self.bucket,
            segments,
            notes: catalogue.notes.clone(),
            problems: Vec::new(),
            copies: Default::default(),
        };
        let mut snapshot = parts.into_snapshot(scope, |object| self.client().path(object).to_string())?;
        let warnings = warnings(&repairs, stale_runs);
        snapshot.problem_count += warnings.len();
        snapshot
            .problems
            .extend(warnings.iter().map(|message| Problem::in_file(&self.client().name, message)));
        Ok(snapshot)
    }
}

fn warnings(repairs: &RepairedSegments, stale_runs: usize) -> Vec<String> {
    let mut warnings = Vec::new();
    if !repairs.is_empty() {
        warnings.push("has a missing or damaged table file, so its rows were read from the logs; `compact --verify` repairs it".to_owned());
    }
    let lost_runs: usize = repairs.values().map(|repaired| repaired.remainder.summary.run_count).sum();
    if lost_runs > 0 {
        warnings.push(format!("has no logs of {lost_runs} of the runs in that file, so they are left out"));
    }
    if stale_runs > 0 {
        warnings.push(format!(
            "has {stale_runs} runs whose rows an older release derived or which have lost a table, so some values are missing; \
            `compact` derives them again, and `push` does so for runs that were pushed with --rows-only"
        ));
    }
    warnings
}
