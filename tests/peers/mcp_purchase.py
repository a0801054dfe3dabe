"""Places an order in the simulated shop, using version 1 or 2 of the official MCP client.

usage: mcp_purchase.py PROGRAM_OR_URL REFERENCE_TOOLS

REFERENCE_TOOLS is a JSON file that lists tools. The server must accept all the arguments that their schemas allow.
"""

import asyncio
import itertools
import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import jsonschema
import mcp
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

SAMPLES = {"integer": [0, -7, 2**70], "string": ["", "茶"], "boolean": [True, False], "null": [None]}


@asynccontextmanager
async def connected(target):
    if target.endswith("/sse"):
        transport = sse_client(target)
    elif target.startswith("http"):
        transport = streamable_http_client(target)
    else:
        server = mcp.StdioServerParameters(command=target, args=["mcp", "serve"], env=dict(os.environ))
        transport = mcp.stdio_client(server)
    if hasattr(mcp, "Client"):
        async with mcp.Client(transport) as client:
            yield client
    else:
        async with transport as streams, mcp.ClientSession(*streams[:2]) as client:
            await client.initialize()
            yield client


def as_json(model):
    return model.model_dump(by_alias=True, mode="json")


def calls_allowed_by(schema):
    absent = object()

    def choices(name, property_schema):
        kinds = property_schema.get("anyOf", [property_schema])
        values = property_schema.get("enum") or [value for kind in kinds for value in SAMPLES[kind["type"]]]
        return values if name in schema.get("required", []) else [*values, absent]

    names = schema["properties"]
    for values in itertools.product(
        *(choices(name, property_schema) for name, property_schema in names.items())
    ):
        yield {name: value for name, value in zip(names, values) if value is not absent} | {"unknown": 1}


async def check_schemas(client, reference):
    served = {tool["name"]: tool for tool in as_json(await client.list_tools())["tools"]}
    for tool in reference["tools"]:
        schema = served[tool["name"]]["inputSchema"]
        assert served[tool["name"]]["description"]
        assert schema["properties"].keys() == tool["inputSchema"]["properties"].keys(), schema
        jsonschema.Draft202012Validator.check_schema(schema)
        validator = jsonschema.Draft202012Validator(schema)
        for arguments in calls_allowed_by(tool["inputSchema"]):
            validator.validate(arguments)


async def call(client, tool, **arguments):
    result = as_json(await client.call_tool(tool, arguments))
    assert not result["isError"], result
    assert result["structuredContent"].get("ok", True), result
    return result["structuredContent"]


async def index_of(client, name):
    state = (await call(client, "get_ui_state"))["result"]
    for element in state["elements"]:
        if element["resourceId"] == name or name in element["text"]:
            return element["index"]
    sys.exit(f"{name} is not in:\n{state['formatted_text']}")


async def main(target, reference):
    async with connected(target) as buyer, connected(target) as other:
        await check_schemas(buyer, reference)
        assert len((await buyer.list_resources()).resources) == 4
        assert (await call(buyer, "connect_device"))["serial"] == "SIM0001"
        assert (await call(other, "connect_device"))["serial"] == "SIM0002"
        await call(buyer, "open_app", bundle="com.example.shop")
        await call(buyer, "input_text", text="咖啡", element_index=await index_of(buyer, "search"))
        for name in ["search_button", "Coffee mug", "add", "open_cart", "proceed", "Place order"]:
            await call(buyer, "tap_element", index=await index_of(buyer, name))
            await call(other, "home")
        await index_of(buyer, "Order placed")
        assert as_json(await buyer.call_tool("get_screenshot", {}))["content"][0]["mimeType"] == "image/jpeg"
        state = as_json(await buyer.read_resource("harmony://device/state"))["contents"][0]
        assert json.loads(state["text"])["phone_state"]["pagePath"] == "pages/Order"


asyncio.run(main(sys.argv[1], json.loads(Path(sys.argv[2]).read_text())))
