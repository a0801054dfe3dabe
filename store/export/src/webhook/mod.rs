//! Posts the summary of a suite run to a team's chat.

mod chat;
mod summary;

pub use chat::{Chat, Webhook, WebhookError};
pub use summary::{CaseHistoryRow, Summary, SummaryLanguage};
