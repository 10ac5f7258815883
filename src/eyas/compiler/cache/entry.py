"""The place in the cache of one compile.

Which other files a source needs is known only once it has been imported. So the key of the source
and the options leads to a note that lists those files, and with their content to the module.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Final

from eyas.compiler import limits
from eyas.compiler.cache.dependencies import Dependencies, paths_of, recording
from eyas.compiler.cache.digests import (
    IndigestibleError,
    compiler_digest,
    digest,
    file_digest,
    library_version,
)
from eyas.compiler.cache.recipe import Recipe
from eyas.compiler.cache.store import Store
from eyas.format import cpu_features
from eyas.format.file import MAGIC
from eyas.format.mapping import ModuleFile

_HOST_CPU: Final = "llvm-cpu"
# The optional libraries that read a kind of file.
_READERS: Final = {".jaxexport": "jaxlib", ".mlirbc": "jaxlib", ".pt2": "torch"}


class Entry:
    def __init__(self, store: Store, key: str, path: Path | None, source: Dependencies) -> None:
        self._store, self._key, self._path, self._source = store, key, path, source

    @staticmethod
    def find(source: Any, targets: Sequence[str], options: object) -> Entry | None:
        """None where the cache is off, or cannot tell one such compile from another.

        `options` is plain data that holds all else that decides the output.
        """
        store = Store.open()
        if store is None:
            return None
        try:
            path = Path(source) if isinstance(source, str | os.PathLike) else None
            before = Dependencies(path)
            content = _object_digest(source) if path is None else _file_source_digest(path)
            resolved = [_resolved(target, store) for target in targets or [_HOST_CPU]]
            return Entry(store, digest(compiler_digest(), content, resolved, options), path, before)
        except IndigestibleError, OSError, ValueError:  # The compiler reports a bad source.
            return None

    def load(self) -> ModuleFile | None:
        names = self._store.get_note(self._key)
        try:
            return None if names is None else self._store.get_module(self._module_key(names))
        except OSError:
            return None

    @contextmanager
    def storing(self, file: IO[bytes]) -> Iterator[None]:
        """Keep the module that the block writes to `file`."""
        with recording(self._path) as dependencies:
            yield
        with suppress(OSError):
            file.seek(0)
            if file.read(len(MAGIC)) == MAGIC:
                key = self._module_key(dependencies.names)
                if self._source.unchanged() and dependencies.unchanged():
                    self._store.put_module(key, file)
                    self._store.put_note(self._key, dependencies.names)

    def _module_key(self, names: list[str]) -> str:
        paths = paths_of(names, self._path)
        return digest(self._key, [(file_digest(path), self._is_beside(path)) for path in paths])

    def _is_beside(self, path: str) -> bool:
        """Importers refuse a link that leads out of the model's folder, and so must a hit."""
        source = self._path or Path()
        folders = source.parent.resolve(), source.resolve().parent
        return any(map(Path(path).resolve().is_relative_to, folders))


def _file_source_digest(path: Path) -> str:
    """Of a source's content and whatever else about the file reaches the module."""
    suffix = path.suffix.lower()
    if suffix in (".mlir", ".onnxtxt"):
        limits.check_text_file(path)  # Before all of it is read.
    reader = library_version(_READERS[suffix]) if suffix in _READERS else None
    # The source map has the file's name. Text looks for its other files where a link to it leads.
    target = os.path.realpath(path) if suffix == ".mlir" and path.is_symlink() else None
    return digest(file_digest(path), path.name, target, reader)


def _object_digest(source: Any) -> str:
    if isinstance(source, Recipe):
        return digest("recipe", source.key)
    if isinstance(source, Mapping):
        return digest({name: _object_digest(part) for name, part in source.items()})
    if type(source).__name__ in ("ExportedProgram", "AtenProgram"):
        from eyas.compiler.frontends.pytorch.sources import source_digest

        return source_digest(source)
    if type(source).__name__ != "ModelProto":
        raise IndigestibleError(type(source).__name__)
    from google.protobuf.message import EncodeError  # type: ignore[import-untyped]

    try:
        return digest(source.SerializeToString(deterministic=True))
    except EncodeError:
        raise IndigestibleError("a ModelProto of over 2 GB") from None


def resolve_target(target: str) -> str:
    """A spelling that leaves nothing to the machine that compiles."""
    import eyas.compiler.pipeline  # noqa: F401  It registers the back ends.
    from eyas.compiler.hal.backend import backend_for

    return backend_for(target).target


def _resolved(target: object, store: Store) -> str:
    """Asking LLVM about this CPU costs more than the rest of a hit, so it is done once a boot."""
    if not isinstance(target, str):
        raise IndigestibleError(type(target).__name__)
    if target.partition(":")[2]:
        return target
    boot = Path("/proc/sys/kernel/random/boot_id")
    if target != _HOST_CPU or not boot.exists():
        return resolve_target(target)
    key = digest(compiler_digest(), boot.read_bytes(), cpu_features.present())
    note = store.get_note(key)
    if note is None:
        store.put_note(key, note := [resolve_target(target)])
    return note[0]
