//! Asking a model that has not seen the run whether a screenshot bears a checkpoint out.

use llm::{ContentPart, Message, Request, Tool};
use serde_json::json;

use crate::Role;
use crate::session::Session;
use crate::tools::Arguments;

const TOOL: &str = "answer_from_picture";

/// Returns what the model read in the picture if it confirms `checkpoint`, and otherwise why it does not.
pub(super) async fn confirm(
    session: &Session<'_>,
    checkpoint: &str,
    picture: Option<&ContentPart>,
) -> Result<String, String> {
    let picture = picture
        .filter(|_| session.takes_images(Role::PictureCheck))
        .ok_or("the model is shown no screenshots")?;
    let properties =
        json!({"seen": {"type": "string"}, "holds": {"type": "string", "enum": ["yes", "no", "unclear"]}});
    let statement = ContentPart::Text(format!("<statement>\n{checkpoint}\n</statement>"));
    let request = Request {
        system: session.setup.prompts.plain("picture_check.md").map_err(|error| error.to_string())?,
        tools: vec![Tool {
            name: TOOL.into(),
            description: "Say whether the screenshot bears the statement out.".into(),
            parameters: json!({"type": "object", "properties": properties, "required": ["seen", "holds"]}),
        }],
        messages: vec![Message::User(vec![statement, picture.clone()])],
        forced_tool: Some(TOOL.into()),
    };
    let reply = session.ask(Role::PictureCheck, &request).await;
    let reply = reply.map_err(|error| format!("the screenshot could not be checked: {error}"))?;
    // The client asks again without the picture if the model refuses it, and that answer is worth nothing.
    if !session.takes_images(Role::PictureCheck) {
        return Err("the model takes no screenshots".to_owned());
    }
    let answer =
        reply.runnable_calls().iter().find(|call| call.name == TOOL).map(|call| Arguments::of(&call.args));
    let field = |name| answer.as_ref().and_then(|answer| answer.words(name)).unwrap_or_default();
    let seen = field("seen");
    if field("holds").eq_ignore_ascii_case("yes") && !seen.trim().is_empty() {
        Ok(seen)
    } else {
        Err("a separate look at the screenshot did not confirm the checkpoint".to_owned())
    }
}
