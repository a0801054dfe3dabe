//! Where a run parted from its baseline, with the two screens.

use analysis::{Comparison, Divergence, Siblings};
use runs::OpenedRun;

use crate::address;
use crate::folder::Folder;
use crate::page::Page;
use crate::run_page::{Frame, frames, sentence};

/// A step of one of the two runs.
pub struct Side {
    pub address: String,
    pub frame: Frame,
    pub sentence: String,
    pub thought: String,
    pub place: String,
}

#[derive(Clone, Copy)]
pub struct Compared<'a> {
    pub path: &'a str,
    pub opened: &'a OpenedRun,
}

impl Compared<'_> {
    pub fn side(self, folder: &Folder, page: &Page, number: u32) -> Option<Side> {
        let step = self.opened.run.step(number)?;
        let seen = step.screen.as_ref().map(|seen| &seen.what);
        Some(Side {
            address: address::step(self.path, number),
            frame: frames(folder, self.path, &self.opened.run, std::slice::from_ref(step)).pop()?,
            sentence: sentence::of_step(step, page).to_string(),
            thought: step.thought().unwrap_or("").to_owned(),
            place: seen.and_then(|seen| seen.page.clone().or(seen.app.clone())).unwrap_or_default(),
        })
    }
}

pub struct Parting {
    pub divergence: Divergence,
    pub theirs: Side,
    pub ours: Side,
    pub comparison_address: String,
}

impl Parting {
    pub fn new(
        folder: &Folder,
        page: &Page,
        [baseline, subject]: [Compared; 2],
        divergence: Divergence,
    ) -> Option<Self> {
        Some(Self {
            theirs: baseline.side(folder, page, divergence.baseline_step)?,
            ours: subject.side(folder, page, divergence.step)?,
            comparison_address: address::comparison(baseline.path, subject.path),
            divergence,
        })
    }

    /// `None` unless it is a failed case that has passed at some time.
    pub fn from_latest_pass(
        folder: &Folder,
        page: &Page,
        siblings: &Siblings,
        subject: Compared,
    ) -> Option<Self> {
        let path = folder.relative(&siblings.baseline_for(subject.opened)?);
        let opened = folder.open_run(&path)?;
        let divergence = Comparison::of(&opened, subject.opened).divergence?;
        Self::new(folder, page, [Compared { path: &path, opened: &opened }, subject], divergence)
    }

    /// Each with its wording's name, and the texts that only it has.
    pub fn sides(&self) -> [(&Side, &'static str, &[String]); 2] {
        [
            (&self.theirs, "baseline", &self.divergence.missing),
            (&self.ours, "subject", &self.divergence.added),
        ]
    }

    pub fn headline(&self, page: &Page) -> String {
        page.t_with(&format!("why.{}", self.divergence.kind.as_str()), self.divergence.step)
    }
}
