//! The host's HTTP interface.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, Path, Query, Request};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use device::{Capture, Device, DeviceError, Settle, Snapshot};
use serde_json::{Value, json};

use super::Refused;
use super::lease::Lease;
use super::lease_manager::Lender;
use super::operations::Operation;
use crate::observation::observation;
use crate::wire::{Granted, Phones, RawQuery, RawScreen, Refusal, Reply, State};

const LONGEST_BODY: usize = 256 << 10;
const LONGEST_SETTLING: Duration = Duration::from_secs(60);

type Host = axum::extract::State<Arc<Lender>>;
type Served<T = Response> = Result<T, Refused>;

pub(super) fn routes(lender: Arc<Lender>) -> Router {
    Router::new()
        .route("/v1/devices", get(devices))
        .route("/v1/sessions", post(lend))
        .route("/v1/sessions/{id}", delete(release))
        .route("/v1/sessions/{id}/heartbeat", post(heartbeat))
        .route("/v1/sessions/{id}/action", post(action))
        .route("/v1/sessions/{id}/screenshot", get(screenshot))
        .route("/v1/sessions/{id}/ui_tree", get(ui_tree))
        .route("/v1/sessions/{id}/state", get(state))
        .route("/v1/sessions/{id}/recording", post(recording))
        .layer(from_fn_with_state(lender.clone(), authorise))
        .route("/v1/health", get(health))
        .layer(DefaultBodyLimit::max(LONGEST_BODY))
        .with_state(lender)
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let (status, kind, detail) = match self {
            Self::Unauthorized => {
                (StatusCode::UNAUTHORIZED, "unauthorized", "the bearer token is missing or wrong".into())
            }
            Self::Invalid(why) => (StatusCode::BAD_REQUEST, "invalid_request", why),
            Self::TooLarge => (
                StatusCode::PAYLOAD_TOO_LARGE,
                "invalid_request",
                format!("a body is limited to {} KiB", LONGEST_BODY >> 10),
            ),
            Self::UnknownOp(op) => (StatusCode::BAD_REQUEST, "unknown_op", format!("there is no op {op:?}")),
            Self::NotFound(why) => (StatusCode::NOT_FOUND, "device_not_found", why),
            Self::Busy(why) => (StatusCode::CONFLICT, "device_busy", why),
            Self::Expired => (StatusCode::GONE, "session_expired", "the lease has ended".into()),
            Self::Unreadable(kind, why) => (StatusCode::INTERNAL_SERVER_ERROR, kind, why),
            Self::Disconnected(why) => (StatusCode::BAD_GATEWAY, "device_disconnected", why),
        };
        (status, Json(Refusal { kind: kind.to_owned(), detail })).into_response()
    }
}

async fn authorise(lender: Host, request: Request, next: Next) -> Served {
    if lender.settings.token.is_in(request.headers()) {
        Ok(next.run(request).await)
    } else {
        Err(Refused::Unauthorized)
    }
}

/// It needs no token, so it does not say what is wrong with hdc.
async fn health(lender: Host) -> Json<Value> {
    let phones = lender.phones().await.unwrap_or_default();
    let free = phones.iter().filter(|phone| !phone.in_use).count();
    Json(
        json!({"devices_total": phones.len(), "devices_free": free, "sessions_active": lender.lease_count()}),
    )
}

async fn devices(lender: Host) -> Served<Json<Phones>> {
    lender.get_acquainted().await?;
    Ok(Json(Phones { devices: lender.phones().await? }))
}

fn expires_at(lease: &Lease) -> f64 {
    (chrono::Utc::now() + lease.ttl).timestamp_millis() as f64 / 1000.0
}

async fn lend(lender: Host, body: Result<Bytes, BytesRejection>) -> Served<Json<Granted>> {
    let request = serde_json::from_slice(&body.map_err(|_| Refused::TooLarge)?).unwrap_or(json!({}));
    let lease = lender
        .lend(serde_json::from_value(request).map_err(|error| Refused::Invalid(error.to_string()))?)
        .await?;
    Ok(Json(Granted {
        id: lease.id.clone(),
        serial: lease.facts.serial.clone(),
        expires_at: expires_at(&lease),
        ttl_seconds: Some(lease.ttl.as_secs_f64()),
        facts: Some(lease.facts.clone()),
    }))
}

async fn heartbeat(lender: Host, Path(id): Path<String>) -> Served<Json<Value>> {
    let lease = lender.lease(&id)?;
    lease.extend()?;
    Ok(Json(json!({"expires_at": expires_at(&lease), "ttl_seconds": lease.ttl.as_secs_f64()})))
}

