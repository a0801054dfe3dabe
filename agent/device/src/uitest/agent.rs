//! Finds out which version of `agent.so` a phone has and needs, and finds a suitable copy on this computer.
//! `agent.so` is the library that serves the uitest socket.
//!
//! HarmonyRun may not distribute the library, so it searches the folders where other tools keep it.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::hdc::{Command, Shell};
use crate::{Result, UitestSettings};

pub(super) const PATH_ON_PHONE: &str = "/data/local/tmp/agent.so";
const VERSION_MARKER: &str = "UITEST_AGENT_LIBRARY";
/// The line that is printed between the outputs of several commands that are sent together.
const SEPARATOR: &str = "__harmonyrun_next";

/// A dotted version number of uitest or of the uitest agent (`agent.so`).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(Vec<u32>);

impl Version {
    /// Parses the version at the start of `text`, and ignores what follows it.
    pub fn parse(text: &str) -> Option<Self> {
        let end = text
            .find(|character: char| !character.is_ascii_digit() && character != '.')
            .unwrap_or(text.len());
        text[..end]
            .trim_end_matches('.')
            .split('.')
            .map(|part| part.parse().ok())
            .collect::<Option<_>>()
            .map(Self)
    }

    /// Finds the version in a library's bytes. It is written as `…@v1.1.5`, or in newer libraries as
    /// `…@v0.0.0#1.2.3`.
    fn from_library(bytes: &[u8]) -> Option<Self> {
        let prefix = format!("{VERSION_MARKER}@v");
        let start = memchr::memmem::find(bytes, prefix.as_bytes())? + prefix.len();
        let stated = bytes[start..].split(|byte| !matches!(byte, b'0'..=b'9' | b'.' | b'#')).next()?;
        Self::parse(str::from_utf8(stated).ok()?.rsplit('#').next()?)
    }

    /// Returns the address on the phone at which an agent of this version listens.
    pub(super) fn endpoint(&self) -> &'static str {
        if self.0[..] >= [1, 2][..] { "localabstract:uitest_socket" } else { "tcp:8012" }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.iter().map(u32::to_string).collect::<Vec<_>>().join("."))
    }
}

/// The uitest agent that a phone has, and the one that it needs.
pub(crate) struct AgentStatus {
    /// The version of the phone's uitest.
    pub uitest: Version,
    /// The version of the agent on the phone, if there is one.
    pub installed: Option<Version>,
    /// The version of the agent that is made for this uitest and this processor.
    pub wanted: Version,
    /// The lowest version of the agent that is made for a later uitest.
    first_too_new: Version,
    is_x86: bool,
    /// Whether the installed agent is built for another kind of processor.
    has_wrong_processor: bool,
}

/// A copy of `agent.so` on this computer.
pub(crate) struct AgentLibrary {
    pub path: PathBuf,
    pub version: Version,
}

impl AgentStatus {
    /// Reads the versions from the phone in one round trip. `cpu` is [`crate::DeviceFacts::cpu`].
    pub async fn read(shell: &Shell, cpu: Option<&str>) -> Result<Self> {
        let separator = || Command::new("echo").arg(SEPARATOR);
        let command = (Command::new("uitest --version").then(separator()))
            .then(Command::new("head -c 20").arg(PATH_ON_PHONE))
            .then(separator())
            .then(Command::new("grep -a").args([VERSION_MARKER, PATH_ON_PHONE]));
        let mut output = shell.run(command).await?;
        let mut take_last_part = || {
            let line = format!("{SEPARATOR}\n");
            let Some(at) = memchr::memmem::rfind(&output.bytes, line.as_bytes()) else { return Vec::new() };
            output.bytes.split_off(at).split_off(line.len())
        };
        let installed = Version::from_library(&take_last_part());
        let header = take_last_part();
        let uitest =
            output.text().split_whitespace().filter(|word| word.contains('.')).find_map(Version::parse);
        let uitest = uitest.ok_or_else(|| output.failure())?;
        let is_x86 = cpu.is_some_and(|cpu| cpu.contains("x86"));
        let (wanted, first_too_new) = match &uitest.0[..] {
            _ if is_x86 => ([1, 1, 9], [1, 2, 0]),
            version if version > &[6, 0, 2, 1][..] => ([1, 2, 2], [2, 0, 0]),
            version if version > &[5, 1, 1, 3][..] => ([1, 1, 10], [1, 2, 0]),
            [5, 1, 1, 3] => ([1, 1, 5], [1, 1, 6]),
            _ => ([1, 1, 3], [1, 1, 4]),
        };
        Ok(Self {
            uitest,
            installed,
            wanted: Version(wanted.into()),
            first_too_new: Version(first_too_new.into()),
            is_x86,
            has_wrong_processor: cpu.is_some() && is_built_for_x86(&header) == Some(!is_x86),
        })
    }

