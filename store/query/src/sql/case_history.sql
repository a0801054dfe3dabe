-- `age` numbers a case's passes and failures from the newest, which is 1. docs/failures.md defines each trend.
WITH judged AS (
    SELECT suite_id, case_id, goal, run_id, suite_run_id, started_at, model, device_model, app_version, reviewed_status,
        {effective_status} = 'passed' AS is_pass,
        row_number() OVER (PARTITION BY suite_id, case_id ORDER BY {newest}, run_id DESC) AS age
    FROM runs WHERE case_id IS NOT NULL AND {effective_status} IN ('passed', 'failed') AND ({run_condition})
), filled AS (
    -- A run without an app version or a phone model takes that of its neighbour, so that the gap is not seen as a change.
    SELECT suite_id, case_id, goal, run_id, suite_run_id, started_at, model, reviewed_status, is_pass, age,
        coalesce(last_value(device_model) IGNORE NULLS OVER onwards, last_value(device_model) IGNORE NULLS OVER backwards) AS device_model,
        coalesce(last_value(app_version) IGNORE NULLS OVER onwards, last_value(app_version) IGNORE NULLS OVER backwards) AS app_version
    FROM judged WHERE age <= {max_results}
    WINDOW onwards AS (PARTITION BY suite_id, case_id ORDER BY age DESC), backwards AS (PARTITION BY suite_id, case_id ORDER BY age)
), recent AS (
    -- Only runs on one version of the app and one model of phone can contradict each other.
    SELECT *,
        is_pass AND NOT lag(is_pass) OVER alike AS has_recovered,
        NOT is_pass AND lag(is_pass) OVER alike AS has_broken,
        lag(suite_run_id) OVER alike = suite_run_id AS is_in_one_suite_run,
        lag(age) OVER alike AS age_before,
        lead(age) OVER (PARTITION BY suite_id, case_id, device_model ORDER BY age DESC) IS NULL AS is_its_phones_latest,
        max(CASE WHEN is_pass THEN age END) OVER (PARTITION BY suite_id, case_id, device_model) AS first_pass_age,
        min(CASE WHEN NOT is_pass THEN age END) OVER (PARTITION BY suite_id, case_id, device_model, app_version) AS last_failure_age
    FROM filled
    WINDOW alike AS (PARTITION BY suite_id, case_id, device_model, app_version ORDER BY age DESC)
)
SELECT suite_id, case_id, max(CASE WHEN age = 1 THEN goal END) AS title,
    CASE WHEN bool_and(is_pass) THEN 'stable'
         WHEN NOT bool_or(is_pass) THEN 'always_failing'
         -- An old flake must not hide a breakage: five failures in a row, or two on a new version.
         WHEN min(CASE WHEN is_pass THEN age END) > CASE
             WHEN max(CASE WHEN age = 1 THEN app_version END) <> first_value(app_version ORDER BY age) FILTER (WHERE is_pass) THEN 2
             ELSE 5 END THEN 'newly_broken'
         WHEN bool_or(has_recovered AND (is_in_one_suite_run OR first_pass_age > age_before OR last_failure_age < age))
             OR bool_or(has_broken AND is_in_one_suite_run) THEN 'flaky'
         WHEN bool_or(is_its_phones_latest AND NOT is_pass) THEN 'newly_broken'
         ELSE 'fixed' END AS trend,
    count(*) AS runs, count(*) FILTER (WHERE is_pass) AS passed, count(*) FILTER (WHERE NOT is_pass) AS failed,
    count(reviewed_status) AS overruled,
    string_agg(CASE WHEN is_pass THEN 'P' ELSE 'F' END, '' ORDER BY age DESC) AS results,
    nullif(count(DISTINCT device_model), 0) AS phone_models, nullif(count(DISTINCT model), 0) AS models,
    nullif(count(DISTINCT app_version), 0) AS app_versions,
    max(started_at) AS last_seen, max(CASE WHEN age = 1 THEN run_id END) AS last_run_id
FROM recent GROUP BY 1, 2 ORDER BY 1, 2
