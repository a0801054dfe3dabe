"""Checks JSON values against the types of OpenAI's SDK for the Responses API, and prints each mismatch.

Standard input has a list of pairs: the name of a type in `openai.types.responses`, and a value. The SDK itself
does not check requests, and it accepts unknown fields in replies, so the types are walked here.
"""

import json
import sys
from collections.abc import Iterable
from types import NoneType, UnionType
from typing import Annotated, Literal, Required, Union, get_args, get_origin

from openai.types import responses
from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict


def fields_of(kind):
    """Returns each field's type, and whether the field is required."""
    if is_typeddict(kind):
        hints = get_type_hints(kind, include_extras=True)
        return {name: (hint, get_origin(hint) is Required) for name, hint in hints.items()}
    fields = kind.model_fields.items()
    return {field.alias or name: (field.annotation, field.is_required()) for name, field in fields}


def object_mismatches(kind, value, path):
    fields = fields_of(kind)
    found = [f"{path}.{name} is unknown" for name in value if name not in fields]
    for name, (hint, is_required) in fields.items():
        if name in value:
            found += mismatches(hint, value[name], f"{path}.{name}")
        elif is_required:
            found.append(f"{path}.{name} is missing")
    return found


def mismatches(kind, value, path):
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Annotated, Required):
        return mismatches(arguments[0], value, path)
    if origin in (Union, UnionType):
        return min((mismatches(member, value, path) for member in arguments), key=len)
    if origin is Literal:
        fits = value in arguments
    elif origin in (list, Iterable):
        if isinstance(value, list):
            items = (mismatches(arguments[0], item, f"{path}[{index}]") for index, item in enumerate(value))
            return [mismatch for found in items for mismatch in found]
        fits = False
    elif is_typeddict(kind) or (origin is None and issubclass(kind, BaseModel)):
        if isinstance(value, dict):
            return object_mismatches(kind, value, path)
        fits = False
    elif kind is float:
        fits = type(value) in (int, float)
    elif kind in (int, bool, NoneType):
        fits = type(value) is kind
    else:
        fits = isinstance(value, origin or kind)
    return [] if fits else [f"{path} has the wrong type or value"]


for name, value in json.load(sys.stdin.buffer):
    for mismatch in mismatches(getattr(responses, name), value, name):
        print(mismatch)
