//! The transport of protocol version 2024-11-05: replies come down one event stream, and requests are posted beside it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt};
use rmcp::ServiceExt;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use serde::Deserialize;

use super::handler::Handler;

const MESSAGES_QUEUED: usize = 16;

struct Sessions {
    new_handler: Box<dyn Fn() -> Handler + Send + Sync>,
    inboxes: Mutex<HashMap<String, mpsc::Sender<ClientJsonRpcMessage>>>,
}

impl Sessions {
    fn inboxes(&self) -> MutexGuard<'_, HashMap<String, mpsc::Sender<ClientJsonRpcMessage>>> {
        self.inboxes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Lives as long as its stream. Closing the inbox ends the session.
struct Open(Arc<Sessions>, String);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.inboxes().remove(&self.1);
    }
}

pub(super) fn routes(new_handler: impl Fn() -> Handler + Send + Sync + 'static) -> Router {
    let sessions = Arc::new(Sessions { new_handler: Box::new(new_handler), inboxes: Mutex::default() });
    Router::new().route("/sse", get(open)).route("/messages/", post(deliver)).with_state(sessions)
}

async fn open(State(sessions): State<Arc<Sessions>>) -> impl IntoResponse {
    let (id, handler) = (uuid::Uuid::new_v4().simple().to_string(), (sessions.new_handler)());
    let (inbox, requests) = mpsc::channel(MESSAGES_QUEUED);
    let (outbox, replies) = mpsc::channel::<ServerJsonRpcMessage>(MESSAGES_QUEUED);
    sessions.inboxes().insert(id.clone(), inbox);
    tokio::spawn(async move { handler.serve((outbox, requests)).await.ok()?.waiting().await.ok() });

    let endpoint = Event::default().event("endpoint").data(format!("/messages/?session_id={id}"));
    let open = Open(sessions, id);
    let replies = replies.map(move |reply| {
        let _open = &open;
        Event::default().event("message").json_data(reply)
    });
    Sse::new(futures::stream::iter([Ok(endpoint)]).chain(replies)).keep_alive(KeepAlive::default())
}

#[derive(Deserialize)]
struct Addressee {
    session_id: String,
}

async fn deliver(
    State(sessions): State<Arc<Sessions>>,
    Query(Addressee { session_id }): Query<Addressee>,
    Json(message): Json<ClientJsonRpcMessage>,
) -> StatusCode {
    let Some(mut inbox) = sessions.inboxes().get(&session_id).cloned() else { return StatusCode::NOT_FOUND };
    inbox.send(message).await.map_or(StatusCode::NOT_FOUND, |()| StatusCode::ACCEPTED)
}
