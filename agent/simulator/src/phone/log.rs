//! The system log, and the events that write to it: toasts, dialogs and crashes.

use std::collections::VecDeque;

use chrono::{DateTime, Local};
use tokio::sync::broadcast;

use super::PhoneState;
use super::files::FAULT_LOGS;
use crate::apps::{App, Bundle};

const MAX_LOG_LINES: usize = 2000;

#[derive(Clone)]
pub(crate) struct LogLine {
    pub time: DateTime<Local>,
    pub pid: u32,
    pub level: char,
    pub domain: &'static str,
    pub process: &'static str,
    pub tag: &'static str,
    pub message: String,
}

pub(crate) struct Log {
    pub buffer: VecDeque<LogLine>,
    pub live: broadcast::Sender<LogLine>,
    /// Broadcasts each toast's bundle and text. The log itself does not include the text.
    pub toasts: broadcast::Sender<(&'static str, String)>,
    /// The names of the fault logs, oldest first.
    pub faults: Vec<String>,
}

impl Default for Log {
    fn default() -> Self {
        Self {
            buffer: VecDeque::new(),
            live: broadcast::Sender::new(256),
            toasts: broadcast::Sender::new(16),
            faults: Vec::new(),
        }
    }
}

impl Log {
    fn add(
        &mut self,
        (process, pid): (&'static str, u32),
        level: char,
        domain: &'static str,
        tag: &'static str,
        message: &str,
    ) {
        let line = LogLine { time: Local::now(), pid, level, domain, process, tag, message: message.into() };
        if self.buffer.len() == MAX_LOG_LINES {
            self.buffer.pop_front();
        }
        self.buffer.push_back(line.clone());
        self.live.send(line).ok();
    }
}

impl PhoneState {
    pub fn log_from_app(&mut self, level: char, domain: &'static str, tag: &'static str, message: &str) {
        if let Some(bundle) = Bundle::named(self.bundle_in_front()) {
            self.log.add((bundle.name, bundle.pid()), level, domain, tag, message);
        }
    }

    pub fn show_toast(&mut self, text: &str) {
        self.toast = Some(text.into());
        self.log.toasts.send((self.bundle_in_front(), text.into())).ok();
        self.log_from_app(
            'I',
            "C03925",
            "AceOverlay",
            "[(100000:100000:scope)] Toast node mount to root node",
        );
    }

    pub fn log_dialog(&mut self) {
        self.log_from_app('I', "C03925", "AceOverlay", "[(100000:100000:scope)] open custom dialog");
        self.log_from_app('I', "C0391c", "AceFocus", "[(100000:100000:scope)] FocusView: Dialog/214 show");
    }

    /// Ends an app, and writes the fault log and the log lines of a crash of this kind.
    pub fn crash(&mut self, app: App, kind: &str) {
        let Bundle { name, uid, .. } = *app.bundle();
        let pid = app.bundle().pid();
        // A fault log is named after the current second. A second crash in that second takes the next free
        // name.
        let file = (0..)
            .map(|later| (Local::now() + chrono::Duration::seconds(later)).format("%Y%m%d%H%M%S"))
            .map(|stamp| format!("{kind}-{name}-{uid}-{stamp}"))
            .find(|file| !self.log.faults.contains(file))
            .unwrap_or_default();
        let reason = match kind {
            "appfreeze" => "THREAD_BLOCK_6S",
            "cppcrash" => "Signal:SIGSEGV(SEGV_MAPERR)@0x0000000000000000",
            _ => {
                "TypeError\nError name:TypeError\nError message:Cannot read property price of undefined\n\
                  Stacktrace:\n    at addToCart (entry/src/main/ets/model/Cart.ets:42:18)"
            }
        };
        let model = self.model();
        let report =
            format!("Device info:{model}\nModule name:{name}\nPid:{pid}\nUid:{uid}\nReason:{reason}\n");
        self.files.put(&format!("{FAULT_LOGS}/{file}"), report.into());
        if kind == "jscrash" {
            self.log.add(
                (name, pid),
                'E',
                "C01317",
                "AppKit",
                &format!("{name} is about to exit due to RuntimeError"),
            );
        }
        self.log.add(
            ("hiview", 512),
            'I',
            "C02d11",
            "Faultlogger",
            &format!("create log {FAULT_LOGS}/{file}"),
        );
        let died = format!("AppLifeCycleManager: onProcessDied, uid: {uid}, bundleName: {name}, pid: {pid}");
        self.stop(app);
        self.log_from_app('W', "A01a00", "SYS_UI", &died);
        self.log.faults.push(file);
    }
}
