//! A suite run's summary, posted to a team's chat.

mod chat;
mod summary;

pub use chat::{Chat, Webhook};
pub use summary::Summary;
