"""Constant tensors: a splat, nested lists, a blob of little-endian bytes in hex, or elided."""

import binascii
import math
import re
from itertools import islice
from typing import Final

import numpy as np

from eyas.compiler.ir.attributes import Dense
from eyas.compiler.ir.text.numbers import BadNumber, bits_of, format_numbers, read_numbers
from eyas.compiler.ir.text.scanner import SPACE, Scanner, token, without_comments
from eyas.compiler.ir.text.types import TypeReader
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import Array, DType, Kind, as_bytes

_MAX_LISTED_ELEMENTS: Final = 100
# Decoding a blob in pieces that stay in cache saves a copy of all its text.
_PIECE_BYTES: Final = 1 << 15

_ELIDED: Final = token(f"dense_resource<{SPACE}__elided__{SPACE}>")
_LISTS: Final = re.compile(r"(?:[-+\w\s.,()\[\]]++|//.*+)*+", re.ASCII)
_WORD: Final = re.compile(r"[-+\w.]++", re.ASCII)


class Elided(Dense):
    """A constant whose elements the text left out. The array is zeros, and means nothing."""

    def __init__(self, type: TensorType) -> None:
        super().__init__(np.broadcast_to(np.zeros((), type.dtype.numpy), type.static_shape))

    @property
    def is_splat(self) -> bool:
        return False

    # Two weights of one type must not be taken for each other.
    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return hash(self.type)


class Referenced(Dense):
    """A constant that prints as a reference to a file: see references.py."""

    def __init__(self, array: Array, reference: str) -> None:
        super().__init__(array)
        self.reference = reference


def format_dense(dense: Dense, element_limit: int) -> str:
    """As in MLIR, a splat is never elided: it is short whatever its size."""
    array, dtype = dense.array, dense.type.dtype
    if isinstance(dense, Referenced):
        return f"dense_file<{dense.reference}> : {dense.type}"
    if isinstance(dense, Elided) or (0 <= element_limit < array.size and not dense.is_splat):
        return f"dense_resource<__elided__> : {dense.type}"
    elements = dense.compact if dense.is_splat else array
    flat = np.ascontiguousarray(elements, dtype.numpy).reshape(-1)
    if flat.size > _MAX_LISTED_ELEMENTS:
        data = as_bytes(bits_of(flat, dtype) if dtype.bits < 8 else flat)
        return f'dense<"0x{data.data.hex().upper()}"> : {dense.type}'
    words = format_numbers(flat, dtype)
    literal = _nested(words, array.shape, ", ") if len(words) > 1 else "".join(words)
    return f"dense<{literal}> : {dense.type}"


def _nested(words: list[str], shape: tuple[int, ...], comma: str) -> str:
    for size in reversed(shape):
        words = [f"[{comma.join(words[i : i + size])}]" for i in range(0, len(words), size)]
    return words[0]


def read_dense(scanner: Scanner, types: TypeReader) -> Dense:
    if scanner.match(_ELIDED):
        return Elided(read_constant_type(scanner, types))
    if scanner.text.startswith("dense_resource", scanner.position):
        scanner.fail("the only resource that can be read is dense_resource<__elided__>")
    scanner.expect("dense<")
    start = scanner.position
    if scanner.peek() == '"':
        data = _read_blob(scanner)
        scanner.expect(">")
        type = read_constant_type(scanner, types)
        elements = _from_blob(scanner, start, data, type)
    else:
        lists = without_comments(scanner.require(_LISTS, "elements")[0])
        scanner.expect(">")
        type = read_constant_type(scanner, types)
        elements = _from_lists(scanner, start, lists, type)
    return _shaped(elements, type)


def read_resource(scanner: Scanner, types: TypeReader, blob_start: int) -> Dense:
    """The `: type` after `dense_resource<name>`, whose blob is elsewhere in the text."""
    type = read_constant_type(scanner, types)
    resume, scanner.position = scanner.position, blob_start
    data = _read_blob(scanner)[4:]  # It starts with its alignment.
    scanner.position = resume
    return from_bytes(scanner, blob_start, data, type)


def from_bytes(scanner: Scanner, start: int, data: Array, type: TensorType) -> Dense:
    """`start` is where the text is blamed if `data` does not fit the type."""
    return _shaped(_from_blob(scanner, start, data, type), type)


def _shaped(elements: Array, type: TensorType) -> Dense:
    shape = type.static_shape
    if elements.size == type.count:
        return Dense(elements.reshape(shape))
    return Dense(np.broadcast_to(elements.reshape(()), shape))


def read_constant_type(scanner: Scanner, types: TypeReader) -> TensorType:
    scanner.expect(":")
    start = scanner.position
    type = types.read()
    if not isinstance(type, TensorType) or not type.is_static:
        scanner.fail(f"a constant needs a tensor type with fixed sizes, not {type}", start)
    return type


def _read_blob(scanner: Scanner) -> Array:
    text, start = scanner.text, scanner.position
    end = text.find('"', start + 1)
    cause = 'expected "0x", then two hex digits for each byte, then a quote'
    count, odd = divmod(end - start - 3, 2)
    if end < 0 or odd or not text.startswith('"0x', start):
        scanner.fail(cause)
    data = np.empty(count, np.uint8)
    try:
        for offset in range(0, count, _PIECE_BYTES):
            first = start + 3 + 2 * offset
            digits = text[first : min(first + 2 * _PIECE_BYTES, end)]
            data.data[offset : offset + _PIECE_BYTES] = binascii.a2b_hex(digits)
    except ValueError:
        scanner.fail(cause)
    scanner.move_to(end + 1)
    return data


def _from_blob(scanner: Scanner, start: int, data: Array, type: TensorType) -> Array:
    dtype, count = type.dtype, math.prod(type.static_shape)
    # Older versions of MLIR pack eight booleans into a byte.
    if dtype is DType.BOOL and len(data) == (count + 7) // 8:
        data = np.unpackbits(data, count=count, bitorder="little")
    elif len(data) not in (type.size_bytes, dtype.size_bytes):
        scanner.fail(f"{type} takes {type.size_bytes} bytes, not {len(data)}", start)
    return (bits_of(data, dtype) if dtype.bits < 8 else data).view(dtype.numpy)


def _from_lists(scanner: Scanner, start: int, lists: str, type: TensorType) -> Array:
    words = _WORD.findall(lists)
    element = "(.,.)" if type.dtype.kind is Kind.COMPLEX else "."
    count = math.prod(type.static_shape)
    # The text with a dot for each word must be what the shape would print.
    outline = "".join(_WORD.sub(".", lists).split())
    if outline != element and (count or outline.strip("[],")):
        if element != "." and "(" not in outline and words:
            scanner.fail("expected complex numbers, such as (1.0, 0.0)", start)
        if (found := len(words) // element.count(".")) != count:
            scanner.fail(f"{type} has {count} elements, not {found}", start)
        if not count or outline != _nested([element] * count, type.static_shape, ","):
            scanner.fail(f"the lists do not have the shape of {type}", start)
    try:
        return read_numbers(words, type.dtype)
    except BadNumber as error:
        word = next(islice(_WORD.finditer(lists), error.index, None))
        scanner.fail(str(error), start + word.start())
