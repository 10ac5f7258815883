"""What a compile gives."""

import builtins

from eyas.errors import ArgumentError
from eyas.format.file import MAGIC


class OpaqueBlob(builtins.bytes):
    """A module file, which `eyas.load` takes, or the text of one.

    It derives from `bytes` since a Python class has no other way to be a buffer before 3.12.
    """

    @property
    def bytes(self) -> builtins.bytes:
        return self[:]

    @property
    def text(self) -> str:
        if self.startswith(MAGIC):
            raise ArgumentError("this blob is binary; compile with FLATBUFFER_TEXT or MLIR_TEXT")
        return self.decode()

    def __repr__(self) -> str:
        return f"<OpaqueBlob of {len(self):,} bytes>"

    __str__ = __repr__
