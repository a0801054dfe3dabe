//! Handles Ctrl-C, the signal with which CI cancels a job, and the closing of the terminal.

#[cfg(windows)]
use tokio::signal::windows;
use tokio_util::sync::CancellationToken;

use crate::error::Exit;
use crate::terminal::print_stderr;

/// Returns a token that the first signal cancels, so that the phone's settings are restored and the log's
/// last line is written. The second signal ends the process.
pub fn listen() -> CancellationToken {
    let token = CancellationToken::new();
    let cancelled = token.clone();
    let mut signals = Signals::new();
    tokio::spawn(async move {
        signals.next().await;
        cancelled.cancel();
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        print_stderr("Stopping. Press Ctrl-C again to stop at once.");
        signals.next().await;
        std::process::exit(Exit::Interrupted as i32);
    });
    token
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2], Option<tokio::signal::unix::Signal>);

#[cfg(unix)]
impl Signals {
    fn new() -> Self {
        use std::io::IsTerminal;

        use tokio::signal::unix::{SignalKind, signal};
        // Listening for a hang-up would undo `nohup`, which also takes the output off the terminal.
        let closing = std::io::stderr().is_terminal().then(SignalKind::hangup);
        let listen = |kind| signal(kind).expect("these signals can be caught");
        Self([SignalKind::interrupt(), SignalKind::terminate()].map(listen), closing.map(listen))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        // A closing terminal may send two hang-ups. Only the first counts, so the process does not stop at once.
        let closing = async { self.1.take()?.recv().await };
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, Some(()) = closing => {} }
    }
}

#[cfg(windows)]
struct Signals(windows::CtrlC, windows::CtrlBreak, windows::CtrlClose);

#[cfg(windows)]
impl Signals {
    fn new() -> Self {
        Self(
            windows::ctrl_c().expect("Ctrl-C can be caught"),
            windows::ctrl_break().expect("Ctrl-Break can be caught"),
            windows::ctrl_close().expect("closing can be caught"),
        )
    }

    async fn next(&mut self) {
        tokio::select! { _ = self.0.recv() => {}, _ = self.1.recv() => {}, _ = self.2.recv() => {} }
    }
}
