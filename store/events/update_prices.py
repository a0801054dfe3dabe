#!/usr/bin/env python3
"""Regenerates the prices in src/prices/models.json from LiteLLM's price table.

    pip download --no-deps litellm
    python3 store/events/update_prices.py litellm-*.whl

The argument is LiteLLM's wheel, or the JSON file of prices from it. LiteLLM is published under the
MIT licence, Copyright (c) 2023 Berri AI. A model that LiteLLM does not price keeps its present price.
"""

import argparse
import json
import re
import zipfile
from collections.abc import Iterator
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

Fields = dict[str, Any]

TABLE = Path(__file__).parent / "src" / "prices" / "models.json"
FILE_IN_WHEEL = "litellm/model_prices_and_context_window_backup.json"
CREDIT = "Prices are from LiteLLM (MIT, Copyright (c) 2023 Berri AI)"

# Each of LiteLLM's provider names maps to the host that charges its prices.
HOSTS = {
    "anthropic": "api.anthropic.com",
    "openai": "api.openai.com",
    "gemini": "generativelanguage.googleapis.com",
    "deepseek": "api.deepseek.com",
    "qwen_ai_platform": "dashscope.aliyuncs.com",
    "dashscope": "dashscope-intl.aliyuncs.com",
    "moonshot": "api.moonshot.ai",
    "zai": "api.z.ai",
}
# Each of our prices comes from the first of these fields that is set. DashScope's price for an explicit
# cache hit comes first, because the client sends it cache marks.
FIELDS = {
    "input": ["input_cost_per_token"],
    "output": ["output_cost_per_token"],
    "cache_read": ["explicit_cache_read_input_token_cost", "cache_read_input_token_cost"],
    "cache_write": ["cache_creation_input_token_cost"],
    "reasoning": ["output_cost_per_reasoning_token"],
}
# Dated versions, fine-tuned models and models for other media are not added.
SKIPPED = re.compile(r"\d{4}-\d\d-\d\d|^ft:|audio|realtime|search|tts|robotics|omni|gemma|-exp")
LONG_PROMPT_FIELD = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


def read_source(path: Path) -> dict[str, Fields]:
    """Reads LiteLLM's table from its wheel or from a JSON file."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as wheel:
            return dict(json.loads(wheel.read(FILE_IN_WHEEL)))
    return dict(json.loads(path.read_bytes()))


def per_million(fields: Fields, suffix: str = "") -> dict[str, float]:
    """Converts prices per token into prices per million tokens. LiteLLM's 0 can mean unknown."""
    prices = {}
    for ours, theirs in FIELDS.items():
        if cost := next(filter(None, (fields.get(name + suffix) for name in theirs)), None):
            prices[ours] = round(cost * 1e6, 6)
    if prices.get("reasoning") == prices.get("output"):
        prices.pop("reasoning", None)
    return prices


def tiers(fields: Fields) -> Iterator[tuple[int, dict[str, float]]]:
    """Yields each prompt length above which a set of prices applies, with those prices."""
    if "tiered_pricing" in fields:
        yield from ((int(tier["range"][0]), per_million(tier)) for tier in fields["tiered_pricing"])
        return
    yield 0, per_million(fields)
    for match in filter(None, map(LONG_PROMPT_FIELD.fullmatch, fields)):
        yield int(match[2]) * 1000, per_million(fields, match[1])


def is_worth_adding(model: str, fields: Fields, today: date) -> bool:
    """Returns whether the model is a current one that can call tools."""
    is_retired = str(fields.get("deprecation_date", date.max)) < today.isoformat()
    calls_tools = fields.get("mode") in ("chat", "responses") and fields.get("supports_function_calling")
    return bool(calls_tools) and not is_retired and not SKIPPED.search(model)


def updated_prices(present: list[Fields], source: dict[str, Fields], today: date) -> list[Fields]:
    """Replaces the rows of every model that the source prices, and adds its current models."""
    known = {(row["endpoint"], row["model"]) for row in present}
    fresh: dict[tuple[str, str], list[Fields]] = {}
    for name, fields in source.items():
        host, model = HOSTS.get(fields.get("litellm_provider", "")), name.rpartition("/")[2]
        if host is None or not ((host, model) in known or is_worth_adding(model, fields, today)):
            continue
        rows: list[Fields] = [
            {"endpoint": host, "model": model, **({"above": above} if above else {}), **prices}
            for above, prices in tiers(fields)
        ]
        if all("input" in row and "output" in row for row in rows):
            fresh[host, model] = rows
    if not fresh:
        raise SystemExit("The file holds no prices in LiteLLM's format, so the table is unchanged.")
    kept = [row for row in present if (row["endpoint"], row["model"]) not in fresh]
    every_row = kept + [row for rows in fresh.values() for row in rows]
    return sorted(every_row, key=lambda row: (row["endpoint"], row["model"], row.get("above", 0)))


def render(table: dict[str, list[Any]]) -> str:
    """Writes one row per line, so that a diff shows which models changed."""
    sections = []
    for name, rows in table.items():
        lines = ",\n".join(f"    {json.dumps(row)}" for row in rows)
        sections.append(f'  "{name}": [\n{lines}\n  ]')
    return "{\n" + ",\n".join(sections) + "\n}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description="Regenerates the built-in prices from LiteLLM's table.")
    parser.add_argument("source", type=Path, help="LiteLLM's wheel, or its JSON file of prices")
    source: Path = parser.parse_args().source
    today = datetime.now(UTC).date()

    table = json.loads(TABLE.read_bytes())
    table["prices"] = updated_prices(table["prices"], read_source(source), today)
    file_name = "-".join(source.stem.split("-")[:2])
    others = [line for line in table["price_sources"] if not line.startswith(CREDIT)]
    table["price_sources"] = [f"{CREDIT}, read from {file_name} on {today}.", *others]
    TABLE.write_text(render(table), encoding="utf-8", newline="\n")
    print(f"{TABLE} now has {len(table['prices'])} prices.")


if __name__ == "__main__":
    main()
