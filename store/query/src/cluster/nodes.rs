//! Runs Ballista's scheduler and executor, with our JSON functions and our connection to a team store.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::utils::{default_config_producer, default_session_builder};
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::start_server;
use datafusion::error::Result;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use object_store::ObjectStore;
use url::Url;

use super::Codec;

/// The one object store that a node reads, with the URL of its root.
pub type NodeStore = (String, Arc<dyn ObjectStore>);

/// The reason why a scheduler or an executor could not start, or stopped.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ClusterError(String);

impl ClusterError {
    fn new(cause: impl std::fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

/// The settings of one scheduler or executor.
pub struct NodeSettings {
    /// The address to listen on.
    pub address: SocketAddr,
    /// The host name by which the other nodes reach this one.
    pub own_host: String,
    /// The team store that queries read.
    pub store: NodeStore,
}

fn runtime((url, store): &NodeStore) -> Result<Arc<RuntimeEnv>> {
    let runtime = RuntimeEnvBuilder::new().build_arc()?;
    runtime.register_object_store(
        &Url::parse(url).map_err(|error| datafusion::error::DataFusionError::External(error.into()))?,
        store.clone(),
    );
    Ok(runtime)
}

fn state(config: SessionConfig, store: &NodeStore) -> Result<SessionState> {
    let mut state = SessionStateBuilder::new_from_existing(default_session_builder(config)?)
        .with_runtime_env(runtime(store)?)
        .build();
    datafusion_functions_json::register_all(&mut state)?;
    Ok(state)
}

/// Runs a scheduler until it is stopped.
pub async fn serve_as_scheduler(
    NodeSettings { address, own_host, store }: NodeSettings,
) -> Result<(), ClusterError> {
    let config = SchedulerConfig {
        bind_host: address.ip().to_string(),
        bind_port: address.port(),
        external_host: own_host,
        // A task mostly waits for the store, so tasks are spread to use every computer's network connection.
        task_distribution: TaskDistributionPolicy::RoundRobin,
        override_session_builder: Some(Arc::new(move |config| state(config, &store))),
        override_logical_codec: Some(Arc::new(Codec::default())),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await.map_err(ClusterError::new)?;
    start_server(cluster, address, Arc::new(config)).await.map_err(ClusterError::new)
}

/// Runs an executor until it is stopped. It listens on the node's port, and on the next one.
pub async fn serve_as_executor(
    NodeSettings { address, own_host, store }: NodeSettings,
    (scheduler_host, scheduler_port): (String, u16),
) -> Result<(), ClusterError> {
    const HOUR: u64 = 3600;
    let functions =
        BallistaFunctionRegistry::from(&state(default_config_producer(), &store).map_err(ClusterError::new)?);
    let config = ExecutorProcessConfig {
        bind_host: IpAddr::to_string(&address.ip()),
        external_host: Some(own_host),
        port: address.port(),
        grpc_port: address.port().saturating_add(1),
        scheduler_host,
        scheduler_port,
        scheduler_connect_timeout_seconds: 60,
        job_data_clean_up_interval_seconds: HOUR,
        job_data_ttl_seconds: 24 * HOUR,
        override_function_registry: Some(Arc::new(functions)),
        override_runtime_producer: Some(Arc::new(move |_| runtime(&store))),
        override_logical_codec: Some(Arc::new(Codec::default())),
        ..ExecutorProcessConfig::default()
    };
    start_executor_process(Arc::new(config)).await.map_err(ClusterError::new)
}
