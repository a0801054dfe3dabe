//! Defines the messages between a host and a client.
//!
//! The protocol is the Python tool's. A comment that starts with "Extension" marks what we have added,
//! which the Python tool neither sends nor reads.

pub(crate) mod action;
mod operation;
mod screen;

use device::DeviceFacts;
pub(crate) use operation::{DeviceQuery, ListedApp, OperationReply, QueryKind};
pub(crate) use screen::{RawScreen, RawScreenQuery, ScreenState};
use serde::{Deserialize, Serialize};

/// The body of a response that has an error status.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ErrorBody {
    /// A fixed code, such as `device_busy`.
    #[serde(rename = "type")]
    pub code: String,
    pub detail: String,
}

/// A phone as its host lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedPhone {
    /// The name by which the host's hdc knows the phone.
    pub serial: String,
    #[serde(default)]
    pub(crate) platform: String,
    /// True if the phone is leased, or if a process on the host has reserved it.
    pub in_use: bool,
    /// True if the host knows the phone's PIN.
    #[serde(default)]
    pub(crate) can_unlock: bool,
    /// Extension: the phone's model and versions. They are also missing if the phone was slow to report them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub facts: Option<DeviceFacts>,
}

/// The response to `GET /v1/devices`.
#[derive(Serialize, Deserialize)]
pub(crate) struct PhoneList {
    pub devices: Vec<ListedPhone>,
}

/// The body of `POST /v1/sessions`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LeaseRequest {
    /// If this is missing or empty, the host picks a phone.
    pub serial: Option<String>,
    /// Extension: the client asks for a shorter time to live (TTL) than the host's own.
    pub ttl_seconds: Option<f64>,
}

/// The response to a [`LeaseRequest`].
#[derive(Serialize, Deserialize)]
pub(crate) struct LeaseGrant {
    pub id: String,
    pub serial: String,
    /// When the lease expires without a heartbeat, in seconds since 1970.
    pub expires_at: f64,
    /// Extension: how long the lease lasts after each heartbeat.
    pub ttl_seconds: Option<f64>,
    /// Extension: the phone's model and versions. A client recognises the Python tool's host by their absence.
    pub facts: Option<DeviceFacts>,
}
