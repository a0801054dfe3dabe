//! An archive's tables: its segments without the rows that no longer count, and with people's notes laid over them.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{JoinType, ScalarValue};
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::prelude::{
    DataFrame, Expr, SessionContext, coalesce, ident, lit, nullif, regexp_replace, when,
};
use events::Body;

use super::{ArchiveRows, ArchiveSegment};
use crate::sql::ParquetFiles;
use crate::tables::notes_as_a_batch;
use crate::{Snapshot, TABLES, Table};

pub(crate) fn register_tables(
    context: &SessionContext,
    snapshot: &Snapshot,
    rows: &ArchiveRows,
) -> Result<()> {
    let url = ObjectStoreUrl::parse(&rows.url)?;
    context.register_object_store(url.as_ref(), rows.store.clone());
    let (whole, partial): (Vec<_>, Vec<_>) =
        rows.segments.iter().partition(|segment| segment.left_out.is_empty());
    for table in TABLES {
        let scan = |segments: &[&ArchiveSegment], may_use_copies: bool| {
            let files = || segments.iter().filter_map(|segment| segment.files.get(table.name));
            let copies =
                files().map(|file| file.copy.clone()).collect::<Option<Vec<_>>>().filter(|_| may_use_copies);
            let decoded = snapshot.decoded.get(table.name).cloned().zip(copies);
            let mut provider =
                ParquetFiles::in_an_archive(table, url.clone(), files().filter(|_| decoded.is_none()));
            provider.decoded = decoded;
            context.read_table(Arc::new(provider))
        };
        let all = || {
            partial.iter().try_fold(scan(&whole, true)?, |all, segment| {
                let (path, left_out) =
                    (ident(table.path_column()), || segment.left_out.iter().map(lit).collect());
                let suite_run = regexp_replace(path.clone(), lit("/cases/[^/]+$"), lit(""), None);
                all.union(
                    scan(&[segment], false)?
                        .filter(path.in_list(left_out(), true).and(suite_run.in_list(left_out(), true)))?,
                )
            })
        };
        let frame = match table.name {
            "feedback" if rows.notes.is_empty() => scan(&[], false)?,
            "feedback" => notes(context, table, rows)?,
            "runs" => with_reviews(context, all()?, table, rows)?,
            _ => all()?,
        };
        context.register_table(table.name, frame.into_view())?;
    }
    Ok(())
}

/// As a plan's own values, which a cluster can be sent.
fn values<'a>(
    context: &SessionContext,
    rows: Vec<Vec<Expr>>,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<DataFrame> {
    let named = names.into_iter().zip(1..).map(|(name, number)| ident(format!("column{number}")).alias(name));
    Ok(DataFrame::new(context.state(), LogicalPlanBuilder::values(rows)?.project(named)?.build()?))
}

fn notes(context: &SessionContext, table: &Table, rows: &ArchiveRows) -> Result<DataFrame> {
    let batch = notes_as_a_batch(&rows.notes)?;
    let row = |position| {
        batch.columns().iter().map(|column| ScalarValue::try_from_array(column, position).map(lit)).collect()
    };
    values(
        context,
        (0..batch.num_rows()).map(row).collect::<Result<_>>()?,
        table.columns.iter().map(|column| column.name),
    )
}

fn with_reviews(
    context: &SessionContext,
    runs: DataFrame,
    table: &Table,
    rows: &ArchiveRows,
) -> Result<DataFrame> {
    let mut latest = BTreeMap::<&str, [Option<&str>; 2]>::new();
    for (run, event) in &rows.notes {
        if let Body::NoteAdded(note) = &event.body
            && (note.verdict.is_some() || note.blame.is_some())
        {
            let [verdict, blame] = latest.entry(run).or_default();
            (*verdict, *blame) = (
                note.verdict.map(events::Status::as_str).or(*verdict),
                note.blame.map(events::Blame::as_str).or(*blame),
            );
        }
    }
    if latest.is_empty() {
        return Ok(runs);
    }
    let text = |text: Option<&str>| lit(ScalarValue::Utf8View(text.map(str::to_owned)));
    let reviews = latest
        .into_iter()
        .map(|(run, [verdict, blame])| [Some(run), verdict, blame].map(text).to_vec())
        .collect();
    let reviews = values(context, reviews, ["reviewed_run", "latest_verdict", "latest_blame"])?;
    let reviewed = runs.join(reviews, JoinType::Left, &["run_id"], &["reviewed_run"], None)?;
    // A replay's pass is withdrawn if its recording was overruled.
    let overruled = reviewed
        .clone()
        .filter(ident("latest_verdict").not_eq(lit("passed")))?
        .select([ident("run_uid").alias("overruled_uid")])?
        .distinct()?;
    let is_withdrawn = ident("overruled_uid").is_not_null().and(ident("status").eq(lit("passed")));
    let verdict = coalesce(vec![ident("latest_verdict"), when(is_withdrawn, text(Some("error"))).end()?]);
    let column = |name: &str| match name {
        "reviewed_status" => nullif(verdict.clone(), ident("status")).alias(name),
        "blame" => ident("latest_blame").alias(name),
        _ => ident(name),
    };
    reviewed
        .join(overruled, JoinType::Left, &["replay_of"], &["overruled_uid"], None)?
        .select(table.columns.iter().map(|each| column(each.name)))
}
