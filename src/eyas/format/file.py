"""The module file: a header, the weights from a page boundary on, then the FlatBuffer."""

import mmap
import struct
from collections.abc import Iterable
from typing import IO, Final

import xxhash

from eyas.errors import InvalidModuleError
from eyas.format import tables
from eyas.format.abi import ABI_VERSION, ALIGNMENT_BYTES
from eyas.format.checksum import BodyHash, body_digest
from eyas.format.dtypes import Array, as_bytes
from eyas.format.module import Extent, Program

FORMAT_VERSION: Final = 2

# As in PNG, the line ends show a transfer in text mode.
MAGIC: Final = b"\x89EYAS\r\n\x1a"
# The magic, the format version, the FlatBuffer's offset, the file's size, then a checksum of
# these fields and of all that follows the header.
_FIELDS: Final = struct.Struct("<8sQQQ")
_CHECKSUM_BYTES: Final = 16
_HEADER_BYTES: Final = _FIELDS.size + _CHECKSUM_BYTES
_WEIGHTS_OFFSET: Final = 4096


class ModuleWriter:
    """Streams a module to an empty, seekable file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._position = file.write(bytes(_HEADER_BYTES))
        self._body_hash = BodyHash(_HEADER_BYTES)
        self._write(bytes(_WEIGHTS_OFFSET - _HEADER_BYTES))

    def _write(self, data: bytes | memoryview) -> None:
        self._file.write(data)
        self._body_hash.update(data)
        self._position += len(data)

    def add_constant(self, pieces: Iterable[Array]) -> Extent:
        self._write(bytes(-self._position % ALIGNMENT_BYTES))
        start = self._position
        for piece in pieces:
            self._write(as_bytes(piece).data)
        return Extent(start, self._position - start)

    def finish(self, program: Program) -> None:
        self._write(bytes(-self._position % ALIGNMENT_BYTES))
        program_offset = self._position
        self._write(tables.pack(program))
        fields = _FIELDS.pack(MAGIC, FORMAT_VERSION, program_offset, self._position)
        self._file.seek(0)
        self._file.write(fields + _checksum(fields, self._body_hash.digest()))
        self._file.flush()


def _checksum(fields: bytes, digest: bytes) -> bytes:
    return xxhash.xxh3_128_digest(fields + digest)


def read_program(data: mmap.mmap, name: str, *, is_file: bool) -> Program:
    """Check every byte of a module, and then read its description. `name` is for messages."""
    check_magic(data[:_HEADER_BYTES], name)
    fields = data[: _FIELDS.size]
    _, version, program_offset, size_bytes = _FIELDS.unpack(fields)
    if version > FORMAT_VERSION:
        raise InvalidModuleError(
            f"{name} has format version {version}, but this Eyas reads up to {FORMAT_VERSION}; "
            "upgrade Eyas, unless the file is damaged"
        )
    if len(data) != size_bytes:
        cause = "is cut short" if len(data) < size_bytes else "is damaged"
        raise InvalidModuleError(f"{name} {cause}: it has {len(data)} of {size_bytes} bytes")
    if version == 1:  # It is one piece.
        with memoryview(data) as view, view[_HEADER_BYTES:] as body:
            digest = xxhash.xxh3_128_digest(body)
    else:
        digest = body_digest(data, _HEADER_BYTES, is_file=is_file)
    if data[_FIELDS.size : _HEADER_BYTES] != _checksum(fields, digest):
        raise InvalidModuleError(f"{name} is damaged: its checksum does not match")
    program = tables.unpack(data[program_offset:])
    if program.abi_version != ABI_VERSION:
        raise InvalidModuleError(
            f"{name} uses entry ABI {program.abi_version}, but this Eyas has {ABI_VERSION}; "
            "upgrade Eyas"
        )
    return program


def check_magic(start: bytes, name: str) -> None:
    """Refuse what cannot be a module, given its first bytes."""
    if not start:
        raise InvalidModuleError(f"{name} is empty")
    if start.startswith(MAGIC[: len(start)]):
        if len(start) < _HEADER_BYTES:
            raise InvalidModuleError(f"{name} is cut short: it has only {len(start)} bytes")
    elif start.startswith(b"PK\x03\x04") or b"IREE" in start[:16]:
        raise InvalidModuleError(
            f"{name} is not an Eyas module, but a zip archive or IREE's .vmfb; "
            "compile its source model with `eyas compile`"
        )
    else:
        raise InvalidModuleError(
            f"{name} is not an Eyas module; if it is a model, compile it with `eyas compile`"
        )
