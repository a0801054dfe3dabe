//! A progress bar for work on many runs. It appears only if the work takes long enough to notice.

use std::sync::Arc;
use std::time::{Duration, Instant};

use index::Progress;
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

const DELAY: Duration = Duration::from_millis(400);

pub fn indexing_progress() -> Progress {
    progress("Indexing")
}

pub fn progress(label: &'static str) -> Progress {
    let state: Mutex<Option<(Instant, Option<ProgressBar>)>> = Mutex::default();
    Arc::new(move |done, total| {
        let mut state = state.lock();
        let (start, bar) = state.get_or_insert_with(|| (Instant::now(), None));
        if bar.is_none() && start.elapsed() > DELAY {
            *bar = Some(new_bar(label, total));
        }
        if let Some(bar) = bar {
            bar.set_position(done as u64);
        }
        if done == total
            && let Some((_, Some(bar))) = state.take()
        {
            bar.finish_and_clear();
        }
    })
}

fn new_bar(label: &'static str, total: usize) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix} {wide_bar} {human_pos} of {human_len} runs, {eta} left");
    let bar =
        ProgressBar::new(total as u64).with_style(style.expect("the template is valid")).with_prefix(label);
    if bar.is_hidden() {
        super::print_stderr(format_args!("{label} {}…", super::counted(total, "run")));
    }
    bar
}
