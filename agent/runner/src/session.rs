//! Running the suites of one command: choosing cases and phones, opening the logs, and starting the pool.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use config::{Config, LoadedConfig, hdc, suite_overrides};
use events::{Mask, PlannedCase, SuiteRun, SuiteStarted};
use farm::FarmPool;
use runs::folder_name;
use runtime::{SuitePasswords, folder_stamp};
use tokio_util::sync::CancellationToken;

use crate::device_provider::{DeviceProvider, FarmProvider};
use crate::error::{Result, RunnerError};
use crate::executor::AgentExecutor;
use crate::previous_run::PreviousSuiteRun;
use crate::recordings::Recordings;
use crate::{
    CaseExecutor, CaseHistory, Limits, Pool, Spread, SuiteFile, SuiteObserver, SuiteOptions, SuiteRunWriter,
    device_choice, selection,
};

/// The whole plan is one line of the suite run's log, and all results are held in memory.
const MOST_RESULTS: usize = 10_000;

/// One use of the command, with its config loaded.
pub struct SuiteSession<'a> {
    pub options: &'a SuiteOptions,
    pub loaded: &'a LoadedConfig,
    pub began: tokio::time::Instant,
    /// The farms to take phones from. Without them, the phones are this computer's.
    pub farms: Option<&'a FarmPool>,
    pub history: &'a dyn CaseHistory,
    pub observer: &'a Arc<dyn SuiteObserver>,
}

/// A suite, and what is wanted of it.
pub(crate) struct SuiteRequest {
    pub read: SuiteFile,
    /// The positions of the cases.
    pub cases: Vec<usize>,
    pub earlier: Option<PreviousSuiteRun>,
}

