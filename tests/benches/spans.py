"""Builds OTLP requests in protobuf that hold the traces of an agent, with OpenInference's attribute names."""

import json
import os
import random
import struct
import time

CALLS_PER_TRACE = 5
SPANS_PER_TRACE = 1 + 2 * CALLS_PER_TRACE
INPUT_TOKENS_PER_TRACE = 1000 * CALLS_PER_TRACE
# An SDK sends at most 512 spans in a request.
TRACES_PER_REQUEST = 512 // SPANS_PER_TRACE
SAMPLE_TEXT = (
    "the order total cart 商品 price 42.50 user search 结算 button page item delivery of in and to is 订单"
)
Attributes = dict[str, str | int]


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number: int, content: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(content)) + content


def key_values(number: int, attributes: Attributes) -> bytes:
    def encode(value: str | int) -> bytes:
        return field(1, value.encode()) if isinstance(value, str) else b"\x18" + varint(value)

    return b"".join(
        field(number, field(1, key.encode()) + field(2, encode(value))) for key, value in attributes.items()
    )


def span(trace_id: bytes, number: int, name: str, attributes: Attributes) -> bytes:
    """The span with the number 1 is the root, and the parent of the others."""
    start = time.time_ns() + number * 10**9
    end = start + 10**9 * (SPANS_PER_TRACE if number == 1 else 1)
    # Phoenix needs span ids that are unique among all traces, so each begins with a part of its trace's id.
    own_id, root_id = (trace_id[-7:] + bytes([last]) for last in (number, 1))
    ids = field(1, trace_id) + field(2, own_id) + (b"" if number == 1 else field(4, root_id))
    times = struct.pack("<BQBQ", 7 << 3 | 1, start, 8 << 3 | 1, end)
    return field(
        2, ids + field(5, name.encode()) + times + key_values(9, attributes) + field(15, b"\x18\x01")
    )


def trace(trace_id: bytes, rng: random.Random) -> bytes:
    """Each model call repeats the conversation so far, and asks for one tool."""

    def text(words: int) -> str:
        return " ".join(rng.choices(SAMPLE_TEXT.split(), k=words))

    goal = text(20)
    messages = [("system", text(100)), ("user", goal)]
    spans = b""
    for call in range(CALLS_PER_TRACE):
        arguments, thought, result = json.dumps({"query": text(5)}), text(20), text(30)
        of_model: Attributes = {
            "openinference.span.kind": "LLM",
            "llm.model_name": "gpt-4.1-mini",
            "llm.system": "openai",
            "llm.invocation_parameters": '{"temperature": 0}',
            "llm.token_count.prompt": 1000,
            "llm.token_count.completion": rng.randrange(20, 200),
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.content": thought,
            "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "search",
            "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": arguments,
            "input.value": json.dumps(
                [{"role": role, "content": said} for role, said in messages], ensure_ascii=False
            ),
        }
        for index, (role, said) in enumerate(messages):
            of_model[f"llm.input_messages.{index}.message.role"] = role
            of_model[f"llm.input_messages.{index}.message.content"] = said
        of_tool: Attributes = {"openinference.span.kind": "TOOL", "tool.name": "search"}
        of_tool |= {"input.value": arguments, "output.value": result}
        spans += span(trace_id, 2 + 2 * call, "ChatCompletion", of_model) + span(
            trace_id, 3 + 2 * call, "search", of_tool
        )
        messages += [("assistant", thought), ("tool", result)]
    return spans + span(trace_id, 1, "shopper", {"openinference.span.kind": "AGENT", "input.value": goal})


class RequestTemplate:
    """A request that is encoded once, and gets new ids each time it is sent."""

    def __init__(self, seed: int, traces: int = TRACES_PER_REQUEST) -> None:
        rng = random.Random(seed)
        self.id_part = rng.randbytes(6)
        spans = b"".join(
            trace(b"benchmark" + self.id_part + bytes([number]), rng) for number in range(traces)
        )
        resource = field(1, key_values(1, {"service.name": "shopper", "telemetry.sdk.language": "python"}))
        self.parts = field(1, resource + field(2, field(1, field(1, b"benchmark")) + spans)).split(
            self.id_part
        )
        self.spans = traces * SPANS_PER_TRACE

    def body(self) -> bytes:
        return os.urandom(len(self.id_part)).join(self.parts)
