//! The MCP server. It lets a coding agent use a phone and read the recorded runs.
//!
//! Make a [`Server`], then pass it to [`serve_stdio`] or [`serve_http`]. Each client gets its own
//! `ProtocolHandler`, which speaks the protocol and sends each tool call to one of two places:
//!
//! - `device_session` runs the tools that use a phone, and records them as a run.
//! - `run_tools` runs the tools that read recorded runs.
//!
//! The names, descriptions and schemas of all tools are in `tools`. This crate may not depend on the query
//! engine or on analysis, so the binary supplies those through [`Backend`].

#![deny(missing_docs)]

mod backend;
mod device_session;
mod error;
mod event_queue;
mod handler;
mod http;
mod output;
mod recording;
mod run_tools;
mod sse;
mod tool_list;
mod tools;

use std::sync::Arc;
use std::time::Duration;

pub use backend::{Backend, BackendError, ExplainRequest, SqlColumn, SqlResult};
use config::{ConfigError, LoadedConfig};
use handler::ProtocolHandler;
pub use http::{HttpTransport, serve_http};
use remote_api::LocalDevices;
use rmcp::ServiceExt;
use rmcp::model::Tool;
use runtime::StepLoopSettings;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// The phones, config and tools that all clients share.
pub struct Server {
    devices: LocalDevices,
    backend: Box<dyn Backend>,
    loaded: LoadedConfig,
    settings: StepLoopSettings,
    tools: Vec<Tool>,
}

impl Server {
    /// Fails if the config or a variable is invalid. No phone is contacted yet.
    pub fn new(loaded: &LoadedConfig, backend: impl Backend + 'static) -> Result<Self, ConfigError> {
        Ok(Self {
            devices: LocalDevices::new(loaded)?,
            backend: Box::new(backend),
            loaded: loaded.clone(),
            settings: loaded.config.settings(Duration::MAX),
            tools: tool_list::list_tools(loaded.config.mcp.expose_open_app),
        })
    }

    /// Returns how many tools clients are offered, which depends on `mcp.expose_open_app`.
    pub fn tool_count(&self) -> usize {
        self.tools.len()
    }
}

/// Serves one client on stdin and stdout, until it disconnects or `stop` is cancelled.
///
/// The phone's settings have been restored when this returns.
pub async fn serve_stdio(server: Server, stop: &CancellationToken) {
    let tasks = TaskTracker::new();
    let stop = stop.child_token();
    let handler = ProtocolHandler::new(&Arc::new(server), &tasks, &stop, true);
    match handler.serve_with_ct(rmcp::transport::stdio(), stop.child_token()).await {
        Ok(running) => _ = running.waiting().await,
        Err(error) => tracing::debug!("no session began: {error}"),
    }
    stop.cancel();
    tasks.close();
    tasks.wait().await;
}
