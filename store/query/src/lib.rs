//! The Parquet index of a folder of runs, and SQL over it.
//!
//! [`Store::snapshot`] brings the index up to date and returns the folder as it is now;
//! [`Snapshot::query`] asks it something. `docs/sql.md` describes the tables.

mod archive;
#[cfg(feature = "cluster")]
pub mod cluster;

mod index;
mod output;
mod passes;
mod retention;
mod sql;
mod tables;

pub use archive::{Archive, ArchiveFile, ArchiveRows, ArchiveSegment, SegmentWriter, TableFile, merge};
pub use index::{Compaction, INDEX_VERSION, IndexError, Progress, Snapshot, Store};
pub use output::{Format, Grid, Heading, ResultWriter, printable};
pub use passes::{CaseKey, Pass, Passes};
pub use sql::{EXAMPLES, Example, Limits, NEWEST_FIRST, Parameter, QueryError, ResultSink, VIEWS, View};
pub use tables::{Column, ColumnKind, TABLES, Table};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct LibraryPage;
