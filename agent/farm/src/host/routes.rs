//! Defines the host's HTTP routes. The protocol calls a lease a session.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, Path, Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use device::{DeviceError, SettleOptions};
use serde_json::{Value, json};

use super::error::{HostError, MAX_BODY_BYTES};
use super::lease::{EndReason, Lease};
use super::lease_manager::LeaseManager;
use super::operations::DeviceOperation;
use crate::wire::{LeaseGrant, OperationReply, PhoneList, RawScreenQuery, ScreenState};

/// The limit on each of the settling times that a client asks for.
const MAX_SETTLE_TIME: Duration = Duration::from_secs(60);

type LeaseManagerState = State<Arc<LeaseManager>>;
type RequestBody = Result<Bytes, BytesRejection>;
/// The Python tool's client sends no query string, so a rejection means that the client wants an observation.
type OptionalRawQuery = Result<Query<RawScreenQuery>, QueryRejection>;
type HostResult<T = Response> = Result<T, HostError>;

pub(super) fn routes(manager: Arc<LeaseManager>) -> Router {
    Router::new()
        .route("/v1/devices", get(list_devices))
        .route("/v1/sessions", post(create_lease))
        .route("/v1/sessions/{id}", delete(release_lease))
        .route("/v1/sessions/{id}/heartbeat", post(renew_lease))
        .route("/v1/sessions/{id}/action", post(execute_operation))
        .route("/v1/sessions/{id}/screenshot", get(get_screenshot))
        .route("/v1/sessions/{id}/ui_tree", get(get_ui_tree))
        .route("/v1/sessions/{id}/state", get(get_state))
        .route("/v1/sessions/{id}/recording", post(stop_recording))
        .layer(from_fn_with_state(manager.clone(), authorize))
        .route("/v1/health", get(get_health))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(manager)
}

async fn authorize(manager: LeaseManagerState, request: Request, next: Next) -> HostResult {
    if !manager.settings.token.authorizes(request.headers()) {
        return Err(HostError::Unauthorized);
    }
    Ok(next.run(request).await)
}

/// This route needs no token, so it reports an hdc error only as having no phones.
async fn get_health(manager: LeaseManagerState) -> Json<Value> {
    let phones = manager.list_phones().await.unwrap_or_default();
    let free = phones.iter().filter(|phone| !phone.in_use).count();
    Json(
        json!({"devices_total": phones.len(), "devices_free": free, "sessions_active": manager.lease_count()}),
    )
}

async fn list_devices(manager: LeaseManagerState) -> HostResult<Json<PhoneList>> {
    manager.read_missing_facts().await?;
    Ok(Json(PhoneList { devices: manager.list_phones().await? }))
}

/// Returns when a lease that was just granted or renewed will expire, in seconds since 1970.
fn expiry_timestamp(lease: &Lease) -> f64 {
    (chrono::Utc::now() + lease.ttl).timestamp_millis() as f64 / 1000.0
}

async fn create_lease(manager: LeaseManagerState, body: RequestBody) -> HostResult<Json<LeaseGrant>> {
    let body = body.map_err(|_| HostError::BodyTooLarge)?;
    // A body that is empty or is not JSON asks for any phone.
    let request = serde_json::from_slice(&body).unwrap_or(json!({}));
    let request = serde_json::from_value(request).map_err(HostError::InvalidRequest)?;
    let lease = manager.grant(request).await?;
    Ok(Json(LeaseGrant {
        id: lease.id.clone(),
        serial: lease.facts.serial.clone(),
        expires_at: expiry_timestamp(&lease),
        ttl_seconds: Some(lease.ttl.as_secs_f64()),
        facts: Some(lease.facts.clone()),
    }))
}

async fn renew_lease(manager: LeaseManagerState, Path(id): Path<String>) -> HostResult<Json<Value>> {
    let lease = manager.find_lease(&id)?;
    lease.renew()?;
    Ok(Json(json!({"expires_at": expiry_timestamp(&lease), "ttl_seconds": lease.ttl.as_secs_f64()})))
}

/// Responds only when the phone can be leased again. Releasing a lease that has already ended succeeds.
async fn release_lease(manager: LeaseManagerState, Path(id): Path<String>) -> StatusCode {
    if let Ok(lease) = manager.find_lease(&id) {
        lease.end(EndReason::Released);
        lease.phone_freed.cancelled().await;
    }
    StatusCode::NO_CONTENT
}

