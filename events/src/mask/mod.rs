//! Keeping secrets out of what is stored and shown.

mod detect;
mod documents;
mod fields;
mod replace;
mod spellings;
mod stated;

pub use detect::{PASSWORD_PLACEHOLDER, detect_passwords, is_password_field};
pub use replace::Mask;
