//! The file commands: `ls`, `rm`, `mv`, `cp`, `mkdir`, `chmod` and `test`.

use super::{Output, split_flags};
use crate::phone::{FileError, FileSystem, PhoneState};

/// Runs `action` on each path, and prints an error for each path on which it fails.
fn for_each_path(
    program: &str,
    paths: &[&str],
    mut action: impl FnMut(&str) -> Result<(), FileError>,
) -> Output {
    let failure = |path: &&str| action(path).err().map(|error| format!("{program}: {path}: {error}\n"));
    let err: String = paths.iter().filter_map(failure).collect();
    Output { status: i32::from(!err.is_empty()), err, ..Output::default() }
}

pub(super) fn ls(state: &PhoneState, arguments: &[&str]) -> Output {
    let (flags, paths) = split_flags(arguments);
    let entry = |path: &str, name: &str| match (flags.contains('l'), state.files.read(path)) {
        (false, _) => name.to_owned(),
        (true, Ok(content)) => format!("-rw-r--r-- 1 shell shell {} 2026-01-01 00:00 {name}", content.len()),
        (true, Err(_)) => format!("drwxrwx--x 2 shell shell 3452 2026-01-01 00:00 {name}"),
    };
    let mut lines = Vec::new();
    let output = for_each_path("ls", if paths.is_empty() { &["/"] } else { &paths }, |path| {
        if state.files.is_folder(path) {
            lines.extend(state.files.list(path).iter().map(|name| entry(&format!("{path}/{name}"), name)));
        } else {
            state.files.read(path)?;
            lines.push(entry(path, path));
        }
        Ok(())
    });
    Output { out: Output::lines(lines).out, ..output }
}

pub(super) fn rm(state: &mut PhoneState, arguments: &[&str]) -> Output {
    let (flags, paths) = split_flags(arguments);
    for_each_path("rm", &paths, |path| match exists(state, path) {
        false if flags.contains('f') => Ok(()),
        _ => state.remove_file(path, flags.contains(['r', 'R'])),
    })
}

pub(super) fn copy(state: &mut PhoneState, program: &str, arguments: &[&str]) -> Output {
    let [from, to] = split_flags(arguments).1[..] else {
        return Output::unix_error(format!("{program}: Needs 2 arguments"));
    };
    let to = state.files.destination(to, from.rsplit('/').next().unwrap_or(from));
    for_each_path(program, &[from], |from| {
        let content = state.files.read(from)?;
        if program == "cp" {
            return state.write_file(&to, content);
        }
        // A rename unlinks the old file instead of overwriting it, so a loaded library is not corrupted.
        state.remove_file(&to, false).ok();
        state.write_file(&to, content)?;
        if FileSystem::resolve(from) == to { Ok(()) } else { state.remove_file(from, false) }
    })
}

pub(super) fn mkdir(state: &mut PhoneState, arguments: &[&str]) -> Output {
    let (flags, paths) = split_flags(arguments);
    for_each_path("mkdir", &paths, |path| {
        if flags.contains('p') { state.files.make_folders(path) } else { state.files.make_folder(path) }
    })
}

/// The file system has no modes, so `chmod` only checks that the files exist.
pub(super) fn chmod(state: &PhoneState, arguments: &[&str]) -> Output {
    match &split_flags(arguments).1[..] {
        [_mode, paths @ ..] if !paths.is_empty() => for_each_path("chmod", paths, |path| {
            if state.files.is_folder(path) { Ok(()) } else { state.files.read(path).map(drop) }
        }),
        _ => Output::unix_error("chmod: Needs 2 arguments"),
    }
}

fn exists(state: &PhoneState, path: &str) -> bool {
    state.files.is_folder(path) || state.files.read(path).is_ok()
}

pub(super) fn test(state: &PhoneState, expression: &[&str]) -> Output {
    match evaluate(state, expression) {
        Some(holds) => Output::from_success(holds),
        None => Output { status: 2, ..Output::unix_error("/bin/sh: test: unexpected operator/operand") },
    }
}

/// Evaluates an expression of `test`. Returns `None` if it is malformed.
fn evaluate(state: &PhoneState, expression: &[&str]) -> Option<bool> {
    Some(match *expression {
        [] => false,
        [text] | ["-n", text] => !text.is_empty(),
        ["-z", text] => text.is_empty(),
        ["-e", path] => exists(state, path),
        ["-d", path] => state.files.is_folder(path),
        ["-f" | "-r", path] => state.files.read(path).is_ok(),
        ["-s", path] => state.files.read(path).is_ok_and(|content| !content.is_empty()),
        [left, "=", right] => left == right,
        [left, "!=", right] => left != right,
        ["!", ref rest @ ..] => !evaluate(state, rest)?,
        [left, operator, right] => {
            let order = left.parse::<i64>().ok()?.cmp(&right.parse().ok()?);
            match operator {
                "-eq" => order.is_eq(),
                "-ne" => order.is_ne(),
                "-lt" => order.is_lt(),
                "-le" => order.is_le(),
                "-gt" => order.is_gt(),
                "-ge" => order.is_ge(),
                _ => return None,
            }
        }
        _ => return None,
    })
}
