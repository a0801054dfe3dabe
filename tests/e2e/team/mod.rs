//! Tests the team store, both in a shared folder and on a real S3 server.

mod commands;
mod copies;
mod minio;
mod on_s3;
mod repair;
mod shared_folder;
mod short_listings;

use serde_json::Value;

use crate::support::Sandbox;

/// Queries that cover every table and the views that join the tables.
const TOTALS: [&str; 5] = [
    "SELECT count(*) n, count(DISTINCT run_id) ids, sum(input_tokens) tokens, count(*) FILTER (WHERE status = 'failed') failed FROM runs",
    "SELECT count(*) FROM steps UNION ALL SELECT count(*) FROM llm_calls UNION ALL SELECT count(*) FROM device_ops
     UNION ALL SELECT count(*) FROM events UNION ALL SELECT count(*) FROM suite_runs ORDER BY 1",
    "SELECT sum(input_tokens), count(*) FROM llm_calls JOIN (SELECT run_id FROM runs) USING (run_id)",
    "SELECT suite_id, case_id, trend FROM case_history ORDER BY 1, 2",
    "SELECT count(*) FROM failure_groups",
];

impl Sandbox {
    #[track_caller]
    pub fn rows_from(&self, place: &str, query: &str) -> Value {
        let answer = self.run(&["sql", query, "--format", "json", "--from", place]).exits(0);
        let rows: Vec<Value> = serde_json::from_str(&answer.stdout).unwrap();
        rows.iter().map(|row| row.as_object().unwrap().values().cloned().collect::<Value>()).collect()
    }

    #[track_caller]
    fn assert_same_totals(&self, store: &str, folder: &str) {
        for query in TOTALS {
            assert_eq!(self.rows_from(store, query), self.rows_from(folder, query), "{query}");
        }
    }
}
