use std::collections::BTreeMap;

use bytes::Bytes;
use events::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::record::encode_json;
use super::*;
use crate::objects::ObjectInfo;

/// A store in memory that remembers which objects were read.
#[derive(Default)]
struct TestObjects {
    objects: Mutex<BTreeMap<String, Bytes>>,
    reads: Mutex<Vec<String>>,
}

impl ObjectStorage for TestObjects {
    fn address(&self) -> String {
        "test".into()
    }

    fn get(&self, name: &str) -> Result<Bytes, StoreError> {
        self.reads.lock().push(name.to_owned());
        let missing = || StoreError::Missing { store: self.address(), object: name.to_owned() };
        self.objects.lock().get(name).cloned().ok_or_else(missing)
    }

    fn put(&self, name: &str, contents: Bytes) -> Result<Option<Timestamp>, StoreError> {
        self.objects.lock().insert(name.to_owned(), contents);
        Ok(None)
    }

    fn list(&self, folder: &str) -> Result<Vec<ObjectInfo>, StoreError> {
        let describe =
            |name: &String| ObjectInfo { name: name.clone(), size: 0, modified: Timestamp::default() };
        Ok(self.objects.lock().keys().filter(|name| name.starts_with(folder)).map(describe).collect())
    }
}

/// Returns an entry in its stored form, with `changes` applied.
fn entry(key: &str, changes: Value) -> Value {
    let mut entry = json!({
        "key": key, "identity": key, "path": key, "is_renamed": false, "runs": 1, "started_at": null,
        "logs_bytes": 0, "media_bytes": 0, "pictures": 0, "source": "s", "progress": 1, "detail": "logs",
        "loss": "none", "suite": null,
    });
    entry.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    entry
}

/// Returns a record of format 1 with one segment.
fn record(id: &str, entries: &[Value]) -> Value {
    json!({"segments": [{"id": id, "index_version": 5, "files": {}, "entries": entries}]})
}

fn read<'a>(records: impl Iterator<Item = &'a Value>) -> Arc<Catalogue> {
    let objects = TestObjects::default();
    for (number, record) in records.enumerate() {
        objects.put(&format!("catalogue/{number}.json.gz"), encode_json(record)).unwrap();
    }
    Catalogue::read(Arc::new(objects)).unwrap()
}

/// `expected` lists each segment that has live rows, with a minus before each path that it excludes.
#[track_caller]
fn check(records: &[Value], expected: &[&str]) {
    for catalogue in [read(records.iter()), read(records.iter().rev())] {
        let describe = |segment: &Segment| {
            segment.excluded.paths.iter().fold(segment.id.clone(), |text, path| format!("{text} -{path}"))
        };
        let mut live: Vec<_> =
            catalogue.segments.iter().filter(|live| live.summary.run_count > 0).map(describe).collect();
        live.sort();
        assert_eq!(live, expected);
    }
}

#[test]
fn every_order_of_records_gives_the_same_live_segments() {
    let plain = |key| entry(key, json!({}));
    for better in [
        json!({"progress": 2}),
        json!({"runs": 2}),
        json!({"event_count": 2}),
        json!({"detail": "media"}),
        json!({"pictures": 1}),
        json!({"revision": 1, "progress": 0}),
    ] {
        check(&[record("1", &[entry("a", better)]), record("2", &[plain("a")])], &["1"]);
    }
    check(&[record("1", &[plain("a")]), record("2", &[plain("a")])], &["2"]);
    check(&[record("1", &[plain("a")]), record("1", &[plain("a")])], &["1"]);
    check(&[record("1", &[plain("a"), plain("b")]), record("2", &[plain("a")])], &["1 -a", "2"]);
    let tombstone = json!({"pruned": [entry("a", json!({"loss": "all"}))]});
    check(&[tombstone, record("2", &[entry("a", json!({"progress": 9})), plain("b")])], &["2 -a"]);
}

