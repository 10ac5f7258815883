"""The one thread pool of the process. Its code comes from the first module that is loaded."""

import ctypes
import os
import threading

from eyas.format.abi import LIBC_FUNCTIONS, POOL_BYTES
from eyas.format.module import Variant
from eyas.runtime import libc
from eyas.runtime.image import LoadedImage
from eyas.runtime.memory import address_of, allocate_pages


class Pool:
    """Starts its threads when a dispatch first wants them."""

    def __init__(self, variant: Variant) -> None:
        self._image = LoadedImage(variant.pool_image)
        self._state = allocate_pages(POOL_BYTES)
        init, self.parallel_for = (self._image.address + at for at in variant.pool_offsets)
        self._init = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)(init)
        self.address = address_of(self._state)
        self._reset()
        # A child has none of the threads, and may have inherited a lock that one of them held.
        os.register_at_fork(after_in_child=self._reset)
        # The threads outlive the interpreter's clean-up, so their code and state must too.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def _reset(self) -> None:
        self._state[:] = 0
        table = (ctypes.c_int64 * len(LIBC_FUNCTIONS))(*map(libc.function_address, LIBC_FUNCTIONS))
        self._init(self.address, table)


_pool: Pool | None = None
_locks: dict[int, threading.Lock] = {}  # By process: a child may inherit one held.


def shared_pool(variant: Variant) -> Pool:
    global _pool
    if _pool is None:
        with _locks.setdefault(os.getpid(), threading.Lock()):
            _pool = _pool or Pool(variant)
    return _pool
