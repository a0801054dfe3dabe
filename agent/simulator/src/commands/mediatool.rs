//! The `mediatool` command, which reads the gallery. The screen recorder saves its videos there.

use super::{Output, split_flags};
use crate::phone::{PhoneState, Video};

/// The content of every recording. It is an MP4 file with a type box, an empty data box and an empty index,
/// so it has no frames.
const EMPTY_MP4: &[u8] = b"\0\0\0\x18ftypisom\0\0\x02\0isommp41\0\0\0\x08mdat\0\0\0\x08moov";

fn address(video: &Video) -> String {
    format!("file://media/Photo/{0}/VID_1767225600_{0:03}/{1}", video.id, video.name)
}

pub(super) fn run(state: &mut PhoneState, arguments: &[&str]) -> Output {
    let (flags, operands) = split_flags(arguments);
    let find = |uri: &str| {
        let is_named =
            |video: &Video| uri == address(video) || uri == format!("file://media/Photo/{}", video.id);
        state
            .gallery
            .iter()
            .position(is_named)
            .ok_or_else(|| Output::tool_error(format!("[FAIL] uri invalid. uri:{uri}")))
    };
    match operands[..] {
        ["query", name] if !name.contains('.') => {
            Output::line("find 0 result\nThe displayName format is not correct!")
        }
        ["query", name] => query(state, name, flags.contains('u')),
        ["recv", uri, target] => match find(uri) {
            Ok(index) => copy_video(state, index, target),
            Err(failure) => failure,
        },
        ["delete", uri] => match find(uri) {
            Ok(index) => {
                state.gallery.remove(index);
                Output::line("[SUCCESS] delete success.")
            }
            Err(failure) => failure,
        },
        _ => Output::tool_error(
            "usage: mediatool query <display-name> [-p] [-u] | recv <uri> <path> | delete <uri>",
        ),
    }
}

fn copy_video(state: &mut PhoneState, index: usize, target: &str) -> Output {
    let path = state.files.destination(target, &state.gallery[index].name);
    if state.files.read(&path).is_ok() || state.write_file(&path, EMPTY_MP4).is_err() {
        return Output::tool_error(format!("[FAIL] cannot create file. path:{path}"));
    }
    Output::line(format!("Table Name: Photos\n{path}"))
}

fn query(state: &mut PhoneState, name: &str, as_address: bool) -> Output {
    let mut found = Vec::new();
    for video in state.gallery.iter_mut().filter(|video| video.name == name) {
        if video.missed_queries_left > 0 {
            video.missed_queries_left -= 1;
        } else if as_address {
            found.push(format!("\"{}\"", address(video)));
        } else {
            found.push(format!("/storage/cloud/100/files/Photo/{0}/VID_1767225600_{0:03}.mp4", video.id));
        }
    }
    match found.len() {
        0 => Output::line("find 0 result"),
        count => Output::line(format!(
            "find {count} result:\n{}\n{}",
            if as_address { "uri" } else { "path" },
            found.join("\n")
        )),
    }
}
