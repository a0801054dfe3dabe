//! The operations that need the `hdc` program: starting a server, installing an app, and sending a file
//! through a remote server.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::timeout;

use super::Hdc;
use super::failure::parse_failure;
use crate::error::HDC_INSTALL_HINT;
use crate::{ConnectionError, DeviceError, Result};

pub(crate) const TRANSFER_TIMEOUT: Duration = Duration::from_secs(300);
#[cfg(windows)]
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

impl Hdc {
    pub(super) async fn start_server(&self) -> Result<()> {
        if self.settings.program.is_none() {
            return Err(ConnectionError::NoProgram { address: self.address() }.into());
        }
        tracing::info!("starting the hdc server at {}", self.address());
        // The output is discarded, because the new server would inherit a pipe and keep it open for ever.
        let ended = self.program().await?.arg("start").stdout(Stdio::null()).stderr(Stdio::null()).status();
        match timeout(self.settings.timeout, ended).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => Err(self.no_server(format!("the hdc program did not run: {error}"))),
            Err(_) => Err(self.no_server("`hdc start` did not end")),
        }
    }

    /// Installs `package` with `hdc install`. Returns false, without doing anything, if there is no `hdc`
    /// program or the server has no `install` command.
    pub(crate) async fn install(&self, serial: &str, package: &Path) -> Result<bool> {
        if self.settings.program.is_none() {
            return Ok(false);
        }
        let package = absolute_existing_path(package)?;
        let args = ["install".as_ref(), "-r".as_ref(), package.as_os_str()];
        match self.transfer("installing", serial, &args, "install bundle successfully").await {
            Err(DeviceError::Failed { reason, .. }) if reason.contains("Unknown command") => Ok(false),
            installed => installed.map(|()| true),
        }
    }

    /// Copies the file `local` to the phone. `remote` is not quoted, so it must be a fixed path without
    /// spaces.
    pub(crate) async fn send_file(&self, serial: &str, local: &Path, remote: &str) -> Result<()> {
        const SENT: &str = "FileTransfer finish";
        let what = "sending a file";
        let local = absolute_existing_path(local)?;
        // A server on this computer can open the file itself. A server behind a tunnel will not find the
        // file, and the program is used instead.
        if let Some(path) = local.to_str().filter(|path| self.is_loopback() && !path.contains('"')) {
            let path = if path.contains(' ') { format!("\"{path}\"") } else { path.to_owned() };
            let command = format!("file send {path} {remote}");
            match self.request_within(what, serial, &command, TRANSFER_TIMEOUT).await {
                Ok(answer) if answer.contains(SENT) => return Ok(()),
                Err(error) if error.is_lost() || self.settings.program.is_none() => return Err(error),
                _ => {}
            }
        }
        let args = ["file".as_ref(), "send".as_ref(), local.as_os_str(), remote.as_ref()];
        self.transfer(what, serial, &args, SENT).await
    }

    /// Runs the program with `args`, and fails unless it prints `success`. Its exit status is 0 even when it
    /// fails.
    async fn transfer(&self, what: &str, serial: &str, args: &[&OsStr], success: &str) -> Result<()> {
        let running = self.program().await?.args(["-t", serial]).args(args).output();
        let output = (timeout(TRANSFER_TIMEOUT, running).await)
            .map_err(|_| DeviceError::Unanswered {
                what: what.into(),
                reason: format!("waited {TRANSFER_TIMEOUT:?}"),
            })?
            .map_err(|error| DeviceError::failed(what, format!("the hdc program did not run: {error}")))?;
        let printed = [output.stdout, output.stderr].concat();
        let text = String::from_utf8_lossy(&printed);
        if text.contains(success) {
            return Ok(());
        }
        if text.contains("Connect server failed") {
            return Err(self.no_server(text.trim()));
        }
        let reason = text.replace("AppMod finish", "");
        Err(parse_failure(what, serial, &printed).unwrap_or_else(|| DeviceError::failed(what, reason.trim())))
    }

    /// Returns a command that runs the program against the configured server. The address is passed as an
    /// option, because the program ignores `HDC_SERVER_HOST` and accepts no host name.
    async fn program(&self) -> Result<Command> {
        let program = (self.settings.program.as_ref())
            .ok_or_else(|| DeviceError::Invalid(format!("this needs the hdc program. {HDC_INSTALL_HINT}")))?;
        let lookup = tokio::net::lookup_host((self.settings.host.as_str(), self.settings.port));
        let server = match timeout(self.settings.timeout, lookup).await {
            Ok(Ok(addresses)) => addresses.min_by_key(|address| address.is_ipv6()),
            Ok(Err(_)) | Err(_) => None,
        };
        let server = server.ok_or_else(|| self.no_server("its name is unknown"))?;
        let mut command = Command::new(program);
        command.arg("-s").arg(server.to_string()).stdin(Stdio::null()).kill_on_drop(true);
        // A server that the program starts stays in the program's process group. That group is a new one, so
        // that Ctrl-C in the terminal does not end the server.
        #[cfg(unix)]
        command.process_group(0);
        #[cfg(windows)]
        command.creation_flags(CREATE_NEW_PROCESS_GROUP);
        Ok(command)
    }
}

/// Makes `path` absolute, so that neither the server's working folder nor a leading `-` changes its meaning.
/// It fails if the path does not exist.
fn absolute_existing_path(path: &Path) -> Result<std::path::PathBuf> {
    (std::path::absolute(path).ok().filter(|path| path.exists()))
        .ok_or_else(|| DeviceError::Invalid(format!("{} does not exist", path.display())))
}
