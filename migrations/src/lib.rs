//! Imports runs of every stored format as events of the current format. No other crate knows how those
//! formats are written.
//!
//! Each format has one [`Importer`]. [`import_run`], [`import_file`] and [`import_suite_run`] ask the importers
//! in turn, and return [`ImportedRun`]s or an [`ImportedSuiteRun`]. Nothing that they return is redacted yet; the `runs`
//! crate does that. A damaged file does not fail an import, but becomes a [`events::Problem`] beside whatever
//! could be read.
//!
//! To add a format, write a module that implements [`Importer`], and add it to `IMPORTERS` below.

#![deny(missing_docs)]

mod atif;
mod droidrun;
mod event_list;
mod format;
mod importer;
mod midscene;
mod native;
mod pictures;
mod python;
mod recognition;
mod roles;
mod screens;
mod surrogates;
#[cfg(test)]
mod test_files;
pub mod traces;

pub use format::Format;
pub use importer::{ImportedRun, ImportedSuiteRun, Importer, RunSource, RunStorage, SuiteRunState};
pub use pictures::replace_pictures;
pub use recognition::{
    companion_files, foreign_log_in, has_run_file_extension, import_file, import_run, import_suite_run,
    is_run_file, run_side_files, suite_run_side_files,
};
pub use roles::{SYSTEM_BAR_CLASS, role_of_class};
pub use screens::read_problem;

/// The importers are asked in this order. ATIF's and the Python tool's accept the most, so they come last.
const IMPORTERS: &[&dyn Importer] = &[
    &native::NativeImporter,
    &droidrun::DroidrunImporter,
    &midscene::MidsceneImporter,
    &traces::TraceImporter,
    &atif::AtifImporter,
    &python::PythonImporter,
];

/// Names the formats that can be read, for a message about a folder that has none of them.
pub const READABLE_FORMATS: &str = "HarmonyRun (also the Python tool), ATIF, Midscene, droidrun and mobilerun, \
    OTLP JSON, Tempo and Jaeger";

/// This file summarises a run or suite run. The Python tool's runs depend on it, and ours derive it from the
/// log.
pub const META_FILE: &str = "meta.json";
/// This file lists the results of a suite run. The Python tool's suite runs depend on it, and ours derive it.
pub const REPORT_FILE: &str = "report.json";
