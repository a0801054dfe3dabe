//! Chooses the baseline of another agent's run. Such a run is in no suite run, so the index is searched for its passes.

use runs::{EFFECTIVE_STATUS, RunId};
use serde::Deserialize;

use crate::{QueryError, Snapshot};

/// Returns a query for the failed imported runs. Its last column is the baseline, which is the latest earlier pass of
/// the same case, or of the same goal if the run has no case. Without an earlier pass, it is the first later one.
pub(crate) fn failed_imports_sql() -> String {
    format!(
        "SELECT run_id, suite_id, suite_run_id, case_id, is_final, started_at, imported_baseline FROM (
            SELECT *, coalesce(
                last_value(pass) IGNORE NULLS OVER (PARTITION BY suite_id, task ORDER BY started_at, run_id),
                last_value(pass) IGNORE NULLS OVER (PARTITION BY suite_id, task ORDER BY started_at DESC, run_id DESC)
            ) AS imported_baseline
            FROM (
                SELECT run_id, suite_id, suite_run_id, case_id, is_final, started_at, coalesce(case_id, goal) AS task,
                    CASE WHEN {EFFECTIVE_STATUS} = 'passed' THEN run_id END AS pass
                FROM runs WHERE origin = 'import' AND suite_run_id IS NULL AND coalesce(case_id, goal) IS NOT NULL
                    AND {EFFECTIVE_STATUS} IN ('passed', 'failed')
            ) AS judged
        ) AS paired WHERE pass IS NULL"
    )
}

impl Snapshot {
    /// Returns the latest pass of each imported case that ran at most `days` before the newest run of its suite.
    pub(crate) async fn last_passes_of_imported_cases(&self, days: i64) -> Result<Vec<RunId>, QueryError> {
        #[derive(Deserialize)]
        struct PassRow {
            pass: RunId,
        }
        let sql = format!(
            "SELECT pass FROM (
                SELECT last_value(run_id ORDER BY started_at) FILTER (WHERE {EFFECTIVE_STATUS} = 'passed') AS pass,
                    max(started_at) AS last_of_case, max(max(started_at)) OVER (PARTITION BY suite_id) AS last_of_suite
                FROM runs WHERE origin = 'import' AND case_id IS NOT NULL GROUP BY suite_id, case_id
            ) AS cases WHERE pass IS NOT NULL AND last_of_case >= last_of_suite - INTERVAL '{days} days'"
        );
        Ok(self.rows::<PassRow>(&sql, &[]).await?.into_iter().map(|row| row.pass).collect())
    }

    /// Returns the baseline of the imported run `run_id`, or `None` if it has not failed or has never passed.
    pub async fn baseline_of_imported_run(&self, run_id: &str) -> Result<Option<RunId>, QueryError> {
        #[derive(Deserialize)]
        struct BaselineRow {
            imported_baseline: Option<RunId>,
        }
        let sql =
            format!("SELECT imported_baseline FROM ({}) AS failed WHERE run_id = $1", failed_imports_sql());
        let rows: Vec<BaselineRow> = self.rows(&sql, &[run_id.into()]).await?;
        Ok(rows.into_iter().find_map(|row| row.imported_baseline))
    }
}
