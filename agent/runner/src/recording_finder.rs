//! For `--replay`: the recording of each case.

use std::collections::HashSet;

use config::{LoadedConfig, warn_once};
use events::Action;
use replay::Move;
use runtime::{Passwords, SuitePasswords};

use crate::error::Result;
use crate::recording::{Recording, Written};
use crate::session::{SuiteRequest, SuiteSession};
use crate::{RecordedPasses, Suite, SuiteCase};

const MOST_NAMED: usize = 10;

/// A case, and the passwords that are known to be in its text.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    pub suite: &'a Suite,
    pub case: &'a SuiteCase,
    pub passwords: &'a Passwords,
}

#[derive(Default)]
pub(crate) struct Recordings {
    heals: bool,
    passes: Option<Box<dyn RecordedPasses>>,
    /// The positions of the suite and the case, for each case that has a recording which can be used.
    recorded: HashSet<(usize, usize)>,
}

impl Recordings {
    pub async fn find(
        test: &SuiteSession<'_>,
        orders: &[SuiteRequest],
        of_the_suites: &SuitePasswords,
    ) -> Result<Self> {
        let mut found = Self { heals: test.options.heal, ..Self::default() };
        if !test.options.replay {
            return Ok(found);
        }
        found.passes = Some(test.history.passes().await?);
        let (known, mut unrecorded) = (of_the_suites.values(), Vec::new());
        for (batch, SuiteRequest { read, cases, .. }) in orders.iter().enumerate() {
            for &position in cases {
                let case = &read.suite.cases[position];
                let wanted = Wanted { suite: &read.suite, case, passwords: &case.passwords(&known) };
                match found.first_usable(wanted, test.loaded, None, None) {
                    Some(original) => {
                        // The recording may show that a word of the suite is a password, which must be hidden from the start.
                        original.passwords.values().for_each(|value| of_the_suites.add(value));
                        found.recorded.insert((batch, position));
                    }
                    None => unrecorded.push(case.plan.id.as_str()),
                }
                // A signal or the deadline may end the search here.
                tokio::task::yield_now().await;
            }
        }
        if !unrecorded.is_empty() {
            tracing::info!(
                "the model will run {} without a recording of its current steps: {}",
                if unrecorded.len() == 1 {
                    "1 case".to_owned()
                } else {
                    format!("{} cases", unrecorded.len())
                },
                unrecorded[..unrecorded.len().min(MOST_NAMED)].join(", ")
            );
        }
        Ok(found)
    }

    pub fn has(&self, batch: usize, position: usize) -> bool {
        self.recorded.contains(&(batch, position))
    }

    /// Returns the best recording for the phone `serial`, which has the version `installed` of the app.
    pub fn choose(
        &self,
        wanted: Wanted,
        loaded: &LoadedConfig,
        installed: Option<&str>,
        serial: &str,
    ) -> Option<Recording> {
        let mut original = self.first_usable(wanted, loaded, installed, Some(serial))?;
        original.learn_from(self.passes.as_deref()?);
        Some(original)
    }

    fn first_usable(
        &self,
        wanted: Wanted,
        loaded: &LoadedConfig,
        installed: Option<&str>,
        serial: Option<&str>,
    ) -> Option<Recording> {
        let passes = self.passes.as_deref().filter(|_| !wanted.case.plan.names_outputs())?;
        passes.recordings((&wanted.suite.id, &wanted.case.plan.id), installed, serial).into_iter().find_map(
            |run_id| {
                self.open(&passes.root().join(run_id), run_id, wanted, loaded)
                    .inspect_err(|why| warn_once(format!("the recording {run_id} is passed over: {why}")))
                    .ok()?
            },
        )
    }

    /// Returns `None` for a recording of another text, app or `reset`, and an error for one that cannot be used.
    fn open(
        &self,
        dir: &std::path::Path,
        run_id: &str,
        Wanted { suite, case, passwords }: Wanted,
        loaded: &LoadedConfig,
    ) -> Result<Option<Recording>, String> {
        let written = Written { case: &case.record, passwords };
        let original =
            Recording::open(dir, Some(run_id.to_owned()), Some(written), &loaded.config, self.heals)?;
        let script = &original.replay.script;
        let has_cleared =
            script.setup.iter().any(|made| matches!(made, Move::Plain(Action::ClearAppData { .. })));
        if !original.is_of(&case.record)
            || original.started.app.as_ref() != Some(&suite.app)
            || has_cleared != case.plan.clears_data
        {
            return Ok(None);
        }
        let is_unknown = |name: &&str| {
            original.passwords.value_of(name).is_none()
                && loaded.variables.get(name).is_none()
                && !case.texts().any(|text| text.contains(name))
        };
        if let Some(name) = script.typed_texts().flat_map(Passwords::names_in).find(is_unknown) {
            return Err(format!(
                "it typed a password that the suite does not have; to replay it, set {name}"
            ));
        }
        Ok(Some(original))
    }
}
