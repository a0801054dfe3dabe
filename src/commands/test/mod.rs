//! `harmonyrun test`.

mod arguments;
mod earlier;
mod originals;
mod overrides;
mod phones;
mod reports;
mod rig;
mod source;
mod suites;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use arguments::Arguments;
use earlier::Earlier;
use events::{Mask, PlannedCase, Status, SuiteRun, SuiteStarted};
use originals::Originals;
use rig::TestRig;
use runner::{Batch, Limits, Pool, Rig, Spread};
use runs::folder_name;
use runtime::{SuitePasswords, folder_stamp};
use source::{Leased, Source};
pub use suites::ReadSuite;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, Loaded, Occasion, hdc};
use crate::failure::{Exit, Failure, Outcome};
use crate::sinks::{Telemetry, post_summary};
use crate::terminal::{counted, say};

/// The whole plan is one line of the suite run's log, and all results are held in memory.
const MOST_RESULTS: usize = 10_000;

pub async fn run(arguments: Arguments) -> Outcome {
    let began = tokio::time::Instant::now();
    let (suites, suite_runs) = suites::read_all(&arguments)?;
    let chosen = suites::choose(&suites, &arguments)?;
    if arguments.check {
        for (read, cases) in suites.iter().zip(chosen) {
            say(format_args!(
                "{}: {} of {} can be run",
                read.path.display(),
                counted(cases.len(), "case"),
                read.suite.id
            ));
        }
        return Ok(Exit::Passed);
    }
    let mut loaded = Loaded::load(arguments.recording.config.as_deref())?;
    // That is one of this computer's phones.
    loaded.config.device.serial.take_if(|_| arguments.farms.are_given());
    let (webhook, interrupt) = (loaded.webhook()?, crate::interrupt::listen());
    let test = Test { arguments: &arguments, loaded: &loaded, began, is_quiet: false };
    let finished = test.run(suites, suite_runs, &interrupt).await?;

    reports::close(&finished, &arguments);
    for (dir, suite) in &finished {
        super::push::push_suite_run(dir, &loaded).await;
        let is_uneventful = suite.verdict() == Status::Passed
            && suite.results_to_look_at().is_empty()
            && suite.retired.is_empty();
        if let Some(webhook) =
            webhook.as_ref().filter(|_| !is_uneventful || loaded.config.webhook.when == Occasion::Always)
        {
            post_summary(webhook, &loaded, dir).await.unwrap_or_else(|why| tracing::warn!("{why}"));
        }
    }
    let verdicts = finished.iter().map(|(_, suite)| suite.verdict());
    // A deadline or a budget leaves cases undone, which CI must not take for a pass or for its own cancelling.
    let as_seen_by_ci = |verdict| if verdict == Status::Interrupted { Status::Error } else { verdict };
    Ok(if interrupt.is_cancelled() { Exit::Interrupted } else { Exit::of(verdicts.map(as_seen_by_ci)) })
}

/// One use of the command, with its config loaded.
pub struct Test<'a> {
    pub arguments: &'a Arguments,
    pub loaded: &'a Loaded,
    pub began: tokio::time::Instant,
    /// Only the files are written.
    pub is_quiet: bool,
}

/// A suite, and what is wanted of it.
struct Order {
    read: ReadSuite,
    /// The positions of the cases.
    cases: Vec<usize>,
    earlier: Option<Earlier>,
}

