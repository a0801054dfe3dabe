"""A small agent that is traced by a real instrumentation. It prints the token totals that the model reported.

usage: traced_agent.py openinference|openllmetry http|grpc MODEL_URL
"""

import json
import sys

import openai
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

instrumentation, protocol, model_url = sys.argv[1:]

if protocol == "grpc":
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
else:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)

if instrumentation == "openinference":
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()
else:
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor(upload_base64_image=None).instrument()

PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
TOOLS = [{"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}]
question = [
    {"type": "text", "text": "How is the weather? My password is Tulip#7741"},
    {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PICTURE}"}},
]
messages = [{"role": "system", "content": "Answer briefly."}, {"role": "user", "content": question}]
client = openai.OpenAI(base_url=model_url, api_key="unused", max_retries=0)
totals = {"input": 0, "output": 0}

with trace.get_tracer("weather").start_as_current_span("answer"):
    for _ in range(3):
        try:
            reply = client.chat.completions.create(model="simulated", messages=messages, tools=TOOLS)
        except openai.BadRequestError:
            continue
        totals["input"] += reply.usage.prompt_tokens
        totals["output"] += reply.usage.completion_tokens
        message = reply.choices[0].message
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls or []:
            messages.append({"role": "tool", "tool_call_id": call.id, "content": "sunny"})
        # Sending now makes the children arrive in requests of their own, before the root.
        provider.force_flush()

provider.shutdown()
print(json.dumps(totals))
