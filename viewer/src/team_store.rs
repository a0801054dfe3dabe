//! The viewer's calls to a team store. No other module calls the `Archive` trait.

use std::sync::Arc;

use events::{Event, Problem};
use index::{Archive, TeamStoreError};

/// Describes `error` for a page's list of problems, when the rest of the page about `path` can be shown.
pub(crate) fn download_problem(error: &TeamStoreError, path: &str) -> Problem {
    Problem::in_file(path, format!("a download from the team store failed: {error}"))
}

/// The team store behind the served folder. For a local folder, every fetch succeeds and does nothing.
///
/// The fetches block, so call them inside `run_blocking`.
pub(crate) struct TeamStore(Option<Arc<dyn Archive>>);

impl TeamStore {
    pub fn new(archive: Option<Arc<dyn Archive>>) -> Self {
        Self(archive)
    }

    /// Returns the store's URL, or `None` for a local folder.
    pub fn name(&self) -> Option<String> {
        self.0.as_ref().map(|archive| archive.name())
    }

    /// Returns false if only the SQL rows of the run at `path` were pushed.
    pub fn has_logs(&self, path: &str) -> Result<bool, TeamStoreError> {
        Ok(self.call(|archive| archive.has_logs(path))?.unwrap_or(true))
    }

    /// Downloads the logs of the run or suite run that contains `path`, if the store has one.
    pub fn fetch_logs(&self, path: &str) -> Result<(), TeamStoreError> {
        self.call(|archive| archive.fetch_logs(path)).map(drop)
    }

    /// Downloads the screenshots and videos at or under `path`.
    pub fn fetch_media(&self, path: &str) -> Result<(), TeamStoreError> {
        self.call(|archive| archive.fetch_media(path)).map(drop)
    }

    /// Downloads the suite runs in which these cases last passed. With `include_previous`, it also
    /// downloads the suite run before `suite_run`.
    pub fn fetch_history(
        &self,
        suite_run: &str,
        case_ids: &[&str],
        include_previous: bool,
    ) -> Result<(), TeamStoreError> {
        self.call(|archive| archive.fetch_history(suite_run, case_ids, include_previous)).map(drop)
    }

    pub fn save_note(&self, run: &str, note: &Event) -> Result<(), TeamStoreError> {
        self.call(|archive| archive.save_note(run, note)).map(drop)
    }

    /// Returns `None` if there is no team store to call.
    fn call<T>(
        &self,
        request: impl FnOnce(&dyn Archive) -> Result<T, TeamStoreError>,
    ) -> Result<Option<T>, TeamStoreError> {
        self.0.as_deref().map(request).transpose()
    }
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use axum::http::Request;
    use index::ArchiveSnapshot;
    use runs::Location;
    use tower::ServiceExt;

    use super::*;
    use crate::ViewerSettings;
    use crate::runs_folder::RunsFolder;

    const OUTAGE: &str = "the bucket does not respond";

    #[derive(Debug)]
    struct UnreachableArchive;

    fn outage<T>() -> Result<T, TeamStoreError> {
        Err(TeamStoreError::Unreachable { store: "s3://team".to_owned(), cause: OUTAGE.to_owned() })
    }

    impl Archive for UnreachableArchive {
        fn name(&self) -> String {
            "s3://team".to_owned()
        }
        fn snapshot(&self, _: &[&str]) -> Result<Arc<ArchiveSnapshot>, TeamStoreError> {
            outage()
        }
        fn stamp(&self) -> Result<u64, TeamStoreError> {
            outage()
        }
        fn has_logs(&self, _: &str) -> Result<bool, TeamStoreError> {
            outage()
        }
        fn fetch_logs(&self, _: &str) -> Result<(), TeamStoreError> {
            outage()
        }
        fn fetch_history(&self, _: &str, _: &[&str], _: bool) -> Result<(), TeamStoreError> {
            outage()
        }
        fn fetch_media(&self, _: &str) -> Result<(), TeamStoreError> {
            outage()
        }
        fn save_note(&self, _: &str, _: &Event) -> Result<(), TeamStoreError> {
            outage()
        }
    }

    /// Sends one request to a viewer of an empty folder, and returns the status and body of the response.
    async fn send(archive: Option<Arc<dyn Archive>>, method: &str, url: &str) -> (u16, String) {
        let root = tempfile::tempdir().unwrap();
        let settings = ViewerSettings { archive, ..ViewerSettings::new(|_| Vec::new()) };
        let folder = RunsFolder::new(Location::of(root.path()).unwrap(), Arc::new(|_, _| {}), settings);
        let request = Request::builder().method(method).uri(url).header("host", "localhost");
        let request = request.body(Body::from(r#"{"run_id": "a", "text": "Hello"}"#)).unwrap();
        let response = crate::routes::router(Arc::new(folder)).oneshot(request).await.unwrap();
        let status = response.status().as_u16();
        let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
        (status, String::from_utf8_lossy(&body).into_owned())
    }

    #[tokio::test]
    async fn an_outage_is_an_error_and_not_a_missing_run() {
        for (method, url, status_if_missing) in [
            ("GET", "/runs/a", 404),
            ("GET", "/suites/a", 404),
            ("GET", "/compare?run=a&run=b", 400),
            ("GET", "/files/a/console.log", 404),
            ("GET", "/bundle/a", 404),
            ("GET", "/issue/a", 404),
            ("GET", "/cases/a/report.html", 404),
            ("POST", "/api/feedback", 404),
            ("POST", "/__open__?dir=a", 400),
        ] {
            assert_eq!(send(None, method, url).await.0, status_if_missing, "{url}");
            let (status, body) = send(Some(Arc::new(UnreachableArchive)), method, url).await;
            assert_eq!(status, 502, "{url}");
            assert!(body.contains(OUTAGE), "{url}: {body}");
        }
    }
}
