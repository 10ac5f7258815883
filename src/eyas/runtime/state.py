"""The state of one session of a module."""

import ctypes
import math
import mmap
import os
import threading
from collections.abc import Iterator, Mapping

import numpy as np

from eyas.errors import ArgumentError, OutOfMemoryError, unknown_name
from eyas.format.abi import ALIGNMENT_BYTES
from eyas.format.dtypes import Array
from eyas.format.mapping import ModuleFile
from eyas.runtime.memory import address_of
from eyas.runtime.signature import TensorSpec


class State(Mapping[str, Array]):
    """The state tensors by name. They are the very memory that calls read and write."""

    def __init__(self, file: ModuleFile) -> None:
        self._specs = {p.name: TensorSpec.read(p, file) for p in file.program.state}
        self._arrays: dict[str, Array] = {}
        self.addresses = (ctypes.c_int64 * len(self._specs))()
        self._locks: dict[int, threading.Lock] = {}

    @property
    def lock(self) -> threading.Lock:
        """Calls on one session take turns. It is by process: a child may inherit one held."""
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def reset(self) -> None:
        """Go back to the initial values. Arrays taken from here before no longer follow calls."""
        with self.lock:
            self._arrays = {}

    def ensure_allocated(self) -> None:
        """The caller holds the lock."""
        if len(self._arrays) < len(self._specs):
            arrays = {name: _allocate(s, i) for i, (name, s) in enumerate(self._specs.items())}
            self.addresses[:] = [*map(address_of, arrays.values())]
            self._arrays = arrays

    def __getitem__(self, name: str) -> Array:
        if name not in self._specs:
            raise KeyError(unknown_name("state", name, list(self._specs)))
        with self.lock:
            self.ensure_allocated()
            return self._arrays[name]

    def __setitem__(self, name: str, value: object) -> None:
        array, new = self[name], self._specs[name].convert(value)
        if new.shape != array.shape:
            raise ArgumentError(f"state {name!r} has shape {array.shape}, not {new.shape}")
        with self.lock:
            array[...] = new

    def __iter__(self) -> Iterator[str]:
        return iter(self._specs)

    def __len__(self) -> int:
        return len(self._specs)

    def __repr__(self) -> str:
        return f"<eyas.State {', '.join(map(str, self._specs.values()))}>"


class _StatePages(mmap.mmap):
    pass


def is_state(value: object) -> bool:
    """Whether it is an array of any session's state, or a view of one."""
    while isinstance(value, np.ndarray):
        value = value.base
    return isinstance(value, _StatePages)


def _allocate(spec: TensorSpec, index: int) -> Array:
    """Zeros cost nothing until they are written, so a long cache takes only what it has used."""
    shape = tuple(map(int, spec.shape))
    size_bytes = math.prod(shape) * spec.dtype.itemsize
    try:
        mapping = _StatePages(-1, size_bytes + mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
    except OSError, OverflowError:
        raise OutOfMemoryError(f"cannot allocate {size_bytes:,} bytes for {spec}") from None
    # Tensors that are used together should not all start in the same cache set.
    array: Array = np.ndarray(shape, spec.dtype, mapping, index * ALIGNMENT_BYTES % mmap.PAGESIZE)
    if spec.default is not None:
        array[...] = spec.default
    return array
