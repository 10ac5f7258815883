"""The C library of this process."""

import ctypes
import functools
import os


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def function_address(name: str) -> int:
    return ctypes.cast(getattr(_libc(), name), ctypes.c_void_p).value or 0


def protect(address: int, size_bytes: int, protection: int) -> None:
    if _libc().mprotect(ctypes.c_void_p(address), ctypes.c_size_t(size_bytes), protection):
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