impl SuiteSession<'_> {
    /// Returns each suite run's folder and fold. Whatever can be found wrong is found before a phone is touched.
    pub async fn run(
        &self,
        suites: Vec<SuiteFile>,
        suite_runs: Vec<PathBuf>,
        interrupt: &CancellationToken,
    ) -> Result<Vec<(PathBuf, SuiteRun)>> {
        let (options, root) = (self.options, &self.loaded.config.logging.trajectory_path);
        let mut orders = Vec::new();
        let ids: Vec<_> = suites.iter().map(|read| read.suite.id.clone()).collect();
        for (cases, read) in selection::choose(&suites, options)?
            .into_iter()
            .zip(suites)
            .filter(|(cases, _)| !cases.is_empty())
        {
            let mut order = SuiteRequest { read, cases, earlier: None };
            let has_namesake = ids.iter().filter(|id| **id == order.read.suite.id).count() > 1;
            order.look_back(options, &suite_runs, root, has_namesake)?;
            orders.extend(Some(order).filter(|order| !order.cases.is_empty()));
        }
        if orders.is_empty() {
            self.observer.prepare()?;
            return Ok(Vec::new());
        }
        let follows_suites = options.device.is_empty() && !options.each_device;
        let test = SuiteSession { options: &options.carried_on_from(&orders), ..*self };
        let Some(farms) = self.farms else {
            if let Some(package) = test.options.install.iter().find(|package| !package.exists()) {
                return Err(RunnerError::invalid(format!(
                    "{} is to be installed, but does not exist",
                    package.display()
                )));
            }
            return test
                .fulfil(orders, Box::new(hdc(&self.loaded.variables)?), follows_suites, interrupt)
                .await;
        };
        test.fulfil(orders, Box::new(FarmProvider::from(farms).await?), follows_suites, interrupt).await
    }

    /// With `follows_suites`, a suite that names a phone keeps to it.
    async fn fulfil(
        &self,
        orders: Vec<SuiteRequest>,
        source: Box<dyn DeviceProvider>,
        follows_suites: bool,
        interrupt: &CancellationToken,
    ) -> Result<Vec<(PathBuf, SuiteRun)>> {
        let options = self.options;
        let suites = || orders.iter().map(|order| &*order.read.suite);
        let texts = suites().flat_map(|suite| &suite.cases).flat_map(|case| case.texts());
        let passwords = SuitePasswords::stated_in(texts.chain(suites().map(|suite| suite.name.as_str())));
        orders.iter().flat_map(SuiteRequest::passwords_typed_earlier).for_each(|value| passwords.add(&value));
        let originals = self.in_time(Recordings::find(self, &orders, &passwords), interrupt).await??;
        let mut rig = AgentExecutor::new(self, &orders, originals, passwords, source, interrupt.clone())?;
        let choosing = device_choice::choose(rig.source.as_ref(), options, self.loaded, &orders);
        let serials = self.in_time(choosing, interrupt).await??;
        rig.check_secrets(&serials)?;

        let spread =
            Spread { repeats: options.repeat, each_of: if options.each_device { &serials } else { &[] } };
        let wanted = orders.iter().map(|order| order.cases.len()).sum::<usize>()
            * spread.repeats as usize
            * spread.each_of.len().max(1);
        if wanted > MOST_RESULTS {
            return Err(RunnerError::invalid(format!(
                "that is {wanted} results, and one command gives at most {MOST_RESULTS}"
            ))
            .help("run it in parts"));
        }
        rig.source.take_at_most(wanted.min(options.max_phones.map_or(usize::MAX, usize::from)));
        let durations = if serials.len() > 1 {
            self.in_time(self.history.durations(), interrupt).await?
        } else {
            HashMap::new()
        };
        self.observer.prepare()?;
        let mut batches: Vec<_> = orders
            .into_iter()
            .map(|order| self.open(order, spread, &serials, rig.mask()))
            .collect::<Result<_>>()?;
        for batch in batches.iter_mut().filter(|_| follows_suites) {
            let named = suite_overrides::applied(&Config::default(), [&batch.suite.overrides]).device.serial;
            batch.own_phone = named.filter(|serial| serials.contains(serial));
        }
        rig.begin(&batches, &serials);

        let limits = Limits {
            retries: options.retries,
            deadline: self.deadline(),
            most_tokens: options.max_tokens,
            most_cost_usd: options.max_cost,
        };
        let mut pool = Pool::new(Arc::new(rig), batches, serials, limits, &durations);
        pool.run(interrupt).await.map_err(RunnerError::unavailable)?;
        Ok(pool.batches.iter().map(|batch| (batch.dir.clone(), batch.fold())).collect())
    }

    fn deadline(&self) -> Option<tokio::time::Instant> {
        self.options.deadline.map(|within| self.began + within)
    }

    /// Waits for a part of the preparation, unless a signal or the deadline comes first.
    async fn in_time<T>(&self, work: impl Future<Output = T>, interrupt: &CancellationToken) -> Result<T> {
        tokio::select! {
            biased;
            () = interrupt.cancelled() => Err(RunnerError::interrupted("stopped before any case began")),
            () = crate::reached(self.deadline()) => Err(RunnerError::unavailable("the deadline was reached before any case began")),
            done = work => Ok(done),
        }
    }

    fn open(
        &self,
        order: SuiteRequest,
        spread: Spread,
        serials: &[String],
        mask: Mask,
    ) -> Result<SuiteRunWriter> {
        let (suite, mut config) = (order.read.suite.clone(), self.loaded.config.clone());
        self.options.recording.apply(&mut config);
        let mut started = SuiteStarted {
            suite_id: suite.id.clone(),
            name: Some(suite.name.clone()),
            app: Some(suite.app.clone()),
            file: selection::whole_path(&order.read.path),
            packages: self
                .options
                .install
                .iter()
                .filter_map(|package| match self.farms.is_some() {
                    true => package.to_str().map(str::to_owned),
                    false => selection::whole_path(package),
                })
                .collect(),
            retries: Some(self.options.retries),
            heals_replays: self.options.replay.then_some(self.options.heal),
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
        if let Some(earlier) = order.earlier.as_ref().filter(|_| self.options.rerun_failed) {
            started.cases = earlier.on_the_same_phones(started.cases);
        }
        if let Some(earlier) = order.earlier.filter(|_| self.options.resume) {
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
        let mut batch = SuiteRunWriter::open(suite, &dir, mask).map_err(RunnerError::unavailable)?;
        batch.start(started, found).map_err(RunnerError::unavailable)?;
        Ok(batch)
    }
}
