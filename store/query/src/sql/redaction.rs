//! Keeps this computer's secrets out of everything that a query can see.
//!
//! Rows may have been indexed or pushed before a secret was set, or by someone who does not have it. So each text
//! column is redacted as it is read. No filter, function or error message ever sees the stored text.

use std::borrow::Cow;
use std::sync::Arc;

use analysis::Cause;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, LargeStringArray, RecordBatch, StringArray, StringViewArray, make_array,
};
use datafusion::arrow::datatypes::DataType;

use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, LogicalPlanBuilder, ScalarUDF, Volatility, create_udf};

use datafusion::prelude::{SessionContext, ident};
use events::Redactor;
use index::RUNS;

use super::planned_table::PlannedTable;

/// Replaces each of the named tables by one whose text columns are redacted.
///
/// The replacement is a projection, so only the columns that a query uses are searched, and filters on other
/// columns still reach the files. Filters that the table already has, such as its scope, see the stored paths.
pub(super) async fn redact_tables(
    context: &SessionContext,
    names: &[&str],
    secrets: &Arc<Redactor>,
) -> Result<()> {
    if secrets.is_empty() {
        return Ok(());
    }
    let redact = redact_function(secrets.clone());
    for &name in names {
        let stored = context.table_provider(name).await?;
        let schema = stored.schema();
        let columns = schema.fields().iter().map(|field| match field.data_type() {
            DataType::Utf8View if name == RUNS.name && field.name() == "cause" => {
                let cause =
                    redact_cause_function(secrets.clone()).call(vec![ident("cause"), ident("reason")]);
                redact.call(vec![cause]).alias(field.name())
            }
            DataType::Utf8View => redact.call(vec![ident(field.name())]).alias(field.name()),
            _ => ident(field.name()),
        });
        let table_type = stored.table_type();
        let projection =
            LogicalPlanBuilder::scan(name, provider_as_source(stored), None)?.project(columns)?.build()?;
        context.deregister_table(name)?;
        context.register_table(name, Arc::new(PlannedTable::new(projection, table_type)))?;
    }
    Ok(())
}

fn redact_function(secrets: Arc<Redactor>) -> ScalarUDF {
    let body = move |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        Ok(ColumnarValue::Array(redact_column(&columns[0], &secrets)?))
    };
    create_udf("redact", vec![DataType::Utf8View], DataType::Utf8View, Volatility::Stable, Arc::new(body))
}

/// Returns a function of a run's stored cause and reason. If the reason holds a secret, the function derives the
/// cause again from the redacted reason.
///
/// A search of the cause itself would miss the secret, because a cause has lost its capitals, punctuation and
/// numbers, and may end in the middle of the secret.
fn redact_cause_function(secrets: Arc<Redactor>) -> ScalarUDF {
    let body = move |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let rows = columns[0].as_string_view().iter().zip(columns[1].as_string_view());
        let causes = rows.map(|(cause, reason)| {
            let cause = cause?;
            let reason = reason.unwrap_or_default();
            let redacted = secrets.redact_text(reason);
            Some(if redacted == reason {
                Cow::from(cause)
            } else {
                Cause::generalize_reason(&redacted).into()
            })
        });
        Ok(ColumnarValue::Array(Arc::new(causes.collect::<StringViewArray>())))
    };
    let text = DataType::Utf8View;
    create_udf("redact_cause", vec![text.clone(); 2], text, Volatility::Stable, Arc::new(body))
}

/// Redacts a batch of a query's result.
///
/// This catches a secret that the query itself produced, as by decoding JSON escapes. It is also the only
/// redaction on a cluster, which is never sent the secrets.
pub(super) fn redact_result(batch: RecordBatch, secrets: &Redactor) -> Result<RecordBatch> {
    if secrets.is_empty() || batch.num_columns() == 0 {
        return Ok(batch);
    }
    let columns = batch.columns().iter().map(|column| redact_column(column, secrets));
    Ok(RecordBatch::try_new(batch.schema(), columns.collect::<Result<_>>()?)?)
}

fn redact_column(column: &ArrayRef, secrets: &Redactor) -> Result<ArrayRef> {
    let redacted: Option<ArrayRef> = match column.data_type() {
        DataType::Utf8View => redact_texts::<StringViewArray>(column.as_string_view(), secrets),
        DataType::Utf8 => redact_texts::<StringArray>(column.as_string::<i32>(), secrets),
        DataType::LargeUtf8 => redact_texts::<LargeStringArray>(column.as_string::<i64>(), secrets),
        _ => {
            // A list or a struct has its texts in its children.
            let data = column.to_data();
            if data.child_data().is_empty() {
                return Ok(column.clone());
            }
            let redact_child =
                |child| Ok(redact_column(&make_array(Clone::clone(child)), secrets)?.to_data());
            let children = data.child_data().iter().map(redact_child).collect::<Result<_>>()?;
            Some(make_array(data.into_builder().child_data(children).build()?))
        }
    };
    Ok(redacted.unwrap_or_else(|| column.clone()))
}

/// Returns `None` if no text holds a secret. Finding that out takes one search, and copies nothing.
fn redact_texts<'a, A>(
    texts: impl IntoIterator<Item = Option<&'a str>> + Copy,
    secrets: &Redactor,
) -> Option<ArrayRef>
where
    A: Array + FromIterator<Option<Cow<'a, str>>> + 'static,
{
    let has_secret =
        texts.into_iter().flatten().any(|text| matches!(secrets.redact_text(text), Cow::Owned(_)));
    if !has_secret {
        return None;
    }
    let redacted: A = texts.into_iter().map(|text| text.map(|text| secrets.redact_text(text))).collect();
    Some(Arc::new(redacted))
}
