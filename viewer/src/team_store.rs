//! Reports a failure of the team store on a page that can still be shown.

use events::Problem;
use index::StoreError;

/// Describes `error` for a page's list of problems, when the rest of the page about `path` can be shown.
pub(crate) fn download_problem(error: &StoreError, path: &str) -> Problem {
    Problem::in_file(path, format!("a download from the team store failed: {error}"))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use axum::body::Body;
    use axum::http::Request;
    use index::{StoreClient, StoreLocation};
    use tower::ServiceExt;

    use crate::ViewerSettings;
    use crate::runs_folder::RunsFolder;

    /// Sends one request to a new viewer of an empty store, and returns the status and body of the response.
    async fn send(client: &StoreClient, method: &str, url: &str) -> (u16, String) {
        let location = StoreLocation::in_team_store(client.clone(), "").unwrap();
        let folder = RunsFolder::new(location, Arc::new(|_, _| {}), ViewerSettings::new(|_| Vec::new()));
        let request = Request::builder().method(method).uri(url).header("host", "localhost");
        let request = request.body(Body::from(r#"{"run_id": "a", "text": "Hello"}"#)).unwrap();
        let response = crate::routes::router(Arc::new(folder)).oneshot(request).await.unwrap();
        let status = response.status().as_u16();
        let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
        (status, String::from_utf8_lossy(&body).into_owned())
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn an_outage_is_an_error_and_not_a_missing_run() {
        let parent = tempfile::tempdir().unwrap();
        let open = async |name: &str| {
            StoreClient::open(parent.path().join(name).to_str().unwrap(), &|_| None, true).await.unwrap()
        };
        let (empty, unmounted) = (open("empty").await, open("unmounted").await);
        std::fs::remove_dir_all(parent.path().join("unmounted")).unwrap();
        for (method, url, status_if_missing) in [
            ("GET", "/runs/a", 404),
            ("GET", "/suites/a", 404),
            ("GET", "/compare?run=a&run=b", 400),
            ("GET", "/files/a/console.log", 404),
            ("GET", "/bundle/a", 404),
            ("GET", "/issue/a", 404),
            ("GET", "/cases/a/report.html", 404),
            ("GET", "/metrics", 200),
            ("POST", "/api/feedback", 404),
            ("POST", "/__open__?dir=a", 400),
        ] {
            assert_eq!(send(&empty, method, url).await.0, status_if_missing, "{url}");
            let (status, body) = send(&unmounted, method, url).await;
            assert_eq!(status, 502, "{url}");
            assert!(body.contains("cannot be reached"), "{url}: {body}");
        }
    }
}
