"""Keeps apart the modules that define one name: a linker would refuse them, or keep only one."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final

from eyas.tools.corpus.llvm_tools import run_tool

_LINE: Final = re.compile(r"(.*?): [-0-9a-f]{8,} (\w) (.+)")


@dataclass(frozen=True)
class Symbols:
    """What a module defines. A linker renames the symbols that are not `exported`, if it must."""

    exported: frozenset[str] = frozenset()
    functions: tuple[str, ...] = ()


def find_nm(llvm_link: str) -> str | None:
    """The `llvm-nm` of the linker's own release if there is one, or else that on the PATH."""
    beside = shutil.which("llvm-nm", path=os.path.dirname(os.path.realpath(llvm_link)))
    found = beside or shutil.which("llvm-nm")
    return found and os.path.abspath(found)


def read_symbols(llvm_nm: str, paths: Sequence[str]) -> dict[str, Symbols]:
    """By path. A file that cannot be read is left out, for the linker to report."""
    result = run_tool(llvm_nm, "--defined-only", "--print-file-name", *paths)
    kinds: dict[str, list[tuple[str, str]]] = {} if result.returncode else {p: [] for p in paths}
    for line in os.fsdecode(result.stdout).split("\n"):
        if found := _LINE.fullmatch(line):
            kinds.setdefault(found[1], []).append((found[3], found[2]))
    return {
        path: Symbols(
            exported=frozenset(name for name, kind in listed if kind.isupper()),
            # For bitcode, `W` is any weak symbol, so this takes in weak variables too.
            functions=tuple(name for name, kind in listed if kind in "TtW"),
        )
        for path, listed in kinds.items()
    }


def separate_namesakes(
    chunks: Sequence[Sequence[str]], symbols: Mapping[str, Symbols]
) -> list[list[str]]:
    """Move each module that clashes to a chunk with room, or to a new one. No other moves."""
    capacity = max(map(len, chunks), default=0)
    separated: list[list[str]] = [[] for _ in chunks]
    defined: list[set[str]] = [set() for _ in chunks]

    def place(path: str, index: int) -> bool:
        names = symbols.get(path, Symbols()).exported
        if len(separated[index]) == capacity or not names.isdisjoint(defined[index]):
            return False
        separated[index].append(path)
        defined[index] |= names
        return True

    clashing = [path for i, chunk in enumerate(chunks) for path in chunk if not place(path, i)]
    for path in clashing:
        if not any(place(path, index) for index in range(len(separated))):
            separated.append([])
            defined.append(set())
            place(path, -1)
    return separated
