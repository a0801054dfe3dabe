use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use events::{Body, LogWriter, NoteAdded, Redactor, RunFinished, RunStarted, Status};
use object_store::throttle::{ThrottleConfig, ThrottledStore};
use runs::{Location, LocationKind, MediaChoice, OpenError, RunStore};

use tempfile::TempDir;

use super::bucket::Bucket;
use super::*;
use crate::{CatalogueEntry, DetailLevel, Freshness};

fn write_run(dir: &Path, uid: &str) {
    let mut log = LogWriter::open(&dir.join("trace.jsonl"), Redactor::default()).unwrap();
    log.append(None, Body::RunStarted(Box::new(RunStarted { run_uid: uid.into(), ..Default::default() })))
        .unwrap();
    log.append(None, Body::RunFinished(RunFinished::new(Status::Passed, None))).unwrap();
}

/// A folder of runs and a team store, side by side.
struct Team {
    folder: TempDir,
    client: StoreClient,
}

impl Team {
    async fn with_runs(count: usize) -> Self {
        let folder = TempDir::new().unwrap();
        for number in 0..count {
            write_run(&folder.path().join(format!("runs/run{number:02}")), &number.to_string());
        }
        let address = folder.path().join("store");
        let client = StoreClient::open(address.to_str().unwrap(), &|_| None, true).await.unwrap();
        Self { folder, client }
    }

    async fn push(&self, detail: DetailLevel) -> PushReport {
        let location = Location::of(&self.folder.path().join("runs")).unwrap();
        let settings = PushSettings { detail, secrets: Redactor::default(), replaces_all: false };
        push(&location, &self.client, settings, Arc::new(|_, _| {})).await.unwrap()
    }

    async fn entries(&self) -> Vec<CatalogueEntry> {
        let bucket = Bucket::new(self.client.clone());
        spawn_blocking(move || bucket.read_catalogue()?.entries()).await.unwrap()
    }
}

