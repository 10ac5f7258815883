"""What a source model may ask of the compiler. docs/serving.md lists these for users.

Each is far above real models. They keep a small file from filling the memory or the stack.
"""

import os
from collections.abc import Collection, Hashable, Iterator, Sequence, Sized
from contextlib import contextmanager
from typing import Final

from eyas.errors import UnsupportedModelError

# Of a file that is read into memory, as text is. Weights that are mapped do not count.
MAX_TEXT_BYTES: Final = 16 << 30
# Calls are inlined, so a few functions that each call the next twice spell a huge program.
MAX_INLINED_OPS: Final = 2_000_000
# A loop's body is imported again when its sizes turn out to change, and nested loops multiply that.
MAX_IMPORTS_OF_AN_OP: Final = 100
# It keeps the readers, and all that later walks the IR, well inside Python's stack.
MAX_NESTING: Final = 64
MAX_RANK: Final = 64  # NumPy's limit.
# Axes of size 0 are left out, as NumPy leaves them out. In bytes it still fits 64 bits.
MAX_ELEMENTS: Final = 1 << 58
# Aliases that each use the one before twice spell a huge tuple in a few lines.
MAX_TUPLE_PARTS: Final = 10_000
# The tables of phases are constants of this many elements.
MAX_FFT_LENGTH: Final = 1 << 26
# How many more bytes a model's sparse tensors may take once they are dense.
MAX_SPARSE_GROWTH_BYTES: Final = 1 << 30
# Of a symbolic size. One op can square the first, and double the second.
MAX_SIZE_FACTORS: Final = 1 << 16
MAX_SIZE_CHARACTERS: Final = 1 << 22


class LimitError(UnsupportedModelError):
    """Raised where the source op is not known. A front end adds it."""


def check_at_most(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise LimitError(f"{what} is {amount:,}, and the limit is {limit:,}")


def check_text_file(path: str | os.PathLike[str]) -> None:
    check_at_most(os.path.getsize(path), MAX_TEXT_BYTES, f"the number of bytes in {path}")


def check_shape(shape: Sequence[object]) -> None:
    """Only the fixed sizes count. A call checks the others."""
    check_at_most(len(shape), MAX_RANK, "the rank of a tensor")
    count = 1
    for size in shape:
        if isinstance(size, int) and size:
            count *= abs(size)
    check_at_most(count, MAX_ELEMENTS, "the number of elements in a tensor")


def check_size_product(left: Collection[Sized], right: Collection[Sized]) -> None:
    """Before two symbolic sizes, given as their monomials, are multiplied out."""
    factors = len(left) * sum(map(len, right)) + len(right) * sum(map(len, left))
    check_at_most(factors, MAX_SIZE_FACTORS, "the number of factors in a symbolic size")


def check_size_text(text: str) -> None:
    check_at_most(len(text), MAX_SIZE_CHARACTERS, "the length of a symbolic size")


def check_fft_length(length: object) -> None:
    if isinstance(length, int):
        check_at_most(length, MAX_FFT_LENGTH, "the length of a transform")


def check_op_count(count: int) -> None:
    if count > MAX_INLINED_OPS:
        raise LimitError(f"with its calls inlined, this has more than {MAX_INLINED_OPS} ops")


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitError(f"nested more than {MAX_NESTING} levels deep")


class ImportBudget:
    """Bounds the depth and the work of a walker over a source of this many ops."""

    def __init__(self, inlined_ops: int) -> None:
        self._ops_left = MAX_IMPORTS_OF_AN_OP * inlined_ops
        self._depth = 0
        self._added: set[Hashable] = set()

    def add_once(self, key: Hashable, ops: int) -> None:
        """For ops that the source does not spell out. The key's later imports add nothing."""
        if key not in self._added:
            self._added.add(key)
            self._ops_left += MAX_IMPORTS_OF_AN_OP * ops

    @contextmanager
    def deeper(self, ops: int = 0) -> Iterator[None]:
        """Whatever recurses does so in here. `ops` is how many it imports at this level."""
        check_nesting(self._depth + 1)
        self._ops_left -= ops
        if self._ops_left < 0:
            cause = f"each op would be imported more than {MAX_IMPORTS_OF_AN_OP} times"
            raise LimitError(f"the loops are nested so that {cause}")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
