//! The phone's part of `install`, which is to unpack the package and pass it to `bm`.

use super::TransferError;
use crate::hdc::wire::until_nul;
use crate::phone::TMP;
use crate::{SimulatedPhone, commands};

const TAR_BLOCK_BYTES: usize = 512;

/// The name and content of one file of an app.
pub(super) type Module = (String, Vec<u8>);

/// Installs the modules together from a temporary folder. Returns the output of `bm` on one line, as hdc does.
pub(super) async fn run_bm(phone: &SimulatedPhone, modules: Vec<Module>) -> Result<String, TransferError> {
    let folder = format!("{TMP}/hdc-install");
    if let Some(answer) = phone.apply_fault(&format!("bm install -p {folder}")).await? {
        return Ok(answer.output.replace('\n', " "));
    }
    let mut state = phone.lock();
    let folder_error = |error| TransferError::on_phone(error, &folder);
    state.files.make_folders(&folder).map_err(folder_error)?;
    // `bm` does not look into subfolders.
    for (name, content) in modules.into_iter().filter(|(name, _)| !name.contains('/')) {
        // A file with an unusable name, such as `..`, is left out.
        state.write_file(&format!("{folder}/{name}"), content).ok();
    }
    let output = commands::install_package(&mut state, &folder);
    state.remove_file(&folder, true).map_err(folder_error)?;
    Ok(format!("{output}\n").replace('\n', " "))
}

/// Returns the regular files in a tar file of hdc's, or `None` if the tar file is damaged.
///
/// hdc splits a long name at any byte instead of at a slash, so a standard reader would misread it.
pub(super) fn unpack_tar(mut archive: &[u8]) -> Option<Vec<Module>> {
    let mut modules = Vec::new();
    while archive.first().is_some_and(|byte| *byte != 0) {
        let (header, rest) = archive.split_at_checked(TAR_BLOCK_BYTES)?;
        let name = [until_nul(&header[345..500]), until_nul(&header[..100])].concat();
        let octal_size = str::from_utf8(until_nul(&header[124..136])).ok()?;
        let size = usize::from_str_radix(octal_size.trim(), 8).ok()?;
        let content = rest.get(..size)?;
        let is_regular_file = header[156] == b'0';
        if is_regular_file {
            modules.push((String::from_utf8_lossy(&name).into(), content.to_vec()));
        }
        archive = rest.get(size.next_multiple_of(TAR_BLOCK_BYTES)..).unwrap_or_default();
    }
    Some(modules)
}
