"""Addresses of arrays, and the memory of arenas."""

import contextlib
import ctypes
import itertools
import mmap
from typing import Final

import numpy as np

from eyas.format.abi import ALIGNMENT_BYTES
from eyas.format.dtypes import Array

_HUGE_PAGE_BYTES: Final = 1 << 21
# NumPy's C ABI puts the data pointer first. Reading it there is ten times as fast as `.ctypes`,
# which would be a quarter of a small model's call.
DATA_OFFSET: Final = object.__basicsize__
pointer_at: Final = ctypes.c_int64.from_address
_staggers: Final = itertools.count()


def address_of(array: Array) -> int:
    return pointer_at(id(array) + DATA_OFFSET).value


def allocate_pages(size_bytes: int) -> Array:
    """At least that many aligned bytes, which go back to the system when the array does."""
    # Pages cost nothing until they are touched, and a block that keeps growing is seldom replaced.
    size_bytes += size_bytes // 4 + mmap.PAGESIZE
    # Fewer TLB misses, where the system has huge pages to give.
    slack = _HUGE_PAGE_BYTES if size_bytes >= 2 * _HUGE_PAGE_BYTES else 0
    mapping = mmap.mmap(-1, size_bytes + slack + mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
    pages = np.frombuffer(mapping, np.uint8)
    start = -address_of(pages) % slack if slack else 0
    if slack:
        with contextlib.suppress(AttributeError, OSError):
            mapping.madvise(mmap.MADV_HUGEPAGE, start, size_bytes - size_bytes % slack)
    # A load is held up by an earlier store whose address has the same low 12 bits.
    start += next(_staggers) * 17 * ALIGNMENT_BYTES % mmap.PAGESIZE
    return pages[start : start + size_bytes]
