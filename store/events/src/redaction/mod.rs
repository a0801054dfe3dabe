//! Keeping secrets out of what is stored and shown.

mod detect;
mod file;
mod event;
mod folder;
mod redactor;
mod spellings;
mod stated;
mod withhold;

pub use detect::{PASSWORD_PLACEHOLDER, detect_passwords, is_password_field};
pub use folder::redact_folder;
pub use redactor::Redactor;
pub use stated::stated_passwords;
pub use withhold::{WITHHELD, may_contain_unknown_password};
