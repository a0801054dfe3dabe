//! Lists the files and notes that a query reads, for a folder and a team store alike.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use bytes::Bytes;
use chrono::Utc;
use events::{Problem, Timestamp, is_in_the_future};
use runs::{MAX_LISTED_PROBLEMS, RunId};
use serde::{Deserialize, Serialize};

use crate::catalogue::{CatalogueEntry, EntrySummary, Segment, merge_notes};
use crate::objects::{MAX_CONCURRENT_REQUESTS, ObjectStorage};
use crate::pipeline::try_map;
use crate::{Exclusions, RUNS, StoreError, StoredNote};

/// Says how much an index checks before it gives a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    /// The index finds the runs that were recorded, resumed, reviewed, copied in or deleted.
    Usual,
    /// It also checks every run of a folder, and that every file of a team store's segments exists.
    FullScan,
    /// It also reads every file of every segment, to find one that is damaged.
    Verified,
}

/// The contents of an index at one moment.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct IndexSnapshot {
    /// The segments that have rows in the snapshot's scope.
    pub segments: Vec<SegmentView>,
    /// The notes on all runs, oldest first within each run. They replace the notes that the segments hold.
    pub notes: Vec<StoredNote>,
    /// The number of runs in the scope, counting each attempt at a case.
    pub run_count: usize,
    /// The first few things that could not be read in the scope, with paths relative to the root.
    pub problems: Vec<Problem>,
    /// The number of such things.
    pub problem_count: usize,
    /// A number that changes when the answer to any query does.
    pub stamp: u64,
    /// The entries that do not count, because they are copies of other entries.
    hidden_copies: Vec<HiddenCopy>,
}

/// Names an entry that does not count, and the entry that counts in its place.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct HiddenCopy {
    pub path: RunId,
    pub counted_path: RunId,
}

/// Describes the copies of runs that a snapshot leaves out.
#[derive(Default)]
pub(crate) struct RedundantRows {
    pub excluded: Exclusions,
    pub run_count: usize,
    pub hidden_copies: Vec<HiddenCopy>,
}

/// Returns the id that a run at or under `from` has at or under `to`.
fn rebase(run_id: &RunId, from: &RunId, to: &RunId) -> Option<RunId> {
    let rest = run_id.strip_prefix(from.as_str()).filter(|_| run_id.is_at_or_under(from))?;
    Some(format!("{to}{rest}").into())
}

/// Moves the notes on hidden copies to the copies that count, so that a review counts wherever it was written.
fn notes_on_counted_runs(mut notes: Vec<StoredNote>, copies: &RedundantRows) -> Vec<StoredNote> {
    if copies.hidden_copies.is_empty() {
        return notes;
    }
    for note in notes.iter_mut().filter(|note| copies.excluded.contains(&note.run_id)) {
        if let Some(copy) = copies.hidden_copies.iter().find(|copy| copy.path.as_str() == note.key)
            && let Some(run_id) = rebase(&note.run_id, &copy.path, &copy.counted_path)
        {
            note.run_id = run_id;
            note.key = copy.counted_path.to_string();
        }
    }
    merge_notes(notes.iter().filter(|note| !copies.excluded.contains(&note.run_id)))
}

/// One segment of an [`IndexSnapshot`].
#[derive(Clone, Serialize, Deserialize)]
pub struct SegmentView {
    /// The segment's files, by table name.
    pub files: BTreeMap<String, TableFile>,
    /// The rows that a query must skip.
    pub excluded: Exclusions,
    run_count: usize,
}

/// One Parquet file of a [`SegmentView`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableFile {
    /// The path within the index folder, or within the team store's object store.
    pub path: String,
    /// The size in bytes.
    pub size: u64,
    /// The earliest and latest time of the rows, in microseconds.
    pub time_range: Option<[i64; 2]>,
    /// The contents, if they are to be read from memory and not from `path`.
    #[serde(skip)]
    pub contents: Option<Bytes>,
}

/// Holds what an [`IndexSnapshot`] is made from.
pub(crate) struct SnapshotParts<'a> {
    pub objects: &'a dyn ObjectStorage,
    pub segments: Vec<&'a Segment>,
    pub notes: Vec<StoredNote>,
    /// The problems that belong to no segment.
    pub problems: Vec<Problem>,
    pub copies: RedundantRows,
}

