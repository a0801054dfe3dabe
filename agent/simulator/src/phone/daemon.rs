//! The uitest daemon, and the `agent.so` that it loads.

use bytes::Bytes;

use super::{DumpFault, FileError, FileSystem, PhoneState};

pub(super) const AGENT_PATH: &str = "/data/local/tmp/agent.so";
pub(crate) const DAEMON_COMMAND: &str = "uitest start-daemon singleness";

pub(crate) struct Daemon {
    pub pid: u32,
    /// A forward must name this socket as its remote end to reach the daemon.
    pub socket: &'static str,
    pub is_hung: bool,
}

/// Returns a fake `agent.so` that a simulated phone can load, for a version such as `1.1.10`.
///
/// The file holds only the marker that `grep -a UITEST_AGENT_LIBRARY` finds. The marker looks like
/// `@v1.1.10`, or like `@v0.0.0#1.2.2` from version 1.2 on, as it is reported to in the real files. The
/// daemon listens on `localabstract:uitest_socket` from version 1.2 on, and on `tcp:8012` before that.
pub fn agent_library(version: &str) -> Vec<u8> {
    let prefix = if uses_abstract_socket(version) { "0.0.0#" } else { "" };
    format!("\x7fELF\x02\x01\x01\0\n\0UITEST_AGENT_LIBRARY@v{prefix}{version}\0\n\0").into_bytes()
}

fn uses_abstract_socket(version: &str) -> bool {
    version.split('.').map_while(|part| part.parse::<u32>().ok()).ge([1, 2])
}

fn version_of(library: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(library);
    let (_, marker) = text.split_once("UITEST_AGENT_LIBRARY@v")?;
    let marker =
        marker.split(|character: char| !character.is_ascii_digit() && !".#".contains(character)).next()?;
    marker.rsplit('#').next().map(String::from)
}

impl PhoneState {
    pub fn is_daemon_hung(&self) -> bool {
        self.daemon.as_ref().is_some_and(|daemon| daemon.is_hung)
    }

    /// Returns false if the library's ELF header is for arm64 on an x86_64 phone, or the other way round.
    fn matches_cpu(&self, library: &[u8]) -> bool {
        let other_machine = if self.options.emulator { [0xb7, 0] } else { [0x3e, 0] };
        library.get(18..20) != Some(&other_machine)
    }

    /// Starts the daemon. If there is no library that it can load, the daemon exits without a message.
    pub fn start_daemon(&mut self) {
        self.daemon_starts += 1;
        let library = self.files.read(AGENT_PATH).ok().filter(|library| self.matches_cpu(library));
        let version = library.and_then(|library| version_of(&library));
        if let Some(version) = version.filter(|_| self.daemon.is_none() && !self.is_agent_corrupt) {
            let socket =
                if uses_abstract_socket(&version) { "localabstract:uitest_socket" } else { "tcp:8012" };
            self.daemon = Some(Daemon { pid: 7000 + self.daemon_starts, socket, is_hung: false });
            if self.daemon_starts > 1 {
                self.options.switches.dump_fault.take_if(|fault| *fault == DumpFault::AlreadyRunning);
            }
        }
    }

    /// Writes a file as the shell's user. Overwriting the loaded library kills the daemon and corrupts the
    /// file.
    pub fn write_file(&mut self, path: &str, content: impl Into<Bytes>) -> Result<(), FileError> {
        if FileSystem::resolve(path) == AGENT_PATH
            && self.files.read(path).is_ok()
            && self.daemon.take().is_some()
        {
            self.is_agent_corrupt = true;
        }
        self.files.write(path, content.into())
    }

    pub fn remove_file(&mut self, path: &str, recursive: bool) -> Result<(), FileError> {
        self.files.remove(path, recursive)?;
        self.is_agent_corrupt &= self.files.read(AGENT_PATH).is_ok();
        Ok(())
    }
}
