//! Decides which results a suite run should produce.

use events::{Case, PlannedCase};

use crate::SuiteFile;
use crate::previous_run::PreviousSuiteRun;
use crate::suite::SuiteCase;

/// A suite, and the cases of it that this command runs.
pub(crate) struct SuiteRequest {
    pub file: SuiteFile,
    /// The positions of the selected cases in the suite.
    pub positions: Vec<usize>,
    /// The suite run that is resumed, or whose failures are run again.
    pub previous: Option<PreviousSuiteRun>,
}

/// Identifies a case among all the suites of one command.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CaseIndex {
    /// The position of the suite among the command's. Its suite run has the same position.
    pub suite: usize,
    /// The position of the case in its suite.
    pub case: usize,
}

impl SuiteRequest {
    pub fn selected_cases(&self) -> impl Iterator<Item = &SuiteCase> {
        self.positions.iter().map(|position| &self.file.suite.cases[*position])
    }
}

/// How many results each case gets, from `--repeat` and `--each-device`.
#[derive(Clone, Copy)]
pub(crate) struct Repetition<'a> {
    pub repeats: u32,
    /// Each repeat runs on every one of these phones. If the list is empty, it runs once, on any phone.
    pub on_each_phone: &'a [String],
}

impl Repetition<'_> {
    /// Returns the maximum number of results for one case.
    pub fn results_per_case(self) -> usize {
        self.repeats as usize * self.on_each_phone.len().max(1)
    }

    /// Returns one planned case for each result. All first repeats come before all second ones.
    pub fn plan<'a>(self, cases: impl IntoIterator<Item = &'a SuiteCase>) -> Vec<PlannedCase> {
        let cases: Vec<_> = cases.into_iter().collect();
        let mut plan = Vec::new();
        for number in 1..=self.repeats {
            let repeat = (self.repeats > 1).then_some(number);
            for case in &cases {
                for for_device in self.phones_for(case) {
                    let title = Some(case.plan.title.clone());
                    plan.push(PlannedCase {
                        title,
                        case: Case { repeat, for_device, ..case.record.clone() },
                    });
                }
            }
        }
        plan
    }

    fn phones_for(self, case: &SuiteCase) -> Vec<Option<String>> {
        if self.on_each_phone.is_empty() {
            vec![None]
        } else if case.requires.serial.is_some() {
            vec![case.requires.serial.clone()]
        } else {
            self.on_each_phone.iter().cloned().map(Some).collect()
        }
    }
}
