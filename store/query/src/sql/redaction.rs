//! Hiding this computer's secrets in a query's result.
//!
//! The rows may have been indexed or pushed before a secret was set, or by someone who does not have it.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, LargeStringArray, RecordBatch, StringArray, StringViewArray, make_array,
};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::Result;
use events::Mask;

pub(super) fn redact(batch: RecordBatch, secrets: &Mask) -> Result<RecordBatch> {
    if secrets.is_empty() || batch.num_columns() == 0 {
        return Ok(batch);
    }
    let columns = batch.columns().iter().map(|column| redact_column(column, secrets));
    RecordBatch::try_new(batch.schema(), columns.collect::<Result<_>>()?)
}

fn redact_column(column: &ArrayRef, secrets: &Mask) -> Result<ArrayRef> {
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

/// Returns `None` if no text holds a secret.
fn redact_texts<'a, A>(
    texts: impl IntoIterator<Item = Option<&'a str>> + Copy,
    secrets: &Mask,
) -> Option<ArrayRef>
where
    A: Array + FromIterator<Option<Cow<'a, str>>> + 'static,
{
    let has_one = texts.into_iter().flatten().any(|text| matches!(secrets.text(text), Cow::Owned(_)));
    has_one.then(|| {
        Arc::new(texts.into_iter().map(|text| text.map(|text| secrets.text(text))).collect::<A>()) as ArrayRef
    })
}
