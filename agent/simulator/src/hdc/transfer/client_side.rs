//! Transfers in which the client opens the local files, as the real `hdc` program does.
//!
//! For each file, the sender announces it with `CHECK`, the receiver accepts it with `BEGIN`, and the sender
//! sends `DATA` packets. The receiver confirms a file with `FILE_FINISH` and a 1. After the last file, the
//! sender answers with `FILE_FINISH` and a 0, and the receiver prints the summary.

use bytes::Bytes;
use prost::Message;

use super::arguments::Arguments;
use super::packet::{self, FileChunk, FileInfo, code};
use super::{TransferError, file_name, install, summary};
use crate::SimulatedPhone;
use crate::hdc::wire::Channel;
use crate::phone::{FileSystem, PhoneState};

/// The payload of `BEGIN` is a set of feature flags. With none set, the client sends small chunks.
const NO_FEATURES: [u8; 8] = [0; 8];
const FILE_RECEIVED: u8 = 1;
const NO_MORE_FILES: u8 = 0;
/// Chunks of this size fit in the 60 KiB buffer of the oldest clients.
const CHUNK_BYTES: usize = 48 * 1024;
/// `APP_FINISH` starts with the operation, where 1 is an install, and a 1 if `bm` exited with 0.
const INSTALL_FINISHED: [u8; 2] = [1, 1];

/// Serves `file send`. The client parses the arguments itself, so they go back to it unchanged.
pub(super) async fn send(
    channel: &mut Channel,
    phone: &SimulatedPhone,
    arguments: &str,
) -> Result<String, TransferError> {
    packet::write(channel, code::FILE_INIT, arguments.as_bytes()).await?;
    let mut upload = Upload::default();
    loop {
        match packet::read(channel).await? {
            (code::FILE_MODE | code::DIR_MODE, _) => packet::write(channel, code::FILE_MODE, &[]).await?,
            (code::FILE_CHECK, payload) => {
                upload.accept_file(channel, phone, &FileInfo::parse(&payload)?).await?
            }
            (code::FILE_FINISH, _) => return Ok(summary(upload.bytes, upload.files)),
            (other, _) => return Err(TransferError::UnexpectedPacket(other)),
        }
    }
}

/// The progress of one `file send`.
#[derive(Default)]
struct Upload {
    bytes: usize,
    files: usize,
    /// Whether the destination was missing, so that it became the copy of the folder instead of its parent.
    renames_folder: bool,
}

impl Upload {
    async fn accept_file(
        &mut self,
        channel: &mut Channel,
        phone: &SimulatedPhone,
        info: &FileInfo,
    ) -> Result<(), TransferError> {
        if !info.bundle.is_empty() {
            return Err(TransferError::InvalidBundle(info.bundle.clone()));
        }
        let path = self.prepare_destination(&mut phone.lock(), info)?;
        let write = |content: Vec<u8>| {
            phone.lock().write_file(&path, content).map_err(|error| TransferError::on_phone(error, &path))
        };
        // A phone creates the file first, so a path that is not writable fails before any data is sent.
        write(Vec::new())?;
        packet::write(channel, code::FILE_BEGIN, &NO_FEATURES).await?;
        let content = read_content(channel, code::FILE_DATA, info.size).await?;
        self.bytes += content.len();
        self.files += 1;
        write(content)?;
        packet::write(channel, code::FILE_FINISH, &[FILE_RECEIVED]).await
    }

    /// Returns the file's path on the phone. For a file of a folder, it also creates the parent folders.
    fn prepare_destination(
        &mut self,
        state: &mut PhoneState,
        info: &FileInfo,
    ) -> Result<String, TransferError> {
        let name = info.name.replace('\\', "/");
        let Some((_, path_in_folder)) = name.split_once('/') else {
            return Ok(state.files.destination(&info.destination, &name));
        };
        if state.files.read(&info.destination).is_ok() {
            return Err(TransferError::NotAFolder(info.destination.clone()));
        }
        self.renames_folder |= !state.files.is_folder(&info.destination);
        let relative_path = if self.renames_folder { path_in_folder } else { &name };
        let path = FileSystem::resolve(&format!("{}/{relative_path}", info.destination));
        let (parent, _) = path.rsplit_once('/').unwrap_or_default();
        state.files.make_folders(parent).map_err(|error| TransferError::on_phone(error, parent))?;
        Ok(path)
    }
}

