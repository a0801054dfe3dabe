//! Making up for what the Python tool's host does not do.

use std::time::Duration;

use device::{DeviceError, DeviceFacts, Outcome, Result, Snapshot};
use events::{Action, Orientation};

use super::lease::{Lease, Repeat};
use crate::observation::snapshot_of;
use crate::wire::{Deed, State};

/// For the keyboard to come up.
const FOCUS_TIME: Duration = Duration::from_millis(500);

/// It tells neither the model nor the system's version.
pub(super) async fn facts(lease: &Lease) -> Result<DeviceFacts> {
    let listed = lease.farm().phones().await.unwrap_or_default();
    Ok(DeviceFacts {
        has_pin: listed.iter().any(|phone| phone.serial == lease.granted.serial && phone.can_unlock),
        foldable: snapshot(lease.state(false, None).await?.0)?.fold.is_some(),
        ..DeviceFacts::default()
    })
}

pub(super) fn snapshot(state: State) -> Result<Snapshot> {
    snapshot_of(state.observation).map_err(|error| DeviceError::failed("reading the screen", error))
}

/// It does not tell how the phone was before, so that is taken to be upright and the other way round.
pub(super) fn undoing(action: &Action) -> Option<Action> {
    match action {
        Action::Rotate(_) => Some(Action::Rotate(Orientation::Portrait)),
        Action::Fold { expanded } => Some(Action::Fold { expanded: !expanded }),
        _ => None,
    }
}

pub(super) async fn act(lease: &Lease, action: &Action) -> Result<Outcome> {
    let what = action.kind().as_str();
    let send = async |action: &Action| lease.operate(what, Repeat::OnlyIfUnsent, &Deed::from(action)).await;
    match action {
        Action::ClearAppData { .. } => {
            Err(DeviceError::failed(what, "the farm's host is the Python tool, which cannot do that"))
        }
        Action::DoubleTap(point) => {
            send(&Action::Tap(*point)).await?;
            send(&Action::Tap(*point)).await.map(|_| Outcome::Done)
        }
        Action::InputText { into, .. } => {
            if let Some(point) = into {
                send(&Action::Tap(*point)).await?;
                tokio::time::sleep(FOCUS_TIME).await;
            }
            match send(action).await?.result.as_bool() {
                Some(false) => Err(DeviceError::failed("typing", "the farm's host could not type it")),
                _ => Ok(Outcome::Typed { confirmed: false }),
            }
        }
        _ => send(action).await.map(|_| Outcome::Done),
    }
}
