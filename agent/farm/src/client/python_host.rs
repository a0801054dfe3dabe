//! Emulates the features that the Python tool's host lacks.

use std::time::Duration;

use device::{ActionOutcome, DeviceError, DeviceFacts, Result, ScreenSnapshot};
use events::Action;

use super::lease::LeaseClient;
use super::requests::READING_THE_SCREEN;
use crate::observation::to_snapshot;
use crate::wire::ScreenState;
use crate::wire::action::{PythonHostPlan, python_host_plan};

/// How long the keyboard is given to appear after a field is tapped.
const KEYBOARD_DELAY: Duration = Duration::from_millis(500);

/// Works out whether the phone folds and has a PIN. The host reports neither the model nor the OS version.
pub(super) async fn read_facts(lease: &LeaseClient) -> Result<DeviceFacts> {
    let listed = lease.farm.list_phones().await.unwrap_or_default();
    let (state, _) = lease.fetch_screen(false, None).await?;
    Ok(DeviceFacts {
        has_pin: listed.iter().any(|phone| phone.serial == lease.grant.serial && phone.can_unlock),
        foldable: parse_snapshot(state)?.fold.is_some(),
        ..DeviceFacts::default()
    })
}

pub(super) fn parse_snapshot(state: ScreenState) -> Result<ScreenSnapshot> {
    to_snapshot(state.observation).map_err(|error| DeviceError::failed(READING_THE_SCREEN, error))
}

pub(super) async fn perform(lease: &LeaseClient, action: &Action) -> Result<ActionOutcome> {
    let kind = action.kind();
    match python_host_plan(action) {
        PythonHostPlan::Send => {
            lease.send_action(action, kind).await?;
            Ok(ActionOutcome::Done)
        }
        PythonHostPlan::TapTwice(point) => {
            lease.send_action(&Action::Tap(point), kind).await?;
            lease.send_action(&Action::Tap(point), kind).await?;
            Ok(ActionOutcome::Done)
        }
        PythonHostPlan::TapThenType(field) => {
            if let Some(point) = field {
                lease.send_action(&Action::Tap(point), kind).await?;
                tokio::time::sleep(KEYBOARD_DELAY).await;
            }
            if lease.send_action(action, kind).await?.result.as_bool() == Some(false) {
                return Err(DeviceError::failed("typing", "the farm's host could not type it"));
            }
            Ok(ActionOutcome::Typed { confirmed: false })
        }
        PythonHostPlan::Unsupported => Err(DeviceError::failed(
            kind.as_str(),
            "the farm's host is the Python tool, which cannot do that",
        )),
    }
}
