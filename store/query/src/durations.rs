//! Estimates how long each case takes.

use std::collections::HashMap;

use serde::Deserialize;

use crate::{CaseKey, QueryError, Snapshot};

#[derive(Deserialize)]
struct Row {
    suite_id: String,
    case_id: String,
    millis: f64,
}

impl Snapshot {
    /// Returns each case's mean duration in milliseconds, over its passes and failures in the latest 30 days of runs.
    pub async fn case_durations(&self) -> Result<HashMap<CaseKey, f64>, QueryError> {
        let sql = "SELECT suite_id, case_id, avg(duration_ms) AS millis FROM runs
            WHERE status IN ('passed', 'failed') AND suite_id IS NOT NULL AND case_id IS NOT NULL AND duration_ms IS NOT NULL
                AND started_at > (SELECT max(started_at) FROM runs WHERE started_at <= now()) - INTERVAL '30 days'
            GROUP BY 1, 2";
        let rows = self.rows::<Row>(sql, &[]).await?;
        Ok(rows.into_iter().map(|row| ((row.suite_id, row.case_id), row.millis)).collect())
    }
}
