//! Imports runs of older and foreign formats as today's events.

pub mod atif;
pub mod native;
pub mod python;
mod roles;
mod screens;

use events::{Event, Problem, Screens};
pub use roles::{SYSTEM_BAR_CLASS, role_of_class};
pub use screens::unreadable;

pub const META_FILE: &str = "meta.json";
pub const REPORT_FILE: &str = "report.json";

/// A run as today's events, not yet masked.
pub struct Recording {
    pub format: &'static str,
    pub events: Vec<Event>,
    pub screens: Screens,
    pub problems: Vec<Problem>,
    pub is_live: bool,
}