#[test]
fn an_attempt_that_only_a_worse_version_has_stays_live() {
    let version = |id, progress: i64, cases: &[&str]| {
        record(id, &[entry("s", json!({"progress": progress, "runs": cases.len(), "cases": cases}))])
    };
    check(&[version("1", 1, &["a", "b"]), version("2", 2, &["a", "c"])], &["1 -s -s/cases/a", "2"]);
    check(
        &[version("1", 1, &["a", "b"]), version("2", 2, &["a", "c"]), version("3", 3, &["a", "b", "c"])],
        &["3"],
    );
    check(&[version("1", 1, &["a_kept"]), version("2", 1, &["a"])], &["2"]);
    let catalogue = read([version("1", 1, &["a", "b"]), version("2", 2, &["a", "c"])].iter());
    assert_eq!(catalogue.run_count(), 3);
    let versions = catalogue.versions_containing("s/cases/b").unwrap();
    assert_eq!(versions.iter().map(|entry| entry.is_partial).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn tombstones_and_paths_outside_the_root_are_not_listed() {
    let records = [
        record("1", &[entry("a", json!({"path": "shop/a"})), entry("b", json!({"path": "../b"}))]),
        json!({"pruned": [entry("c", json!({"loss": "all"}))]}),
    ];
    let catalogue = read(records.iter());
    assert_eq!(
        catalogue.entries().unwrap().iter().map(|entry| entry.path.as_str()).collect::<Vec<_>>(),
        ["shop/a"]
    );
    assert_eq!(catalogue.versions_containing("shop/a/cases/x").unwrap()[0].key, "a");
    assert!(catalogue.versions_containing("shop/ab").unwrap().is_empty());
}

#[test]
fn a_reader_loads_only_the_lists_of_the_months_that_it_needs() {
    let objects = Arc::new(TestObjects::default());
    let month = |month: u32| {
        let on_day = |day| {
            let path = format!("2026{month:02}{day:02}_120000_0000000a");
            CatalogueEntry { key: path.clone(), path: path.into(), runs: 1, ..CatalogueEntry::default() }
        };
        let entries: Vec<_> = (1..=20).map(on_day).collect();
        Segment::new(Partition::of_entry(&entries[0]), 1, entries)
    };
    let months_read = || {
        let reads = std::mem::take(&mut *objects.reads.lock());
        let mut months: Vec<_> =
            reads.iter().filter_map(|name| Some(name.strip_prefix("entries/")?[..7].to_owned())).collect();
        months.sort();
        months
    };
    CatalogueRecord { segments: (1..=12).map(month).collect(), ..CatalogueRecord::default() }
        .commit(&*objects)
        .unwrap();
    let catalogue = Catalogue::read(objects.clone()).unwrap();
    assert_eq!((catalogue.run_count(), months_read()), (240, Vec::new()));
    assert_eq!(catalogue.versions_containing("20260305_120000_0000000a/trace.jsonl").unwrap().len(), 1);
    assert_eq!(months_read(), ["2026-03"]);

    CatalogueRecord { segments: vec![month(12)], ..CatalogueRecord::default() }.commit(&*objects).unwrap();
    assert_eq!(catalogue.refresh().unwrap().run_count(), 240);
    assert_eq!(months_read(), ["2026-12", "2026-12"]);
}

#[test]
fn a_lost_list_of_entries_is_read_from_its_backup() {
    let objects = TestObjects::default();
    let entries = vec![CatalogueEntry::default(); 20];
    let mut segment = Segment::new(Partition::default(), 1, entries);
    segment.save(&objects).unwrap();
    let [list, backup] = <[String; 2]>::try_from(segment.objects().collect::<Vec<_>>()).unwrap();
    objects.put(&list, Bytes::from_static(b"damaged")).unwrap();
    assert_eq!(segment.read_entries(&objects).unwrap().len(), 20);

    let mut restored = segment.clone();
    assert!(restored.restore_list(&objects).unwrap());
    restored.save(&objects).unwrap();
    assert!(!restored.restore_list(&objects).unwrap());
    assert_ne!(restored.list_object(), segment.list_object());

    objects.objects.lock().remove(&backup);
    assert_eq!(segment.read_entries(&objects).unwrap_err().lost_object(), Some(list.as_str()));
}

#[test]
fn a_suite_run_of_format_1_and_a_later_version_each_keep_their_own_attempts() {
    use arrow::array::{ArrayRef, RecordBatch, StringArray};

    let objects = TestObjects::default();
    let version = |last_event_micros, cases| {
        let suite = Some(SuiteSummary { id: "shop".into(), passed: Vec::new() });
        let entry = CatalogueEntry {
            path: "s".into(),
            runs: 2,
            suite,
            cases,
            last_event_micros,
            ..Default::default()
        };
        Segment::new(Partition::default(), 1, vec![entry])
    };
    let ids: ArrayRef = Arc::new(StringArray::from(vec!["s/cases/a", "s/cases/b"]));
    let rows = RecordBatch::try_from_iter([("run_id", ids.clone()), ("run_uid", ids)]).unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    let file = Bytes::from(writer.into_inner().unwrap());
    let described = SegmentFile { size: file.len() as u64, time_range: None, checksum: None, modified: None };
    for (progress_in_format_1, expected) in
        [(1, [vec!["s", "s/cases/a"], vec![]]), (3, [vec![], vec!["s", "s/cases/a"]])]
    {
        let mut in_format_1 = version(progress_in_format_1, None);
        in_format_1.files.insert("runs".into(), described.clone());
        objects.put(&in_format_1.object("runs"), file.clone()).unwrap();

        let in_format_2 = version(2, Some(vec!["a".to_owned(), "c".to_owned()]));
        let (segments, _) = versions::resolve(&objects, &[&[in_format_1], &[in_format_2]]).unwrap();
        let excluded =
            segments.iter().map(|segment| segment.excluded.paths.iter().map(|id| id.as_str()).collect());
        assert_eq!(excluded.collect::<Vec<Vec<_>>>(), expected);
    }
}
