"""Diagnostics, and the captures that gather them."""

import enum
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Final

from eyas.compiler.ir.location import (
    UNKNOWN,
    CallSiteLocation,
    FileLocation,
    FusedLocation,
    LocatedText,
    Location,
    NamedLocation,
)

_SANDBOX_END: Final = ".runfiles/"


class Severity(enum.Enum):
    ERROR = enum.auto()
    WARNING = enum.auto()
    NOTE = enum.auto()
    REMARK = enum.auto()


@dataclass(frozen=True)
class Diagnostic:
    severity: Severity
    message: str
    location: Location = UNKNOWN

    @staticmethod
    def of_error(error: BaseException) -> Diagnostic:
        if error.args and isinstance(text := error.args[0], LocatedText):
            return Diagnostic(Severity.ERROR, text.message, text.location)
        return Diagnostic(Severity.ERROR, str(error))

    def __str__(self) -> str:
        """The location follows the first line, so that it stands above an excerpt of the source."""
        first, *rest = self.message.split("\n")
        places = (f"  {line}" for line in _location_lines(self.location))
        return "\n".join([f"[{self.severity.name}]: {first}", *places, *rest])


def _location_lines(location: Location) -> list[str]:
    match location:
        case FileLocation(path, line, column):
            name, place = path.rpartition("/")[2], f":{line}:{column}"
            full = "" if name == path else f"  ({path.rpartition(_SANDBOX_END)[2]}{place})"
            return [f"at: {name}{place}{full}"]
        case NamedLocation(name, within):
            outer = [] if within == UNKNOWN else _location_lines(within)
            return [f"in: {name}", *(f"  {line}" for line in outer)]
        case CallSiteLocation(callee, caller):
            return _location_lines(caller) + _location_lines(callee)
        case FusedLocation(parts) if parts:
            return [line for part in parts for line in _location_lines(part)]
    return ["[unknown location]"]


class Capture:
    """Diagnostics that have gathered and that nobody has taken yet."""

    def __init__(self, root: Capture | None = None) -> None:
        self.root: Capture = root or self
        self._diagnostics: list[Diagnostic] = []
        self._lock = threading.Lock()

    def add(self, *diagnostics: Diagnostic) -> None:
        with self._lock:
            self._diagnostics += diagnostics

    @property
    def has_errors(self) -> bool:
        return any(item.severity is Severity.ERROR for item in self._diagnostics)

    def take(self) -> list[Diagnostic]:
        with self._lock:
            taken, self._diagnostics = self._diagnostics, []
        return taken

    def consume(self) -> str:
        """Take the diagnostics, as text."""
        return "".join(f"{diagnostic}\n" for diagnostic in self.take())


# Innermost last. Each thread has its own.
_open_captures: ContextVar[tuple[Capture, ...]] = ContextVar("captures", default=())


@contextmanager
def capture(root: Capture) -> Iterator[Capture]:
    """Gather what this thread emits. What is left goes to the next capture out with that `root`."""
    stack, inner = _open_captures.get(), Capture(root)
    outer = next((item for item in reversed(stack) if item.root is root), root)
    token = _open_captures.set((*stack, inner))
    try:
        yield inner
    finally:
        _open_captures.reset(token)
        outer.add(*inner.take())


def emit_diagnostic(severity: Severity, message: str, location: Location = UNKNOWN) -> None:
    """Report to the innermost capture, or else to standard error."""
    diagnostic = Diagnostic(severity, message, location)
    if stack := _open_captures.get():
        stack[-1].add(diagnostic)
    else:
        print(diagnostic, file=sys.stderr)
