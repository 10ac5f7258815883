"""The arrays that a call returns."""

import ctypes
import functools
import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from eyas.format.dtypes import Array
from eyas.runtime.memory import allocate_pages

# From this size on, malloc may give memory back to the system, and each call would fault it in.
_LARGE_BYTES: Final = 1 << 17
# In `y = model(x)`, the result of the call before is still alive.
_KEPT_BLOCKS: Final = 2
# One huge result should not hold its memory for ever.
_MOST_KEPT_BYTES: Final = 128 << 20


class Results(tuple[Array, ...]):
    """Several results: a tuple that can also be indexed by name."""

    names: Sequence[str]

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self.names:
            raise KeyError(f"no output is called {key!r}; there are {', '.join(self.names)}")
        return super().__getitem__(self.names.index(key))


@dataclass
class _Block:
    memory: Array
    # The base of the array that was handed out, and so of every view of that.
    lease: weakref.ref[Any]


class ResultMemory:
    """Makes the arrays for one output. A large one's memory is used again once nothing sees it."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._blocks: list[_Block] = []

    def maker(self, shape: tuple[int, ...]) -> Callable[[], Array]:
        size_bytes = math.prod(shape) * self._dtype.itemsize
        most_bytes = max(2 * size_bytes, _MOST_KEPT_BYTES)
        self._blocks = [block for block in self._blocks if block.memory.nbytes <= most_bytes]
        if size_bytes < _LARGE_BYTES:
            return functools.partial(np.empty, shape, self._dtype)
        return functools.partial(self._large, shape, size_bytes)

    def _large(self, shape: tuple[int, ...], size_bytes: int) -> Array:
        for block in self._blocks:
            if block.lease() is None and size_bytes <= block.memory.nbytes <= 2 * size_bytes:
                self._blocks = [other for other in self._blocks if other is not block]
                memory = block.memory
                break
        else:
            memory = allocate_pages(size_bytes)
        lease = _bytes_type(size_bytes).from_buffer(memory)
        self._blocks = [_Block(memory, weakref.ref(lease)), *self._blocks[: _KEPT_BLOCKS - 1]]
        return np.ndarray(shape, self._dtype, lease)


@functools.lru_cache(maxsize=64)
def _bytes_type(size_bytes: int) -> Any:
    return ctypes.c_char * size_bytes
