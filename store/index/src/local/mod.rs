//! Keeps the `.index` folder of a folder of runs up to date.
//!
//! The index is a list of segments, and each holds the rows of some hundred runs. A segment is used only while
//! all of its runs are unchanged. Otherwise its runs are read again from their logs, so the index always gives
//! the same answer as a rebuild would.

mod encode;
mod folder;
mod manifest;
mod update;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use bytes::Bytes;
use encode::EncodedSegment;
use events::Problem;
use manifest::StoredSegment;
pub use update::{IndexUpdate, LocalIndex, UpdateMode};

use crate::{TABLES, Table, TeamStoreError};

/// The reason why an index could not be brought up to date.
#[derive(Debug, thiserror::Error)]
pub enum IndexError {
    /// The index folder could not be written. Only [`UpdateMode::Compact`] fails for this reason.
    #[error("cannot write the index in {}: {source}", folder.display())]
    Write {
        /// The `.index` folder.
        folder: PathBuf,
        /// The error from the file system.
        source: io::Error,
    },
    /// The run at this path is not in a folder of runs, so there is no place for an index.
    #[error("{} lies among files that are not runs, so it gets no index; move it into a folder of runs", .0.display())]
    NoRoot(PathBuf),
    /// The team store that holds the rows could not be read.
    #[error(transparent)]
    Archive(#[from] TeamStoreError),
    /// The rows could not be encoded as Parquet.
    #[error("cannot encode the index: {0}")]
    Encode(#[from] parquet::errors::ParquetError),
}

/// Lists the segments of a folder of runs at one moment. Cloning it copies no rows.
#[derive(Clone)]
pub struct LocalSnapshot {
    index_folder: PathBuf,
    on_disk: Arc<[StoredSegment]>,
    /// The segments of running runs, and any others that could not be written to the index.
    in_memory: Vec<Arc<EncodedSegment>>,
    /// The value of [`LocalIndex::stamp`] at that moment.
    pub stamp: u64,
    /// The number of runs in the index's scope.
    pub run_count: usize,
    /// What could not be read in that scope, with paths relative to the root.
    pub problems: Vec<Problem>,
}

impl LocalSnapshot {
    /// Returns the `.index` folder, which need not exist if no file is on disk.
    pub fn index_folder(&self) -> &Path {
        &self.index_folder
    }

    /// Returns true if any segment is read from the index folder.
    pub fn has_files_on_disk(&self) -> bool {
        !self.on_disk.is_empty()
    }

    /// Returns the name and size of each file of `table`. The files are in the table's folder within the index.
    pub fn files_on_disk(&self, table: &Table) -> impl Iterator<Item = (&str, u64)> {
        let position = position_of(table);
        self.on_disk.iter().map(move |segment| (segment.file_name.as_str(), segment.files[position].size))
    }

    /// Returns the contents of each Parquet file of `table` that exists only in memory.
    pub fn files_in_memory(&self, table: &Table) -> impl Iterator<Item = &Bytes> {
        let position = position_of(table);
        self.in_memory.iter().map(move |segment| &segment.files[position])
    }

    /// Returns a copy with all files in memory, where no compaction can delete them during a query.
    pub fn load_into_memory(&self) -> io::Result<Self> {
        let mut loaded = Self { on_disk: Arc::default(), ..self.clone() };
        // The newest segments are the likeliest to be merged away, so they are read first.
        for segment in self.on_disk.iter().rev() {
            let mut files = Vec::new();
            for table in TABLES {
                files.push(fs::read(self.index_folder.join(table.name).join(&segment.file_name))?.into());
            }
            loaded.in_memory.push(Arc::new(EncodedSegment { files, sources: segment.sources.clone() }));
        }
        Ok(loaded)
    }
}

fn position_of(table: &Table) -> usize {
    TABLES.iter().position(|known| *known == table).expect("every table is in TABLES")
}
