"""A module's FlatBuffer as JSON, with the field names of schema.fbs."""

import dataclasses
import json
from typing import Any

from eyas.format.module import Program


def program_as_json(program: Program) -> str:
    return _formatted(dataclasses.asdict(program), "") + "\n"


def _formatted(value: Any, indent: str) -> str:
    """Only tables are spread over lines: an image is a list of thousands of bytes."""
    inner = indent + "  "
    if isinstance(value, dict):
        present = ((key, item) for key, item in value.items() if item is not None)
        fields = (f'{inner}"{key}": {_formatted(item, inner)}' for key, item in present)
        return "{\n" + ",\n".join(fields) + f"\n{indent}}}"
    if isinstance(value, tuple) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + _formatted(x, inner) for x in value) + f"\n{indent}]"
    return json.dumps(list(value) if isinstance(value, bytes) else value)
