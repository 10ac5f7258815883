"""Writes docs/pytorch-operators.md from the PyTorch front end's table of importers."""

import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Final

from eyas.compiler.frontends.pytorch import ops as _registered  # noqa: F401
from eyas.compiler.frontends.pytorch.registry import COMPLEX_IMPORTERS, IMPORTERS

PAGE: Final = Path(__file__).parents[1] / "docs" / "pytorch-operators.md"

_INTRODUCTION: Final = """\
# PyTorch operators

`python tools/pytorch_operator_table.py` writes this page from the table of importers.

These ops are imported directly, and so are their in-place forms. Any other op compiles if PyTorch
decomposes it into them. [PyTorch programs](pytorch.md) has the limits.
"""


def page() -> str:
    families: dict[str, set[str]] = defaultdict(set)
    for name, importer in IMPORTERS.items():
        families[importer.__module__.rpartition(".")[2].replace("_", " ").capitalize()].add(name)
    sections = [*sorted(families.items()), ("On complex tensors", set(COMPLEX_IMPORTERS))]
    lines = [_INTRODUCTION]
    for title, names in sections:
        listed = ", ".join(f"`{name}`" for name in sorted(names))
        lines += [f"## {title}\n", textwrap.fill(listed, 100) + "\n"]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