async fn execute_operation(
    manager: LeaseManagerState,
    Path(id): Path<String>,
    body: RequestBody,
) -> HostResult<Json<OperationReply>> {
    let lease = manager.find_lease(&id)?;
    let operation = DeviceOperation::parse(&body.map_err(|_| HostError::BodyTooLarge)?)?;
    let reply = lease.with_phone(|mut phone| async move {
        operation.execute(&mut phone, manager.settings.install_folder.as_ref()).await
    });
    Ok(Json(reply.await?.map_err(HostError::disconnected)?))
}

async fn get_screenshot(manager: LeaseManagerState, Path(id): Path<String>) -> HostResult {
    let lease = manager.find_lease(&id)?;
    let settle = manager.settings.capture.settle;
    let snapshot = lease.with_phone(|mut phone| async move { phone.snapshot(true, settle).await }).await?;
    let snapshot = snapshot.map_err(|error| HostError::read_failed("screenshot_failed", error))?;
    Ok(([(header::CONTENT_TYPE, "image/jpeg")], snapshot.screenshot.unwrap_or_default()).into_response())
}

async fn get_ui_tree(
    manager: LeaseManagerState,
    Path(id): Path<String>,
    query: OptionalRawQuery,
    headers: HeaderMap,
) -> HostResult {
    const CODE: &str = "ui_tree_failed";
    let screen = read_screen(&manager, &id, false, query).await?;
    let (state, _) = screen.map_err(|error| HostError::read_failed(CODE, error))?;
    let encodings = headers.get(header::ACCEPT_ENCODING).and_then(|value| value.to_str().ok());
    if !encodings.unwrap_or("").contains("gzip") {
        return Ok(Json(state).into_response());
    }
    let body = state.to_gzip().map_err(|error| HostError::read_failed(CODE, error))?;
    Ok(([(header::CONTENT_TYPE, "application/json"), (header::CONTENT_ENCODING, "gzip")], body)
        .into_response())
}

async fn get_state(
    manager: LeaseManagerState,
    Path(id): Path<String>,
    query: OptionalRawQuery,
) -> HostResult<Vec<u8>> {
    const CODE: &str = "state_failed";
    let screen = read_screen(&manager, &id, true, query).await?;
    let (state, jpeg) = screen.map_err(|error| HostError::read_failed(CODE, error))?;
    state.to_frame(&jpeg).map_err(|error| HostError::read_failed(CODE, error))
}

/// Returns the state and the screenshot, which is empty unless it is asked for.
async fn read_screen(
    manager: &LeaseManager,
    id: &str,
    with_screenshot: bool,
    query: OptionalRawQuery,
) -> HostResult<Result<(ScreenState, Vec<u8>), DeviceError>> {
    let lease = manager.find_lease(id)?;
    let options = manager.settings.capture.clone();
    let raw_query = query.ok().map(|Query(query)| query);
    let settle = raw_query.as_ref().map_or(options.settle, requested_settle);
    let read = lease.with_phone(move |mut phone| async move {
        let mut snapshot = phone.snapshot(with_screenshot, settle).await?;
        let jpeg = snapshot.screenshot.take().unwrap_or_default();
        let state = match raw_query {
            Some(query) => phone.raw_state(snapshot, query.events_received).await?,
            None => phone.observation_state(snapshot, &options).await?,
        };
        Ok((state, jpeg))
    });
    read.await
}

fn requested_settle(query: &RawScreenQuery) -> SettleOptions {
    let limited = |millis: u32| Duration::from_millis(millis.into()).min(MAX_SETTLE_TIME);
    SettleOptions {
        interval: limited(query.interval_ms),
        patience: limited(query.patience_ms),
        limit: limited(query.limit_ms),
        ..SettleOptions::default()
    }
}

async fn stop_recording(manager: LeaseManagerState, Path(id): Path<String>) -> HostResult {
    let lease = manager.find_lease(&id)?;
    let video = lease.with_phone(|phone| async move { phone.stop_client_recording().await }).await?;
    let video = video.map_err(|error| HostError::read_failed("recording_failed", error))?;
    Ok(([(header::CONTENT_TYPE, "video/mp4")], video).into_response())
}
