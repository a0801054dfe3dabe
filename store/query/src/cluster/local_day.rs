//! Defines `local_day` for a cluster, whose computers may be in other time zones than the user's.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{internal_err, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast,
};

#[derive(Debug, PartialEq, Eq, Hash)]
struct LocalDay(Signature);

pub(crate) fn local_day() -> ScalarUDF {
    LocalDay(Signature::exact(
        vec![DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))],
        Volatility::Volatile,
    ))
    .into()
}

impl ScalarUDFImpl for LocalDay {
    fn name(&self) -> &str {
        "local_day"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Date32)
    }

    /// Replaces the call by casts that name this computer's time zone, before the plan is sent.
    fn simplify(&self, mut arguments: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let zone = std::env::var("TZ")
            .ok()
            .filter(|zone| !zone.is_empty())
            .or_else(|| iana_time_zone::get_timezone().ok());
        let zone = zone.ok_or_else(|| {
            plan_datafusion_err!(
                "this computer's time zone has no name; set TZ, for example to Asia/Shanghai"
            )
        })?;
        let local_time =
            DataType::Timestamp(TimeUnit::Microsecond, Some(zone.trim_start_matches(':').into()));
        Ok(ExprSimplifyResult::Simplified(cast(cast(arguments.remove(0), local_time), DataType::Date32)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("local_day is replaced before a query runs")
    }
}
