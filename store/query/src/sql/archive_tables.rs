//! Registers the tables of an archive. They skip the rows that are no longer live, and include the latest reviews.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{JoinType, ScalarValue};
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::prelude::{
    DataFrame, Expr, SessionContext, coalesce, ident, lit, nullif, regexp_replace, when,
};
use events::{Blame, Body, Event, Status};
use index::{ArchiveFile, ArchiveSnapshot, FEEDBACK, RUNS, TABLES, Table, notes_to_batch};
use runs::layout::CASES_FOLDER;

use super::TableCache;
use super::local_tables::is_in_scope;
use super::scan::ParquetFiles;
use crate::Snapshot;

pub(super) fn register(
    context: &SessionContext,
    snapshot: &Snapshot,
    archive: &ArchiveSnapshot,
) -> Result<()> {
    let url = ObjectStoreUrl::parse(&archive.url)?;
    context.register_object_store(url.as_ref(), archive.store.clone());
    for table in TABLES {
        let scanner = TableScanner { context, table, url: &url };
        let rows = if *table != FEEDBACK {
            scanner.live_rows(archive, snapshot.table_caches.get(table.name))?
        } else if archive.notes.is_empty() {
            scanner.scan(Vec::new(), None)?
        } else {
            notes_table(context, &archive.notes)?
        };
        let rows = if *table == RUNS { apply_reviews(context, rows, &archive.notes)? } else { rows };
        let rows =
            if snapshot.scope.is_empty() { rows } else { rows.filter(is_in_scope(table, &snapshot.scope))? };
        context.register_table(table.name, rows.into_view())?;
    }
    Ok(())
}

/// Builds scans of one table's files in an archive.
struct TableScanner<'a> {
    context: &'a SessionContext,
    table: &'a Table,
    url: &'a ObjectStoreUrl,
}

impl TableScanner<'_> {
    /// Scans the segments that are wholly live together, and each other segment with a filter of its own.
    fn live_rows(&self, archive: &ArchiveSnapshot, cache: Option<&Arc<TableCache>>) -> Result<DataFrame> {
        let (whole, partial): (Vec<_>, Vec<_>) =
            archive.segments.iter().partition(|segment| segment.excluded_paths.is_empty());
        let files = whole.iter().filter_map(|segment| segment.files.get(self.table.name));
        let mut rows = self.scan(files.cloned().collect(), cache)?;
        for segment in partial {
            let Some(file) = segment.files.get(self.table.name) else { continue };
            let excluded: Vec<_> = segment.excluded_paths.iter().map(lit).collect();
            let path = ident(self.table.path_column());
            let suite_run =
                regexp_replace(path.clone(), lit(format!("/{CASES_FOLDER}/[^/]+$")), lit(""), None);
            let is_live = path.in_list(excluded.clone(), true).and(suite_run.in_list(excluded, true));
            rows = rows.union(self.scan(vec![file.clone()], None)?.filter(is_live)?)?;
        }
        Ok(rows)
    }

    /// Scans `files`. The cache is used only if every file has a local copy.
    fn scan(&self, files: Vec<ArchiveFile>, cache: Option<&Arc<TableCache>>) -> Result<DataFrame> {
        let local_copies: Option<Vec<_>> = files.iter().map(|file| file.local_copy.clone()).collect();
        let cached = cache.cloned().zip(local_copies);
        let remote_files = if cached.is_some() { Vec::new() } else { files };
        let provider =
            ParquetFiles { cached, ..ParquetFiles::in_archive(self.table, self.url.clone(), remote_files) };
        self.context.read_table(Arc::new(provider))
    }
}

/// Returns a table of literal values. Unlike a table in memory, it can be sent to a cluster.
fn literal_table<'a>(
    context: &SessionContext,
    rows: Vec<Vec<Expr>>,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<DataFrame> {
    let named = names.into_iter().zip(1..).map(|(name, number)| ident(format!("column{number}")).alias(name));
    Ok(DataFrame::new(context.state(), LogicalPlanBuilder::values(rows)?.project(named)?.build()?))
}

fn notes_table(context: &SessionContext, notes: &[(String, Event)]) -> Result<DataFrame> {
    let batch = notes_to_batch(notes)?;
    let row = |position| {
        batch.columns().iter().map(|column| ScalarValue::try_from_array(column, position).map(lit)).collect()
    };
    let rows = (0..batch.num_rows()).map(row).collect::<Result<_>>()?;
    literal_table(context, rows, FEEDBACK.columns.iter().map(|column| column.name))
}

#[derive(Default)]
struct LatestReview {
    verdict: Option<Status>,
    blame: Option<Blame>,
}

/// Returns the latest verdict and the latest blame of each run that has either. `notes` has the oldest first.
fn latest_reviews(notes: &[(String, Event)]) -> BTreeMap<&str, LatestReview> {
    let mut reviews = BTreeMap::<&str, LatestReview>::new();
    for (run, event) in notes {
        if let Body::NoteAdded(note) = &event.body
            && (note.verdict.is_some() || note.blame.is_some())
        {
            let review = reviews.entry(run).or_default();
            review.verdict = note.verdict.or(review.verdict);
            review.blame = note.blame.or(review.blame);
        }
    }
    reviews
}

/// Sets `reviewed_status` and `blame` from the notes, which may be newer than the segments.
fn apply_reviews(context: &SessionContext, runs: DataFrame, notes: &[(String, Event)]) -> Result<DataFrame> {
    let text = |text: Option<&str>| lit(ScalarValue::Utf8View(text.map(str::to_owned)));
    let mut rows = Vec::new();
    for (run, LatestReview { verdict, blame }) in latest_reviews(notes) {
        rows.push(vec![text(Some(run)), text(verdict.map(Status::as_str)), text(blame.map(Blame::as_str))]);
    }
    if rows.is_empty() {
        return Ok(runs);
    }
    let reviews = literal_table(context, rows, ["reviewed_run", "latest_verdict", "latest_blame"])?;
    let reviewed = runs.join(reviews, JoinType::Left, &["run_id"], &["reviewed_run"], None)?;

    // A replay's pass is withdrawn if its recording was overruled.
    let passed = lit(Status::Passed.as_str());
    let overruled = reviewed
        .clone()
        .filter(ident("latest_verdict").not_eq(passed.clone()))?
        .select([ident("run_uid").alias("overruled_uid")])?
        .distinct()?;
    let is_withdrawn = ident("overruled_uid").is_not_null().and(ident("status").eq(passed));
    let withdrawal = when(is_withdrawn, text(Some(Status::Error.as_str()))).end()?;
    let verdict = coalesce(vec![ident("latest_verdict"), withdrawal]);
    let columns = RUNS.columns.iter().map(|column| match column.name {
        "reviewed_status" => nullif(verdict.clone(), ident("status")).alias(column.name),
        "blame" => ident("latest_blame").alias(column.name),
        name => ident(name),
    });
    reviewed.join(overruled, JoinType::Left, &["replay_of"], &["overruled_uid"], None)?.select(columns)
}