impl SnapshotParts<'_> {
    /// Returns the snapshot of the runs at or under `scope`. `locate` gives the path of an object's file.
    pub fn into_snapshot(
        self,
        scope: &RunId,
        locate: impl Fn(&str) -> String,
    ) -> Result<IndexSnapshot, StoreError> {
        let Self { objects, mut segments, notes, mut problems, copies } = self;
        segments.retain(|segment| segment.may_overlap_path(scope));
        let summaries = if scope.is_empty() {
            segments.iter().map(|segment| segment.summary.clone()).collect()
        } else {
            try_map(&segments, MAX_CONCURRENT_REQUESTS, |segment| summary_in_scope(objects, segment, scope))?
        };
        let notes = notes_on_counted_runs(notes, &copies);
        let RedundantRows { excluded: copies, run_count: copied_runs, hidden_copies } = copies;
        problems.retain(|problem| scope.is_at_or_above(&problem.file));
        let mut snapshot = IndexSnapshot { problem_count: problems.len(), ..IndexSnapshot::default() };
        let mut stamp = DefaultHasher::new();
        for (segment, summary) in
            segments.into_iter().zip(summaries).filter(|(_, summary)| summary.entry_count > 0)
        {
            let future = summary.future_runs.iter().filter(|(_, time)| is_in_the_future(*time));
            let future: Vec<_> =
                future.map(|(path, time)| Problem::dated_in_the_future(path, *time)).collect();
            snapshot.problem_count += summary.problem_count + future.len();
            problems.extend(summary.problems.into_iter().chain(future));
            snapshot.run_count += summary.run_count;

            let mut excluded = segment.excluded.clone();
            excluded.paths.extend(copies.paths.iter().filter(|path| segment.may_contain(path)).cloned());
            let mut files = BTreeMap::new();
            for (table, file) in &segment.files {
                // The segment of an unfinished run gets a new id in each update, so the checksum identifies its
                // contents.
                (file.checksum.ok_or(&segment.id), &excluded).hash(&mut stamp);
                let contents = segment.in_memory.as_ref().and_then(|files| files.get(table)).cloned();
                let path = locate(&segment.object(table));
                files.insert(
                    table.clone(),
                    TableFile { path, size: file.size, time_range: file.time_range, contents },
                );
            }
            snapshot.segments.push(SegmentView { files, excluded, run_count: summary.run_count });
        }
        problems.sort_by(|left, right| left.file.cmp(&right.file));
        problems.truncate(MAX_LISTED_PROBLEMS);
        (snapshot.problem_count, serde_json::to_vec(&notes).ok()).hash(&mut stamp);
        let run_count = snapshot.run_count.saturating_sub(copied_runs);
        Ok(IndexSnapshot { notes, problems, run_count, hidden_copies, stamp: stamp.finish(), ..snapshot })
    }
}

fn summary_in_scope(
    objects: &dyn ObjectStorage,
    segment: &Segment,
    scope: &RunId,
) -> Result<EntrySummary, StoreError> {
    let entries = segment.read_entries(objects)?;
    let has_case = |entry: &&CatalogueEntry| {
        scope.suite_run().as_ref() == Some(&entry.path)
            && entry.cases.as_ref().is_none_or(|names| names.iter().any(|name| name == scope.name()))
    };
    if let Some(suite_run) = entries.iter().find(has_case) {
        let mut case = CatalogueEntry { runs: 1, ..suite_run.clone() };
        case.problems.retain(|problem| scope.is_at_or_above(&problem.file));
        return Ok(EntrySummary::of([&case]));
    }
    Ok(EntrySummary::of(entries.iter().filter(|entry| entry.path.is_at_or_under(scope))))
}

impl IndexSnapshot {
    /// Returns the ids that a run has in the copies that do not count.
    pub fn copies_of(&self, run_id: &RunId) -> Vec<RunId> {
        self.hidden_copies.iter().filter_map(|copy| rebase(run_id, &copy.counted_path, &copy.path)).collect()
    }

    /// Returns a time at or after which about `runs` runs began, or `None` if the index has hardly more than that.
    ///
    /// This is an estimate, which assumes that each segment's runs are spread evenly over its time.
    pub fn start_of_newest(&self, runs: usize) -> Option<Timestamp> {
        let now = Utc::now().timestamp_micros();
        let spread_of = |segment: &SegmentView| {
            let [earliest, latest] = segment.files.get(RUNS.name)?.time_range?;
            (earliest <= now).then_some((earliest, latest.min(now), segment.run_count as f64))
        };
        let spreads: Vec<_> = self.segments.iter().filter_map(spread_of).collect();
        let runs_since = |time: i64| -> f64 {
            let share =
                |earliest, latest: i64| (latest - time + 1) as f64 / (latest - earliest + 1_i64) as f64;
            spreads
                .iter()
                .map(|&(earliest, latest, count)| count * share(earliest, latest).clamp(0.0, 1.0))
                .sum()
        };
        let mut early = spreads.iter().map(|(earliest, ..)| *earliest).min()?;
        let mut late = now;
        if runs_since(early) <= 2.0 * runs as f64 {
            return None;
        }
        while late - early > 1_000_000 {
            let middle = early.midpoint(late);
            *(if runs_since(middle) >= runs as f64 { &mut early } else { &mut late }) = middle;
        }
        Timestamp::from_timestamp_micros(early)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_runs_are_estimated_from_the_segments_time_ranges() {
        const DAY: i64 = 86_400_000_000;
        let segment = |(first_day, last_day, run_count): (i64, i64, usize)| {
            let time_range = Some([first_day * DAY, last_day * DAY]);
            let file = TableFile { path: String::new(), size: 1, time_range, contents: None };
            SegmentView {
                files: [("runs".to_owned(), file)].into(),
                excluded: Exclusions::default(),
                run_count,
            }
        };
        let segments = [(0, 10, 5000), (20, 30, 1000), (900_000, 900_001, 5000)].map(segment).to_vec();
        let snapshot = IndexSnapshot { segments, ..IndexSnapshot::default() };
        let day = |runs| snapshot.start_of_newest(runs).map(|time| (time.timestamp_micros() + DAY / 2) / DAY);
        assert_eq!([100, 500, 2000, 3000].map(day), [Some(29), Some(25), Some(8), None]);
    }
}
