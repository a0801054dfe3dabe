//! `ls`, `rm`, `mv`, `cp`, `mkdir`, `chmod` and `test`.

use super::{Outcome, split_flags};
use crate::phone::{Files, State};

/// Does something to each path, and reports those for which it failed.
fn each(program: &str, paths: &[&str], mut action: impl FnMut(&str) -> Result<(), &'static str>) -> Outcome {
    let failure = |path: &&str| action(path).err().map(|error| format!("{program}: {path}: {error}\n"));
    let err: String = paths.iter().filter_map(failure).collect();
    Outcome { status: i32::from(!err.is_empty()), err, ..Outcome::default() }
}

pub(super) fn ls(state: &State, arguments: &[&str]) -> Outcome {
    let (flags, paths) = split_flags(arguments);
    let entry = |path: &str, name: &str| match (flags.contains('l'), state.files.read(path)) {
        (false, _) => name.to_owned(),
        (true, Ok(content)) => format!("-rw-r--r-- 1 shell shell {} 2026-01-01 00:00 {name}", content.len()),
        (true, Err(_)) => format!("drwxrwx--x 2 shell shell 3452 2026-01-01 00:00 {name}"),
    };
    let mut lines = Vec::new();
    let outcome = each("ls", if paths.is_empty() { &["/"] } else { &paths }, |path| {
        if state.files.is_folder(path) {
            lines.extend(state.files.list(path).iter().map(|name| entry(&format!("{path}/{name}"), name)));
        } else {
            state.files.read(path)?;
            lines.push(entry(path, path));
        }
        Ok(())
    });
    Outcome { out: Outcome::lines(lines).out, ..outcome }
}

pub(super) fn rm(state: &mut State, arguments: &[&str]) -> Outcome {
    let (flags, paths) = split_flags(arguments);
    each("rm", &paths, |path| match exists(state, path) {
        false if flags.contains('f') => Ok(()),
        _ => state.remove_file(path, flags.contains(['r', 'R'])),
    })
}

pub(super) fn copy(state: &mut State, program: &str, arguments: &[&str]) -> Outcome {
    let [from, to] = split_flags(arguments).1[..] else {
        return Outcome::error(format!("{program}: Needs 2 arguments"));
    };
    let to = state.files.destination(to, from.rsplit('/').next().unwrap_or(from));
    each(program, &[from], |from| {
        let content = state.files.read(from)?;
        if program == "cp" {
            return state.write_file(&to, content);
        }
        // A rename unlinks the old file, so a library that is loaded stays whole.
        state.remove_file(&to, false).ok();
        state.write_file(&to, content)?;
        if Files::resolve(from) == to { Ok(()) } else { state.remove_file(from, false) }
    })
}

pub(super) fn mkdir(state: &mut State, arguments: &[&str]) -> Outcome {
    let (flags, paths) = split_flags(arguments);
    each("mkdir", &paths, |path| {
        if !flags.contains('p') {
            return state.files.make_folder(path);
        }
        for end in path.match_indices('/').map(|(slash, _)| slash).chain([path.len()]) {
            if !state.files.is_folder(&path[..end]) {
                state.files.make_folder(&path[..end])?;
            }
        }
        Ok(())
    })
}

/// Modes are not kept, so this only checks that the files are there.
pub(super) fn chmod(state: &State, arguments: &[&str]) -> Outcome {
    match &split_flags(arguments).1[..] {
        [_mode, paths @ ..] if !paths.is_empty() => each("chmod", paths, |path| {
            if state.files.is_folder(path) { Ok(()) } else { state.files.read(path).map(drop) }
        }),
        _ => Outcome::error("chmod: Needs 2 arguments"),
    }
}

fn exists(state: &State, path: &str) -> bool {
    state.files.is_folder(path) || state.files.read(path).is_ok()
}

pub(super) fn test(state: &State, expression: &[&str]) -> Outcome {
    match holds(state, expression) {
        Some(holds) => Outcome::verdict(holds),
        None => Outcome { status: 2, ..Outcome::error("/bin/sh: test: unexpected operator/operand") },
    }
}

fn holds(state: &State, expression: &[&str]) -> Option<bool> {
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
        ["!", ref rest @ ..] => !holds(state, rest)?,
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
