//! Telling an open page that what it shows has changed.
//!
//! Pages ask; nothing watches the tree, which at 10,000 runs would exhaust the system's watches.

use std::sync::Arc;

use axum::extract::State;
use events::{SUITE_LOG, TRACE_LOG, is_being_written};
use runs::{discover, is_run, stamp_of_run};

use crate::folder::{Folder, blocking};
use crate::page::Page;

/// A text that changes with the run, suite run or root at `?path=`.
pub async fn version(State(folder): State<Arc<Folder>>, page: Page) -> String {
    if page.parameter("path").is_empty() {
        return version_of_root(folder.store.stamp().await);
    }
    blocking(move || version_of(&folder, page.parameter("path"))).await
}

/// Ask before reading what it is the version of, so that no change falls between the two.
pub fn version_of(folder: &Folder, path: &str) -> String {
    let root = &folder.location.root;
    let Some(dir) = folder.resolve(path) else { return "gone".to_owned() };
    let (stamp, log) = if is_run(&dir) {
        (stamp_of_run(&dir), TRACE_LOG)
    } else {
        (discover(root, &folder.relative(&dir)).stamp(), SUITE_LOG)
    };
    format!("{stamp:x} {}", is_being_written(&dir.join(log)))
}

pub fn version_of_root(stamp: u64) -> String {
    format!("{stamp:x}")
}
