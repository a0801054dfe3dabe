//! Turns runs into Parquet tables, and keeps those tables in a local folder or in a team's store.
//!
//! [`TABLES`] defines the tables. Their rows are stored in *segments*. A segment is immutable, holds the rows of
//! many runs, and has one Parquet file for each table. An *entry* is a single run, or a suite run with its cases.
//!
//! - [`LocalIndex`] keeps the `.index` folder of a folder of runs up to date.
//! - A team store is a bucket or a shared folder. [`StoreClient`] opens one, [`push`] uploads runs to it,
//!   [`Catalogue`] lists what it holds, and [`compact`] merges and prunes it.
//! - [`TeamReader`] gives readers a team store's runs as a [`runs::RunStore`], and gives SQL its rows as an
//!   [`Archive`]. A [`StoreLocation`] is what a command was given, in a folder or in a team store.
//!
//! This crate runs no SQL. The `query` crate does that, over the files that this crate lists.

#![deny(missing_docs)]

mod archive;
mod local;
mod store_location;
mod tables;
mod team;

use std::sync::Arc;

pub use archive::{Archive, ArchiveFile, ArchiveSegment, ArchiveSnapshot};
pub use local::{IndexError, IndexUpdate, LocalIndex, LocalSnapshot, UpdateMode};
pub use store_location::StoreLocation;
pub use tables::{Column, ColumnKind, FEEDBACK, RUNS, SUITE_RUNS, TABLES, Table, notes_to_batch};
pub use team::{
    Catalogue, CatalogueEntry, CompactionReport, DetailLevel, PrunePlan, PushReport, StoreClient, TeamReader,
    TeamStoreError, Variables, compact, is_in_team_store, is_team_store, push,
};

/// The version of the code that derives rows from logs. A local index of another version is rebuilt.
///
/// Raise it with any change to the tables, the fold, the migrations or the redaction.
pub(crate) const INDEX_VERSION: u32 = 7;

/// A callback that receives the number of runs done so far, and the total.
pub type Progress = Arc<dyn Fn(usize, usize) + Send + Sync>;
