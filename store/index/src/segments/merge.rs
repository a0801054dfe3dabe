//! The compactor. It merges the small segments of each month, and drops the rows that are no longer live.

use std::collections::BTreeMap;

use parquet::errors::ParquetError;

use super::MAX_SEGMENT_RUNS;
use super::encode::{cannot_encode, read_batches, without_rows};
use crate::catalogue::Segment;
use crate::objects::{MAX_CONCURRENT_REQUESTS, ObjectStorage};
use crate::pipeline::{core_count, for_each_in_order, try_map};
use crate::{StoreError, TABLES, Table};

/// The files of a merged segment have at most about this size, which bounds a compaction's memory.
const MAX_SEGMENT_BYTES: u64 = 32 << 20;
/// A query merges segments of one size class when a month has more than this many.
const MAX_SEGMENTS_OF_A_SIZE: usize = 6;
/// The upper bound of each size class that a query merges. Each row is then rewritten only a few times.
const SIZE_CLASSES: [u64; 2] = [128 << 10, 1 << 20];
/// A query rewrites a segment of up to this size at once, to drop the rows of a deleted run.
const MAX_QUICK_REWRITE_BYTES: u64 = 2 << 20;

/// Says how much work [`merge_segments`] does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MergePolicy {
    /// Only small segments are rewritten, so that a query does not wait long.
    Quick,
    /// Large segments that have excluded rows are rewritten too.
    DropExcludedRows,
    /// Every month is left with as few segments as possible, and with no excluded rows.
    Full,
}

impl MergePolicy {
    /// Returns the groups of `segments`, by position, that are each to be rewritten as one segment.
    pub fn plan(self, segments: &[Segment]) -> Vec<Vec<usize>> {
        let size_class = |segment: &Segment| match self {
            Self::Full => is_small(segment).then_some(0),
            Self::Quick | Self::DropExcludedRows => {
                SIZE_CLASSES.iter().position(|limit| segment.bytes() <= *limit)
            }
        };
        // Rows of different versions are never merged, so that stale rows stay marked as stale.
        let mut classes = BTreeMap::<_, Vec<usize>>::new();
        for (position, segment) in segments.iter().enumerate() {
            classes
                .entry((&segment.partition, segment.index_version, size_class(segment)))
                .or_default()
                .push(position);
        }
        let must_rewrite = |position: &usize| {
            let segment = &segments[*position];
            !segment.excluded.is_empty()
                && (self != Self::Quick || segment.bytes() <= MAX_QUICK_REWRITE_BYTES)
        };
        let mut groups = Vec::new();
        for ((_, _, size_class), mut members) in classes {
            members.sort_by_key(|position| segments[*position].summary.times);
            if size_class.is_some() && (self == Self::Full || members.len() > MAX_SEGMENTS_OF_A_SIZE) {
                groups.extend(fill_groups(segments, members));
            } else {
                groups.extend(members.into_iter().map(|position| vec![position]));
            }
        }
        groups.retain(|group| group.len() > 1 || group.iter().any(must_rewrite));
        groups
    }
}

fn is_small(segment: &Segment) -> bool {
    segment.bytes() <= MAX_SEGMENT_BYTES / 2 && run_weight(segment) <= MAX_SEGMENT_RUNS / 2
}

/// A tombstone has no runs, but takes space in the list of entries.
fn run_weight(segment: &Segment) -> usize {
    segment.summary.run_count.max(segment.summary.entry_count)
}

/// Splits `members` into groups that each fit in one segment, keeping their order.
fn fill_groups(segments: &[Segment], members: Vec<usize>) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut bytes = 0;
    let mut runs = 0;
    for position in members {
        bytes += segments[position].bytes();
        runs += run_weight(&segments[position]);
        match groups.last_mut() {
            Some(group) if bytes <= MAX_SEGMENT_BYTES && runs <= MAX_SEGMENT_RUNS => group.push(position),
            _ => {
                groups.push(vec![position]);
                bytes = segments[position].bytes();
                runs = run_weight(&segments[position]);
            }
        }
    }
    groups
}

