//! Converts passed cases into a project for Hypium, Huawei's UI test framework, which runs them with no model.
//!
//! 1. [`select_cases`] picks one [`RecordedAttempt`] at each case of a suite run, and returns them as [`HypiumCase`]s.
//! 2. A [`ScriptAdviser`] may ask a model for step titles and further texts to check.
//! 3. [`HypiumProject::generate`] writes each case as a Python class, and [`HypiumProject::save`] puts the files on disk.
//! 4. [`LaunchOptions::run`] runs a saved project and reads the verdict from Hypium's report.

mod actions;
mod advice;
mod assertion;
mod case;
mod checks;
mod imports;
mod launch;
mod project;
mod python;
mod save;
mod select;
#[cfg(test)]
mod tests;
mod writer;

pub use advice::{AdviceError, ScriptAdvice, ScriptAdviser};
pub use case::HypiumCase;
pub use launch::{LaunchError, LaunchOptions};
pub use project::HypiumProject;
pub use save::SaveError;
pub use select::{CaseSelection, RecordedAttempt, SkipReason, UnknownCase, select_cases};

/// The name of the class, and of the file, that runs every case.
const SUITE_NAME: &str = "TestSuite_All";
