"""Names and writes the files of a library."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Protocol

from eyas.compiler.library.contents import Contents
from eyas.compiler.library.header import generate_header, identifier
from eyas.compiler.library.object_file import write_object
from eyas.compiler.library.system_linker import find_compiler, link_shared
from eyas.errors import ArgumentError, CompileError
from eyas.format.atomic_file import atomic_file
from eyas.format.mapping import ModuleFile


class CompiledModule(Protocol):
    """An `eyas.Module`."""

    file: ModuleFile


def emit_shared(
    module: CompiledModule,
    path: str | os.PathLike[str],
    *,
    prefix: str | None = None,
    targets: Sequence[str] = (),
) -> Path:
    """Write a shared library, and its header beside it. Gives the header's path.

    The names in C start with `prefix`: by default `name`, for `libname.so`. `targets` picks some
    of the module's variants, which must be of one architecture.
    """
    return _emit(module, LibraryOutput(path, prefix, is_shared=True), targets)


def emit_object(
    module: CompiledModule,
    path: str | os.PathLike[str],
    *,
    prefix: str | None = None,
    targets: Sequence[str] = (),
) -> Path:
    """As `emit_shared`, but an object file, which takes no C compiler to make."""
    return _emit(module, LibraryOutput(path, prefix, is_shared=False), targets)


def _emit(module: CompiledModule, output: LibraryOutput, targets: Sequence[str]) -> Path:
    if not isinstance(getattr(module, "file", None), ModuleFile):
        raise ArgumentError(
            f"a library is made from an eyas.Module, not a {type(module).__name__}; "
            "get one from eyas.compile or eyas.load"
        )
    output.write(module.file, [targets] if isinstance(targets, str) else targets)
    return output.header


class LibraryOutput:
    """Checks its names when it is made, which may be before a long compile."""

    def __init__(
        self, path: str | os.PathLike[str], prefix: str | None, *, is_shared: bool
    ) -> None:
        if sys.platform != "linux":
            raise CompileError(f"C libraries can be made on Linux only, and this is {sys.platform}")
        self._path, self._is_shared = Path(path), is_shared
        if not os.path.isfile(path) and os.path.exists(path):
            raise ArgumentError(f"{path} is not a file, so a library cannot go there")
        stem = re.sub(r"\.so(\.\d+)*$|\.[A-Za-z]+$", "", self._path.name)
        self.header = self._path.parent / f"{stem}.h"
        if self.header == self._path:
            raise ArgumentError(f"{path} is the name of the library's header; choose another")
        if prefix is None:
            prefix = identifier(stem.removeprefix("lib"))
            prefix = prefix if prefix[:1].isalpha() else identifier(f"model {prefix}")
        elif prefix != identifier(prefix) or not prefix[:1].isalpha():
            raise ArgumentError(
                "a prefix starts with a letter, and has only ASCII letters and digits with single "
                f"underscores between them, unlike {prefix!r}"
            )
        self._prefix = prefix

    def write(self, file: ModuleFile, targets: Sequence[str] = ()) -> None:
        """Neither file takes its name until both are complete."""
        contents = Contents(file, targets)
        with atomic_file(self.header) as header:
            header.write(generate_header(contents, self._prefix).encode("ascii"))
            header.flush()
            with atomic_file(self._path) as library:
                if self._is_shared:
                    self._write_shared(contents, library)
                else:
                    write_object(contents, self._prefix, library)

    def _write_shared(self, contents: Contents, library: IO[bytes]) -> None:
        compiler = find_compiler(contents.architecture)
        # Beside the output, since the system's temporary folder may be in memory. Named after the
        # partial file, which has one writer at a time, so the next finds what a killed one left.
        folder = Path(f"{library.name}.link")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            source = folder / "library.o"
            with open(source, "wb") as file:
                write_object(contents, self._prefix, file)
            linked = link_shared(compiler, contents, source, self._path.name)
            source.unlink()
            with open(linked, "rb") as file:
                shutil.copyfileobj(file, library)
            os.fchmod(library.fileno(), linked.stat().st_mode)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
