//! A HarmonyOS phone: act on it, and read its screen as a model needs it.
//!
//! ```ignore
//! let hdc = Hdc::new(HdcSettings::from_variables(&variables)?);
//! let serial = hdc.choose(None).await?;
//! let settings = DeviceSettings::from_variables(&serial, None, &variables)?;
//! let phone = HarmonyDevice::connect(&hdc, &serial, settings, None).await?;
//!
//! let screen = capture(&phone, &CaptureOptions::default()).await?.perception;
//! println!("{}", screen.text);
//! phone.act(&Action::Tap(screen.tap_point(3, Aim::Centre)?)).await?;
//! phone.close().await?;
//! ```
//!
//! [`Device`] is all that an agent needs, [`perceive`] works without a phone, and [`diagnose`] says
//! why one does not work. Nothing here reads a config file or the process's environment.

mod capture;
mod device;
mod doctor;
mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
mod geometry;
mod harmony;
mod hdc;

mod outcome;
mod parsers;
mod perception;
mod picture;
mod picture_comparison;
mod reservation;
mod settings;
mod settle;
mod uitest;
mod variables;

pub use capture::{Capture, CaptureOptions, capture};
pub use device::{App, Device, DeviceFacts, FoldState, LogLine, Observer, Snapshot};
pub use doctor::{CheckStatus, DoctorCheck, diagnose};
pub use error::{ConnectionError, DeviceError, Result, VariableError};
pub use geometry::Size;
pub use harmony::HarmonyDevice;
pub use hdc::{ConnectionState, Hdc, ListedDevice};
pub use outcome::ActionOutcome;

pub use perception::{
    Keyboard, LayoutError, ModalKind, Mode, Node, Page, PerceiveOptions, Perception, Quoted, TapPlacement,
    TargetError, Visibility, WindowRole, perceive,
};
pub use picture::{Annotation, Picture};
pub use picture_comparison::PictureComparison;
pub use reservation::Reservation;
pub use settings::{DeviceSettings, HdcSettings, Pin, UitestSettings};
pub use settle::{Settle, UnsettledAction, fingerprint};
pub use variables::{Variables, serial_suffix};
