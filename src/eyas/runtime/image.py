"""Makes a linked image callable."""

import ctypes
import mmap

from eyas.errors import ExecutionError
from eyas.runtime import libc


class LoadedImage:
    """Machine code in memory, for as long as this object lives. Never writable and executable."""

    def __init__(self, code: bytes) -> None:
        self._mapping = mmap.mmap(-1, len(code), flags=mmap.MAP_PRIVATE)
        self._mapping.write(code)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping))
        try:
            # On AArch64 the kernel also makes the instruction cache coherent at this point.
            libc.protect(self.address, len(code), mmap.PROT_READ | mmap.PROT_EXEC)
        except OSError as error:
            raise ExecutionError(f"this system does not let code be loaded: {error}") from error
