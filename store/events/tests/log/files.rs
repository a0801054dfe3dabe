//! Reads the files of a run, whose folder may hold links and named pipes.

use std::fs;
use std::io::ErrorKind;

use events::{Log, RunFiles};

#[test]
fn a_file_is_read_by_its_plain_name_and_a_missing_one_is_remembered() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("texts")).unwrap();
    fs::write(dir.path().join("texts/a.txt"), "tea").unwrap();
    let files = RunFiles::new(dir.path());
    assert_eq!(files.read_text("texts/a.txt").unwrap(), "tea");
    let kinds = ["texts/b.txt", "gone/a.txt", "texts", "texts/../texts/a.txt"]
        .map(|name| files.read(name).unwrap_err().kind());
    assert_eq!(kinds, [ErrorKind::NotFound, ErrorKind::NotFound, ErrorKind::Other, ErrorKind::Other]);
    assert_eq!([files.lacks("texts"), files.lacks("gone")], [false, true]);
    assert_eq!(files.into_unread(), ["texts/b.txt", "gone/a.txt"]);
}

#[cfg(unix)]
#[test]
fn links_are_followed_only_inside_the_folder_and_a_named_pipe_is_refused() {
    use std::os::unix::fs::symlink;

    let dir = tempfile::tempdir().unwrap();
    let run = dir.path().join("run");
    fs::create_dir_all(run.join("texts")).unwrap();
    fs::write(run.join("texts/a.txt"), "inside").unwrap();
    fs::write(dir.path().join("a.txt"), "outside").unwrap();
    for (name, target) in
        [("near.txt", "texts/a.txt"), ("near", "texts"), ("far.txt", "../a.txt"), ("far", "..")]
    {
        symlink(target, run.join(name)).unwrap();
    }
    assert!(std::process::Command::new("mkfifo").arg(run.join("trace.lock")).status().unwrap().success());

    let files = RunFiles::new(&run);
    let read = |name: &str| files.read_text(name).unwrap_or_else(|error| error.to_string());
    assert_eq!(["near.txt", "near/a.txt"].map(read), ["inside"; 2]);
    assert_eq!(["far.txt", "far/a.txt"].map(read), ["it leads outside the run's folder"; 2]);
    assert_eq!(read("trace.lock"), "it is not a file");
    assert!(!files.is_being_written("trace.jsonl"));
}

#[test]
fn lines_keep_their_numbers_and_lose_their_line_breaks() {
    let lines: Vec<_> = Log::lines("a\r\n\n \r\n设\nb\r").collect();
    assert_eq!(lines, [(1, "a"), (4, "设"), (5, "b\r")]);
}
