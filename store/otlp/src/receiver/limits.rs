//! The receiver's limits, and the budget that bounds the memory of all requests together.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::refusal::RequestRefusal;

/// OTLP recommends this limit. It applies both before and after decompression.
pub(super) const MAX_REQUEST_MIB: usize = 64;
pub(super) const MAX_REQUEST_BYTES: usize = MAX_REQUEST_MIB << 20;
/// A field of two bytes may take a hundred in memory, so a request's fields are limited too. One attribute
/// has about four fields.
pub(super) const MAX_FIELDS: usize = 2_000_000;
/// A span, or a list of spans, takes as much memory as this many other fields.
pub(super) const FIELDS_PER_SPAN: usize = 8;
/// Once a run's file is this large, further spans of its trace are rejected.
pub(super) const MAX_TRACE_MIB: u64 = 256;

const BUDGET_BYTES: usize = 200 << 20;
/// A request that has waited this long for its turn is told to come again. Exporters give up after ten seconds.
const MAX_WAIT: Duration = Duration::from_secs(2);

/// Waits for a permit or for a place in a queue.
pub(super) async fn wait_for<T, E>(turn: impl Future<Output = Result<T, E>>) -> Result<T, RequestRefusal> {
    tokio::time::timeout(MAX_WAIT, turn).await.ok().and_then(Result::ok).ok_or(RequestRefusal::Busy)
}

/// The bytes that requests may hold, from their arrival until they are in their runs.
pub(super) struct MemoryBudget(Arc<Semaphore>);

/// A part of the [`MemoryBudget`], which is given back when it is dropped.
pub(super) struct MemoryReservation(OwnedSemaphorePermit);

impl Default for MemoryBudget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET_BYTES)))
    }
}

impl MemoryBudget {
    /// Reads a whole body, and reserves memory for it as it arrives.
    pub async fn read_body(&self, mut body: Body) -> Result<(Vec<u8>, MemoryReservation), RequestRefusal> {
        if body.size_hint().lower() > MAX_REQUEST_BYTES as u64 {
            return Err(RequestRefusal::TooManyBytes);
        }
        let mut memory = MemoryReservation(wait_for(self.0.clone().acquire_many_owned(0)).await?);
        let mut bytes = Vec::with_capacity(body.size_hint().lower() as usize);
        while let Some(frame) = body.frame().await {
            let data = frame.map_err(|_| RequestRefusal::CutShort)?.into_data().unwrap_or_default();
            if bytes.len() + data.len() > MAX_REQUEST_BYTES {
                return Err(RequestRefusal::TooManyBytes);
            }
            memory.grow_to(bytes.len() + data.len()).await?;
            bytes.extend_from_slice(&data);
        }
        Ok((bytes, memory))
    }
}

impl MemoryReservation {
    /// A request that needs more than the whole budget gets all of it, and so runs alone.
    pub async fn grow_to(&mut self, bytes: usize) -> Result<(), RequestRefusal> {
        let missing = bytes.min(BUDGET_BYTES).saturating_sub(self.0.num_permits());
        let more = wait_for(self.0.semaphore().clone().acquire_many_owned(missing as u32)).await?;
        self.0.merge(more);
        Ok(())
    }
}

/// Reads a body to its end and keeps none of it, so that its client can go on using the connection.
pub(super) async fn discard_body(mut body: Body) {
    while let Some(Ok(_)) = body.frame().await {}
}
