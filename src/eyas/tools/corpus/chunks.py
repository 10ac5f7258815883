"""Decides which functions are compiled together."""

from collections.abc import Iterable, Sequence
from typing import Final

from eyas.batch.partition import partition
from eyas.errors import ArgumentError
from eyas.tools.corpus.description import AnyPath, Command, CorpusModule, read_corpus

type Chunks = dict[Command, list[list[str]]]

# They differ from one source file to the next, and do not change the code.
DEFAULT_DELETE_FLAGS: Final = (
    "-fthinlto-index",
    "-main-file-name",
    "-split-dwarf-file",
    "-split-dwarf-output",
    "-fcoverage-compilation-dir",
)
# The argument after one of these is its value, even if that starts with a dash.
_ALWAYS_WITH_VALUE: Final = frozenset(
    {"-main-file-name", "-split-dwarf-file", "-split-dwarf-output", "-mllvm", "-target-feature"}
)


def get_chunks(
    folder: AnyPath, delete_flags: Iterable[str], max_functions_per_chunk: int
) -> Chunks:
    """The paths of the `.bc` files in balanced chunks, by command line less `delete_flags`."""
    return chunk_modules(read_corpus(folder), flag_prefixes(delete_flags), max_functions_per_chunk)


def chunk_modules(
    modules: Sequence[CorpusModule], prefixes: tuple[str, ...], max_per_chunk: int
) -> Chunks:
    groups = partition(
        modules,
        group=lambda module: without_flags(module.command, prefixes),
        size=lambda module: module.size_bytes,
        max_per_chunk=max_per_chunk,
    )
    return {
        command: [[module.path for module in chunk] for chunk in chunks]
        for command, chunks in groups.items()
    }


def flag_prefixes(delete_flags: Iterable[str]) -> tuple[str, ...]:
    if isinstance(delete_flags, str):
        raise ArgumentError(f"delete_flags is a list of flags, such as [{delete_flags!r}]")
    prefixes = tuple(delete_flags)
    if "" in prefixes:
        raise ArgumentError("an empty flag would delete the whole command line")
    return prefixes


def without_flags(command: Command, prefixes: tuple[str, ...]) -> Command:
    """Drop each flag that starts with one of `prefixes`, and its value."""
    kept: list[str] = []
    position = 0
    while position < len(command):
        flag, value = command[position], command[position + 1 : position + 2]
        deleted = flag.startswith(prefixes) and flag != "-cc1"
        has_value = flag in _ALWAYS_WITH_VALUE or (
            deleted and "=" not in flag and not "".join(value).startswith("-")
        )
        # What follows -mllvm is a flag in its own right, and they stand or fall together.
        deleted |= flag == "-mllvm" and "".join(value).startswith(prefixes)
        if not deleted:
            kept += command[position : position + 1 + has_value]
        position += 1 + has_value
    return tuple(kept)
