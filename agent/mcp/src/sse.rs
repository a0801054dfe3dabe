//! Implements the SSE transport of protocol version 2024-11-05.
//!
//! A client opens one event stream to receive replies, and posts each request separately.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt};
use parking_lot::{Mutex, MutexGuard};
use rmcp::ServiceExt;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use serde::Deserialize;

use crate::handler::ProtocolHandler;

const MAX_QUEUED_MESSAGES: usize = 16;

struct SseSessions {
    new_handler: Box<dyn Fn() -> ProtocolHandler + Send + Sync>,
    /// The channel that takes each session's requests, by session id.
    inboxes: Mutex<HashMap<String, mpsc::Sender<ClientJsonRpcMessage>>>,
}

impl SseSessions {
    fn inboxes(&self) -> MutexGuard<'_, HashMap<String, mpsc::Sender<ClientJsonRpcMessage>>> {
        self.inboxes.lock()
    }
}

/// An event stream owns this guard. Dropping the guard closes the session's inbox, which ends the session.
struct SessionGuard {
    sessions: Arc<SseSessions>,
    id: String,
}

impl Drop for SessionGuard {
    fn drop(&mut self) {
        self.sessions.inboxes().remove(&self.id);
    }
}

pub(crate) fn routes(new_handler: impl Fn() -> ProtocolHandler + Send + Sync + 'static) -> Router {
    let sessions = Arc::new(SseSessions { new_handler: Box::new(new_handler), inboxes: Mutex::default() });
    Router::new().route("/sse", get(open_stream)).route("/messages/", post(post_message)).with_state(sessions)
}

async fn open_stream(State(sessions): State<Arc<SseSessions>>) -> impl IntoResponse {
    let id = uuid::Uuid::new_v4().simple().to_string();
    let handler = (sessions.new_handler)();
    let (inbox, requests) = mpsc::channel(MAX_QUEUED_MESSAGES);
    let (outbox, replies) = mpsc::channel::<ServerJsonRpcMessage>(MAX_QUEUED_MESSAGES);
    sessions.inboxes().insert(id.clone(), inbox);
    tokio::spawn(async move {
        if let Ok(running) = handler.serve((outbox, requests)).await {
            _ = running.waiting().await;
        }
    });

    let endpoint = Event::default().event("endpoint").data(format!("/messages/?session_id={id}"));
    let guard = SessionGuard { sessions, id };
    let replies = replies.map(move |reply| {
        let _owned_by_the_stream = &guard;
        Event::default().event("message").json_data(reply)
    });
    Sse::new(futures::stream::iter([Ok(endpoint)]).chain(replies)).keep_alive(KeepAlive::default())
}

#[derive(Deserialize)]
struct SessionQuery {
    session_id: String,
}

async fn post_message(
    State(sessions): State<Arc<SseSessions>>,
    Query(SessionQuery { session_id }): Query<SessionQuery>,
    Json(message): Json<ClientJsonRpcMessage>,
) -> StatusCode {
    let Some(mut inbox) = sessions.inboxes().get(&session_id).cloned() else { return StatusCode::NOT_FOUND };
    inbox.send(message).await.map_or(StatusCode::NOT_FOUND, |()| StatusCode::ACCEPTED)
}
