//! The MCP server: a phone, and the runs on record, for a coding agent.

mod event_queue;
mod handler;
mod http;
mod device_session;
mod sse;
mod tools;

use std::sync::Arc;

use async_trait::async_trait;
use events::RunStarted;
use handler::Handler;
pub use http::{HttpTransport, serve_http};
use rmcp::ServiceExt;
use runtime::{Recorder, Settings};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use tools::Question;

use remote_api::Rack;

pub struct Server {
    pub rack: Rack,
    pub records: Arc<dyn Records>,
    pub settings: Settings,
    /// Used where a client names no phone.
    pub usual_serial: Option<String>,
    pub most_events: usize,
    pub annotates_screenshots: bool,
    pub offers_open_app: bool,
}

/// The folder of runs. Its errors are for the client to read.
#[async_trait]
pub trait Records: Send + Sync {
    fn new_run(&self, serial: &str) -> Result<NewRun, String>;
    async fn answer(&self, question: Question) -> Result<Answer, String>;
}

pub struct NewRun {
    pub recorder: Recorder,
    pub started: RunStarted,
    /// `None` if it is not stored.
    pub run_id: Option<String>,
}

pub enum Answer {
    Object(Value),
    /// The structured form holds it under `result`, and a list has a text block an item.
    Wrapped(Value),
    Image {
        bytes: Vec<u8>,
        media_type: &'static str,
        /// A text to send after the picture.
        remark: Option<String>,
    },
}

impl Server {
    pub fn tool_count(&self) -> usize {
        tools::listing(self).len()
    }
}

/// Until the client hangs up, or `stop`. The phone has its settings back when this returns.
pub async fn serve_stdio(server: Server, stop: &CancellationToken) {
    let (work, stop) = (TaskTracker::new(), stop.child_token());
    let handler = Handler::new(&Arc::new(server), &work, &stop, true);
    match handler.serve_with_ct(rmcp::transport::stdio(), stop.child_token()).await {
        Ok(running) => _ = running.waiting().await,
        Err(error) => tracing::debug!("no session began: {error}"),
    }
    stop.cancel();
    work.close();
    work.wait().await;
}