/// It answers once the phone can be leased again.
async fn release(lender: Host, Path(id): Path<String>) -> StatusCode {
    if let Ok(lease) = lender.lease(&id) {
        lease.end("it was released");
        lease.freed.cancelled().await;
    }
    StatusCode::NO_CONTENT
}

async fn action(
    lender: Host,
    Path(id): Path<String>,
    body: Result<Bytes, BytesRejection>,
) -> Served<Json<Reply>> {
    let (lease, operation) = (lender.lease(&id)?, Operation::parse(&body.map_err(|_| Refused::TooLarge)?)?);
    let reply = lease.work(|mut phone| async move {
        operation.carry_out(&mut phone, lender.settings.install_folder.as_deref()).await
    });
    Ok(Json(reply.await?.map_err(|error| Refused::Disconnected(error.to_string()))?))
}

async fn screenshot(lender: Host, Path(id): Path<String>) -> Served {
    let settle = lender.settings.capture.settle;
    let taken =
        lender.lease(&id)?.work(|mut phone| async move { phone.snapshot(true, settle).await }).await?;
    let snapshot = taken.map_err(|error| Refused::Unreadable("screenshot_failed", error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "image/jpeg")], snapshot.screenshot.unwrap_or_default()).into_response())
}

async fn ui_tree(lender: Host, Path(id): Path<String>, query: Raw, headers: HeaderMap) -> Served {
    let failed = |why: String| Refused::Unreadable("ui_tree_failed", why);
    let (state, _) = read(&lender, &id, false, query).await?.map_err(|error| failed(error.to_string()))?;
    if !headers
        .get(header::ACCEPT_ENCODING)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|all| all.contains("gzip"))
    {
        return Ok(Json(state).into_response());
    }
    let body = state.gzipped().map_err(|error| failed(error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "application/json"), (header::CONTENT_ENCODING, "gzip")], body)
        .into_response())
}

async fn state(lender: Host, Path(id): Path<String>, query: Raw) -> Served<Vec<u8>> {
    let failed = |why: String| Refused::Unreadable("state_failed", why);
    let (state, jpeg) = read(&lender, &id, true, query).await?.map_err(|error| failed(error.to_string()))?;
    state.framed_with(&jpeg).map_err(|error| failed(error.to_string()))
}

type Raw = Result<Query<RawQuery>, QueryRejection>;

async fn read(
    lender: &Lender,
    id: &str,
    with_screenshot: bool,
    query: Raw,
) -> Served<Result<(State, Vec<u8>), DeviceError>> {
    let (options, raw) = (lender.settings.capture.clone(), query.ok().map(|Query(raw)| raw));
    let within_reason = |millis: u32| Duration::from_millis(millis.into()).min(LONGEST_SETTLING);
    let settle = raw.as_ref().map_or(options.settle, |raw| Settle {
        interval: within_reason(raw.interval_ms),
        patience: within_reason(raw.patience_ms),
        limit: within_reason(raw.limit_ms),
        ..Settle::default()
    });
    let work = move |mut phone: tokio::sync::OwnedMutexGuard<super::lease::LentPhone>| async move {
        let mut snapshot = phone.snapshot(with_screenshot, settle).await?;
        let jpeg = snapshot.screenshot.take().unwrap_or_default();
        let mut state = State::default();
        if raw.is_some() {
            let Snapshot { layout, back_stack, fold, moving, .. } = snapshot;
            state.raw = Some(RawScreen {
                layout: events::decode_text(&layout).0.into_owned(),
                back_stack,
                fold,
                moving,
            });
        } else {
            state.observation = observation(&Capture::of(snapshot, &options)?);
        }
        (state.events, state.heard) = phone.events(raw.map(|raw| raw.heard)).await?;
        Ok((state, jpeg))
    };
    lender.lease(id)?.work(work).await
}

/// Ends the recording that the client began, and gives its video.
async fn recording(lender: Host, Path(id): Path<String>) -> Served {
    let fetch = lender.lease(&id)?.work(|phone| async move {
        if phone.is_filmed {
            return Err(DeviceError::Invalid("the farm keeps this recording for itself".to_owned()));
        }
        phone.device.stop_recording().await
    });
    let video = fetch.await?.map_err(|error| Refused::Unreadable("recording_failed", error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "video/mp4")], video).into_response())
}
