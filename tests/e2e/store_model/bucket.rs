//! Tests that a team store holds what two labs have pushed, although requests fail and table files are lost.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use events::{Redactor, Status, Timestamp};
use fastrand::Rng;
use index::{
    CompactionSettings, DetailLevel, PrunePlan, PushSettings, StoreClient, StoreError, StoreLocation,
    TeamReader,
};
use query::Store;
use runs::retention::RetentionPolicy;
use runs::{Entry, EntryKind, Location, MediaChoice, RunId, RunStore};

use super::bucket_model::BucketModel;
use super::faulty_store::{FaultyStore, InjectedFault};
use super::{
    Answers, block_on, damage, entries_in, for_each_seed, no_progress, pick, random_note, rows, run_ids,
    shuffled,
};
use crate::support::dated::{self, Dated};
use crate::support::{Sandbox, copy_tree, files_under, read, write};

/// A command is interrupted at most this many times before it is left to finish.
const MAX_INTERRUPTIONS: usize = 2;

#[derive(Clone, Copy, Debug)]
enum Operation {
    RecordRun,
    RecordSuiteRun,
    /// Each lab copies the entries that only the other one has.
    Share,
    Resume,
    ResumeInBothLabs,
    Correct,
    Review,
    Push,
    Prune,
    Compact,
    DamageTableFile,
    Compare,
}

const OPERATIONS: [(usize, Operation); 12] = [
    (3, Operation::RecordRun),
    (2, Operation::RecordSuiteRun),
    (2, Operation::Share),
    (2, Operation::Resume),
    (2, Operation::ResumeInBothLabs),
    (3, Operation::Correct),
    (4, Operation::Review),
    (7, Operation::Push),
    (1, Operation::Prune),
    (2, Operation::Compact),
    (2, Operation::DamageTableFile),
    (2, Operation::Compare),
];

/// A command that writes to the store.
#[derive(Clone, Debug)]
enum StoreCommand {
    Push { lab: PathBuf },
    Prune { cutoff: Timestamp },
    Compact { grace: Duration, verifies_files: bool },
}

impl StoreCommand {
    async fn run(&self, client: &StoreClient) -> Result<(), StoreError> {
        let settings = match self {
            Self::Push { lab } => {
                let secrets = Redactor::default();
                let settings = PushSettings { detail: DetailLevel::Media, secrets, replaces_all: false };
                let report =
                    index::push(&Location::of(lab).unwrap(), client, settings, no_progress()).await?;
                assert!(report.rejected.is_empty(), "{:?}", report.rejected);
                return Ok(());
            }
            Self::Prune { cutoff } => {
                let older_than = Some((Utc::now() - *cutoff).to_std().unwrap());
                let policy = RetentionPolicy { older_than, ..RetentionPolicy::default() };
                let deletions = index::plan_retention(client, &policy).await?.deletions;
                let entries = deletions.into_iter().map(|deletion| deletion.entry).collect();
                let prune = PrunePlan { entries, ..PrunePlan::default() };
                CompactionSettings { prune, ..CompactionSettings::default() }
            }
            &Self::Compact { grace, verifies_files } => {
                CompactionSettings { grace, verifies_files, ..CompactionSettings::default() }
            }
        };
        let lost_entries = index::compact(client, settings).await?.lost_entries;
        assert!(lost_entries.is_empty(), "the store has lost {lost_entries:?}");
        Ok(())
    }
}

#[test]
fn a_team_store_has_what_was_pushed_and_not_pruned_after_any_operations_and_faults() {
    for_each_seed(|mut rng| {
        let sandbox = Sandbox::new();
        let mut operations =
            vec![Operation::RecordRun, Operation::RecordSuiteRun, Operation::Share, Operation::Push];
        operations.extend(shuffled(&OPERATIONS, &mut rng));
        let mut team = Team::new(&sandbox, rng);
        for operation in operations {
            println!("  {operation:?}");
            team.apply(operation);
        }
        for lab in team.labs.clone() {
            team.run_with_faults(StoreCommand::Push { lab });
        }
        team.model.assert_matches(Answers::of(&team.reader));

        team.run_with_faults(StoreCommand::Compact { grace: Duration::ZERO, verifies_files: true });
        let repaired = Answers::of(&open_reader(&team.client));
        assert!(repaired.problems.is_empty(), "{:?}", repaired.problems);
        team.model.assert_matches(repaired);
        team.assert_logs_open();
    });
}

