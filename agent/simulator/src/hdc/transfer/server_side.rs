//! Transfers in which the server opens the local files on its own computer.

use std::path::Path;

use super::arguments::Arguments;
use super::install::{self, Module};
use super::{TransferError, file_name, summary};
use crate::SimulatedPhone;

/// Copies one file to the phone.
pub(super) async fn send(phone: &SimulatedPhone, arguments: &Arguments<'_>) -> Result<String, TransferError> {
    let [source, destination] = arguments.paths[..] else { return Err(TransferError::MissingPaths) };
    let (name, content) = read_host_file(&Path::new(arguments.working_folder).join(source)).await?;
    let size = content.len();
    let mut state = phone.lock();
    let path = state.files.destination(destination, &name);
    state.write_file(&path, content).map_err(|error| TransferError::on_phone(error, &path))?;
    Ok(summary(size, 1))
}

/// Copies one file from the phone.
pub(super) async fn receive(
    phone: &SimulatedPhone,
    arguments: &Arguments<'_>,
) -> Result<String, TransferError> {
    let [source, destination] = arguments.paths[..] else { return Err(TransferError::MissingPaths) };
    let content = phone.lock().files.read(source).map_err(|error| TransferError::on_phone(error, source))?;
    let mut path = Path::new(arguments.working_folder).join(destination);
    if path.is_dir() {
        path.push(file_name(source));
    }
    tokio::fs::write(&path, &content).await.map_err(|error| TransferError::on_host(&error, &path))?;
    Ok(summary(content.len(), 1))
}

/// Installs each package, or folder of modules, that the arguments name.
pub(super) async fn install(
    phone: &SimulatedPhone,
    arguments: &Arguments<'_>,
) -> Result<String, TransferError> {
    let mut message = String::new();
    for path in &arguments.paths {
        let path = Path::new(arguments.working_folder).join(path);
        let is_package = path
            .extension()
            .is_some_and(|extension| matches!(extension.to_str(), Some("hap" | "hsp" | "app")));
        let modules = if is_package {
            vec![read_host_file(&path).await?]
        } else if path.is_dir() {
            read_host_folder(&path).await?
        } else {
            continue;
        };
        let output = install::run_bm(phone, modules).await?;
        message += &format!("[Info]App install path:{} msg:{output}\r\n", path.display());
    }
    if message.is_empty() { Err(TransferError::NoPackage) } else { Ok(message + "AppMod finish") }
}

/// Returns a file's name and content.
async fn read_host_file(path: &Path) -> Result<(String, Vec<u8>), TransferError> {
    let content = tokio::fs::read(path).await.map_err(|error| TransferError::on_host(&error, path))?;
    Ok((path.file_name().unwrap_or_default().to_string_lossy().into(), content))
}

async fn read_host_folder(folder: &Path) -> Result<Vec<Module>, TransferError> {
    let folder_error = |error| TransferError::on_host(&error, folder);
    let mut entries = tokio::fs::read_dir(folder).await.map_err(folder_error)?;
    let mut modules = Vec::new();
    while let Some(entry) = entries.next_entry().await.map_err(folder_error)? {
        if entry.path().is_file() {
            modules.push(read_host_file(&entry.path()).await?);
        }
    }
    Ok(modules)
}
