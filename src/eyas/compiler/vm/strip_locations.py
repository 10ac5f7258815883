"""Cuts down the locations that a module file records."""

import functools
import os
from collections.abc import Callable

from eyas.compiler.ir.attributes import map_instances
from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.location import (
    UNKNOWN,
    CallSiteLocation,
    FileLocation,
    FusedLocation,
    Location,
    NamedLocation,
)


def strip_source_map(module: Module) -> None:
    """Forget where every op came from. The checks stay, and keep their messages."""
    _map_locations(module, lambda location: UNKNOWN)


def strip_folders(module: Module) -> None:
    """Keep only the names of files, so that the output does not depend on where they were."""

    @functools.cache
    def stripped(location: Location) -> Location:
        match location:
            case FileLocation(path, line, column):
                return FileLocation(os.path.basename(path), line, column)
            case NamedLocation(name, within):
                return NamedLocation(name, stripped(within))
            case CallSiteLocation(callee, caller):
                return CallSiteLocation(stripped(callee), stripped(caller))
            case FusedLocation(parts):
                return FusedLocation(tuple(map(stripped, parts)))
        return location

    _map_locations(module, stripped)


def _map_locations(module: Module, change: Callable[[Location], Location]) -> None:
    for op in module.walk():
        op.location = change(op.location)
        if "checks" in op.attributes:
            op.attributes["checks"] = map_instances(op.attributes["checks"], Location, change)
