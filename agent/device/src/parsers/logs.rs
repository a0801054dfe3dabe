//! Lines of hilog, and entries of the fault log.

use super::field;
use crate::LogLine;
use events::DeviceNoticeKind;

/// `[zone] [year-]MM-DD HH:MM:SS.mmm pid tid level domain/[process/]tag: message`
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
    let (clock, pid, _thread, level) = (word()?, word()?.parse().ok()?, word()?, word()?.parse().ok()?);
    let (source, message) =
        rest.split_once(": ").or_else(|| Some((rest.trim_end().strip_suffix(':')?, "")))?;
    let (_domain, source) = source.trim().split_once('/')?;
    let (process, tag) =
        source.split_once('/').map_or((None, source), |(process, tag)| (Some(process.into()), tag));
    Some(LogLine {
        time: format!("{date} {clock}"),
        pid,
        level,
        process,
        tag: tag.into(),
        message: message.trim_end().into(),
    })
}

/// An entry of the fault log, named `kind-bundle-uid-time`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FaultLogEntry {
    pub name: String,
    /// As a notice has it: `crash` or `freeze`.
    pub kind: DeviceNoticeKind,
    pub package: String,
}

/// Of `Faultlogger -l`, oldest first.
pub(crate) fn parse_faults(listing: &str) -> Vec<FaultLogEntry> {
    let fault = |line: &str| {
        let name = line.trim();
        let (kind, rest) = name.split_once('-')?;
        let kind = [DeviceNoticeKind::Crash, DeviceNoticeKind::Freeze]
            .into_iter()
            .find(|known| kind.ends_with(known.as_str()))?;
        let mut parts = rest.rsplitn(3, '-');
        let (time, _uid, process) = (parts.next()?, parts.next()?, parts.next()?);
        // An app's further processes are named `bundle:name`.
        let package = process.split(':').next()?.to_owned();
        Some((time.to_owned(), FaultLogEntry { name: name.to_owned(), kind, package }))
    };
    let mut faults: Vec<_> = listing.lines().filter_map(fault).collect();
    faults.sort_by(|a, b| a.0.cmp(&b.0));
    faults.into_iter().map(|(_, fault)| fault).collect()
}

/// The cause that a fault's report gives, in a line.
pub(crate) fn parse_fault_summary(report: &str) -> Option<String> {
    let parts = ["Reason:", "Error message:"].into_iter().filter_map(|label| field(report, label));
    Some(parts.collect::<Vec<_>>().join(": ")).filter(|summary| !summary.is_empty())
}
