"""Compiles LLVM functions in balanced chunks, in several processes where that pays.

The chunks depend on the code alone, so a module's bytes are the same on any number of cores.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from eyas.batch.partition import partition
from eyas.compiler.hal.backend import DEFAULT_LINK_OPTIONS, LinkOptions
from eyas.compiler.targets.kernel.builder import Unit
from eyas.compiler.targets.llvm_cpu import llvm
from eyas.compiler.targets.llvm_cpu.description import CpuDescription

# LLVM takes about 1.5 seconds for a megabyte of our IR, and a worker a tenth of one to start.
_CHUNK_BYTES: Final = 200_000

_REFERENCE: Final = re.compile(r"@([-\w$.]+)")


@dataclass(frozen=True)
class Code:
    unit: Unit
    cpu: CpuDescription
    optimize: bool = True


def compile_objects(
    codes: Sequence[Code], options: LinkOptions = DEFAULT_LINK_OPTIONS
) -> list[bytes]:
    """Objects that, linked together, define every function of `codes`."""
    chunks = [chunk for code in codes for chunk in split(code)]
    here = functools.partial(_compile, options=options)
    is_large = sum(code.optimize for code in chunks) > 1
    if not is_large or options.llvm_arguments:  # What those make LLVM print stays in order.
        return [*map(here, chunks)]
    from eyas.batch.helpers import run_with_helpers

    isolated = dataclasses.replace(options, isolated=True)
    return run_with_helpers(here, functools.partial(_compile, options=isolated), chunks)


def _size_bytes(unit: Unit) -> int:
    return sum(map(len, unit.entries.values()))


def _compile(code: Code, options: LinkOptions) -> bytes:
    return llvm.compile_object(code.unit, code.cpu, options, optimize=code.optimize)


def split(code: Code) -> list[Code]:
    entries = code.unit.entries
    functions = [name for name, text in entries.items() if text.startswith("define ")]
    count = min(math.ceil(_size_bytes(code.unit) / _CHUNK_BYTES), len(functions))
    if count < 2:
        return [code]
    groups = partition(
        functions,
        group=lambda _: (code.cpu, code.optimize),
        size=lambda name: len(entries[name]),
        max_per_chunk=math.ceil(len(functions) / count),
    )
    return [
        Code(_standalone(entries, chunk), *options)
        for options, chunks in groups.items()
        for chunk in chunks
    ]


def _standalone(entries: dict[str, str], functions: list[str]) -> Unit:
    """`functions`, with the constants that they use and declarations of all that they call."""
    chosen = set(functions)
    used = {found for name in functions for found in _REFERENCE.findall(entries[name])}
    unit = Unit()
    for name, text in entries.items():
        if name in chosen or not text.startswith(("define ", "@")):
            unit.entries[name] = text
        elif name in used:
            unit.entries[name] = text if text.startswith("@") else _declaration(text)
    return unit


def _declaration(definition: str) -> str:
    head = definition[: definition.index(" {\n")]
    return "declare" + head.removeprefix("define")
