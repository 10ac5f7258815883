"""Where an op came from. The kinds are MLIR's."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final


@dataclass(frozen=True, slots=True)
class UnknownLocation:
    def __str__(self) -> str:
        return "unknown location"


UNKNOWN: Final = UnknownLocation()


@dataclass(frozen=True, slots=True)
class FileLocation:
    path: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"


@dataclass(frozen=True, slots=True)
class NamedLocation:
    """A name, such as "node 'head/expand' (Unsqueeze)", within another location."""

    name: str
    within: Location = UNKNOWN

    def __str__(self) -> str:
        return self.name if self.within == UNKNOWN else f"{self.within}, {self.name}"


@dataclass(frozen=True, slots=True)
class CallSiteLocation:
    callee: Location
    caller: Location

    def __str__(self) -> str:
        return f"{self.callee}, called from {self.caller}"


@dataclass(frozen=True, slots=True)
class FusedLocation:
    parts: tuple[Location, ...]

    def __str__(self) -> str:
        return "; ".join(map(str, self.parts))


Location = UnknownLocation | FileLocation | NamedLocation | CallSiteLocation | FusedLocation


def parts_of(location: Location) -> tuple[Location, ...]:
    if isinstance(location, FusedLocation):
        return location.parts
    return () if location == UNKNOWN else (location,)


def fuse(locations: Iterable[Location]) -> Location:
    parts = tuple(dict.fromkeys(part for location in locations for part in parts_of(location)))
    return FusedLocation(parts) if len(parts) > 1 else parts[0] if parts else UNKNOWN


class LocatedText(str):
    """The text of an error, which remembers its parts so that a diagnostic can lay them out."""

    location: Location
    message: str


def located(location: Location, cause: str, remedy: str | None = None) -> str:
    """The text of an error: where, why, and what to do about it."""
    message = f"{cause}; {remedy}" if remedy else cause
    text = LocatedText(message if location == UNKNOWN else f"{location}: {message}")
    text.location, text.message = location, message
    return text
