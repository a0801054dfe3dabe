//! Chooses the attempts of a suite run that become scripts.

use std::cmp::Reverse;
use std::collections::HashSet;

use events::{Run, Screens, Status};

use super::{HypiumCase, ScriptAdvice};
use crate::{Script, ScriptError};

/// One recorded attempt at a case.
pub struct RecordedAttempt {
    /// The attempt's run, with its secrets redacted.
    pub run: Run,
    /// The screens that the run saw.
    pub screens: Screens,
    /// The run's status once people's reviews are taken into account.
    pub reviewed_status: Status,
    /// The run is a healed replay whose changes nobody has accepted yet.
    pub awaits_acceptance: bool,
}

impl RecordedAttempt {
    fn case_id(&self) -> &str {
        self.run.started.case.as_ref().map_or("", |case| &case.case_id)
    }

    fn is_valid_pass(&self) -> bool {
        self.run.status() == Status::Passed
            && self.reviewed_status == Status::Passed
            && !self.awaits_acceptance
    }

    fn into_case(self, must_have_passed: bool) -> Result<HypiumCase, SkipReason> {
        if must_have_passed && self.awaits_acceptance {
            return Err(SkipReason::AwaitsAcceptance);
        }
        if must_have_passed && !self.is_valid_pass() {
            return Err(SkipReason::DidNotPass);
        }
        let script = Script::from_run(&self.run, &self.screens)?;
        if script.sections.is_empty() {
            return Err(SkipReason::NoSteps);
        }
        Ok(HypiumCase { run: self.run, screens: self.screens, script, advice: ScriptAdvice::default() })
    }
}

/// The reason why a case gets no script.
#[derive(Debug, thiserror::Error)]
pub enum SkipReason {
    /// No attempt passed, or a review overruled the pass.
    #[error("it did not pass")]
    DidNotPass,
    /// The only pass is a healed replay that nobody has accepted.
    #[error("it was healed, and not yet accepted")]
    AwaitsAcceptance,
    /// The agent took no step.
    #[error("it has no steps")]
    NoSteps,
    /// The run did something that a script cannot repeat.
    #[error(transparent)]
    NotRepeatable(#[from] ScriptError),
}

/// The user asked for a case that does not exist.
#[derive(Debug, thiserror::Error)]
#[error("there is no case `{id}`")]
pub struct UnknownCase {
    /// The id that the user gave.
    pub id: String,
    /// The ids or class names that exist.
    pub known: Vec<String>,
}

/// The result of [`select_cases`].
#[derive(Default)]
pub struct CaseSelection {
    /// The cases to convert, in the order in which they ran.
    pub cases: Vec<HypiumCase>,
    /// The id of each case that is left out, with the reason.
    pub skipped: Vec<(String, SkipReason)>,
}

/// Picks one attempt at each case: its latest pass, or its latest attempt if none passed.
///
/// If `wanted_ids` is empty, every case that passed is converted. Otherwise the cases with those ids are
/// converted, whether or not they passed.
pub fn select_cases(
    mut attempts: Vec<RecordedAttempt>,
    wanted_ids: &[String],
) -> Result<CaseSelection, UnknownCase> {
    let known: Vec<_> = attempts.iter().map(|attempt| attempt.case_id().to_owned()).collect();
    if let Some(id) = wanted_ids.iter().find(|id| !known.contains(id)) {
        return Err(UnknownCase { id: id.clone(), known });
    }
    attempts.sort_by_key(|attempt| Reverse((attempt.is_valid_pass(), attempt.run.started_at())));

    let mut selection = CaseSelection::default();
    let mut seen_ids = HashSet::new();
    for attempt in attempts {
        let id = attempt.case_id().to_owned();
        let is_wanted = wanted_ids.is_empty() || wanted_ids.contains(&id);
        if !is_wanted || !seen_ids.insert(id.clone()) {
            continue;
        }
        match attempt.into_case(wanted_ids.is_empty()) {
            Ok(case) => selection.cases.push(case),
            Err(reason) => selection.skipped.push((id, reason)),
        }
    }
    selection.cases.sort_by_key(|case| case.run.started_at());
    Ok(selection)
}
