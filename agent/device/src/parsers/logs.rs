//! Parses lines of hilog, the system log, and entries of the fault log.

use events::DeviceNoticeKind;

use super::field;
use crate::LogLine;

/// Parses a line of the form `[zone] [year-]MM-DD HH:MM:SS.mmm pid tid level domain/[process/]tag: message`.
pub(crate) fn parse_log_line(line: &str) -> Option<LogLine> {
    let mut rest = line;
    let mut word = || {
        let (word, after) = rest.trim_start().split_once(' ')?;
        rest = after;
        Some(word)
    };
    let is_date =
        |word: &&str| word.contains('-') && word.starts_with(|character: char| character.is_ascii_digit());
    let date = word().filter(is_date).or_else(|| word().filter(is_date))?;
    let clock = word()?;
    let pid = word()?.parse().ok()?;
    let _thread = word()?;
    let level = word()?.parse().ok()?;
    let (source, message) =
        rest.split_once(": ").or_else(|| Some((rest.trim_end().strip_suffix(':')?, "")))?;
    let (_domain, source) = source.trim().split_once('/')?;
    let (process, tag) = match source.split_once('/') {
        Some((process, tag)) => (Some(process.to_owned()), tag),
        None => (None, source),
    };
    Some(LogLine {
        time: format!("{date} {clock}"),
        pid,
        level,
        process,
        tag: tag.into(),
        message: message.trim_end().into(),
    })
}

/// A crash or a freeze that the fault log lists.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FaultLogEntry {
    /// The entry's file name, which has the form `kind-bundle-uid-time`.
    pub name: String,
    /// The kind is either `Crash` or `Freeze`.
    pub kind: DeviceNoticeKind,
    pub package: String,
}

/// Returns the entries that `Faultlogger -l` lists, oldest first.
pub(crate) fn parse_faults(listing: &str) -> Vec<FaultLogEntry> {
    let fault = |line: &str| {
        let name = line.trim();
        let (kind, rest) = name.split_once('-')?;
        let kind = [DeviceNoticeKind::Crash, DeviceNoticeKind::Freeze]
            .into_iter()
            .find(|known| kind.ends_with(known.as_str()))?;
        let mut parts = rest.rsplitn(3, '-');
        let time = parts.next()?;
        let _uid = parts.next()?;
        let process = parts.next()?;
        // An app's additional processes are named `bundle:name`.
        let package = process.split(':').next()?.to_owned();
        Some((time.to_owned(), FaultLogEntry { name: name.to_owned(), kind, package }))
    };
    let mut faults: Vec<_> = listing.lines().filter_map(fault).collect();
    faults.sort_by(|a, b| a.0.cmp(&b.0));
    faults.into_iter().map(|(_, fault)| fault).collect()
}

/// Returns the cause that a fault's report states, as one line.
pub(crate) fn parse_fault_summary(report: &str) -> Option<String> {
    let parts = ["Reason:", "Error message:"].into_iter().filter_map(|label| field(report, label));
    Some(parts.collect::<Vec<_>>().join(": ")).filter(|summary| !summary.is_empty())
}
