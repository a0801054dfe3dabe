//! Does what a team store in a folder needs beyond the object store's own file operations.
//!
//! The object store creates any folder that is missing, and lists a missing folder as empty. So a share that is
//! no longer mounted would look like an empty store, and would be created again on the local disk.

use std::path::Path;
use std::{fs, io};

/// This file marks a location as a team store. Where it is missing, nothing is read, written or deleted.
pub(super) const MARKER_FILE: &str = "harmonyrun-store.json";

/// Fails if `root` is no longer a team store.
pub(super) fn check_marker(root: &Path) -> io::Result<()> {
    fs::metadata(root.join(MARKER_FILE)).map(drop)
}

/// Creates the folders that lead to `file` within `root`, but never `root` itself.
///
/// Each new folder gets the permissions of `root`, so that every account that may write there may write in it.
pub(super) fn create_parents(root: &Path, file: &Path) -> io::Result<()> {
    check_marker(root)?;
    let parents: Vec<_> = file.ancestors().skip(1).take_while(|parent| *parent != root).collect();
    for folder in parents.into_iter().rev() {
        match fs::create_dir(folder) {
            Ok(()) => copy_permissions(root, folder, 0o7777),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
            // The folder exists, or a compaction has just removed its empty parent. The write itself handles both.
            Err(_) => {}
        }
    }
    Ok(())
}

/// Lets every account that may read `root` read `file`. Only its owner may write it, since no object is changed.
pub(super) fn share_file(root: &Path, file: &Path) {
    copy_permissions(root, file, 0o644);
}

/// Gives `path` those permission bits of `root` that are in `mask`.
#[cfg(unix)]
fn copy_permissions(root: &Path, path: &Path, mask: u32) {
    use std::os::unix::fs::PermissionsExt;

    if let Ok(metadata) = root.metadata() {
        // Some network file systems refuse this, and decide on access in their own way.
        _ = fs::set_permissions(path, fs::Permissions::from_mode(metadata.permissions().mode() & mask));
    }
}

/// On Windows, a new file or folder inherits the access rights of its parent.
#[cfg(not(unix))]
fn copy_permissions(_root: &Path, _path: &Path, _mask: u32) {}
