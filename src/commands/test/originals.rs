//! For `--replay`: the recording of each case.

use std::collections::HashMap;
use std::sync::Arc;

use agent::suite::{Suite, SuiteCase};
use events::Case;
use migrations::Location;
use script::Move;
use serde::Deserialize;
use store::Store;

use super::{Order, Test};
use crate::commands::replay::Original;
use crate::failure::{Failure, Outcome};
use crate::terminal::{counted, indexing_progress};

/// The latest passes that a model earned, and the healed ones that a person has accepted.
const CANDIDATES: &str = "SELECT * FROM (
        SELECT suite_id, case_id, run_id, device, app_version,
            row_number() OVER (PARTITION BY suite_id, case_id ORDER BY started_at DESC) AS age
        FROM runs WHERE status = 'passed' AND reviewed_status IS NULL AND format = '2' AND suite_id IS NOT NULL
            AND (origin = 'test' OR (healed IS NOT NULL AND run_id IN (SELECT run_id FROM feedback WHERE verdict = 'passed')))
    ) AS passes WHERE age <= 16 ORDER BY age";

#[derive(Deserialize)]
struct Candidate {
    suite_id: String,
    case_id: String,
    run_id: String,
    device: Option<String>,
    app_version: Option<String>,
}

/// By the positions of the suite and the case: the newest, then those of other phones on that version of the app.
#[derive(Default)]
pub(super) struct Originals(HashMap<(usize, usize), Vec<Original>>);

impl Originals {
    pub async fn find(test: &Test<'_>, orders: &[Order]) -> Outcome<Self> {
        let (config, mut found) = (&test.loaded.config, Self::default());
        if !test.arguments.replay {
            return Ok(found);
        }
        let mut by_case = HashMap::<_, Vec<Candidate>>::new();
        let location = Location::of(&config.logging.trajectory_path).ok();
        if let Some(location) = location.clone() {
            let store = Arc::new(Store::of_target(location, indexing_progress()));
            let rows = store
                .with_snapshot(|snapshot| async move { snapshot.rows::<Candidate>(CANDIDATES, &[]).await })
                .await;
            for row in rows.map_err(Failure::error)? {
                by_case.entry((row.suite_id.clone(), row.case_id.clone())).or_default().push(row);
            }
        }
        let mut unrecorded = Vec::new();
        for (batch, order) in orders.iter().enumerate() {
            for (position, case) in
                order.cases.iter().map(|position| (*position, &order.read.suite.cases[*position]))
            {
                let mut kept: Vec<Original> = Vec::new();
                for candidate in
                    by_case.get(&(order.read.suite.id.clone(), case.plan.id.clone())).into_iter().flatten()
                {
                    let adds_nothing = |kept: &Original| {
                        kept.started.device == candidate.device
                            || kept.started.app_version != candidate.app_version
                    };
                    let Some(location) = location.as_ref().filter(|_| !kept.iter().any(adds_nothing)) else {
                        continue;
                    };
                    let opened = Original::open(
                        &location.root.join(&candidate.run_id),
                        Some(candidate.run_id.clone()),
                        config,
                        test.arguments.heal,
                    );
                    let opened = opened
                        .inspect_err(|why| tracing::debug!("{} is passed over: {why}", candidate.run_id));
                    kept.extend(opened.ok().filter(|original| is_of(original, &order.read.suite, case)));
                }
                if kept.is_empty() {
                    unrecorded.push(case.plan.id.as_str());
                } else {
                    found.0.insert((batch, position), kept);
                }
            }
        }
        if !unrecorded.is_empty() {
            let some = unrecorded[..unrecorded.len().min(10)].join(", ");
            tracing::info!(
                "{} left to the model, unless skipped, for want of a pass with today's text: {some}",
                counted(unrecorded.len(), "case")
            );
        }
        Ok(found)
    }

    pub fn has(&self, batch: usize, position: usize) -> bool {
        self.0.contains_key(&(batch, position))
    }

    /// A phone's own recording is preferred, since looks can be confirmed only at the same size.
    pub fn of(&self, batch: usize, position: usize, serial: &str) -> Option<&Original> {
        let all = self.0.get(&(batch, position))?;
        all.iter().find(|original| original.started.device.as_deref() == Some(serial)).or(all.first())
    }
}

/// A changed text voids a recording. Its title and level say nothing of what is done.
fn is_of(original: &Original, suite: &Suite, case: &SuiteCase) -> bool {
    let what_is_done = |case: &Case| Case { level: None, ..case.clone().unplaced() };
    let has_cleared = original.replay.script.setup.iter().any(|made| matches!(made, Move::ClearAppData(_)));
    original.started.case.as_ref().map(what_is_done) == Some(what_is_done(&case.record))
        && original.started.app.as_ref() == Some(&suite.app)
        && !case.plan.names_outputs()
        && has_cleared == case.plan.clears_data
}
