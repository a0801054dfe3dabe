//! Converts passed cases into a project for Hypium, Huawei's UI test framework, which runs them with no model.
//!
//! 1. [`select_cases`] picks one [`Attempt`] at each case of a suite run, and returns them as [`HypiumCase`]s.
//! 2. An [`Adviser`] may ask a model for step titles and further texts to check.
//! 3. [`Project::generate`] writes each case as a Python class, and [`Project::save`] puts the files on disk.
//! 4. [`Launch::run`] runs a saved project and reads the verdict from Hypium's report.

mod actions;
mod advice;
mod assertion;
mod case;
mod checks;
mod launch;
mod project;
mod python;
mod save;
mod select;
#[cfg(test)]
mod tests;
mod writer;

pub use advice::{Advice, AdviceError, Adviser};
pub use case::HypiumCase;
pub use launch::{Launch, LaunchError};
pub use project::Project;
pub use save::SaveError;
pub use select::{Attempt, Selection, SkipReason, UnknownCase, select_cases};

/// The name of the class, and of the file, that runs every case.
const SUITE_NAME: &str = "TestSuite_All";
