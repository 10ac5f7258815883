"""Locations in MLIR's spelling, and the aliases that stand for them."""

import re
from collections.abc import Callable
from typing import Final, NamedTuple

from eyas.compiler.ir.location import (
    UNKNOWN,
    CallSiteLocation,
    FileLocation,
    FusedLocation,
    Location,
    NamedLocation,
)
from eyas.compiler.ir.text.scanner import (
    DIGITS,
    IDENTIFIER,
    SPACE,
    Scanner,
    abbreviated,
    keyword,
    token,
)
from eyas.compiler.ir.text.strings import format_string, read_string

# Aliases that each use the one before twice spell a huge location in a few lines.
MAX_LOCATION_PARTS: Final = 100_000

_OPEN: Final = token(rf"loc{SPACE}\(")
_ALIAS: Final = token(f"(#{IDENTIFIER})")
_DEFINITION: Final = token(f"(#{IDENTIFIER}){SPACE}=")
_DEFINITION_ON_A_LINE: Final = re.compile(rf"\n[ \t]*+(#{IDENTIFIER})[ \t]*+=", re.ASCII)
# Of a range, only the start is kept.
_LINE_AND_COLUMN: Final = token(rf": *({DIGITS})(?: *: *({DIGITS})(?: +to +\d* *: *\d+)?)?")
_KIND: Final = keyword("(unknown|callsite|fused)")
_METADATA: Final = token(r'<(?:"(?:[^"\\\n]++|\\.)*+"|[^">\n]++|>(?!\s*+\[))*+>')
_AT: Final = keyword("at")


def format_location(location: Location) -> str:
    return f"loc({_inline(location)})"


def _inline(location: Location) -> str:
    return _spelled(location, _inline)


def _spelled(location: Location, part: Callable[[Location], str]) -> str:
    match location:
        case FileLocation(path, line, column):
            return f"{format_string(path)}:{line}:{column}"
        case NamedLocation(name, within):
            return format_string(name) + ("" if within == UNKNOWN else f"({part(within)})")
        case CallSiteLocation(callee, caller):
            return f"callsite({part(callee)} at {part(caller)})"
        case FusedLocation(parts):
            return f"fused[{', '.join(map(part, parts))}]"
    return "unknown"


class LocationAliases:
    """Gives each distinct location a name, so that it is spelled out only once."""

    def __init__(self) -> None:
        self._names: dict[Location, str] = {}
        self.definitions: list[str] = []

    def name(self, location: Location) -> str:
        name = self._names.get(location)
        if name is None:
            spelling = _spelled(location, self.name)
            name = self._names[location] = f"#loc{len(self._names)}"
            self.definitions.append(f"{name} = loc({spelling})")
        return name


class Measured(NamedTuple):
    """A location, with the height and the size that it has once aliases are written out."""

    location: Location
    height: int = 1
    parts: int = 1


class LocationReader:
    """An alias may be used before its definition, if that starts a line."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._aliases: dict[str, tuple[Measured, int]] = {}  # Each with where its text ends.
        self._defined: set[str] = set()
        self._in_progress: set[str] = set()
        self._starts: dict[str, int] | None = None

    def read_optional(self) -> Location | None:
        """`loc(...)`, if that comes next."""
        return self._read_to_close().location if self._scanner.match(_OPEN) else None

    def read_alias(self) -> Location:
        return self._read().location

    def read_definition(self) -> None:
        scanner = self._scanner
        found = scanner.require(_DEFINITION, "an alias, such as '#name = loc(...)'")
        name = found[1]
        if name in self._defined:
            scanner.fail(f"{abbreviated(name)} is defined twice", found.start())
        self._defined.add(name)
        if name not in self._aliases:
            self._define(name)
        scanner.position = self._aliases[name][1]

    def _define(self, name: str) -> None:
        self._in_progress.add(name)
        self._scanner.require(_OPEN, "'loc('")
        self._aliases[name] = self._read_to_close(), self._scanner.position
        self._in_progress.remove(name)

    def _resolve(self, name: str, used_at: int) -> Measured:
        scanner = self._scanner
        if name not in self._aliases:
            if name in self._in_progress:
                scanner.fail(f"{abbreviated(name)} is defined in terms of itself", used_at)
            if self._starts is None:
                definitions = _DEFINITION_ON_A_LINE.finditer(scanner.text, used_at)
                self._starts = {found[1]: found.end() for found in definitions}
            if name not in self._starts:
                scanner.fail(f"{abbreviated(name)} is not defined", used_at)
            resume = scanner.position
            scanner.move_to(self._starts[name])
            self._define(name)
            scanner.position = resume
        return self._aliases[name][0]

    def _read_to_close(self) -> Measured:
        measured = self._read()
        self._scanner.expect(")")
        return measured

    def _read(self) -> Measured:
        scanner = self._scanner
        scanner.enter()
        if alias := scanner.match(_ALIAS):
            measured = self._resolve(alias[1], alias.start())
        elif scanner.peek() == '"':
            measured = self._read_file_or_name()
        elif (kind := scanner.require(_KIND, "a location")[1]) == "callsite":
            scanner.expect("(")
            callee = self._read()
            scanner.require(_AT, "'at'")
            caller = self._read_to_close()
            site = CallSiteLocation(callee.location, caller.location)
            measured = self._measured(site, [callee, caller])
        elif kind == "fused":
            scanner.match(_METADATA)
            parts = scanner.enclosed("[", self._read, "]")
            measured = self._measured(FusedLocation(tuple(p.location for p in parts)), parts)
        else:
            measured = Measured(UNKNOWN)
        scanner.leave()
        return measured

    def _read_file_or_name(self) -> Measured:
        scanner = self._scanner
        text = read_string(scanner)
        if place := scanner.match(_LINE_AND_COLUMN):
            return Measured(FileLocation(text, int(place[1]), int(place[2] or 0)))
        if not scanner.accept("("):
            return Measured(NamedLocation(text))
        within = self._read_to_close()
        return self._measured(NamedLocation(text, within.location), [within])

    def _measured(self, location: Location, inner: list[Measured]) -> Measured:
        height = 1 + max((item.height for item in inner), default=0)
        parts = 1 + sum(item.parts for item in inner)
        self._scanner.check_depth(height)
        if parts > MAX_LOCATION_PARTS:
            self._scanner.fail(f"the location has more than {MAX_LOCATION_PARTS} parts")
        return Measured(location, height, parts)
