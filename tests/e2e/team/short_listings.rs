//! Tests a bucket that returns incomplete listings, and a store folder that is only partly copied.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::support::{Sandbox, assert_has, copy_tree, files_under, native, read, write};

const BUCKET: &str = "s3://runs/team";

type Objects = Arc<Mutex<BTreeMap<String, Bytes>>>;

/// Serves a bucket that lists five keys at a time and never sends a continuation token. Each object looks old.
async fn answer(
    State(objects): State<Objects>,
    Query(query): Query<HashMap<String, String>>,
    method: Method,
    uri: Uri,
    request_headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut objects = objects.lock().unwrap();
    let key = uri.path().trim_start_matches("/runs").trim_start_matches('/');
    let headers = [("etag", "\"1\""), ("last-modified", "Wed, 01 Jan 2020 00:00:00 GMT")];
    match method {
        Method::GET if key.is_empty() => listing(&objects, &query).into_response(),
        Method::PUT => {
            objects.insert(key.to_owned(), body);
            headers.into_response()
        }
        Method::POST => {
            let request = String::from_utf8_lossy(&body).into_owned();
            let keys = request.split("<Key>").skip(1).filter_map(|rest| Some(rest.split_once('<')?.0));
            let deleted: String = keys
                .inspect(|key| _ = objects.remove(*key))
                .map(|key| format!("<Deleted><Key>{key}</Key></Deleted>"))
                .collect();
            format!("<DeleteResult>{deleted}</DeleteResult>").into_response()
        }
        _ => match objects.get(key) {
            Some(object) => match request_headers.get("range") {
                Some(range) => (headers, part_of(object, range.to_str().unwrap())).into_response(),
                None => (headers, object.clone()).into_response(),
            },
            None => StatusCode::NOT_FOUND.into_response(),
        },
    }
}

fn part_of(object: &Bytes, range: &str) -> impl IntoResponse + use<> {
    let (first, last) = range.trim_start_matches("bytes=").split_once('-').unwrap();
    let [first, last]: [usize; 2] = [first, last].map(|place| place.parse().unwrap());
    let header = ("content-range", format!("bytes {first}-{last}/{}", object.len()));
    (StatusCode::PARTIAL_CONTENT, [header], object.slice(first..=last))
}

fn listing(objects: &BTreeMap<String, Bytes>, query: &HashMap<String, String>) -> String {
    let [prefix, after] = ["prefix", "start-after"].map(|name| query.get(name).cloned().unwrap_or_default());
    let page = objects.iter().filter(|(key, _)| key.starts_with(&prefix) && **key > after).take(5);
    let contents: String = page
        .map(|(key, object)| {
            let facts =
                format!("<Size>{}</Size><LastModified>2020-01-01T00:00:00Z</LastModified>", object.len());
            format!("<Contents><Key>{key}</Key>{facts}</Contents>")
        })
        .collect();
    format!("<ListBucketResult>{contents}</ListBucketResult>")
}

fn push_one_at_a_time(sandbox: &Sandbox, store: &str, count: u64) {
    for number in 0..count {
        native::passed(&sandbox.root().join(format!("run{number}")), &format!("Goal {number}"), 100);
        sandbox.run(&["push", "trajectories", store]).exits(0);
    }
}

#[test]
fn a_listing_without_a_continuation_token_hides_no_run_and_loses_no_file() {
    let (mut sandbox, objects) = (Sandbox::new(), Objects::default());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    sandbox.set("AWS_ENDPOINT_URL", format!("http://{}", listener.local_addr().unwrap()));
    sandbox.set("AWS_ACCESS_KEY_ID", "tester");
    sandbox.set("AWS_SECRET_ACCESS_KEY", "a-secret-of-the-test");
    let routes = axum::Router::new().fallback(answer).with_state(objects.clone());
    runtime.spawn(axum::serve(listener, routes).into_future());

    push_one_at_a_time(&sandbox, BUCKET, 12);
    let logs = || objects.lock().unwrap().keys().filter(|key| key.ends_with(".zip")).count();
    let runs = || sandbox.rows_from(BUCKET, "SELECT count(*) FROM runs");
    assert_eq!((logs(), runs()), (12, json!([[12]])));
    sandbox.run(&["compact", BUCKET, "--grace", "0"]).exits(0);
    assert_eq!((logs(), runs()), (12, json!([[12]])));
}

#[test]
fn orphaned_files_are_deleted_only_after_two_compactions_days_apart_find_them() {
    let sandbox = Sandbox::new();
    push_one_at_a_time(&sandbox, "original", 3);
    let (copy, long_ago) = (sandbox.path("copy"), SystemTime::now() - Duration::from_secs(90 * 86_400));
    copy_tree(&sandbox.path("original"), &copy);
    for file in files_under(&copy) {
        File::options().write(true).open(file).unwrap().set_modified(long_ago).unwrap();
    }
    fs::remove_file(&files_under(&copy.join("catalogue"))[0]).unwrap();
    let logs = || {
        files_under(&copy)
            .iter()
            .filter(|file| file.extension().is_some_and(|ending| ending == "zip"))
            .count()
    };

    sandbox.run(&["compact", "copy", "--grace", "0"]).exits(0);
    sandbox.run(&["prune", "copy", "--max-runs", "100", "--yes"]).exits(0);
    sandbox.run(&["compact", "copy", "--grace", "0"]).exits(0);
    assert_eq!(logs(), 3);

    let list = copy.join("orphans.json");
    let mut first_found: BTreeMap<String, String> = serde_json::from_str(&read(&list)).unwrap();
    first_found.values_mut().for_each(|time| "2020-01-01T00:00:00Z".clone_into(time));
    write(list, json!(first_found).to_string());
    assert_has(&sandbox.run(&["compact", "copy", "--grace", "0"]).exits(0).stdout, "freed");
    assert_eq!(logs(), 2);
}
