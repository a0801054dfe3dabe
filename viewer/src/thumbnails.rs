//! The small screenshots of steps, and the strip that shows them in a row.

use events::{Run, RunFiles, ScreenSeen, Status, Step};

use crate::bars::BarExtent;
use crate::overlay::Overlay;
use crate::runs_folder::RunsFolder;
use crate::{format, urls};

/// The strip samples about this many steps, and as many problem steps. Thousands would slow every key press.
const STRIP_SAMPLE_SIZE: usize = 100;

/// The screenshot of one screen.
pub(crate) enum Screenshot {
    /// The run has the file, and it is served at this URL.
    Available(String),
    /// The log names this file, but it is missing or empty.
    Missing(String),
    NotTaken,
}

impl Screenshot {
    /// Looks for the screenshot of `screen` among the `files` of the run at `path`.
    pub fn find(files: Option<&RunFiles>, path: &str, screen: Option<&ScreenSeen>) -> Self {
        let Some(name) = screen.and_then(|screen| screen.screenshot.as_ref()) else { return Self::NotTaken };
        let has_image =
            |files: &RunFiles| files.size_of(name).map_or_else(|_| files.lists_media(name), |size| size > 0);
        if files.is_some_and(has_image) {
            Self::Available(urls::file(path, name))
        } else {
            Self::Missing(name.clone())
        }
    }

    pub fn url(&self) -> Option<&str> {
        match self {
            Self::Available(url) => Some(url),
            Self::Missing(_) | Self::NotTaken => None,
        }
    }
}

pub(crate) struct Thumbnail {
    pub step: u32,
    pub screenshot: Screenshot,
    pub overlay: Option<Overlay>,
    /// The time from the start of the run to the start of the step.
    pub elapsed: String,
    /// The step's place on the run's timeline.
    pub extent: BarExtent,
    pub is_problem: bool,
}

impl Thumbnail {
    pub fn of_step(folder: &RunsFolder, path: &str, run: &Run, step: &Step) -> Self {
        Self::new(folder.resolve_files(path).as_ref(), path, run, step)
    }

    pub fn of_steps(folder: &RunsFolder, path: &str, run: &Run, steps: &[Step]) -> Vec<Self> {
        let files = folder.resolve_files(path);
        steps.iter().map(|step| Self::new(files.as_ref(), path, run, step)).collect()
    }

    fn new(files: Option<&RunFiles>, path: &str, run: &Run, step: &Step) -> Self {
        let run_start = run.started_at().unwrap_or_default();
        let run_end = run.last_event_at().unwrap_or_default();
        let start_ms = format::millis_between(run_start, step.started_at);
        let duration_ms =
            step.duration_ms.unwrap_or_else(|| format::millis_between(step.started_at, run_end));
        Self {
            step: step.number,
            screenshot: Screenshot::find(files, path, step.screen.as_ref().map(|seen| &seen.value)),
            overlay: Overlay::of_step(step),
            elapsed: format::elapsed(run.started_at(), step.started_at),
            extent: BarExtent::new(start_ms, duration_ms, format::millis_between(run_start, run_end)),
            is_problem: is_problem_step(run, step),
        }
    }
}

/// Returns true if the run failed at `step`, or if one of the step's own calls or checkpoints failed.
pub(crate) fn is_problem_step(run: &Run, step: &Step) -> bool {
    let run_failed = matches!(run.status(), Status::Failed | Status::Error);
    step.ok() == Some(false)
        || step.llm_calls.iter().any(|call| call.failure.is_some())
        || step.checkpoints.iter().any(|judged| !judged.value.passed)
        || (run_failed && run.deciding_step().is_some_and(|deciding| deciding.number == step.number))
}

/// Chooses the thumbnails for the strip, each with its place on the timeline. In a long run, a thumbnail
/// also covers the time of the omitted steps that follow it.
pub(crate) fn choose_for_strip(thumbnails: &[Thumbnail]) -> Vec<(&Thumbnail, BarExtent)> {
    let mut chosen = sample(thumbnails.iter().collect());
    chosen.extend(sample(thumbnails.iter().filter(|thumbnail| thumbnail.is_problem).collect()));
    chosen.sort_by_key(|thumbnail| thumbnail.step);
    chosen.dedup_by_key(|thumbnail| thumbnail.step);

    let mut strip = Vec::new();
    for (index, &thumbnail) in chosen.iter().enumerate() {
        let mut extent = thumbnail.extent;
        if let Some(next) = chosen.get(index + 1)
            && next.step > thumbnail.step + 1
        {
            extent.width = extent.width.max(next.extent.x - extent.x);
        }
        strip.push((thumbnail, extent));
    }
    strip
}

/// Takes evenly spaced thumbnails, and always the last one, which may therefore be there twice.
fn sample(thumbnails: Vec<&Thumbnail>) -> Vec<&Thumbnail> {
    let interval = thumbnails.len().div_ceil(STRIP_SAMPLE_SIZE).max(1);
    let mut sampled: Vec<_> = thumbnails.iter().copied().step_by(interval).collect();
    if let Some(last) = thumbnails.last() {
        sampled.push(last);
    }
    sampled
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thumbnails(count: u32, problem_step: u32) -> Vec<Thumbnail> {
        let thumbnail = |step| Thumbnail {
            step,
            screenshot: Screenshot::NotTaken,
            overlay: None,
            elapsed: String::new(),
            extent: BarExtent { x: f64::from(step), width: 1.0 },
            is_problem: step == problem_step,
        };
        (1..=count).map(thumbnail).collect()
    }

    #[test]
    fn a_long_run_is_sampled_but_keeps_its_problems_and_its_last_step() {
        for (count, expected_length, expected_start) in
            [(100, 100, [(1, 1.0), (2, 1.0), (3, 1.0)]), (330, 85, [(1, 1.0), (2, 3.0), (5, 4.0)])]
        {
            let all = thumbnails(count, 2);
            let strip: Vec<_> = choose_for_strip(&all)
                .iter()
                .map(|(thumbnail, extent)| (thumbnail.step, extent.width))
                .collect();
            assert_eq!(strip.len(), expected_length);
            assert_eq!(strip[..3], expected_start);
            assert_eq!(strip.last(), Some(&(count, 1.0)));
        }
    }
}
