//! The table of attribute names. Each row lists the names that the conventions give to one fact, in order of
//! preference: OpenTelemetry's GenAI conventions (new, then old), OpenInference, OpenLLMetry and Google's ADK.

use events::SpanKind;

pub(super) type AttributeNames = &'static [&'static str];

macro_rules! attribute_names {
    ($($fact:ident = $($name:literal),+;)*) => {
        $(pub(super) const $fact: AttributeNames = &[$($name),+];)*
    };
}

attribute_names! {
    KIND = "gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind";
    REQUEST_TYPE = "llm.request.type";
    AGENT = "gen_ai.agent.name", "agent.name", "traceloop.entity.name";
    SESSION = "gen_ai.conversation.id", "session.id", "traceloop.association.properties.session_id";
    SERVICE = "service.name";
    SERVICE_VERSION = "service.version";
    ERROR_TYPE = "error.type";

    MODEL = "gen_ai.request.model", "gen_ai.response.model", "llm.model_name", "embedding.model_name";
    PROVIDER = "gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system";
    ENDPOINT = "server.address", "gen_ai.openai.api_base", "llm.openai.api_base", "openai.api_base";
    INPUT_TOKENS = "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt";
    OUTPUT_TOKENS = "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion";
    CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read";
    CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens", "llm.token_count.prompt_details.cache_write";
    REASONING_TOKENS = "gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens",
        "llm.usage.reasoning_tokens", "llm.token_count.completion_details.reasoning";
    COST = "harmonyrun.cost_usd", "llm.cost.total";
    FIRST_CHUNK_SECONDS = "gen_ai.response.time_to_first_chunk";

    // A name in these rows is one attribute, or the common beginning of several numbered ones.
    SYSTEM_INSTRUCTIONS = "gen_ai.system_instructions";
    TOOL_DEFINITIONS = "gen_ai.tool.definitions", "llm.tools", "llm.request.functions";
    PROMPT = "gen_ai.input.messages", "gen_ai.prompt", "llm.input_messages", "llm.prompts", "gcp.vertex.agent.llm_request";
    REPLY = "gen_ai.output.messages", "gen_ai.completion", "llm.output_messages", "gcp.vertex.agent.llm_response";

    TOOL = "gen_ai.tool.name", "tool.name", "traceloop.entity.name";
    TOOL_CALL_ID = "gen_ai.tool.call.id", "tool.id", "tool_call.id";
    INPUT = "gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "input.value", "traceloop.entity.input";
    OUTPUT = "gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "output.value", "traceloop.entity.output";

    SUITE = "test.suite.name";
    CASE = "test.case.name";
    CASE_RESULT = "test.case.result.status";
    DEVICE = "device.id";
    DEVICE_MODEL = "device.model.name";

    // HarmonyRun's own traces have these.
    STATUS = "harmonyrun.status";
    FAILURE_KIND = "harmonyrun.failure_kind";
    GOAL = "harmonyrun.goal";
    APP = "harmonyrun.app";
    APP_VERSION = "harmonyrun.app.version";
    STEP = "harmonyrun.step";
    ROLE = "harmonyrun.role";
    SUMMED_CALLS = "harmonyrun.summed_calls";
    CUT_OFF_AFTER_BYTES = "harmonyrun.cut_off_after_bytes";
    DEVICE_OPERATION = "harmonyrun.device.operation";
    DEVICE_ACTS = "harmonyrun.device.acts";
    DEVICE_ARGUMENTS = "harmonyrun.device.arguments";
}

pub(super) const LABEL_PREFIX: &str = "harmonyrun.label.";

/// Returns the kind that a value of one of the attributes in [`KIND`] stands for.
pub(super) fn kind_of(value: &str) -> Option<SpanKind> {
    Some(match value {
        "chat" | "generate_content" | "text_completion" | "embeddings" | "LLM" | "EMBEDDING" => {
            SpanKind::Model
        }
        "execute_tool" | "TOOL" | "tool" => SpanKind::Tool,
        "invoke_agent" | "AGENT" | "agent" => SpanKind::Agent,
        "retrieval" | "RETRIEVER" | "RERANKER" => SpanKind::Retrieval,
        "create_agent" | "invoke_workflow" | "CHAIN" | "workflow" | "task" => SpanKind::Chain,
        _ => return None,
    })
}

/// Returns the host of a provider's own API.
pub(super) fn host_of_provider(provider: &str) -> Option<&'static str> {
    Some(match provider.to_ascii_lowercase().as_str() {
        "anthropic" => "api.anthropic.com",
        "deepseek" => "api.deepseek.com",
        "gemini" | "gcp.gemini" => "generativelanguage.googleapis.com",
        // Libraries say `openai` for any server that speaks its protocol.
        _ => return None,
    })
}

/// Returns true if the attribute `name` holds a prompt, a reply, or a span's input or output.
pub(super) fn is_content(name: &str) -> bool {
    let is_part_of =
        |whole: &&str| name.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    [PROMPT, REPLY, SYSTEM_INSTRUCTIONS, TOOL_DEFINITIONS, INPUT, OUTPUT]
        .into_iter()
        .flatten()
        .any(is_part_of)
}
