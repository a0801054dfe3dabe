//! `file send` and `file recv`, in the form in which the server opens the path on its own computer.

use std::path::Path;

use crate::Phone;
use crate::phone::ConnectionCut;

pub(super) async fn run(phone: &Phone, command: &str) -> String {
    match phone.apply_fault(command).await {
        Ok(None) => {}
        Ok(Some((answer, _))) => return answer,
        Err(ConnectionCut) => return String::new(),
    }
    // Arguments are split at spaces outside double quotes; a backslash is an ordinary character.
    let pieces = command.split('"').enumerate();
    let mut words: Vec<_> = pieces
        .flat_map(
            |(index, piece)| if index % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() },
        )
        .collect();
    let mut folder = Path::new("");
    if let Some(at) = words.iter().position(|word| *word == "-cwd").filter(|at| at + 1 < words.len()) {
        folder = Path::new(words[at + 1]);
        words.drain(at..at + 2);
    }
    let moved = match words[..] {
        [_, _, "remote", ..] => {
            return "[Fail]The simulator transfers files only on the server's side".into();
        }
        [_, "send", from, to] => send(phone, &folder.join(from), to).await,
        [_, "recv", from, to] => receive(phone, from, &folder.join(to)).await,
        _ => return "[Fail]There is no local and remote path".into(),
    };
    match moved {
        Ok(size) => format!("FileTransfer finish, Size:{size}, File count = 1, time:1ms rate:{size}.00kB/s"),
        Err(failure) => format!("[Fail]Error opening file: {failure}"),
    }
}

fn failure(reason: &str, path: impl AsRef<Path>) -> String {
    format!("{}, path:{}", reason.to_lowercase(), path.as_ref().display())
}

fn host_failure(error: &std::io::Error, path: &Path) -> String {
    match error.kind() {
        std::io::ErrorKind::NotFound => failure("no such file or directory", path),
        kind => failure(&kind.to_string(), path),
    }
}

async fn send(phone: &Phone, from: &Path, to: &str) -> Result<usize, String> {
    let content = tokio::fs::read(from).await.map_err(|error| host_failure(&error, from))?;
    let size = content.len();
    let mut state = phone.lock();
    let to = state.files.destination(to, &from.file_name().unwrap_or_default().to_string_lossy());
    state.write_file(&to, content).map_err(|reason| failure(reason, &to))?;
    Ok(size)
}

async fn receive(phone: &Phone, from: &str, to: &Path) -> Result<usize, String> {
    let content = phone.lock().files.read(from).map_err(|reason| failure(reason, from))?;
    let to = if to.is_dir() { to.join(from.rsplit('/').next().unwrap_or(from)) } else { to.to_owned() };
    tokio::fs::write(&to, &content).await.map_err(|error| host_failure(&error, &to))?;
    Ok(content.len())
}
