//! For `doctor`: two turns with a model, made as a run makes its first two steps.

use std::time::Duration;

use llm::{CallOptions, Client, ContentPart, Message, Reply, Request, Tool};
use serde_json::json;

use crate::error::{CliError, CliResult};
use crate::terminal::wording;

const LONGEST_WAIT: Duration = Duration::from_secs(60);

fn grey_picture() -> ContentPart {
    let mut jpeg = std::io::Cursor::new(Vec::new());
    let picture = image::RgbImage::from_pixel(64, 64, image::Rgb([128; 3]));
    picture.write_to(&mut jpeg, image::ImageFormat::Jpeg).expect("a picture can be written to memory");
    ContentPart::Image { jpeg: jpeg.into_inner().into(), path: String::new() }
}

/// Many models answer a plain question, and yet take no tools, or refuse a history that has their own call in it.
pub(super) async fn check_model(
    client: &Client,
    options: CallOptions,
    gets_pictures: bool,
) -> CliResult<String> {
    let parameters =
        json!({"type": "object", "properties": {"ready": {"type": "boolean"}}, "required": ["ready"]});
    let opening = Message::user(
        "This is a check of the connection. In each turn, call `answer` with ready set to true.",
    );
    let turn = |number: u32| {
        let picture = (gets_pictures && client.takes_images()).then(grey_picture);
        Message::User([ContentPart::Text(format!("Turn {number}."))].into_iter().chain(picture).collect())
    };
    let mut request = Request {
        tools: vec![Tool { name: "answer".into(), description: "Give the answer.".into(), parameters }],
        messages: vec![opening.clone(), turn(1)],
        ..Request::default()
    };
    let options = CallOptions { attempts: 1, timeout: options.timeout.min(LONGEST_WAIT), ..options };
    let first = ask(client, "check1", &request, &options).await?;

    // A run leaves the earlier screen out of its history, so the first turn's picture is left out here too.
    let results = first.event.tool_calls.iter().map(|call| Message::ToolResult {
        call_id: call.call_id.clone(),
        text: "Noted.".to_owned(),
        is_error: false,
    });
    let history = [opening, Message::assistant(first.event.clone(), false)].into_iter().chain(results);
    request.messages = history.chain([turn(2)]).collect();
    let second = ask(client, "check2", &request, &options).await;
    second.map_err(|mut failure| {
        failure.message.insert_str(0, "in the second turn, ");
        failure
    })?;

    let pictures = if gets_pictures && !client.takes_images() {
        "; it takes no images, so it gets only the screen's text"
    } else {
        ""
    };
    let usage = match (first.event.usage.is_reported(), first.event.cost_usd) {
        (false, _) => "; it reports no token counts",
        (true, None) => "; its price is unknown, so add it under `prices` to see costs",
        (true, Some(_)) => "",
    };
    let time = wording::seconds(first.event.duration_ms);
    Ok(format!(
        "{} at {} answered in {time}, and took a second turn{pictures}{usage}",
        client.model(),
        client.url()
    ))
}

async fn ask(client: &Client, call_id: &str, request: &Request, options: &CallOptions) -> CliResult<Reply> {
    let reply = client.call(call_id, request, options, |_| {}).await;
    let reply = reply.map_err(|error| CliError::error(&error).help(error.kind.hint()))?;
    if reply.runnable_calls().is_empty() {
        let message = format!("{} answered, but did not call the tool that it was asked to", client.model());
        return Err(CliError::error(message).help("Choose a model, or start its server, with tool calling"));
    }
    Ok(reply)
}
