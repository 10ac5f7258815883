"""Locations as JAX writes them: whole Python call stacks, in aliases at the end of the text."""

import re
from typing import Final

from eyas.compiler.ir.location import CallSiteLocation, Location
from eyas.compiler.ir.text.locations import LocationReader, Measured
from eyas.compiler.ir.text.scanner import IDENTIFIER, Scanner

# The innermost frames say where an op came from. The rest would only lengthen every message.
MAX_CALLERS: Final = 3

_DEFINITION: Final = re.compile(rf"\n[ \t]*+(#{IDENTIFIER})[ \t]*+=[ \t]*+loc\b", re.ASCII)


class SourceLocationReader(LocationReader):
    def __init__(self, scanner: Scanner) -> None:
        super().__init__(scanner)
        self._has_read_ahead = False
        self._frames: dict[Location, list[Measured]] = {}

    def _resolve(self, name: str, used_at: int) -> Measured:
        if name not in self._aliases and not self._has_read_ahead:
            # Each is defined after those that it uses, so in this order none has to recurse.
            self._has_read_ahead = True
            for found in _DEFINITION.finditer(self._scanner.text, used_at):
                if not self._in_progress:
                    super()._resolve(found[1], used_at)
        return super()._resolve(name, used_at)

    def _measured(self, location: Location, inner: list[Measured]) -> Measured:
        if not isinstance(location, CallSiteLocation):
            return super()._measured(location, inner)
        stacks = (self._frames.get(part.location, [part]) for part in inner)
        frames = [frame for stack in stacks for frame in stack][: 1 + MAX_CALLERS]
        stack = frames[-1]
        for frame in reversed(frames[:-1]):
            site = CallSiteLocation(frame.location, stack.location)
            stack = super()._measured(site, [frame, stack])
        self._frames[stack.location] = frames
        return stack
