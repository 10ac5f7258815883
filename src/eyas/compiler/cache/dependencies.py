"""The files that a compile reads besides its source, such as external weights."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

AnyPath = str | os.PathLike[str]


class Dependencies:
    def __init__(self, source: AnyPath | None) -> None:
        self._source = None if source is None else os.path.abspath(source)
        self._states: dict[str, object] = {}
        if self._source:
            self.add(self._source)

    def add(self, path: AnyPath) -> None:
        self._states.setdefault(os.path.abspath(path), _state(path))

    @property
    def names(self) -> list[str]:
        """Relative to the source's folder, so that they hold for a copy of it."""
        folder = os.path.dirname(self._source or os.sep)
        return sorted(os.path.relpath(p, folder) for p in self._states if p != self._source)

    def unchanged(self) -> bool:
        """Whether each file is still as it was read, so that a digest taken now describes it."""
        return all(_state(path) == state for path, state in self._states.items())


def _state(path: AnyPath) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


_recorders: ContextVar[tuple[Dependencies, ...]] = ContextVar("recorders", default=())


def depends_on(path: AnyPath) -> None:
    """Whatever reads a file that the source names must say so first, or the cache goes stale."""
    for recorder in _recorders.get():
        recorder.add(path)


@contextmanager
def recording(source: AnyPath | None) -> Iterator[Dependencies]:
    dependencies = Dependencies(source)
    token = _recorders.set((*_recorders.get(), dependencies))
    try:
        yield dependencies
    finally:
        _recorders.reset(token)


def paths_of(names: Iterable[str], source: AnyPath | None) -> list[str]:
    """The reverse of `Dependencies.names`."""
    folder = os.sep if source is None else os.path.dirname(os.path.abspath(source))
    return [os.path.normpath(os.path.join(folder, name)) for name in names]
