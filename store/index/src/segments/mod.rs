//! Builds segments from logs, and merges them, for folders and team stores alike.

mod derive;
mod describe;
mod encode;
mod merge;

pub(crate) use derive::derive_segments;
pub(crate) use describe::{DerivedEntry, open_entry};
use encode::SegmentWriter;
pub(crate) use encode::{PartitionedWriter, cannot_encode, read_run_ids, without_rows};
pub(crate) use merge::{MergePolicy, merge_segments};

/// A segment has at most about this many runs. A query on a few large files is faster than on many small ones.
const MAX_SEGMENT_RUNS: usize = 16_384;
