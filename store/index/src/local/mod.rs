//! Keeping the index in step with the folder.
//!
//! The index is a list of segments, each holding the rows of some hundred runs, in one Parquet
//! file a table. A segment is used only while all its runs are unchanged; otherwise they are read
//! again from their logs. So the index can never answer otherwise than a rebuild would.

mod disk;
mod encode;
mod latest;
mod manifest;
mod store;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use bytes::Bytes;
use events::{Mask, Problem};
pub use manifest::INDEX_VERSION;
pub use store::{Compaction, Store};

use crate::sql::{Answers, DecodedTable};
use crate::{Archive, ArchiveRows, TABLES, Table};
use encode::Encoded;
use manifest::Segment;

/// Told how many runs have been read, and of how many.
pub type Progress = Arc<dyn Fn(usize, usize) + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum IndexError {
    #[error("cannot write the index in {}: {source}", folder.display())]
    Write { folder: PathBuf, source: io::Error },
    #[error("{} lies among files that are not runs, so it gets no index; move it into a folder of runs", .0.display())]
    NoRoot(PathBuf),
    #[error("{0}")]
    Archive(String),
    #[error("cannot encode the index: {0}")]
    Encode(#[from] datafusion::parquet::errors::ParquetError),
}

/// The folder at one moment.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub(crate) root: PathBuf,
    pub(crate) index_folder: PathBuf,
    pub(crate) on_disk: Arc<[Segment]>,
    /// Running runs, and any that could not be written to the index.
    pub(crate) in_memory: Vec<Arc<Encoded>>,
    pub(crate) decoded: HashMap<&'static str, Arc<DecodedTable>>,
    pub(crate) answers: Arc<Answers>,
    /// In place of all those segments.
    pub(crate) archive: Option<(Arc<dyn Archive>, Arc<ArchiveRows>)>,
    /// The scheduler that runs its queries.
    #[cfg(feature = "cluster")]
    pub(crate) cluster: Option<String>,
    /// The part of the root that queries see.
    pub(crate) scope: String,
    pub(crate) secrets: Arc<Mask>,
    /// That of the discovery which it rests on.
    pub stamp: u64,
    /// In the part that queries see.
    pub run_count: usize,
    /// What could not be read, with paths relative to the root.
    pub problems: Vec<Problem>,
}

impl Snapshot {
    /// With its files in memory, where no compaction can take them from a query.
    pub(crate) fn loaded(mut self) -> io::Result<Self> {
        // The newest are the likeliest to be merged away, so they come first.
        for segment in std::mem::take(&mut self.on_disk).iter().rev() {
            let read = |table: &&Table| {
                fs::read(self.index_folder.join(table.name).join(&segment.file_name)).map(Bytes::from)
            };
            let files = TABLES.iter().map(read).collect::<io::Result<_>>()?;
            self.in_memory.push(Arc::new(Encoded { files, sources: segment.sources.clone() }));
        }
        self.decoded.clear();
        Ok(self)
    }
}
