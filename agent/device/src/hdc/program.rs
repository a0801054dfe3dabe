//! What is left to the `hdc` program: starting a server, installing, and sending a file afar.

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
        // The server that it leaves behind would hold a pipe open for ever.
        let ended = self.program().await?.arg("start").stdout(Stdio::null()).stderr(Stdio::null()).status();
        match timeout(self.settings.timeout, ended).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => Err(self.no_server(format!("the hdc program did not run: {error}"))),
            Err(_) => Err(self.no_server("`hdc start` did not end")),
        }
    }

    /// Returns false, with nothing done, if there is no program or the server has no `install` command.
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

    /// `remote` is one of our own paths, without spaces.
    pub(crate) async fn send_file(&self, serial: &str, local: &Path, remote: &str) -> Result<()> {
        const SENT: &str = "FileTransfer finish";
        let (what, local) = ("sending a file", absolute_existing_path(local)?);
        // A server on this computer can open the file itself. Behind a tunnel it will not find it.
        if let Some(path) = local.to_str().filter(|path| self.is_loopback() && !path.contains('"')) {
            let path = if path.contains(' ') { format!("\"{path}\"") } else { path.to_owned() };
            match self
                .request_within(what, serial, &format!("file send {path} {remote}"), TRANSFER_TIMEOUT)
                .await
            {
                Ok(answer) if answer.contains(SENT) => return Ok(()),
                Err(error) if error.is_lost() || self.settings.program.is_none() => return Err(error),
                _ => {}
            }
        }
        self.transfer(
            what,
            serial,
            &["file".as_ref(), "send".as_ref(), local.as_os_str(), remote.as_ref()],
            SENT,
        )
        .await
    }

    /// The program exits with 0 whatever happens, so only its line of success counts.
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

    /// The program, aimed at our server. It ignores our variables, and takes no host name.
    async fn program(&self) -> Result<Command> {
        let program = (self.settings.program.as_ref())
            .ok_or_else(|| DeviceError::Invalid(format!("this needs the hdc program. {HDC_INSTALL_HINT}")))?;
        let lookup = tokio::net::lookup_host((self.settings.host.as_str(), self.settings.port));
        let addresses = timeout(self.settings.timeout, lookup).await.ok().and_then(Result::ok);
        let server = (addresses.into_iter().flatten().min_by_key(|address| address.is_ipv6()))
            .ok_or_else(|| self.no_server("its name is unknown"))?;
        let mut command = Command::new(program);
        command.arg("-s").arg(server.to_string()).stdin(Stdio::null()).kill_on_drop(true);
        // A server that the program starts stays in its process group, and must survive our Ctrl-C.
        #[cfg(unix)]
        command.process_group(0);
        #[cfg(windows)]
        command.creation_flags(CREATE_NEW_PROCESS_GROUP);
        Ok(command)
    }
}

/// Absolute, so that neither the server's working folder nor a leading `-` changes its meaning.
fn absolute_existing_path(path: &Path) -> Result<std::path::PathBuf> {
    (std::path::absolute(path).ok().filter(|path| path.exists()))
        .ok_or_else(|| DeviceError::Invalid(format!("{} does not exist", path.display())))
}
