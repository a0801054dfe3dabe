//! The prompt of a request in either protocol, as a list of blocks. The script reads the blocks, and token
//! usage is counted from them.

use serde_json::Value;

/// A request that the real service would refuse with HTTP 400. The text is the error's message.
pub(super) struct InvalidRequest(pub String);

impl<T: Into<String>> From<T> for InvalidRequest {
    fn from(message: T) -> Self {
        Self(message.into())
    }
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum BlockKind {
    Tool,
    System,
    User,
    Assistant,
    Call,
    Result,
    /// The block's text is an image in base64.
    Image,
}

pub(super) struct PromptBlock {
    pub kind: BlockKind,
    pub text: String,
    /// Whether the block has `cache_control`.
    pub has_cache_mark: bool,
}

#[derive(Default)]
pub(super) struct Prompt {
    pub model: String,
    /// Each tool's name and parameter schema.
    pub tools: Vec<(String, Value)>,
    /// The blocks, in the order in which a provider's cache sees them.
    pub blocks: Vec<PromptBlock>,
}

/// Returns the items of a JSON array, or an empty slice for any other value.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Prompt {
    /// Checks the fields that both protocols require, and returns a prompt with no blocks yet.
    pub fn for_request(body: &Value) -> Result<Self, InvalidRequest> {
        match body["model"].as_str() {
            None => Err("model: Field required".into()),
            Some(_) if items(&body["messages"]).is_empty() => {
                Err("messages: at least one message is required".into())
            }
            Some(model) => Ok(Self { model: model.into(), ..Self::default() }),
        }
    }

    pub fn add(&mut self, kind: BlockKind, text: impl Into<String>, source: &Value) {
        self.blocks.push(PromptBlock {
            kind,
            text: text.into(),
            has_cache_mark: source["cache_control"].is_object(),
        });
    }

    pub fn add_tool(&mut self, tool: &Value, schema: &Value) {
        let name = string(&tool["name"]);
        self.add(BlockKind::Tool, format!("{name} {} {schema}", tool["description"]), tool);
        self.tools.push((name.into(), schema.clone()));
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.schema(tool).is_some()
    }

    pub fn schema(&self, tool: &str) -> Option<&Value> {
        self.tools.iter().find(|(name, _)| name == tool).map(|(_, schema)| schema)
    }

    pub fn texts(&self, kind: BlockKind) -> impl DoubleEndedIterator<Item = &str> {
        self.blocks.iter().filter(move |block| block.kind == kind).map(|block| block.text.as_str())
    }

    /// Returns the text inside `<tag>` in the latest user message that has this tag.
    pub fn tagged(&self, tag: &str) -> Option<&str> {
        let (open, close) = (format!("<{tag}>"), format!("</{tag}>"));
        self.texts(BlockKind::User)
            .rev()
            .find_map(|text| Some(text.split_once(&open)?.1.rsplit_once(&close)?.0.trim()))
    }
}