fn open_reader(client: &StoreClient) -> Arc<Store> {
    Arc::new(Store::of_root(StoreLocation::in_team_store(client.clone(), "").unwrap(), no_progress()))
}

struct Team {
    rng: Rng,
    labs: [PathBuf; 2],
    store_folder: PathBuf,
    /// This client's requests never fail.
    client: StoreClient,
    /// This reader stays open, as a viewer does.
    reader: Arc<Store>,
    model: BucketModel,
    number: u32,
}

impl Team {
    fn new(sandbox: &Sandbox, rng: Rng) -> Self {
        let labs = ["one", "two"].map(|name| sandbox.path(name));
        labs.iter().for_each(|lab| fs::create_dir(lab).unwrap());
        let store_folder = sandbox.path("store");
        let client = block_on(StoreClient::open(store_folder.to_str().unwrap(), &|_| None, true)).unwrap();
        let (reader, model) = (open_reader(&client), BucketModel::new(sandbox.path("model")));
        Self { rng, labs, store_folder, client, reader, model, number: 0 }
    }

    /// Returns `None` if there is nothing that the operation could act on.
    fn apply(&mut self, operation: Operation) -> Option<()> {
        let lab = pick(&mut self.rng, self.labs.clone()).unwrap();
        let number = self.next_number();
        let run = Dated { number, day: self.rng.u32(..7) * 20 };
        let (single_runs, suite_runs): (Vec<Entry>, Vec<Entry>) =
            entries_in(&lab).into_iter().partition(|entry| entry.kind == EntryKind::Run);
        let paths = |entries: Vec<Entry>| entries.into_iter().map(|entry| entry.path);
        match operation {
            Operation::RecordRun => _ = run.run(&lab),
            Operation::RecordSuiteRun => _ = run.suite_run(&lab),
            Operation::Share => self.share(),
            Operation::Resume => {
                let path = pick(&mut self.rng, paths(suite_runs))?;
                dated::resume(&lab.join(path), number, Status::Error);
            }
            Operation::ResumeInBothLabs => {
                let path = pick(&mut self.rng, paths(suite_runs))?;
                self.share();
                for (lab, status) in self.labs.clone().into_iter().zip([Status::Failed, Status::Passed]) {
                    dated::resume(&lab.join(&path), self.next_number(), status);
                }
            }
            Operation::Correct => {
                let log = lab.join(pick(&mut self.rng, paths(single_runs))?).join("trace.jsonl");
                write(&log, read(&log).replace("Goal", &format!("Goal {}", "!".repeat(number as usize))));
            }
            Operation::Review => {
                let ids: Vec<RunId> = single_runs.iter().chain(&suite_runs).flat_map(run_ids).collect();
                // Only a few runs are reviewed, so that both labs review the same one.
                let id = pick(&mut self.rng, ids.into_iter().rev().take(3))?;
                dated::review(&lab.join(id), random_note(&mut self.rng, number));
            }
            Operation::Push => self.run_with_faults(StoreCommand::Push { lab }),
            Operation::Prune => {
                let cutoff = dated::start_of_day(self.rng.u32(1..5) * 20 + 10);
                self.run_with_faults(StoreCommand::Prune { cutoff });
            }
            Operation::Compact => {
                let grace = Duration::from_secs(if self.rng.bool() { 0 } else { 3600 });
                let verifies_files = self.rng.bool();
                self.run_with_faults(StoreCommand::Compact { grace, verifies_files });
            }
            Operation::DamageTableFile => {
                let files = files_under(&self.store_folder).into_iter();
                let files = files.filter(|file| file.extension().is_some_and(|ending| ending == "parquet"));
                let file = pick(&mut self.rng, files)?;
                damage(&file, &mut self.rng);
                self.model.assert_matches(Answers::of(&open_reader(&self.client)));
            }
            Operation::Compare => self.model.assert_matches(Answers::of(&self.reader)),
        }
        Some(())
    }

