//! Checks a model with two turns, which have the same form as a run's first two steps.
//!
//! Many models answer a plain question, but take no tools, or refuse a history that contains their own tool call.

use std::time::Duration;

use llm::{CallOptions, Client, ContentPart, Message, ModelRequest, Reply, Tool};
use serde_json::json;

use crate::error::{Result, RunnerError};

const MAX_TIMEOUT: Duration = Duration::from_secs(60);

/// Runs the check, and returns a sentence about the model. With `needs_images`, each turn has a picture if the
/// model takes pictures.
pub(crate) async fn check_model(client: &Client, options: CallOptions, needs_images: bool) -> Result<String> {
    let options = CallOptions { attempts: 1, timeout: options.timeout.min(MAX_TIMEOUT), ..options };
    let sends_images = needs_images && client.takes_images();
    let instruction = Message::user(
        "This is a check of the connection. In each turn, call `answer` with ready set to true.",
    );
    let parameters =
        json!({"type": "object", "properties": {"ready": {"type": "boolean"}}, "required": ["ready"]});
    let mut request = ModelRequest {
        tools: vec![Tool { name: "answer".into(), description: "Give the answer.".into(), parameters }],
        messages: vec![instruction.clone(), turn_message(1, sends_images)],
        ..ModelRequest::default()
    };
    let first = expect_tool_call(client, "check1", &request, &options).await?.event;

    // A run leaves earlier screens out of its history, so the first turn's message is left out here too.
    request.messages = vec![instruction, Message::assistant(first.clone(), false)];
    for call in &first.tool_calls {
        let call_id = call.call_id.clone();
        request.messages.push(Message::ToolResult { call_id, text: "Noted.".to_owned(), is_error: false });
    }
    request.messages.push(turn_message(2, sends_images));
    if let Err(error) = expect_tool_call(client, "check2", &request, &options).await {
        return Err(RunnerError { message: format!("in the second turn, {error}"), ..error });
    }

    let seconds = first.duration_ms.unwrap_or_default() / 1000.0;
    let mut description =
        format!("{} at {} answered in {seconds:.1} s, and took a second turn", client.model(), client.url());
    if needs_images && !sends_images {
        description += "; it takes no images, so it gets only the screen's text";
    }
    if !first.usage.is_reported() {
        description += "; it reports no token counts";
    } else if first.cost_usd.is_none() {
        description += "; its price is unknown, so add it under `prices` to see costs";
    }
    Ok(description)
}

fn turn_message(number: u32, has_image: bool) -> Message {
    let mut parts = vec![ContentPart::Text(format!("Turn {number}."))];
    if has_image {
        let mut jpeg = std::io::Cursor::new(Vec::new());
        let grey = image::RgbImage::from_pixel(64, 64, image::Rgb([128; 3]));
        grey.write_to(&mut jpeg, image::ImageFormat::Jpeg).expect("a picture can be written to memory");
        parts.push(ContentPart::Image { jpeg: jpeg.into_inner().into(), path: String::new() });
    }
    Message::User(parts)
}

async fn expect_tool_call(
    client: &Client,
    call_id: &str,
    request: &ModelRequest,
    options: &CallOptions,
) -> Result<Reply> {
    let result = client.call(call_id, request, options, |_| {}).await;
    let reply = result.map_err(|error| RunnerError::unavailable(&error).help(error.kind.hint()))?;
    if reply.runnable_calls().is_empty() {
        let message = format!("{} answered, but did not call the tool that it was asked to", client.model());
        return Err(
            RunnerError::unavailable(message).help("Choose a model, or start its server, with tool calling")
        );
    }
    Ok(reply)
}