/// Reads a file's chunks until `size` bytes have arrived. An empty chunk also ends the file.
async fn read_content(channel: &mut Channel, data_code: u16, size: u64) -> Result<Vec<u8>, TransferError> {
    let mut content = Vec::new();
    loop {
        let payload = packet::expect(channel, data_code).await?;
        let chunk = FileChunk::parse(&payload)
            .filter(|chunk| chunk.offset == content.len() as u64)
            .ok_or(TransferError::Damaged("chunk of a file"))?;
        content.extend_from_slice(&chunk.content);
        if chunk.content.is_empty() || content.len() as u64 >= size {
            return Ok(content);
        }
    }
}

/// Serves `file recv`. The client prints the summary, so the returned message is empty.
pub(super) async fn receive(
    channel: &mut Channel,
    phone: &SimulatedPhone,
    arguments: &Arguments<'_>,
) -> Result<String, TransferError> {
    let (source, destination) = match arguments.paths[..] {
        [] => return Err(TransferError::MissingPaths),
        [source] => (source, "."),
        [.., source, destination] => (source, destination),
    };
    let files = collect_files(&phone.lock().files, source)?;
    for (name, content) in files {
        let info = FileInfo {
            size: content.len() as u64,
            destination: destination.into(),
            name,
            working_folder: arguments.working_folder.into(),
            bundle: String::new(),
        };
        packet::write(channel, code::FILE_CHECK, &info.encode_to_vec()).await?;
        match packet::read(channel).await? {
            (code::FILE_BEGIN, _) => write_content(channel, &content).await?,
            // The client skips a file of a folder if it cannot create it.
            (code::FILE_FINISH, _) => continue,
            (other, _) => return Err(TransferError::UnexpectedPacket(other)),
        }
        packet::expect(channel, code::FILE_FINISH).await?;
    }
    packet::write(channel, code::FILE_FINISH, &[NO_MORE_FILES]).await?;
    Ok(String::new())
}

/// Returns the name and content of a file, or of every file under a folder.
fn collect_files(files: &FileSystem, source: &str) -> Result<Vec<(String, Bytes)>, TransferError> {
    let path = FileSystem::resolve(source);
    let name = file_name(&path);
    if !files.is_folder(&path) {
        let content = files.read(&path).map_err(|error| TransferError::on_phone(error, source))?;
        return Ok(vec![(name.into(), content)]);
    }
    let found: Vec<_> = files
        .walk(&path)
        .map(|(relative_path, content)| (format!("{name}/{relative_path}"), content))
        .collect();
    if found.is_empty() { Err(TransferError::EmptyFolder) } else { Ok(found) }
}

async fn write_content(channel: &mut Channel, content: &[u8]) -> Result<(), TransferError> {
    // An empty file still needs one chunk, because the receiver waits for it.
    for offset in (0..content.len().max(1)).step_by(CHUNK_BYTES) {
        let end = content.len().min(offset + CHUNK_BYTES);
        let chunk = FileChunk { offset: offset as u64, content: content[offset..end].into() };
        packet::write(channel, code::FILE_DATA, &chunk.encode()).await?;
    }
    Ok(())
}

/// Serves `install`. The client sends one package after another, and then asks to close the connection.
pub(super) async fn install(
    channel: &mut Channel,
    phone: &SimulatedPhone,
    arguments: &str,
) -> Result<String, TransferError> {
    packet::write(channel, code::APP_INIT, arguments.as_bytes()).await?;
    loop {
        let info = FileInfo::parse(&packet::expect(channel, code::APP_CHECK).await?)?;
        packet::write(channel, code::APP_BEGIN, &NO_FEATURES).await?;
        let content = read_content(channel, code::APP_DATA, info.size).await?;
        // The client packs a folder of modules into one tar file.
        let modules = if info.name.ends_with(".tar") {
            install::unpack_tar(&content).ok_or(TransferError::Damaged("tar file"))?
        } else {
            vec![(info.name, content)]
        };
        let output = install::run_bm(phone, modules).await?;
        packet::write(channel, code::APP_FINISH, &[&INSTALL_FINISHED, output.as_bytes()].concat()).await?;
    }
}
