//! Redaction, which keeps secrets out of everything that is stored or shown.
//!
//! A [`Redactor`] knows some secret values and replaces them with placeholders. The values come from the user's
//! settings, from the text of a goal (`stated`), from what a run typed into password fields (`detect`), or from their
//! form in another agent's run (`credentials`).
//! `event`, `json`, `file` and `folder` apply a redactor to each kind of data. If a damaged log may hold a password
//! that cannot be identified, all of its free text is withheld (`withhold`).

mod credentials;
mod detect;
mod event;
mod file;
mod folder;
mod json;
mod redactor;
mod spellings;
mod stated;
mod typed_in_code;
mod withhold;

pub use detect::{PASSWORD_PLACEHOLDER, detect_passwords, is_password_field};
pub use folder::redact_folder;
pub use redactor::Redactor;
pub use stated::stated_passwords;
pub use withhold::may_contain_unknown_password;

/// The placeholder of a declared secret begins with this, and ends with the secret's name and `}`.
pub const SECRET_PREFIX: &str = "${secret:";

/// Returns `${secret:NAME}`, which stands for the secret `name` wherever its value may not appear.
pub fn secret_placeholder(name: &str) -> String {
    format!("{SECRET_PREFIX}{name}}}")
}
