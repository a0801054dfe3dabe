//! The `hilog` command, which prints the log's buffer and then follows new lines.

use regex::Regex;
use tokio::sync::broadcast::error::RecvError;

use super::{Output, option_value};
use crate::SimulatedPhone;
use crate::phone::LogLine;
use crate::shell::StandardStreams;

pub(super) async fn run(phone: &SimulatedPhone, arguments: &[&str], io: &StandardStreams) -> Output {
    let has = |option| arguments.contains(&option);
    if has("-r") {
        phone.lock().log.buffer.clear();
        return Output::line("Log type core,app,only_prerelease buffer clear successfully");
    }
    if has("-G") || has("-Q") || has("-b") || has("-p") {
        return Output::line("Set log option successfully");
    }
    let Ok(pattern) = option_value(arguments, "-e").map(Regex::new).transpose() else {
        return Output::tool_error("Invalid regular expression [CODE: -43]");
    };
    let (buffer, mut live, names_process) = {
        let state = phone.lock();
        (state.log.buffer.clone(), state.log.live.subscribe(), !state.options.emulator)
    };
    let is_listed = |option, value: &str| {
        option_value(arguments, option).is_none_or(|list| list.split(',').any(|item| item == value))
    };
    let passes_filters = |line: &LogLine| {
        is_listed("-T", line.tag)
            && is_listed("-P", &line.pid.to_string())
            && option_value(arguments, "-L")
                .is_none_or(|levels| levels.split(',').any(|level| level.starts_with(line.level)))
            && pattern.as_ref().is_none_or(|pattern| pattern.is_match(&line.message))
    };
    let print = |line: &LogLine| {
        let LogLine { pid, level, domain, tag, message, .. } = line;
        let zone = if has("zone") { "CST " } else { "" };
        let time = line.time.format(if has("year") { "%Y-%m-%d %H:%M:%S%.3f" } else { "%m-%d %H:%M:%S%.3f" });
        let process = if names_process { format!("{}/", line.process) } else { String::new() };
        io.out.write(format!("{zone}{time} {pid:>5} {pid:>5} {level} {domain}/{process}{tag}: {message}\n"));
    };
    let tail = option_value(arguments, "-z").and_then(|count| count.parse::<usize>().ok());
    let past: Vec<_> = buffer.iter().filter(|line| passes_filters(line)).collect();
    let skipped = tail.map_or(0, |count| past.len().saturating_sub(count));
    for line in &past[skipped..] {
        print(line);
    }
    while !has("-x") && tail.is_none() {
        tokio::select! {
            () = io.out.closed() => break,
            line = live.recv() => match line {
                Ok(line) if passes_filters(&line) => print(&line),
                Ok(_) | Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => break,
            },
        }
    }
    Output::default()
}
