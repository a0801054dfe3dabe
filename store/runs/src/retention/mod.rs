//! Retention: choosing which runs to delete, and deleting them safely.
//!
//! A [`RetentionPolicy`] makes a [`RetentionPlan`], which the caller can show before anything is deleted.
//! [`RetentionPolicy::plan`] holds the rules for age, count and size, and works for any store.
//! [`RetentionPolicy::plan_for_folder`] and [`RetentionPolicy::delete`] apply them to a folder of runs.

mod folder;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use chrono::Utc;
use events::{Problem, Timestamp, is_in_the_future};
use rayon::prelude::*;

use crate::RunId;
use crate::layout::RECEIVED_FOLDER;

/// The rules for deleting runs. A run or suite run is deleted if any one of the three limits selects it.
#[derive(Debug, Default)]
pub struct RetentionPolicy {
    /// Whatever began longer ago than this is deleted.
    pub older_than: Option<Duration>,
    /// Only this many of the newest runs and suite runs are kept in each folder.
    pub max_runs: Option<usize>,
    /// The oldest are deleted until the rest take no more than this many bytes.
    pub max_size: Option<u64>,
    /// Only screenshots, videos, raw layouts and HTML reports are deleted, and the logs are kept.
    pub media_only: bool,
    /// Runs that have a note or a review may be deleted too.
    pub reviewed_too: bool,
    /// These runs are kept, because a current case needs them as its recording or its last pass.
    pub protected_runs: HashSet<RunId>,
}

/// A run or suite run that the limits apply to. `T` is the store's own record of it.
#[derive(Debug)]
pub struct RetentionCandidate<T> {
    /// The id says which folder it counts in, for [`RetentionPolicy::max_runs`].
    pub id: RunId,
    /// Its age is measured from this time.
    pub started_at: Timestamp,
    /// The record is handed back in the plan.
    pub entry: T,
}

/// A run or suite run that is to be deleted, or to lose its media.
#[derive(Debug)]
pub struct PlannedDeletion<T> {
    /// This is the store's record of it.
    pub entry: T,
    /// The deletion frees this many bytes.
    pub bytes: u64,
}

/// What a policy would delete.
#[derive(Debug)]
pub struct RetentionPlan<T> {
    /// The deletions are in order of time, with the oldest first.
    pub deletions: Vec<PlannedDeletion<T>>,
    /// This many bytes would remain. It is meaningful only if the policy has a size limit.
    pub remaining_bytes: u64,
    /// Each problem names a run that is kept because it is dated in the future.
    pub problems: Vec<Problem>,
}

impl RetentionPolicy {
    /// Returns the ids of the suite runs that hold a protected run, and of the protected runs that are not
    /// cases.
    pub fn protected_entries(&self) -> HashSet<RunId> {
        self.protected_runs.iter().map(|run| run.suite_run().unwrap_or_else(|| run.clone())).collect()
    }

    /// Applies the limits to `candidates`, in a store that takes `total_bytes`.
    ///
    /// `freed_bytes` returns what deleting an entry would free, or `None` if the entry must be kept. It may
    /// be slow, so it is called only for entries that a limit selects.
    pub fn plan<T: Send + Sync>(
        &self,
        mut candidates: Vec<RetentionCandidate<T>>,
        total_bytes: u64,
        freed_bytes: impl Fn(&T) -> Option<u64> + Sync,
    ) -> RetentionPlan<T> {
        let problems = candidates
            .extract_if(.., |candidate| is_in_the_future(candidate.started_at))
            .map(|candidate| Problem::dated_in_the_future(&candidate.id, candidate.started_at))
            .collect();
        candidates.sort_by_key(|candidate| candidate.started_at);
        let expired = self.find_expired(&candidates);

        // For each candidate, this holds the bytes that it frees, or `None` while it is kept.
        let mut freed: Vec<_> = (candidates.par_iter().zip(&expired))
            .map(|(candidate, is_expired)| if *is_expired { freed_bytes(&candidate.entry) } else { None })
            .collect();
        let mut remaining_bytes = total_bytes.saturating_sub(freed.iter().flatten().sum());
        for (position, candidate) in candidates.iter().enumerate() {
            if self.max_size.is_none_or(|max_size| remaining_bytes <= max_size) {
                break;
            }
            if !expired[position] {
                freed[position] = freed_bytes(&candidate.entry);
                remaining_bytes = remaining_bytes.saturating_sub(freed[position].unwrap_or(0));
            }
        }
        let deletions = (candidates.into_iter().zip(freed))
            .filter_map(|(candidate, bytes)| Some(PlannedDeletion { entry: candidate.entry, bytes: bytes? }))
            .collect();
        RetentionPlan { deletions, remaining_bytes, problems }
    }

    /// Returns, for each of `oldest_first`, whether it is over the limit of age or of count.
    fn find_expired<T>(&self, oldest_first: &[RetentionCandidate<T>]) -> Vec<bool> {
        let now = Utc::now();
        let mut counts_by_folder = HashMap::new();
        let mut expired = Vec::with_capacity(oldest_first.len());
        for candidate in oldest_first.iter().rev() {
            let age = (now - candidate.started_at).to_std().unwrap_or_default();
            let count = counts_by_folder.entry(counting_folder(&candidate.id)).or_insert(0);
            *count += 1;
            expired.push(
                self.older_than.is_some_and(|max_age| age > max_age)
                    || self.max_runs.is_some_and(|max_runs| *count > max_runs),
            );
        }
        expired.reverse();
        expired
    }
}

/// Returns the folder in which a run counts. The receiver spreads its runs over many subfolders, which count as one.
fn counting_folder(id: &RunId) -> &str {
    let above_parent = id.parent().rsplit_once('/').map(|(above, _)| above);
    above_parent.filter(|above| above.rsplit('/').next() == Some(RECEIVED_FOLDER)).unwrap_or(id.parent())
}
