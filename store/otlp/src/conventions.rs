//! The attribute names from OpenTelemetry's semantic conventions, and the definitions of all our metrics.
//!
//! The names follow the GenAI conventions v0.1.0. A name that no convention covers begins with `harmonyrun.`.

pub const SCHEMA_URL: &str = "https://opentelemetry.io/schemas/semconv-genai-dev/0.1.0-dev";

pub const OPERATION: &str = "gen_ai.operation.name";
pub const AGENT: &str = "gen_ai.agent.name";
pub const CONVERSATION: &str = "gen_ai.conversation.id";
pub const PROVIDER: &str = "gen_ai.provider.name";
pub const MODEL: &str = "gen_ai.request.model";
pub const FIRST_CHUNK: &str = "gen_ai.response.time_to_first_chunk";
pub const INPUT_TOKENS: &str = "gen_ai.usage.input_tokens";
pub const OUTPUT_TOKENS: &str = "gen_ai.usage.output_tokens";
pub const CACHE_READ_TOKENS: &str = "gen_ai.usage.cache_read.input_tokens";
pub const CACHE_WRITE_TOKENS: &str = "gen_ai.usage.cache_write.input_tokens";
pub const REASONING_TOKENS: &str = "gen_ai.usage.reasoning.output_tokens";
pub const TOKEN_MODALITY: &str = "gen_ai.token.modality";
pub const TOOL: &str = "gen_ai.tool.name";
pub const TOOL_TYPE: &str = "gen_ai.tool.type";
pub const TOOL_CALL_ID: &str = "gen_ai.tool.call.id";
pub const TOOL_ARGUMENTS: &str = "gen_ai.tool.call.arguments";
pub const TOOL_RESULT: &str = "gen_ai.tool.call.result";
pub const TOOL_DEFINITIONS: &str = "gen_ai.tool.definitions";
pub const SYSTEM_INSTRUCTIONS: &str = "gen_ai.system_instructions";
pub const INPUT_MESSAGES: &str = "gen_ai.input.messages";
pub const OUTPUT_MESSAGES: &str = "gen_ai.output.messages";
pub const EVALUATION_EVENT: &str = "gen_ai.evaluation.result";
pub const EVALUATION_NAME: &str = "gen_ai.evaluation.name";
pub const EVALUATION_LABEL: &str = "gen_ai.evaluation.score.label";
pub const EVALUATION_EXPLANATION: &str = "gen_ai.evaluation.explanation";
pub const ERROR_TYPE: &str = "error.type";
pub const SUITE: &str = "test.suite.name";
pub const CASE: &str = "test.case.name";
pub const CASE_RESULT: &str = "test.case.result.status";
pub const DEVICE_ID: &str = "device.id";
pub const DEVICE_MODEL: &str = "device.model.name";

pub const ROLE: &str = "harmonyrun.role";
pub const STATUS: &str = "harmonyrun.status";
pub const FAILURE_KIND: &str = "harmonyrun.failure_kind";
pub const DEVICE_OPERATION: &str = "harmonyrun.device.operation";

/// Returns the value of `gen_ai.provider.name` for one of our providers.
pub fn provider_name(provider: Option<&str>) -> &str {
    match provider {
        Some("gemini") => "gcp.gemini",
        other => other.unwrap_or("unknown"),
    }
}

/// Returns the value of `gen_ai.operation.name` for a call to one of our providers.
pub fn model_operation(provider: Option<&str>) -> &'static str {
    if provider == Some("gemini") { "generate_content" } else { "chat" }
}

/// The definition of a counter or a histogram.
#[derive(Debug)]
pub struct Instrument {
    pub name: &'static str,
    pub unit: &'static str,
    pub description: &'static str,
    /// A histogram has these upper bounds for its buckets. A counter has none.
    pub bounds: &'static [f64],
}

impl Instrument {
    pub fn is_counter(&self) -> bool {
        self.bounds.is_empty()
    }
}

const CALL_SECONDS: &[f64] =
    &[0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92];
/// These are the conventions' bounds and two more, because a run may take 1,000 s.
const RUN_SECONDS: &[f64] =
    &[0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 51.2, 102.4, 204.8, 409.6, 819.2, 1638.4];

macro_rules! instruments {
    ($($constant:ident = $name:literal, $unit:literal, $bounds:expr, $description:literal;)*) => {
        $(pub static $constant: Instrument = Instrument { name: $name, unit: $unit, description: $description, bounds: $bounds };)*
    };
}

instruments! {
    RUNS = "harmonyrun.runs", "{run}", &[], "Runs and attempts at cases that ended";
    COST = "harmonyrun.cost_usd", "{USD}", &[], "US dollars spent on calls whose price is known";
    UNMETERED = "harmonyrun.unmetered_calls", "{call}", &[], "Answered model calls that reported no usage";
    UNPRICED = "harmonyrun.unpriced_calls", "{call}", &[], "Model calls that used tokens at an unknown price";
    INPUT = "gen_ai.client.inference.usage.input_tokens", "{token}", &[], "Input tokens, cached ones included";
    OUTPUT = "gen_ai.client.inference.usage.output_tokens", "{token}", &[], "Output tokens, reasoning included";
    CACHE_READ = "gen_ai.client.inference.usage.cache_read.input_tokens", "{token}", &[], "Input tokens read from a cache";
    CACHE_WRITE = "gen_ai.client.inference.usage.cache_write.input_tokens", "{token}", &[], "Input tokens written to a cache";
    REASONING = "gen_ai.client.inference.usage.reasoning.output_tokens", "{token}", &[], "Output tokens spent on thinking";
    CALL_TIME = "gen_ai.client.inference.duration", "s", CALL_SECONDS, "An attempt at a model call";
    FIRST_CHUNK_TIME = "gen_ai.client.inference.time_to_first_chunk", "s", CALL_SECONDS, "Until a streamed reply began";
    TOOL_TIME = "gen_ai.execute_tool.duration", "s", CALL_SECONDS, "A tool call";
    DEVICE_TIME = "harmonyrun.device.duration", "s", CALL_SECONDS, "An operation on the phone";
    RUN_TIME = "gen_ai.invoke_agent.duration", "s", RUN_SECONDS, "A run, or an attempt at a case";
}
