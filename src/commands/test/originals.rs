//! For `--replay`: the recording of each case.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use events::Action;
use query::{CaseKey, Pass, Passes};
use replay::Move;
use runner::{Suite, SuiteCase};
use runs::Location;
use runtime::{Passwords, SuitePasswords};

use super::{Order, Test};
use crate::commands::replay::{Original, Written};
use crate::commands::runs_folder::store_of;
use crate::config::Loaded;
use crate::failure::{Failure, Outcome};
use crate::terminal::{counted, warn_once};

const MOST_NAMED: usize = 10;

/// A case, and the passwords that are known to be in its text.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub suite: &'a Suite,
    pub case: &'a SuiteCase,
    pub passwords: &'a Passwords,
}

#[derive(Default)]
pub(super) struct Originals {
    root: PathBuf,
    heals: bool,
    passes: HashMap<CaseKey, Passes>,
    /// The positions of the suite and the case, for each case that has a recording which can be used.
    recorded: HashSet<(usize, usize)>,
}

impl Originals {
    pub async fn find(test: &Test<'_>, orders: &[Order], of_the_suites: &SuitePasswords) -> Outcome<Self> {
        let mut found = Self { heals: test.arguments.heal, ..Self::default() };
        if !test.arguments.replay {
            return Ok(found);
        }
        if let Ok(location) = Location::of(&test.loaded.config.logging.trajectory_path) {
            found.root = location.root.clone();
            let store = Arc::new(store_of(location, &test.loaded.known_secrets()));
            let passes = store.with_snapshot(|snapshot| async move { snapshot.passes().await }).await;
            found.passes = passes.map_err(Failure::error)?;
        }
        let (known, mut unrecorded) = (of_the_suites.values(), Vec::new());
        for (batch, Order { read, cases, .. }) in orders.iter().enumerate() {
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
                counted(unrecorded.len(), "case"),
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
        loaded: &Loaded,
        installed: Option<&str>,
        serial: &str,
    ) -> Option<Original> {
        let mut original = self.first_usable(wanted, loaded, installed, Some(serial))?;
        original.learn_from(self.passes_of(wanted)?, &self.root);
        Some(original)
    }

    fn passes_of(&self, Wanted { suite, case, .. }: Wanted) -> Option<&Passes> {
        self.passes.get(&(suite.id.clone(), case.plan.id.clone()))
    }

    fn first_usable(
        &self,
        wanted: Wanted,
        loaded: &Loaded,
        installed: Option<&str>,
        serial: Option<&str>,
    ) -> Option<Original> {
        let recordings = self.passes_of(wanted).filter(|_| !wanted.case.plan.names_outputs())?;
        recordings.recordings_for(installed, serial).into_iter().find_map(|pass| {
            let opened = self.open(pass, wanted, loaded);
            opened
                .inspect_err(|why| warn_once(format!("the recording {} is passed over: {why}", pass.run_id)))
                .ok()?
        })
    }

    /// Returns `None` for a recording of another text, app or `reset`, and an error for one that cannot be used.
    fn open(
        &self,
        pass: &Pass,
        Wanted { suite, case, passwords }: Wanted,
        loaded: &Loaded,
    ) -> Result<Option<Original>, String> {
        let (dir, written) = (self.root.join(&pass.run_id), Written { case: &case.record, passwords });
        let original =
            Original::open(&dir, Some(pass.run_id.clone()), Some(written), &loaded.config, self.heals)?;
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