#[tokio::test]
async fn a_push_stores_each_run_once_and_does_not_restore_a_pruned_one() {
    let team = Team::with_runs(20).await;
    let runs = team.folder.path().join("runs");
    std::fs::create_dir(runs.join("run00-copy")).unwrap();
    std::fs::copy(runs.join("run00/trace.jsonl"), runs.join("run00-copy/trace.jsonl")).unwrap();
    let counts = |report: PushReport| (report.runs, report.already_stored);
    assert_eq!(counts(team.push(DetailLevel::Logs).await), (20, 1));
    assert_eq!(counts(team.push(DetailLevel::Logs).await), (0, 21));

    let first = team.entries().await.remove(0);
    let logs = first.logs_object();
    let prune = PrunePlan { entries: vec![first], ..PrunePlan::default() };
    let settings = CompactionSettings { prune, ..CompactionSettings::default() };
    assert_eq!(compact(&team.client, settings).await.unwrap().pruned_keys.len(), 1);
    assert!(matches!(team.client.get(&logs).await, Err(StoreError::Missing { .. })));
    assert_eq!(counts(team.push(DetailLevel::Media).await), (19, 2));
    assert_eq!(team.entries().await.len(), 19);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_without_logs_keeps_its_intact_tables_and_its_notes_until_it_is_pushed_again() {
    let team = Team::with_runs(1).await;
    let run = team.folder.path().join("runs/run00");
    let note = NoteAdded { text: "It uses swordfish".into(), author: None, blame: None, verdict: None };
    runs::open_redacted_run(&run, &Redactor::default()).add_note(&run, None, note).unwrap();
    team.push(DetailLevel::Rows).await;
    let compact_without = async |table: &str| {
        std::fs::remove_dir_all(team.folder.path().join("store/index").join(table)).unwrap();
        let secrets = Redactor::new([("swordfish".to_owned(), "${secret:FISH}".to_owned())]);
        let report =
            compact(&team.client, CompactionSettings { secrets, ..Default::default() }).await.unwrap();
        let reader = TeamReader::new(team.client.clone()).unwrap();
        let snapshot = reader.snapshot(&Default::default(), Freshness::Usual, &Redactor::default()).unwrap();
        let [note] = &snapshot.notes[..] else { panic!("{:?}", snapshot.notes) };
        assert!(format!("{note:?}").contains("It uses ${secret:FISH}"), "{note:?}");
        (report.lost_entries.len(), snapshot.run_count)
    };
    assert_eq!(compact_without("steps").await, (0, 1));
    assert_eq!(compact_without("runs").await, (1, 0));
    assert_eq!(team.push(DetailLevel::Rows).await.runs, 1);
    assert_eq!(compact_without("events").await, (0, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_says_why_it_cannot_fetch_a_run() {
    use OpenError::{NotFound, TeamStore};

    let team = Team::with_runs(1).await;
    team.push(DetailLevel::Rows).await;
    let path = team.entries().await.remove(0).path;
    let fetch =
        |path: &str| TeamReader::new(team.client.clone()).unwrap().fetch(path, MediaChoice::None).err();
    assert!(matches!(fetch(&path), Some(TeamStore(StoreError::RowsOnly(_)))));

    team.push(DetailLevel::Logs).await;
    assert!(fetch(&path).is_none());
    for absent in ["absent".to_owned(), format!("{path}/absent"), format!("{path}/..")] {
        assert!(matches!(fetch(&absent), Some(NotFound(_))), "{absent}");
    }
    team.client.put(&team.entries().await[0].logs_object(), "not a zip".into()).await.unwrap();
    assert!(matches!(fetch(&path), Some(TeamStore(StoreError::Damaged { .. }))));
    std::fs::remove_dir_all(team.folder.path().join("store/runs")).unwrap();
    assert!(matches!(fetch(&path), Some(TeamStore(StoreError::Missing { .. }))));
    std::fs::remove_dir_all(team.folder.path().join("store")).unwrap();
    assert!(matches!(fetch(&path), Some(TeamStore(StoreError::Unreachable { .. }))));
}

#[tokio::test(flavor = "multi_thread")]
async fn media_are_listed_with_the_logs_and_fetched_only_when_chosen() {
    let team = Team::with_runs(1).await;
    let names = ["screenshots/0.png", "screenshots/1.png", "screenshots/recording.mp4"];
    std::fs::create_dir(team.folder.path().join("runs/run00/screenshots")).unwrap();
    for name in names {
        std::fs::write(team.folder.path().join("runs/run00").join(name), name).unwrap();
    }
    team.push(DetailLevel::Media).await;
    let path = team.entries().await.remove(0).path;
    let reader = TeamReader::new(team.client.clone()).unwrap();
    assert_eq!(
        reader.locate(&format!("{path}/trace.jsonl")).unwrap(),
        (path.as_str().into(), LocationKind::Run)
    );
    let choices =
        [MediaChoice::None, MediaChoice::Named(names[0]), MediaChoice::Screenshots, MediaChoice::All];
    for (count, choice) in choices.into_iter().enumerate() {
        let dir = reader.fetch(&path, choice).unwrap();
        let on_disk: Vec<_> =
            names.iter().filter_map(|name| std::fs::read_to_string(dir.join(name)).ok()).collect();
        assert_eq!(on_disk, names[..count], "{choice:?}");
        let files = runs::files_of(&dir);
        assert!(names.iter().all(|name| files.has(name)) && !files.has("screenshots/2.png"));
    }

    let lost = team.entries().await[0].media_object(names[0]);
    team.client.delete(vec![team.client.path(&lost)]).await.unwrap();
    let dir = TeamReader::new(team.client.clone()).unwrap().fetch(&path, MediaChoice::All).unwrap();
    assert_eq!(names.map(|name| dir.join(name).exists()), [false, true, true]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_evicted_copy_is_deleted_once_nobody_holds_it() {
    let team = Team::with_runs(260).await;
    team.push(DetailLevel::Logs).await;
    let entries = team.entries().await;
    let reader = TeamReader::new(team.client.clone()).unwrap();
    let fetch = |entry: &CatalogueEntry| reader.fetch(&entry.path, MediaChoice::None).unwrap();
    let held = fetch(&entries[0]);
    let others: Vec<_> = entries[1..].iter().map(|entry| fetch(entry).to_path_buf()).collect();
    assert_eq!(others.iter().position(|dir| dir.exists()), Some(3));
    let log = held.join("trace.jsonl");
    assert!(log.exists());
    drop(held);
    assert!(!log.exists());
    assert!(fetch(&entries[0]).join("trace.jsonl").exists());
}

#[cfg(unix)]
#[tokio::test]
async fn new_folders_and_files_get_the_permissions_of_the_store() {
    use std::os::unix::fs::PermissionsExt;

    let team = Team::with_runs(0).await;
    let root = team.folder.path().join("store");
    std::fs::set_permissions(&root, PermissionsExt::from_mode(0o770)).unwrap();
    team.client.put("runs/key/logs.zip", "zip".into()).await.unwrap();
    let mode = |name: &str| root.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["runs", "runs/key", "runs/key/logs.zip"].map(mode), [0o770, 0o770, 0o640]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_download_does_not_delay_other_runs() {
    let team = Team::with_runs(2).await;
    team.push(DetailLevel::Logs).await;
    let entries = team.entries().await;
    // The throttled store cannot wrap files on disk, so the objects are copied into memory.
    let store =
        Arc::new(ThrottledStore::new(object_store::memory::InMemory::new(), ThrottleConfig::default()));
    let mut client = team.client.clone();
    client.store = store.clone();
    for folder in ["catalogue", "runs"] {
        for (name, _) in team.client.list(folder).await.unwrap() {
            client.put(&name, team.client.get(&name).await.unwrap()).await.unwrap();
        }
    }
    let reader = Arc::new(TeamReader::new(client).unwrap());
    reader.recent_stamp(&runs::RunId::default()).unwrap();

    store.config_mut(|config| config.wait_get_per_call = Duration::from_millis(1500));
    let slow = tokio::task::spawn_blocking({
        let reader = reader.clone();
        let path = entries[0].path.clone();
        move || reader.fetch(&path, MediaChoice::None).map(drop)
    });
    tokio::time::sleep(Duration::from_millis(200)).await;
    store.config_mut(|config| config.wait_get_per_call = Duration::ZERO);
    assert!(runs::is_run(&reader.fetch(&entries[1].path, MediaChoice::None).unwrap()));
    assert!(!slow.is_finished());
    slow.await.unwrap().unwrap();
}
