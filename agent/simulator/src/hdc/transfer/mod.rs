//! The commands that move files: `file send`, `file recv` and `install`.
//!
//! hdc has two forms of each. The real `hdc` program puts the word `remote` after the command, opens the
//! local files itself, and exchanges packets with the phone through the server ([`client_side`]). Without
//! that word, the server opens the local files on its own computer ([`server_side`]).

mod arguments;
mod client_side;
mod install;
mod packet;
mod server_side;

use std::io;
use std::path::Path;

use self::arguments::Arguments;
use super::wire::Channel;
use crate::SimulatedPhone;
use crate::phone::{ConnectionCut, FileError};

#[derive(Clone, Copy)]
pub(super) enum TransferKind {
    Send,
    Receive,
    Install,
}

/// Why a transfer ended early. The client prints the message after `[Fail]`.
#[derive(Debug, thiserror::Error)]
enum TransferError {
    /// The client hung up or asked to close, or an injected fault cut the connection. Nothing is printed.
    #[error("The connection is closed")]
    Closed,
    #[error("Error opening file: {reason}, path:{path}")]
    Open { reason: String, path: String },
    #[error("There is no local and remote path")]
    MissingPaths,
    #[error("Unknown file option: {0}")]
    UnknownOption(String),
    #[error("[E005101] Invalid bundle name: {0}")]
    InvalidBundle(String),
    #[error("Operation failed, because the source folder is empty.")]
    EmptyFolder,
    #[error("Not a directory, path:{0}")]
    NotAFolder(String),
    #[error("[E006001] Not any installation package was found")]
    NoPackage,
    #[error("The client sent packet {0}, which the simulator did not expect at this point")]
    UnexpectedPacket(u16),
    #[error("The client sent a damaged {0}")]
    Damaged(&'static str),
}

impl TransferError {
    fn on_phone(error: FileError, path: &str) -> Self {
        Self::Open { reason: error.to_string().to_lowercase(), path: path.into() }
    }

    fn on_host(error: &io::Error, path: &Path) -> Self {
        let reason = match error.kind() {
            io::ErrorKind::NotFound => "no such file or directory".into(),
            kind => kind.to_string(),
        };
        Self::Open { reason, path: path.display().to_string() }
    }
}

impl From<ConnectionCut> for TransferError {
    fn from(_: ConnectionCut) -> Self {
        Self::Closed
    }
}

/// Runs a transfer to its end, and returns the text that the client should print.
pub(super) async fn run(
    channel: &mut Channel,
    phone: &SimulatedPhone,
    operation: TransferKind,
    command: &str,
) -> String {
    match phone.while_linked(transfer(channel, phone, operation, command)).await {
        Some(Ok(message)) => message,
        Some(Err(TransferError::Closed)) | None => String::new(),
        Some(Err(error)) => format!("[Fail]{error}"),
    }
}

async fn transfer(
    channel: &mut Channel,
    phone: &SimulatedPhone,
    operation: TransferKind,
    command: &str,
) -> Result<String, TransferError> {
    if let Some(answer) = phone.apply_fault(command).await? {
        return Ok(answer.output);
    }
    let command_words = match operation {
        TransferKind::Send | TransferKind::Receive => 2,
        TransferKind::Install => 1,
    };
    let text = arguments::skip_words(command, command_words);
    match (operation, text.strip_prefix("remote ")) {
        (TransferKind::Send, Some(text)) => client_side::send(channel, phone, text).await,
        (TransferKind::Receive, Some(text)) => {
            client_side::receive(channel, phone, &Arguments::for_file_command(text)?).await
        }
        (TransferKind::Install, Some(text)) => client_side::install(channel, phone, text).await,
        (TransferKind::Send, None) => server_side::send(phone, &Arguments::for_file_command(text)?).await,
        (TransferKind::Receive, None) => {
            server_side::receive(phone, &Arguments::for_file_command(text)?).await
        }
        (TransferKind::Install, None) => server_side::install(phone, &Arguments::parse(text)).await,
    }
}

/// Returns hdc's line for a finished transfer. Every transfer is said to have taken one millisecond.
fn summary(bytes: usize, files: usize) -> String {
    format!("FileTransfer finish, Size:{bytes}, File count = {files}, time:1ms rate:{bytes}.00kB/s")
}

/// Returns the last component of a path on the phone.
fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
