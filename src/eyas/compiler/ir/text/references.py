"""Constants that are kept in a file beside the text.

    dense_file<"x.weights", {offset = 0, length = 24, hash = "..."}> : tensor<2x3xf32>
    dense_file<"kernel.o">

The second form is all of a file, as bytes.
"""

import mmap
import os
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, Final

import numpy as np
import xxhash

from eyas.compiler.cache.dependencies import depends_on
from eyas.compiler.ir.attributes import Dense, map_instances
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.text.dense import Elided, Referenced, from_bytes, read_constant_type
from eyas.compiler.ir.text.scanner import Scanner
from eyas.compiler.ir.text.strings import format_string, read_string
from eyas.compiler.ir.text.types import TypeReader
from eyas.errors import InvalidModelError
from eyas.format.abi import ALIGNMENT_BYTES
from eyas.format.dtypes import Array, as_bytes

_MIN_REFERENCED_BYTES: Final = 1 << 10


def is_worth_a_reference(dense: Dense) -> bool:
    is_short = dense.is_splat or isinstance(dense, Elided)
    return dense.array.nbytes >= _MIN_REFERENCED_BYTES and not is_short


def move_constants_to_file(root: Op, file: IO[bytes], name: str) -> None:
    """Write the larger constants to the empty `file`, and have them print as references to it."""
    stored: dict[Dense, Dense] = {}

    def store(dense: Dense) -> Dense:
        if is_worth_a_reference(dense) and dense not in stored:
            file.write(bytes(-file.tell() % ALIGNMENT_BYTES))
            data = as_bytes(dense.array).data
            place = f'offset = {file.tell()}, length = {len(data)}, hash = "{_hash(data)}"'
            stored[dense] = Referenced(dense.array, f"{format_string(name)}, {{{place}}}")
            file.write(data)
        return stored.get(dense, dense)

    for op in root.walk():
        op.attributes = map_instances(op.attributes, Dense, store)


def _hash(data: memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


class ReferenceReader:
    def __init__(
        self, scanner: Scanner, types: TypeReader, read_fields: Callable[[], dict[str, Any]]
    ) -> None:
        self._scanner, self._types, self._read_fields = scanner, types, read_fields
        self._files: dict[str, Array] = {}

    def read(self) -> Dense:
        scanner, start = self._scanner, self._scanner.position
        scanner.expect("dense_file<")
        name = read_string(scanner)
        if name not in self._files:
            self._files[name] = self._map(name, start)
        if scanner.accept(">"):
            return Dense(self._files[name])
        scanner.expect(",")
        fields = self._read_fields()
        scanner.expect(">")
        type = read_constant_type(scanner, self._types)
        offset, length = fields.get("offset"), fields.get("length")
        if not (isinstance(offset, int) and isinstance(length, int) and offset >= 0 <= length):
            scanner.fail("a reference needs an offset, a length and a hash", start)
        data = self._files[name][offset : offset + length]
        if len(data) != length or _hash(data.data) != fields.get("hash"):
            scanner.fail(f"{name} is not the file that was written with this text", start)
        return from_bytes(scanner, start, data, type)

    def _map(self, name: str, start: int) -> Array:
        folder = Path(os.path.realpath(self._scanner.path)).parent
        try:
            path = Path(os.path.realpath(folder / name))
            if not path.is_relative_to(folder):
                self._scanner.fail(f"{name!r} is outside the folder of this text", start)
            if not path.is_file():
                self._scanner.fail(f"the file {name!r} is missing from {folder}", start)
            depends_on(folder / name)
            with path.open("rb") as file:
                return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        except InvalidModelError:
            raise
        except (OSError, ValueError) as error:
            self._scanner.fail(f"cannot read {name!r}: {error}", start)