    pub fn is_up_to_date(&self) -> bool {
        self.installed.as_ref().is_some_and(|installed| *installed >= self.wanted) && !self.is_incompatible()
    }

    /// Returns true if the installed agent is made for a later uitest or for another processor.
    pub fn is_incompatible(&self) -> bool {
        self.installed
            .as_ref()
            .is_some_and(|installed| *installed >= self.first_too_new || self.has_wrong_processor)
    }

    /// Returns a library on this computer that suits the phone better than the installed one.
    pub fn replacement(&self, settings: &UitestSettings) -> Option<AgentLibrary> {
        let is_better = |library: &AgentLibrary| match &self.installed {
            Some(_) if self.has_wrong_processor => true,
            Some(installed) if self.is_incompatible() => library.version != *installed,
            Some(installed) => library.version > *installed,
            None => true,
        };
        // A file that the user named is not checked against the phone's uitest or processor.
        if let Some(file) = settings.agent_path.as_ref().filter(|path| path.is_file()) {
            let stated = std::fs::read(file).ok().and_then(|bytes| Version::from_library(&bytes));
            let version = stated.unwrap_or_else(|| self.wanted.clone());
            return Some(AgentLibrary { path: file.clone(), version }).filter(is_better);
        }
        let configured = settings.agent_path.iter().map(|folder| glob_in(folder, "*so"));
        let installed = settings.python_prefixes.iter().map(|prefix| in_python_packages(prefix));
        configured.chain(installed).find_map(|files| {
            let read_if_suitable =
                files.into_iter().filter_map(|path| self.read_if_suitable(path)).filter(is_better);
            read_if_suitable.max_by(|a, b| a.version.cmp(&b.version))
        })
    }

    fn read_if_suitable(&self, path: PathBuf) -> Option<AgentLibrary> {
        let is_x86 = path.file_name()?.to_string_lossy().contains("x86");
        if is_x86 != self.is_x86 {
            return None;
        }
        let version = Version::from_library(&std::fs::read(&path).ok()?)?;
        let is_suitable = self.wanted <= version && version < self.first_too_new;
        is_suitable.then_some(AgentLibrary { path, version })
    }
}

/// Reads the machine field of an ELF header. Returns `None` for a processor that is neither x86 nor Arm.
fn is_built_for_x86(header: &[u8]) -> Option<bool> {
    match header.strip_prefix(b"\x7fELF")?.get(14..16)? {
        [0x03 | 0x3e, 0] => Some(true),
        [0x28 | 0xb7, 0] => Some(false),
        _ => None,
    }
}

fn in_python_packages(prefix: &Path) -> Vec<PathBuf> {
    let package_folders =
        ["lib/python*/site-packages", "lib/python*/dist-packages", "Lib/site-packages", "site-packages"];
    let libraries = ["devicetest/res/prototype/native", "harmonyrun/hdcutils/agent"];
    let patterns = package_folders
        .iter()
        .flat_map(|folder| libraries.map(|tool| format!("{folder}/{tool}/uitest_agent*")));
    patterns.flat_map(|pattern| glob_in(prefix, &pattern)).collect()
}

fn glob_in(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let folder = glob::Pattern::escape(&folder.to_string_lossy());
    glob::glob(&format!("{folder}/{pattern}")).into_iter().flatten().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_a_librarys_version_are_read() {
        let version = |bytes: &[u8]| {
            Version::from_library(bytes).map(|version| (version.to_string(), version.endpoint()))
        };
        assert_eq!(version(b"\0UITEST_AGENT_LIBRARY@v1.1.12\0"), Some(("1.1.12".into(), "tcp:8012")));
        assert_eq!(
            version(b"UITEST_AGENT_LIBRARY@v0.0.0#1.2.3\n"),
            Some(("1.2.3".into(), "localabstract:uitest_socket"))
        );
        assert_eq!(version(b"grep: /data/local/tmp/agent.so: No such file"), None);
    }
}
