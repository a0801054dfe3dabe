//! Shows the first difference between a run and its baseline, with the screens of both.

use analysis::{Comparison, Divergence, NearbySuiteRuns};
use runs::OpenedRun;

use crate::page::Page;
use crate::run_page::has_phone;
use crate::runs_folder::{OpenResultExt, RunsFolder};
use crate::step_summary::StepSummary;
use crate::thumbnails::Thumbnail;
use crate::urls;
use index::StoreError;

/// One of the two runs in a comparison.
#[derive(Clone, Copy)]
pub(crate) struct ComparedRun<'a> {
    pub path: &'a str,
    pub opened: &'a OpenedRun,
}

/// A step of one of the two runs, ready to be shown.
pub(crate) struct ComparedStep {
    pub url: String,
    pub thumbnail: Thumbnail,
    pub has_phone: bool,
    pub summary: String,
    pub thought: String,
    /// The name of the app's page, or the name of the app if the page is unknown.
    pub screen_name: String,
}

impl ComparedRun<'_> {
    /// Returns `None` if the run has no step with this number.
    pub fn step(self, folder: &RunsFolder, page: &Page, number: u32) -> Option<ComparedStep> {
        let step = self.opened.run.step(number)?;
        let screen = step.screen.as_ref().map(|seen| &seen.value);
        Some(ComparedStep {
            url: urls::step(self.path, number),
            thumbnail: Thumbnail::of_step(folder, self.path, &self.opened.run, step),
            has_phone: has_phone(&self.opened.run),
            summary: StepSummary::of_step(step, page).to_string(),
            thought: step.thought().unwrap_or("").to_owned(),
            screen_name: screen
                .and_then(|screen| screen.page.clone().or(screen.app.clone()))
                .unwrap_or_default(),
        })
    }
}

/// A divergence, with the step of each run at which it happened.
pub(crate) struct DivergenceView {
    pub divergence: Divergence,
    pub baseline: ComparedStep,
    pub subject: ComparedStep,
    pub comparison_url: String,
}

impl DivergenceView {
    pub fn new(
        folder: &RunsFolder,
        page: &Page,
        baseline: ComparedRun,
        subject: ComparedRun,
        divergence: Divergence,
    ) -> Option<Self> {
        Some(Self {
            baseline: baseline.step(folder, page, divergence.baseline_step)?,
            subject: subject.step(folder, page, divergence.step)?,
            comparison_url: urls::comparison(baseline.path, subject.path),
            divergence,
        })
    }

    /// Compares a failed case with its last pass. Returns `None` if `subject` is not a failed case, has
    /// never passed, or does not differ from its pass.
    pub fn against_last_pass(
        folder: &RunsFolder,
        page: &Page,
        siblings: &NearbySuiteRuns,
        subject: ComparedRun,
    ) -> Result<Option<Self>, StoreError> {
        let Some(path) = siblings.baseline_for(subject.opened) else { return Ok(None) };
        Self::against(folder, page, path, subject)
    }

    /// Compares `subject` with the run at `path`. Returns `None` if that run is gone, or if they do not differ.
    pub fn against(
        folder: &RunsFolder,
        page: &Page,
        path: &str,
        subject: ComparedRun,
    ) -> Result<Option<Self>, StoreError> {
        let Some(opened) = folder.open_run(path).optional()? else { return Ok(None) };
        let baseline = ComparedRun { path, opened: &opened };
        let divergence = Comparison::of(baseline.opened, subject.opened).divergence;
        Ok(divergence.and_then(|divergence| Self::new(folder, page, baseline, subject, divergence)))
    }

    /// Returns each side's step, the key of its label, and the texts that only its screen has.
    pub fn sides(&self) -> [(&ComparedStep, &'static str, &[String]); 2] {
        [
            (&self.baseline, "baseline", &self.divergence.missing),
            (&self.subject, "subject", &self.divergence.added),
        ]
    }

    pub fn headline(&self, page: &Page) -> String {
        page.t_with(&format!("divergence.{}", self.divergence.kind.as_str()), self.divergence.step)
    }
}
