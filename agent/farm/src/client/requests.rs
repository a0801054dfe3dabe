//! Builds the requests that use a leased phone, and decodes their responses.

use device::{DeviceError, Result};
use events::{Action, ActionKind};
use reqwest::{Method, RequestBuilder, header};

use super::LONG_TIMEOUT;
use super::lease::{LeaseClient, RetryPolicy};
use crate::wire::action::{FAILED_PREFIX, WireAction, is_slow};
use crate::wire::{DeviceQuery, OperationReply, RawScreenQuery, ScreenState};

/// The name of a screen read in errors.
pub(super) const READING_THE_SCREEN: &str = "reading the screen";

impl LeaseClient {
    /// Sends an action, which is never carried out twice.
    ///
    /// `requested` is the kind of action that the caller asked for, and errors name it. It differs from the
    /// kind of `action` when that is only one step, such as one tap of a double tap.
    pub async fn send_action(&self, action: &Action, requested: ActionKind) -> Result<OperationReply> {
        let body = WireAction::from(action);
        let build_request = || {
            let request = self.request(Method::POST, "/action").json(&body);
            if is_slow(requested) { request.timeout(LONG_TIMEOUT) } else { request }
        };
        self.send_operation(requested.as_str(), RetryPolicy::OnlyIfUnsent, build_request).await
    }

    pub async fn send_query(&self, query: &DeviceQuery, policy: RetryPolicy) -> Result<OperationReply> {
        let build_request = || self.request(Method::POST, "/action").json(query);
        self.send_operation(query.kind().as_str(), policy, build_request).await
    }

    /// Returns only a reply that reports success. Each of the three ways of reporting failure becomes an error.
    async fn send_operation(
        &self,
        operation: &str,
        policy: RetryPolicy,
        build_request: impl Fn() -> RequestBuilder,
    ) -> Result<OperationReply> {
        let body = self.send_with_retries(operation, policy, build_request).await?;
        let reply: OperationReply =
            serde_json::from_slice(&body).map_err(|error| DeviceError::failed(operation, error))?;
        if let Some(error) = reply.device_error {
            return Err(error.into());
        }
        if !reply.ok {
            return Err(DeviceError::failed(operation, reply.error.unwrap_or_default()));
        }
        if self.has_python_host()
            && let Some(message) = reply.result.as_str()
            && message.starts_with(FAILED_PREFIX)
        {
            return Err(DeviceError::failed(operation, message));
        }
        Ok(reply)
    }

    /// Fetches the screen and, if it is asked for, the screenshot. Without `raw`, the host sends an observation.
    pub async fn fetch_screen(
        &self,
        with_screenshot: bool,
        raw: Option<&RawScreenQuery>,
    ) -> Result<(ScreenState, Option<Vec<u8>>)> {
        let build_request = || {
            let request = if with_screenshot {
                self.request(Method::GET, "/state")
            } else {
                self.request(Method::GET, "/ui_tree").header(header::ACCEPT_ENCODING, "gzip")
            };
            match raw {
                Some(query) => request.query(query),
                None => request,
            }
        };
        let body = self.send_with_retries(READING_THE_SCREEN, RetryPolicy::Always, build_request).await?;
        let decoded = if with_screenshot {
            ScreenState::from_frame(&body).map(|(state, jpeg)| (state, Some(jpeg.to_vec())))
        } else {
            ScreenState::from_gzip_or_json(&body).map(|state| (state, None))
        };
        decoded.map_err(|error| DeviceError::failed(READING_THE_SCREEN, error))
    }
}
