"""Reads and writes a corpus: `corpus_description.json`, and `NAME.bc` and `NAME.cmd` for each."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Final, TypeGuard

from eyas.errors import ArgumentError, EyasError, file_error
from eyas.format.atomic_file import atomic_file

DESCRIPTION: Final = "corpus_description.json"

AnyPath = str | os.PathLike[str]
type Command = tuple[str, ...]


class CorpusError(EyasError, ValueError):
    """A corpus's description is malformed, or does not have what was asked of it."""


@dataclass(frozen=True)
class CorpusModule:
    """Clang compiles it with the arguments `*command, "-x", "ir", path`."""

    name: str
    path: str
    size_bytes: int
    command: Command


def read_corpus(folder: AnyPath) -> list[CorpusModule]:
    """The modules in the description's order. Every file that they need is there."""
    path = Path(folder, DESCRIPTION)
    try:
        description = json.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise file_error("read", path, error) from None
    except (ValueError, RecursionError) as error:
        raise CorpusError(f"{path} is not JSON in UTF-8: {error}") from None
    if not isinstance(description, dict) or not _is_strings(description.get("modules")):
        raise CorpusError(f"{path} must be an object in which 'modules' is a list of names")
    override = description.get("global_command_override")
    if override is not None and (not _is_strings(override) or override == ["<UNSPECIFIED>"]):
        raise CorpusError(f"{path}: 'global_command_override' must list the compiler's arguments")
    return [
        _read_module(folder, name, tuple(override or ()))
        for name in dict.fromkeys(description["modules"])
    ]


def _is_strings(value: Any) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(s, str) and "\0" not in s for s in value)


def _read_module(folder: AnyPath, name: str, override: Command) -> CorpusModule:
    if os.path.isabs(name) or os.pardir in PurePath(name).parts:
        raise CorpusError(f"the module {name!r} is outside the corpus {folder}")
    stem = os.path.join(folder, name)
    try:
        size_bytes = os.path.getsize(f"{stem}.bc")
        command = override or _split(Path(f"{stem}.cmd").read_bytes())
    except OSError as error:
        raise file_error(f"read the module {name!r} from", error.filename, error) from None
    return CorpusModule(name, f"{stem}.bc", size_bytes, command)


def _split(data: bytes) -> Command:
    """Clang ends the last argument with a NUL too, and other tools do not."""
    return tuple(map(os.fsdecode, data.removesuffix(b"\0").split(b"\0"))) if data else ()


def write_command(stem: AnyPath, command: Command) -> None:
    with writing(stem):
        Path(f"{stem}.cmd").write_bytes(b"\0".join(map(os.fsencode, command)))


def start_corpus(folder: AnyPath, source: AnyPath | None = None) -> Path:
    """Make `folder`, with no description, so that a failure cannot leave one that is wrong."""
    if source is not None and os.path.realpath(source) == os.path.realpath(folder):
        raise ArgumentError(f"the output must be another folder than the input, {source}")
    with writing(folder):
        os.makedirs(folder, exist_ok=True)
        Path(folder, DESCRIPTION).unlink(missing_ok=True)
    return Path(os.path.abspath(folder))


def finish_corpus(folder: Path, modules: Sequence[str]) -> None:
    # No index of ThinLTO's describes a module that has been split or linked.
    description = {"has_thinlto": False, "modules": list(modules)}
    with atomic_file(folder / DESCRIPTION) as file:
        file.write(json.dumps(description, indent=2).encode() + b"\n")


@contextmanager
def writing(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise file_error("write", error.filename or path, error) from None
