//! A request in either protocol, reduced to the blocks that the script reads and usage counts.

use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum BlockKind {
    Tool,
    System,
    User,
    Assistant,
    Call,
    Result,
    /// The text is the image in base64.
    Image,
}

pub(super) struct Block {
    pub kind: BlockKind,
    pub text: String,
    /// It carries `cache_control`.
    pub has_cache_mark: bool,
}

#[derive(Default)]
pub(super) struct Prompt {
    pub model: String,
    /// Each tool's name and parameter schema.
    pub tools: Vec<(String, Value)>,
    /// In the order in which a cache sees them.
    pub blocks: Vec<Block>,
}

/// The items of a JSON array; none for any other value.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Prompt {
    /// Checks what both protocols require.
    pub fn for_request(body: &Value) -> Result<Self, String> {
        match body["model"].as_str() {
            None => Err("model: Field required".into()),
            Some(_) if items(&body["messages"]).is_empty() => {
                Err("messages: at least one message is required".into())
            }
            Some(model) => Ok(Self { model: model.into(), ..Self::default() }),
        }
    }

    pub fn add(&mut self, kind: BlockKind, text: impl Into<String>, source: &Value) {
        self.blocks.push(Block {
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

    /// What the latest user message with such a tag holds in it.
    pub fn tagged(&self, tag: &str) -> Option<&str> {
        let (open, close) = (format!("<{tag}>"), format!("</{tag}>"));
        self.texts(BlockKind::User)
            .rev()
            .find_map(|text| Some(text.split_once(&open)?.1.rsplit_once(&close)?.0.trim()))
    }
}
