"""Converts between the classes of module.py and the FlatBuffer, by their common field names."""

import dataclasses
import functools
import re
import types
import typing
from typing import Any, cast

import flatbuffers
import numpy as np

from eyas.format import schema_generated
from eyas.format.module import Program, SourceMap

_GENERATED: Any = schema_generated  # It has no types.


def pack(program: Program) -> bytes:
    builder = flatbuffers.Builder(1 << 16)
    builder.Finish(_to_table(program, Program).Pack(builder))
    return bytes(builder.Output())


def unpack(data: bytes) -> Program:
    """FlatBuffers does not verify what it reads, so `data` must have passed its checksum."""
    whole = _GENERATED.Program.GetRootAs(data)
    reader: Any = _WithoutSourceMap()
    reader.Init(data, whole._tab.Pos)
    program: Program = _from_table(_GENERATED.ProgramT.InitFromObj(reader), Program)
    source_map = whole.SourceMap()
    return dataclasses.replace(program, source_map=source_map and _UnreadSourceMap(source_map))


class _WithoutSourceMap(schema_generated.Program):
    def SourceMap(self) -> None:
        return None


class _UnreadSourceMap(SourceMap):
    """Only tools want it, and reading it would be most of the time of loading a small module."""

    def __init__(self, reader: Any) -> None:
        vars(self)["_reader"] = reader

    def __getattr__(self, name: str) -> Any:
        if name not in self.__dataclass_fields__:
            raise AttributeError(name)
        table = _GENERATED.SourceMapT.InitFromObj(self._reader)
        vars(self).update(vars(_from_table(table, SourceMap)))
        return getattr(self, name)


@functools.cache
def _fields(cls: type) -> list[tuple[str, str, Any]]:
    """Each field's name here, its name in the generated code, and its type."""
    return [
        (name, re.sub(r"_(.)", lambda match: match[1].upper(), name), hint)
        for name, hint in typing.get_type_hints(cls).items()
    ]


def _to_table(value: Any, hint: Any) -> Any:
    if dataclasses.is_dataclass(value):
        table = getattr(schema_generated, f"{type(value).__name__}T")()
        for name, generated_name, field_hint in _fields(cast(Any, type(value))):
            setattr(table, generated_name, _to_table(getattr(value, name), field_hint))
        return table
    if isinstance(value, tuple):
        item = hint.__args__[0]
        return np.array(value, np.int64) if item is int else [_to_table(x, item) for x in value]
    if isinstance(value, str):
        return value.encode(errors="backslashreplace")  # A file name may hold a lone surrogate.
    return np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value


def _from_table(value: Any, hint: Any) -> Any:
    """A field that an earlier version did not write comes back empty."""
    if isinstance(hint, types.UnionType):
        return None if value is None else _from_table(value, hint.__args__[0])
    if dataclasses.is_dataclass(hint):
        assert isinstance(hint, type)
        return hint(*(_from_table(getattr(value, name), h) for _, name, h in _fields(hint)))
    if value is None:
        return hint()
    if isinstance(value, np.ndarray):
        return value.tobytes() if hint is bytes else tuple(value.tolist())
    if isinstance(value, list):
        return tuple(_from_table(item, hint.__args__[0]) for item in value)
    return value.decode() if hint is str else value
