//! The timeline of one step, which has a bar for each model call and each device operation.

use events::{DeviceOp, LlmCall, Step, Timed, Timestamp};

use crate::bars::BarExtent;
use crate::format::millis_between;
use crate::page::Page;

/// A model call or a device operation.
pub(crate) struct TimedOperation {
    /// The CSS class without `is-`, which gives the bar its colour.
    pub class: &'static str,
    pub label: String,
    /// The error if the operation failed. Otherwise it is the model's name, or an action's arguments.
    pub detail: String,
    started_at: Timestamp,
    pub duration_ms: Option<f64>,
    pub ok: bool,
}

pub(crate) struct TimelineRow {
    pub operation: TimedOperation,
    pub extent: BarExtent,
}

impl TimedOperation {
    fn of_model_call(call: &LlmCall, page: &Page) -> Self {
        let error = call.failure.as_ref().map(|failure| failure.error.clone());
        Self {
            class: "model",
            label: call.role.clone().unwrap_or_else(|| page.t("fact.model").into_owned()),
            detail: error.or_else(|| call.model.clone()).unwrap_or_default(),
            started_at: call.started_at,
            duration_ms: call.duration_ms(),
            ok: call.failure.is_none(),
        }
    }

    fn of_device_op(timed: &Timed<DeviceOp>) -> Self {
        let op = &timed.value;
        let args = if op.acts { op.args.as_str() } else { "" };
        Self {
            class: if op.acts { "act" } else { "perceive" },
            label: op.op.clone(),
            detail: op.error.as_deref().unwrap_or(args).to_owned(),
            started_at: timed.at,
            duration_ms: op.duration_ms,
            ok: op.ok,
        }
    }
}

/// Returns the step's operations in the order in which they started.
pub(crate) fn build_timeline(step: &Step, page: &Page) -> Vec<TimelineRow> {
    let mut operations: Vec<_> =
        step.llm_calls.iter().map(|call| TimedOperation::of_model_call(call, page)).collect();
    operations.extend(step.device_ops.iter().map(TimedOperation::of_device_op));
    operations.sort_by_key(|operation| operation.started_at);

    let start_ms = |operation: &TimedOperation| millis_between(step.started_at, operation.started_at);
    let length_ms = |operation: &TimedOperation| operation.duration_ms.unwrap_or(0.0);
    let ends = operations.iter().map(|operation| start_ms(operation) + length_ms(operation));
    let total_ms = ends.fold(step.duration_ms.unwrap_or(0.0), f64::max);
    let rows = operations.into_iter().map(|operation| TimelineRow {
        extent: BarExtent::new(start_ms(&operation), length_ms(&operation), total_ms),
        operation,
    });
    rows.collect()
}
