"""Digests of values, of files, and of the compiler itself."""

import dataclasses
import enum
import functools
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Final

import numpy as np
import xxhash

from eyas.errors import FileAccessError, file_error

_LIBRARIES: Final = ("flatbuffers", "llvmlite", "ml_dtypes", "numpy", "onnx")
# It stays in the second-level cache between being read and being hashed.
_BLOCK_BYTES: Final = 1 << 18


class IndigestibleError(TypeError):
    """The value is of a kind whose content we cannot see."""


def digest(*values: object) -> str:
    """Of plain data. A dataclass counts with all its fields, so a new option cannot be missed."""
    state = xxhash.xxh3_128()
    _feed(state, values)
    return state.hexdigest()


def _feed(state: xxhash.xxh3_128, value: object) -> None:
    if value is None or isinstance(value, str | int | float | complex | enum.Enum):
        state.update(f"{value!a};".encode())
    elif isinstance(value, bytes):
        state.update(b"%d:" % len(value))
        state.update(value)
    elif isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        _feed(state, ("array", str(value.dtype), value.shape, value.tobytes()))
    elif isinstance(value, list | tuple):
        state.update(b"[")
        for item in value:
            _feed(state, item)
        state.update(b"]")
    elif isinstance(value, Mapping):
        _feed(state, ("mapping", *value.items()))
    elif dataclasses.is_dataclass(value):
        _feed(state, {item.name: getattr(value, item.name) for item in dataclasses.fields(value)})
    else:
        raise IndigestibleError(type(value).__name__)


def file_digest(path: str | os.PathLike[str]) -> str:
    # Reading a pipe would take its data away from the importer.
    if os.path.exists(path) and not os.path.isfile(path):
        raise FileAccessError(f"cannot read {path}: not a regular file")
    state, block = xxhash.xxh3_128(), memoryview(bytearray(_BLOCK_BYTES))
    try:
        with open(path, "rb", buffering=0) as file:
            while count := file.readinto(block):
                state.update(block[:count])
    except OSError as error:
        raise file_error("read", path, error) from None
    return state.hexdigest()


@functools.cache
def compiler_digest() -> str:
    """Of Eyas's source, since its version stands still during development, and of its libraries."""
    return digest(
        source_digest(Path(__file__).parents[2]),
        [library_version(name) for name in _LIBRARIES],
        sys.version_info[:2],
    )


def source_digest(package: Path) -> str:
    names = sorted(
        os.path.join(folder, name)
        for folder, _, files in os.walk(package)
        for name in files
        if name.endswith(".py") and not name.startswith(".")
    )
    start = len(str(package))
    return digest([(name[start:], Path(name).read_bytes()) for name in names])


@functools.cache
def library_version(name: str) -> str | None:
    import importlib.metadata  # It takes 20 ms, which a compile without the cache can save.

    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None
