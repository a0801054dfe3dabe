//! Installs an app from a package, or from a folder with all of its modules.

use std::path::{Path, PathBuf};

use super::SharedPhone;
use crate::hdc::{Command, TRANSFER_TIMEOUT};
use crate::{DeviceError, Result};

const STAGING_PATH: &str = "/data/local/tmp/harmonyrun-install";

impl SharedPhone {
    pub(super) async fn install_app(&self, path: &Path) -> Result<()> {
        self.state().launch_abilities.clear();
        if self.shell.hdc.install(&self.shell.serial, path).await? {
            return Ok(());
        }
        // `hdc install` is not available, so the files are sent to the phone and installed with `bm`.
        let target =
            if path.is_dir() { self.send_modules(path).await? } else { self.send_package(path).await? };
        let install = Command::new("bm install -p").arg(&target).with_extra_time(TRANSFER_TIMEOUT);
        let installed = self.shell.run_expecting(install, "install bundle successfully").await;
        self.shell.run(Command::new("rm -rf").arg(&target)).await?;
        installed
    }

    /// Sends one package, and returns its path on the phone.
    async fn send_package(&self, package: &Path) -> Result<String> {
        let target = format!("{STAGING_PATH}.{}", package_extension(package).unwrap_or("hap"));
        self.shell.hdc.send_file(&self.shell.serial, package, &target).await?;
        Ok(target)
    }

    /// Sends every module in `folder`, and returns their folder on the phone. They are installed together,
    /// because an upgrade must replace all modules in one operation.
    async fn send_modules(&self, folder: &Path) -> Result<String> {
        let modules = modules_in(folder)?;
        self.shell
            .run_for_text(
                Command::new("rm -rf").arg(STAGING_PATH).and(Command::new("mkdir").arg(STAGING_PATH)),
            )
            .await?;
        for (number, (module, extension)) in modules.iter().enumerate() {
            let target = format!("{STAGING_PATH}/{number}.{extension}");
            self.shell.hdc.send_file(&self.shell.serial, module, &target).await?;
        }
        Ok(STAGING_PATH.to_owned())
    }
}

/// Returns the extension of a package, in lower case. `bm` tells the kinds of package apart by it.
fn package_extension(path: &Path) -> Option<&'static str> {
    let extension = path.extension()?;
    ["hap", "hsp", "app"].into_iter().find(|known| extension.eq_ignore_ascii_case(known))
}

fn modules_in(folder: &Path) -> Result<Vec<(PathBuf, &'static str)>> {
    let invalid = |problem: String| DeviceError::Invalid(format!("{} {problem}", folder.display()));
    let entries = folder.read_dir().map_err(|error| invalid(format!("cannot be read: {error}")))?;
    let files = entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
    let mut modules: Vec<_> =
        files.filter_map(|path| package_extension(&path).map(|extension| (path, extension))).collect();
    modules.sort();
    if modules.is_empty() { Err(invalid("holds no .hap, .hsp or .app file".into())) } else { Ok(modules) }
}
