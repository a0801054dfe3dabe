//! Tells the index which runs have changed in place, so that a query on a large folder need not check them all.
//!
//! The journal is a text file in the index folder. Its first line is a random id, and each further line is the id
//! of an entry, as a JSON string. The index creates the file, and other processes only append to it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use events::RunFiles;
use serde::{Deserialize, Serialize};

use crate::layout::{INDEX_FOLDER, INDEX_JOURNAL_FILE};
use crate::{RunId, suite_run_of};

/// The place up to which a reader has read the journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalPosition {
    /// The journal's first line, which changes when the journal is started again.
    id: String,
    /// The number of bytes that have been read.
    pub offset: u64,
}

/// Records that the run or suite run at `dir` has just been changed, in the journal of each index above it.
///
/// Errors are ignored, because a run must not depend on the index. The next full scan then finds the change.
pub fn record_change(dir: &Path) {
    // The parent is resolved, because `dir` itself may have been deleted.
    let in_parent = || Some(dunce::canonicalize(dir.parent()?).ok()?.join(dir.file_name()?));
    let Some(dir) = dunce::canonicalize(dir).ok().or_else(in_parent) else { return };
    let entry = suite_run_of(&dir).unwrap_or(&dir);
    if let Some(parent) = entry.parent() {
        record_changes(parent, &[entry]);
    }
}

/// Works like [`record_change`] for many entries at once. Each is a canonical path below `folder`, and is not a case.
pub fn record_changes(folder: &Path, entries: &[impl AsRef<Path>]) {
    for root in folder.ancestors().filter(|root| is_plain_file(&journal_path(root))) {
        let ids = entries.iter().filter_map(|entry| RunId::from_path(root, entry.as_ref()));
        let lines: String = ids
            .map(|id| {
                format!(
                    "{}
",
                    serde_json::json!(id)
                )
            })
            .collect();
        if let Ok(mut journal) = File::options().append(true).open(journal_path(root)) {
            // One write appends whole lines, even if other processes append at the same time.
            _ = journal.write_all(lines.as_bytes());
        }
    }
}

/// Returns the entries that have changed since `position`, and the position after them.
///
/// Returns `None` if the journal is missing, damaged or has been started again, so that changes may be lost.
pub fn changes_since(root: &Path, position: &JournalPosition) -> Option<(Vec<RunId>, JournalPosition)> {
    let (mut journal, end) = open(root)?;
    if end.id != position.id || end.offset < position.offset {
        return None;
    }
    let mut text = String::new();
    journal.seek(SeekFrom::Start(position.offset)).ok()?;
    journal.read_to_string(&mut text).ok()?;
    // A line that is still being written is left for the next reader.
    text.truncate(text.rfind('\n').map_or(0, |newline| newline + 1));
    let parse = |line| serde_json::from_str::<RunId>(line).ok().filter(|id| RunFiles::is_plain_name(id));
    let changed = text.lines().map(parse).collect::<Option<_>>()?;
    Some((changed, JournalPosition { offset: position.offset + text.len() as u64, ..end }))
}

/// Returns the position at the end of the journal, or `None` if there is no journal.
pub fn current_position(root: &Path) -> Option<JournalPosition> {
    open(root).map(|(_, end)| end)
}

/// Replaces the journal by an empty one whose first line is `id`. The caller must hold the index's lock.
pub fn start_again(root: &Path, id: &str) -> io::Result<()> {
    let path = journal_path(root);
    _ = fs::remove_file(&path);
    File::options().append(true).create_new(true).open(path)?.write_all(format!("{id}\n").as_bytes())
}

fn journal_path(root: &Path) -> PathBuf {
    root.join(INDEX_FOLDER).join(INDEX_JOURNAL_FILE)
}

/// A link could lead to any file, and opening a named pipe would block.
fn is_plain_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
}

fn open(root: &Path) -> Option<(File, JournalPosition)> {
    let path = Some(journal_path(root)).filter(|path| is_plain_file(path))?;
    let journal = File::open(path).ok()?;
    let mut id = String::new();
    BufReader::new((&journal).take(256)).read_line(&mut id).ok()?;
    let offset = journal.metadata().ok()?.len();
    id.ends_with('\n').then_some((journal, JournalPosition { id, offset }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_root::TestRoot;

    #[test]
    fn a_reader_learns_each_changed_entry_once_or_that_changes_were_lost() {
        let root = TestRoot::new();
        for file in
            [".index/lock", "名 a/trace.jsonl", "shop/one/suite.jsonl", "shop/one/cases/a/trace.jsonl"]
        {
            root.write(file, "");
        }
        record_change(&root.path.join("名 a"));
        assert_eq!(current_position(&root.path), None);

        start_again(&root.path, "first").unwrap();
        let start = current_position(&root.path).unwrap();
        record_change(&root.path.join("名 a"));
        record_change(&root.path.join("shop/one/cases/a"));
        let (changed, end) = changes_since(&root.path, &start).unwrap();
        assert_eq!(changed, ["名 a", "shop/one"]);
        assert_eq!(changes_since(&root.path, &end), Some((Vec::new(), end.clone())));

        let append = |text: &str| {
            let mut journal = File::options().append(true).open(journal_path(&root.path)).unwrap();
            journal.write_all(text.as_bytes()).unwrap();
        };
        append("\"../out");
        assert_eq!(changes_since(&root.path, &end), Some((Vec::new(), end.clone())));
        append("side\"\n");
        assert_eq!(changes_since(&root.path, &end), None);
        start_again(&root.path, "other").unwrap();
        assert_eq!(changes_since(&root.path, &start), None);
    }
}
