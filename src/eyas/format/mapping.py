"""Maps a module file and checks it."""

import mmap
import os
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING

import numpy as np

from eyas.errors import ArgumentError, file_error
from eyas.format.dtypes import Array
from eyas.format.file import check_magic, read_program
from eyas.format.module import Extent, Program

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


@dataclass(frozen=True)
class ModuleFile:
    """The mapping lasts for as long as this object, or any array that it gave out."""

    data: mmap.mmap
    program: Program

    @staticmethod
    def open(source: str | os.PathLike[str] | ReadableBuffer) -> ModuleFile:
        if not isinstance(source, str | os.PathLike):
            return ModuleFile._copy_of(source, "the data")
        try:
            with open(source, "rb") as file:
                if file.seekable():
                    return ModuleFile.map(file, os.fspath(source))
                return ModuleFile._copy_of(file.read(), os.fspath(source))
        except OSError as error:
            raise file_error("read", source, error) from error

    @staticmethod
    def map(file: IO[bytes], name: str) -> ModuleFile:
        file.seek(0)
        check_magic(file.read(64), name)
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return ModuleFile(data, read_program(data, name, is_file=True))

    @staticmethod
    def _copy_of(source: ReadableBuffer, name: str) -> ModuleFile:
        """A copy is aligned, and cannot change after it has been checked."""
        try:
            view = memoryview(source).cast("B")
        except TypeError:
            raise ArgumentError(
                f"a module is a path or a bytes-like object, not {type(source).__name__}"
            ) from None
        check_magic(bytes(view[:64]), name)
        data = mmap.mmap(-1, len(view), flags=mmap.MAP_PRIVATE)
        data.write(view)
        return ModuleFile(data, read_program(data, name, is_file=False))

    def constant(self, extent: Extent) -> Array:
        return np.frombuffer(self.data, np.uint8, extent.size_bytes, extent.offset_bytes)
