//! Keeping secrets out of what is stored and shown.

mod detect;
mod documents;
mod fields;
mod folder;
mod replace;
mod spellings;
mod stated;
mod withhold;

pub use detect::{PASSWORD_PLACEHOLDER, detect_passwords, is_password_field};
pub use folder::redact_folder;
pub use replace::Mask;
pub use stated::stated_passwords;
pub use withhold::{WITHHELD, may_hide_a_password};
