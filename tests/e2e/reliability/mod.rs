//! Tests killed processes, concurrent use, full disks and limits. `docs/reliability.md` explains how to run
//! the longer versions of these tests.

mod concurrent_use;
#[cfg(target_os = "linux")]
mod full_disk;
mod killed_receiver;
mod kills;
#[cfg(target_os = "linux")]
mod limits;
mod shared_farm;
mod stalled_clients;
#[cfg(target_os = "linux")]
mod user_queries;

pub fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

/// A query for duplicate rows and for rows on which the tables disagree. A healthy folder has none.
const INCONSISTENCIES: &str = "
    SELECT run_id, 'doubled' AS fault FROM runs GROUP BY 1 HAVING count(*) > 1
    UNION ALL SELECT run_id, 'events' FROM events GROUP BY 1 HAVING count(*) <> count(DISTINCT seq) OR count(*) <> max(seq) + 1
    UNION ALL SELECT run_id, 'steps' FROM runs FULL JOIN (SELECT run_id, count(*) AS counted FROM steps GROUP BY 1) AS own USING (run_id)
        WHERE coalesce(steps, -1) <> coalesce(counted, 0)
    UNION ALL SELECT run_id, 'tokens' FROM runs JOIN (SELECT run_id, sum(input_tokens) AS summed FROM llm_calls GROUP BY 1) AS own USING (run_id)
        WHERE input_tokens <> summed";
