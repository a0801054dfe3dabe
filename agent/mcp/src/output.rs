//! Converts what a tool returns into the protocol's content blocks.

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

/// The result of a tool call that succeeded.
pub(crate) enum ToolOutput {
    /// This JSON object is sent both as text and as the structured content.
    Object(Value),
    /// The structured content holds this value under `result`. A list gets one text block for each item.
    Wrapped(Value),
    /// This picture is sent in Base64, followed by the caption if there is one.
    Image { bytes: Vec<u8>, media_type: &'static str, caption: Option<String> },
}

impl From<ToolOutput> for CallToolResult {
    fn from(output: ToolOutput) -> Self {
        let text = |value: &Value| ContentBlock::text(value.to_string());
        let (content, structured) = match output {
            ToolOutput::Object(value) => (vec![text(&value)], Some(value)),
            ToolOutput::Wrapped(Value::Array(items)) => {
                (items.iter().map(text).collect(), Some(json!({"result": items})))
            }
            ToolOutput::Wrapped(value) => (vec![text(&value)], Some(json!({"result": value}))),
            ToolOutput::Image { bytes, media_type, caption } => {
                let mut content = vec![ContentBlock::image(BASE64_STANDARD.encode(bytes), media_type)];
                if let Some(caption) = caption {
                    content.push(ContentBlock::text(caption));
                }
                (content, None)
            }
        };
        let mut result = Self::success(content);
        result.structured_content = structured;
        result
    }
}