impl Test<'_> {
    /// Returns each suite run's folder and fold. Whatever can be found wrong is found before a phone is touched.
    pub async fn run(
        &self,
        suites: Vec<ReadSuite>,
        suite_runs: Vec<PathBuf>,
        interrupt: &CancellationToken,
    ) -> Outcome<Vec<(PathBuf, SuiteRun)>> {
        let (arguments, root) = (self.arguments, &self.loaded.config.logging.trajectory_path);
        let mut orders = Vec::new();
        let ids: Vec<_> = suites.iter().map(|read| read.suite.id.clone()).collect();
        for (cases, read) in
            suites::choose(&suites, arguments)?.into_iter().zip(suites).filter(|(cases, _)| !cases.is_empty())
        {
            let mut order = Order { read, cases, earlier: None };
            let has_namesake = ids.iter().filter(|id| **id == order.read.suite.id).count() > 1;
            order.look_back(arguments, &suite_runs, root, has_namesake)?;
            orders.extend(Some(order).filter(|order| !order.cases.is_empty()));
        }
        if orders.is_empty() {
            reports::prepare_files(arguments)?;
            say("No case failed or was left unfinished last time, so there is nothing to run again.");
            return Ok(Vec::new());
        }
        let follows_suites = arguments.device.is_empty() && !arguments.each_device;
        let test = Test { arguments: &arguments.carried_on_from(&orders), ..*self };
        if !arguments.farms.are_given() {
            if let Some(package) = test.arguments.install.iter().find(|package| !package.exists()) {
                return Err(Failure::usage(format!(
                    "{} is to be installed, but does not exist",
                    package.display()
                )));
            }
            return test
                .fulfil(orders, Box::new(hdc(&self.loaded.variables)?), follows_suites, interrupt)
                .await;
        }
        let farms = arguments.farms.open(self.loaded)?;
        let outcome =
            test.fulfil(orders, Box::new(Leased::from(&farms).await?), follows_suites, interrupt).await;
        farms.close().await;
        outcome
    }

    /// With `follows_suites`, a suite that names a phone keeps to it.
    async fn fulfil(
        &self,
        orders: Vec<Order>,
        source: Box<dyn Source>,
        follows_suites: bool,
        interrupt: &CancellationToken,
    ) -> Outcome<Vec<(PathBuf, SuiteRun)>> {
        let (arguments, root) = (self.arguments, &self.loaded.config.logging.trajectory_path);
        let suites = || orders.iter().map(|order| &*order.read.suite);
        let texts = suites().flat_map(|suite| &suite.cases).flat_map(|case| case.texts());
        let passwords = SuitePasswords::stated_in(texts.chain(suites().map(|suite| suite.name.as_str())));
        orders.iter().flat_map(Order::passwords_typed_earlier).for_each(|value| passwords.add(&value));
        let originals = self.in_time(Originals::find(self, &orders, &passwords), interrupt).await??;
        let mut rig = TestRig::new(self, &orders, originals, passwords, source, interrupt.clone())?;
        let choosing = phones::choose(rig.source.as_ref(), arguments, self.loaded, &orders);
        let serials = self.in_time(choosing, interrupt).await??;
        rig.check_secrets(&serials)?;

        let spread =
            Spread { repeats: arguments.repeat, each_of: if arguments.each_device { &serials } else { &[] } };
        let wanted = orders.iter().map(|order| order.cases.len()).sum::<usize>()
            * spread.repeats as usize
            * spread.each_of.len().max(1);
        if wanted > MOST_RESULTS {
            return Err(Failure::usage(format!(
                "that is {wanted} results, and one command gives at most {MOST_RESULTS}"
            ))
            .help("run it in parts"));
        }
        rig.source.take_at_most(wanted.min(arguments.max_phones.map_or(usize::MAX, usize::from)));
        let durations = if serials.len() > 1 {
            self.in_time(earlier::durations(root, &self.loaded.known_secrets()), interrupt).await?
        } else {
            HashMap::new()
        };
        reports::prepare_files(arguments)?;
        let mut batches: Vec<_> = orders
            .into_iter()
            .map(|order| self.open(order, spread, &serials, rig.mask()))
            .collect::<Outcome<_>>()?;
        for batch in batches.iter_mut().filter(|_| follows_suites) {
            let named = overrides::applied(&Config::default(), [&batch.suite.overrides]).device.serial;
            batch.own_phone = named.filter(|serial| serials.contains(serial));
        }
        let telemetry = Telemetry::start(self.loaded, Some(root));
        rig.begin(self, &batches, &serials, telemetry.clone());

        let limits = Limits {
            retries: arguments.retries,
            deadline: self.deadline(),
            most_tokens: arguments.max_tokens,
            most_cost_usd: arguments.max_cost,
        };
        let mut pool = Pool::new(Arc::new(rig), batches, serials, limits, &durations);
        let outcome = pool.run(interrupt).await;
        telemetry.finish().await;
        outcome.map_err(Failure::error)?;
        Ok(pool.batches.iter().map(|batch| (batch.dir.clone(), batch.fold())).collect())
    }

    fn deadline(&self) -> Option<tokio::time::Instant> {
        self.arguments.deadline.map(|within| self.began + within)
    }

    /// Waits for a part of the preparation, unless a signal or the deadline comes first.
    async fn in_time<T>(&self, work: impl Future<Output = T>, interrupt: &CancellationToken) -> Outcome<T> {
        tokio::select! {
            biased;
            () = interrupt.cancelled() => Err(Failure::interrupted("stopped before any case began")),
            () = runner::reached(self.deadline()) => Err(Failure::error("the deadline was reached before any case began")),
            done = work => Ok(done),
        }
    }

    fn open(&self, order: Order, spread: Spread, serials: &[String], mask: Mask) -> Outcome<Batch> {
        let (suite, mut config) = (order.read.suite.clone(), self.loaded.config.clone());
        self.arguments.recording.apply(&mut config);
        let mut started = SuiteStarted {
            suite_id: suite.id.clone(),
            name: Some(suite.name.clone()),
            app: Some(suite.app.clone()),
            file: suites::whole_path(&order.read.path),
            packages: self
                .arguments
                .install
                .iter()
                .filter_map(|package| match self.arguments.farms.are_given() {
                    true => package.to_str().map(str::to_owned),
                    false => suites::whole_path(package),
                })
                .collect(),
            retries: Some(self.arguments.retries),
            heals_replays: self.arguments.replay.then_some(self.arguments.heal),
            devices: serials.to_vec(),
            cases: spread.plan(order.cases.iter().map(|position| &suite.cases[*position])),
            all_case_ids: Some(suite.cases.iter().map(|case| case.plan.id.clone()).collect()),
            labels: config.logging.labels,
        };
        let mut dir = config
            .logging
            .trajectory_path
            .join(folder_name(&suite.id))
            .join(format!("test_{}", folder_stamp()));
        let mut found = Vec::new();
        if let Some(earlier) = order.earlier.as_ref().filter(|_| self.arguments.rerun_failed) {
            started.cases = earlier.on_the_same_phones(started.cases);
        }
        if let Some(earlier) = order.earlier.filter(|_| self.arguments.resume) {
            // What is still to run is the file's text as it is now.
            let records: HashMap<_, _> =
                suite.cases.iter().map(|case| (&case.plan.id, &case.record)).collect();
            let as_now = |planned: &PlannedCase| records.get(&planned.case.case_id).copied().cloned();
            let replanned =
                earlier.suite_run.results.iter().map(|result| &result.planned).filter_map(|planned| {
                    let case = events::Case {
                        repeat: planned.case.repeat,
                        for_device: planned.case.for_device.clone(),
                        ..as_now(planned)?
                    };
                    Some(PlannedCase { title: planned.title.clone(), case })
                });
            started.cases = replanned.collect();
            let before = earlier.suite_run.started;
            started.labels = before.labels.into_iter().chain(started.labels).collect();
            started.devices.extend(before.devices.into_iter().filter(|serial| !serials.contains(serial)));
            (dir, found) = (
                earlier.dir,
                earlier.suite_run.results.into_iter().flat_map(|result| result.attempts).collect(),
            );
        }
        let mut batch = Batch::open(suite, &dir, mask).map_err(Failure::error)?;
        batch.start(started, found).map_err(Failure::error)?;
        Ok(batch)
    }
}
