//! Ctrl-C, and the signal with which CI cancels a job.

use tokio_util::sync::CancellationToken;

use crate::failure::Exit;
use crate::terminal::tell;

/// The first signal cancels the token, so that the phone gets its settings back and the log its
/// last line. The second ends the process.
pub fn listen() -> CancellationToken {
    let token = CancellationToken::new();
    let (cancelled, mut signals) = (token.clone(), Signals::new());
    tokio::spawn(async move {
        signals.next().await;
        cancelled.cancel();
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        tell("Stopping. Press Ctrl-C again to stop at once.");
        signals.next().await;
        std::process::exit(Exit::Interrupted as i32);
    });
    token
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> Self {
        use tokio::signal::unix::{SignalKind, signal};
        Self(
            [SignalKind::interrupt(), SignalKind::terminate()]
                .map(|kind| signal(kind).expect("these signals can be caught")),
        )
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlBreak);

#[cfg(windows)]
impl Signals {
    fn new() -> Self {
        use tokio::signal::windows::{ctrl_break, ctrl_c};
        Self(ctrl_c().expect("Ctrl-C can be caught"), ctrl_break().expect("Ctrl-Break can be caught"))
    }

    async fn next(&mut self) {
        tokio::select! { _ = self.0.recv() => {}, _ = self.1.recv() => {} }
    }
}
