pub mod collector;
pub mod dated;
pub mod farm;
pub mod http;
pub mod lab;
pub mod mcp;
pub mod native;
pub mod python;
mod sandbox;
mod server;
pub mod suite;
pub mod traces;

use std::fs;
use std::path::{Path, PathBuf};

pub use lab::Lab;
pub use sandbox::{Output, Sandbox};
pub use server::Server;

pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn shared(path: &str) -> PathBuf {
    let path = project_file("../shared").join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

/// Returns a command that runs Python in the environment where `.ci/run` installed this third-party tool.
pub fn peer_python(name: &str) -> std::process::Command {
    let peers = std::env::var_os("HARMONYRUN_PEERS").expect(".ci/run sets HARMONYRUN_PEERS");
    std::process::Command::new(Path::new(&peers).join(name).join("bin/python"))
}

/// Returns the name and text of each file in a zip archive.
pub fn unzipped(path: &Path) -> std::collections::BTreeMap<String, String> {
    let folder = tempfile::tempdir().unwrap();
    zip::ZipArchive::new(fs::File::open(path).unwrap()).unwrap().extract(&folder).unwrap();
    let name = |file: &Path| file.strip_prefix(&folder).unwrap().to_string_lossy().replace('\\', "/");
    files_under(folder.path()).iter().map(|file| (name(file), read(file))).collect()
}

pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

pub fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(&path).unwrap_or_else(|error| panic!("{:?}: {error}", path.as_ref())))
        .into_owned()
}

/// Returns every file under `dir`, sorted by path.
pub fn files_under(dir: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for child in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        match child.file_type().unwrap() {
            kind if kind.is_dir() => files.extend(files_under(&child.path())),
            kind if kind.is_file() => files.push(child.path()),
            _ => {}
        }
    }
    files.sort();
    files
}

/// Copies a folder. The copies are writable even if the originals are read-only.
pub fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in files_under(from) {
        write(to.join(file.strip_prefix(from).unwrap()), fs::read(&file).unwrap());
    }
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, unwanted: &str) {
    if let Some(at) = text.find(unwanted) {
        let around = text.floor_char_boundary(at.saturating_sub(200))..text.ceil_char_boundary(at + 200);
        panic!("{unwanted:?} is in: …{}…", &text[around]);
    }
}

/// Polls until the condition is true. Use it to wait for another process. The time limit is there only to
/// stop a failing test from hanging.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !condition() {
        assert!(began.elapsed().as_secs() < 120, "it never came about");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}