/// Merges `segments` in place, and stores the new files. Returns true if it changed any.
///
/// If a file is missing or damaged, the error names it, and `segments` is unchanged.
#[tracing::instrument(name = "merge segments", level = "debug", skip_all)]
pub(crate) fn merge_segments(
    objects: &dyn ObjectStorage,
    segments: &mut Vec<Segment>,
    policy: MergePolicy,
) -> Result<bool, StoreError> {
    let groups = policy.plan(segments);
    let merged = try_map(&groups, core_count().min(4), |group| {
        let mut merged =
            merge_group(objects, &group.iter().map(|position| &segments[*position]).collect::<Vec<_>>())?;
        merged.save(objects)?;
        Ok::<_, StoreError>(merged)
    })?;
    let mut replaced = groups.concat();
    replaced.sort_unstable();
    for position in replaced.into_iter().rev() {
        segments.remove(position);
    }
    segments.extend(merged);
    Ok(!groups.is_empty())
}

fn merge_group(objects: &dyn ObjectStorage, group: &[&Segment]) -> Result<Segment, StoreError> {
    let lists = try_map(group, MAX_CONCURRENT_REQUESTS, |segment| segment.read_entries(objects))?;
    let entries = lists.iter().flat_map(|list| list.iter().cloned()).collect();
    let mut merged = Segment::new(group[0].partition.clone(), group[0].index_version, entries);
    let has_rows = lists.iter().any(|list| list.iter().any(|entry| !entry.is_tombstone()));
    for table in TABLES {
        let sources: Vec<_> =
            group.iter().copied().filter(|segment| segment.files.contains_key(table.name)).collect();
        if has_rows && !sources.is_empty() {
            merge_table(objects, table, &sources, &mut merged)?;
        }
    }
    Ok(merged)
}

fn merge_table(
    objects: &dyn ObjectStorage,
    table: &Table,
    sources: &[&Segment],
    merged: &mut Segment,
) -> Result<(), StoreError> {
    let mut writer = table.writer().map_err(cannot_encode)?;
    let download = |&source: &&'_ Segment| source.read_file(objects, table.name);
    let mut remaining = sources.iter();
    for_each_in_order(sources, MAX_CONCURRENT_REQUESTS, download, |file| {
        let source = remaining.next().expect("each source has one result");
        let damaged = |error: ParquetError| source.damaged(objects, table.name, error);
        for batch in read_batches(table, file?).map_err(damaged)? {
            let mut batch = batch.map_err(damaged)?;
            if !source.excluded.is_empty() {
                batch = without_rows(&batch, |path| source.excluded.contains(path)).map_err(cannot_encode)?;
            }
            writer.write(&batch).map_err(cannot_encode)?;
        }
        Ok::<_, StoreError>(())
    })?;
    merged.add_file(table, writer).map_err(cannot_encode)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalogue::{Partition, SegmentFile};

    /// Each word of `segments` is a month and a size in KiB. `x` marks excluded rows, and `o` an older version.
    #[track_caller]
    fn check(policy: MergePolicy, segments: &str, expected: &[&[usize]]) {
        let parse = |word: &str| {
            let (month, size) = word.trim_end_matches(['x', 'o']).split_once(':').unwrap();
            let partition = Partition { month: month.into(), is_untimed: false };
            let mut segment = Segment::new(partition, if word.ends_with('o') { 1 } else { 2 }, Vec::new());
            let size = size.parse::<u64>().unwrap() << 10;
            segment.files.insert(
                "runs".into(),
                SegmentFile { size, time_range: None, checksum: None, modified: None },
            );
            if word.ends_with('x') {
                segment.excluded.paths.insert("deleted".into());
            }
            segment
        };
        assert_eq!(policy.plan(&segments.split_whitespace().map(parse).collect::<Vec<_>>()), expected);
    }

    #[test]
    fn a_compaction_merges_the_small_segments_of_one_month_and_version() {
        check(MergePolicy::Full, "1:9 2:9 1:900 1:9o 1:20000", &[&[0, 2]]);
        check(MergePolicy::Full, "1:15000 1:15000 1:15000 1:15000 2:20000x", &[&[0, 1], &[2, 3], &[4]]);
    }

    #[test]
    fn a_query_merges_only_many_segments_of_one_size() {
        check(MergePolicy::Quick, &format!("{} 1:900 2:9", "1:9 ".repeat(6)), &[]);
        check(MergePolicy::Quick, &format!("{} 1:900", "1:9 ".repeat(7)), &[&[0, 1, 2, 3, 4, 5, 6]]);
        check(MergePolicy::Quick, "1:900x 1:9000x", &[&[0]]);
        check(MergePolicy::DropExcludedRows, "1:9000x 1:9000", &[&[0]]);
    }
}