    fn next_number(&mut self) -> u32 {
        self.number += 1;
        self.number
    }

    fn share(&self) {
        let [one, two] = &self.labs;
        for (from, to) in [(one, two), (two, one)] {
            for entry in entries_in(from).iter().filter(|entry| !to.join(&entry.path).exists()) {
                copy_tree(&from.join(&entry.path), &to.join(&entry.path));
            }
        }
    }

    fn random_fault(&mut self) -> InjectedFault {
        let limit = 4usize << self.rng.u32(..4);
        InjectedFault {
            after_requests: self.rng.usize(..limit),
            counts_only_writes: self.rng.u8(..4) > 0,
            is_applied: self.rng.bool(),
            is_permanent: self.rng.bool(),
        }
    }

    /// Repeats `command` until it succeeds, and checks what a reader sees after each interruption.
    fn run_with_faults(&mut self, command: StoreCommand) {
        let before = self.model.run_ids();
        match &command {
            StoreCommand::Push { lab } => self.model.push(lab),
            StoreCommand::Prune { cutoff } => self.model.prune(*cutoff),
            StoreCommand::Compact { .. } => {}
        }
        let after = self.model.run_ids();
        // The number of requests varies, so what follows a fault must not change the rest of the sequence.
        let faults = [(); MAX_INTERRUPTIONS].map(|()| (self.random_fault(), self.rng.u8(..3) == 0));
        let mut has_succeeded = false;
        for (fault, is_compacted_next) in faults {
            println!("    {command:?} with {fault:?}");
            let faulty = FaultyStore::new(self.client.store.clone(), fault);
            let mut client = self.client.clone();
            client.store = Arc::new(faulty.clone());
            let Err(error) = block_on(command.run(&client)) else {
                has_succeeded = true;
                break;
            };
            assert!(faulty.has_failed(), "the command failed without a fault: {error}");
            let listed = self.listed_runs();
            assert!(listed.is_superset(&(&before & &after)), "{listed:#?} lacks a run of {before:#?}");
            assert!(listed.is_subset(&(&before | &after)), "{listed:#?} has a run that {after:#?} lacks");
            if is_compacted_next {
                println!("    A compaction without grace follows.");
                let compaction = StoreCommand::Compact { grace: Duration::ZERO, verifies_files: false };
                block_on(compaction.run(&self.client)).unwrap();
                assert_eq!(self.assert_logs_open(), listed);
            }
        }
        if !has_succeeded {
            block_on(command.run(&self.client)).unwrap();
        }
        assert_eq!(self.assert_logs_open(), after);
    }

    /// Returns the runs that a new reader sees, and checks that it sees each once.
    fn listed_runs(&self) -> BTreeSet<String> {
        let listed = rows(&open_reader(&self.client), "SELECT run_id FROM runs");
        let ids: BTreeSet<_> = listed.iter().map(|row| row["run_id"].as_str().unwrap().to_owned()).collect();
        assert_eq!(ids.len(), listed.len(), "a run is listed twice in {listed:#?}");
        ids
    }

    /// Opens the log of each listed run, and returns those runs.
    fn assert_logs_open(&self) -> BTreeSet<String> {
        let (ids, reader) = (self.listed_runs(), TeamReader::new(self.client.clone()).unwrap());
        for id in &ids {
            let dir = reader.fetch(id, MediaChoice::None).unwrap_or_else(|error| panic!("{id}: {error}"));
            assert_eq!(runs::open_redacted_run(&dir, &Redactor::default()).run.steps.len(), 1, "{id}");
        }
        ids
    }
}
