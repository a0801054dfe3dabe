//! Asking a model that has not seen the run whether a screenshot confirms a checkpoint.

use llm::{ContentPart, Message, ModelRequest, Tool};
use serde_json::json;

use crate::session::Session;
use crate::tools::RawArguments;
use crate::{ModelRole, PromptError};

const TOOL: &str = "answer_from_picture";

/// Why a screenshot does not confirm a checkpoint. The text is sent to the model and recorded.
#[derive(Debug, thiserror::Error)]
pub(super) enum PictureCheckError {
    #[error("the model is shown no screenshots")]
    NoScreenshot,
    #[error("the model takes no screenshots")]
    ImageRefused,
    #[error(transparent)]
    Prompt(#[from] PromptError),
    #[error("the screenshot could not be checked: {0}")]
    Model(#[from] llm::Error),
    #[error("a separate look at the screenshot did not confirm the checkpoint")]
    NotConfirmed,
}

/// Returns the text that the model read in `picture`, if the model finds that `checkpoint` holds.
pub(super) async fn confirm(
    session: &Session<'_>,
    checkpoint: &str,
    picture: Option<&ContentPart>,
) -> Result<String, PictureCheckError> {
    let picture = picture
        .filter(|_| session.takes_images(ModelRole::PictureCheck))
        .ok_or(PictureCheckError::NoScreenshot)?;
    let properties =
        json!({"seen": {"type": "string"}, "holds": {"type": "string", "enum": ["yes", "no", "unclear"]}});
    let statement = ContentPart::Text(format!("<statement>\n{checkpoint}\n</statement>"));
    let request = ModelRequest {
        system: session.setup.prompts.plain("picture_check.md")?,
        tools: vec![Tool {
            name: TOOL.into(),
            description: "Say whether the screenshot bears the statement out.".into(),
            parameters: json!({"type": "object", "properties": properties, "required": ["seen", "holds"]}),
        }],
        messages: vec![Message::User(vec![statement, picture.clone()])],
        forced_tool: Some(TOOL.into()),
    };
    let reply = session.ask(ModelRole::PictureCheck, &request).await?;
    // The client asks again without the picture if the model refuses it, and that answer cannot be used.
    if !session.takes_images(ModelRole::PictureCheck) {
        return Err(PictureCheckError::ImageRefused);
    }
    let answer = reply
        .runnable_calls()
        .iter()
        .find(|call| call.name == TOOL)
        .map(|call| RawArguments::new(&call.args));
    let field = |name| answer.as_ref().and_then(|answer| answer.prose(name)).unwrap_or_default();
    let seen = field("seen");
    if field("holds").eq_ignore_ascii_case("yes") && !seen.trim().is_empty() {
        Ok(seen)
    } else {
        Err(PictureCheckError::NotConfirmed)
    }
}
