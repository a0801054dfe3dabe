//! A bar for work on many runs that takes long enough to notice.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use query::Progress;

const NOTICEABLE: Duration = Duration::from_millis(400);

pub fn indexing_progress() -> Progress {
    progress("Indexing")
}

pub fn progress(doing: &'static str) -> Progress {
    let state: Mutex<Option<(Instant, Option<ProgressBar>)>> = Mutex::default();
    Arc::new(move |done, total| {
        let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
        let (began, bar) = state.get_or_insert_with(|| (Instant::now(), None));
        if bar.is_none() && began.elapsed() > NOTICEABLE {
            *bar = Some(new_bar(doing, total));
        }
        bar.iter().for_each(|bar| bar.set_position(done as u64));
        if done == total {
            bar.iter().for_each(ProgressBar::finish_and_clear);
            *state = None;
        }
    })
}

fn new_bar(doing: &'static str, total: usize) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix} {wide_bar} {human_pos} of {human_len} runs, {eta} left");
    let bar =
        ProgressBar::new(total as u64).with_style(style.expect("the template is valid")).with_prefix(doing);
    if bar.is_hidden() {
        super::print_stderr(format_args!("{doing} {}…", super::counted(total, "run")));
    }
    bar
}
