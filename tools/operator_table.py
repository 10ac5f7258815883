"""Writes docs/onnx-operators.md from the ONNX front end's table of importers."""

from collections import defaultdict
from pathlib import Path
from typing import Final

import onnx

from eyas.compiler.frontends.onnx import ops as _registered  # noqa: F401
from eyas.compiler.frontends.onnx.registry import IMPORTERS, NEWEST_OPSET

PAGE: Final = Path(__file__).parents[1] / "docs" / "onnx-operators.md"

_INTRODUCTION: Final = f"""\
# ONNX operators

`python tools/operator_table.py` writes this page from the table of importers.

An operator compiles from the opset given up to opset {NEWEST_OPSET}, or to the newest that the
installed `onnx` package knows, if that is earlier. Each opset keeps its own meaning.
[ONNX models](onnx.md) has the limits that apply to all operators.
"""


def page() -> str:
    supported: dict[str, list[str]] = defaultdict(list)
    for (domain, op_type), versions in sorted(IMPORTERS.items()):
        supported[domain].append(f"| {op_type} | {min(versions)} |")
    missing: dict[str, set[str]] = defaultdict(set)
    for schema in onnx.defs.get_all_schemas():
        if (schema.domain, schema.name) not in IMPORTERS and schema.since_version <= NEWEST_OPSET:
            missing[schema.domain].add(schema.name)

    lines = [_INTRODUCTION]
    for domain, rows in supported.items():
        lines += [f"## {_title(domain)}\n", "| Operator | From opset |", "|---|---|", *rows, ""]
    lines += ["## Not supported\n", "| Domain | Operators |", "|---|---|"]
    lines += [f"| {_title(d)} | {', '.join(sorted(missing[d]))} |" for d in sorted(missing)]
    return "\n".join(lines) + "\n"


def _title(domain: str) -> str:
    return f"`{domain or 'ai.onnx'}`"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
