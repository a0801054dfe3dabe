//! Controls a HarmonyOS phone, and turns its screen into text and pictures that a model can use.
//!
//! - [`Hdc`] is a client of the hdc server. It lists phones, chooses one, and reserves it against other
//!   processes.
//! - [`Device`] is the trait through which an agent uses a phone. It performs an [`events::Action`] and takes
//!   a [`ScreenSnapshot`] of the screen. [`HarmonyDevice`] implements it with hdc and uitest, the phone's UI test
//!   service.
//! - [`ScreenCapture::of`] turns a snapshot into a [`Perception`] (the screen text and the numbered elements) and a
//!   [`Picture`]. [`perceive`] makes a perception from a layout alone. Neither needs a phone.
//! - [`diagnose`] runs the checks of `harmonyrun doctor`.
//!
//! ```no_run
//! use device::{
//!     CaptureOptions, Device, DeviceSettings, HarmonyDevice, Hdc, HdcSettings, ScreenCapture, TapPlacement,
//! };
//! use events::Action;
//!
//! async fn tap_element_3() -> Result<(), Box<dyn std::error::Error>> {
//!     let variables = |name: &str| std::env::var(name).ok();
//!     let hdc = Hdc::new(HdcSettings::from_variables(&variables)?);
//!     let serial = hdc.choose(None).await?;
//!     let settings = DeviceSettings::from_variables(&serial, None, &variables)?;
//!     let phone = HarmonyDevice::connect(&hdc, &serial, settings, None).await?;
//!
//!     let options = CaptureOptions::default();
//!     let snapshot = phone.snapshot(options.needs_screenshot(), options.settle).await?;
//!     let screen = ScreenCapture::of(snapshot, &options)?.perception;
//!     println!("{}", screen.text);
//!
//!     phone.act(&Action::Tap(screen.tap_point(3, TapPlacement::Centre)?)).await?;
//!     phone.close().await?;
//!     Ok(())
//! }
//! ```
//!
//! The crate reads no settings from a config file or the environment. The caller passes them in.

#![deny(missing_docs)]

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

pub use capture::{CaptureOptions, ScreenCapture};
pub use device::{App, Device, DeviceFacts, FoldState, LogLine, OperationObserver, ScreenSnapshot};
pub use doctor::{CheckStatus, DoctorCheck, diagnose};
pub use error::{ConnectionError, DeviceError, Result, VariableError};
pub use geometry::Size;
pub use harmony::HarmonyDevice;
pub use hdc::{ConnectionState, Hdc, ListedDevice};
pub use outcome::ActionOutcome;
pub use perception::{
    Keyboard, LayoutError, LayoutNode, ModalKind, Page, PerceiveOptions, Perception, PerceptionMode, Quoted,
    TapPlacement, TargetError, Visibility, WindowRole, perceive,
};
pub use picture::{AnnotationOptions, Picture, PictureError};
pub use picture_comparison::PictureComparison;
pub use reservation::Reservation;
pub use settings::{DeviceSettings, HdcSettings, Pin, UitestSettings};
pub use settle::{SettleOptions, UnsettledAction, fingerprint};
pub use variables::{VariableLookup, serial_suffix};
