//! Runs queries on a Ballista cluster. This computer plans a query as usual, and the cluster executes the plan.

mod codec;
mod local_day;
mod nodes;

use std::sync::Arc;

use ballista::prelude::{SessionConfigExt, SessionContextExt};
use codec::Codec;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{DataFrame, SessionContext};
pub(crate) use local_day::local_day;
pub use nodes::{ClusterError, NodeSettings, NodeStore, serve_as_executor, serve_as_scheduler};

/// Returns a frame that runs the same plan on the cluster. `scheduler` is an address such as `df://host:50050`.
pub(crate) async fn on_cluster(frame: DataFrame, scheduler: &str) -> Result<DataFrame> {
    let (state, plan) = frame.into_parts();
    let config = state
        .config()
        .clone()
        .upgrade_for_ballista()
        .with_ballista_logical_extension_codec(Arc::new(Codec::default()));
    let state = SessionStateBuilder::new_from_existing(state).with_config(config).build();
    Ok(DataFrame::new(SessionContext::remote_with_state(scheduler, state).await?.state(), plan))
}
