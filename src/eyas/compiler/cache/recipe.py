"""A source that is costly to make, and so is made only if the cache misses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Recipe:
    # Plain data that decides all that `make` gives.
    key: object
    # Gives the source, and metadata for the module.
    make: Callable[[], tuple[Any, Mapping[str, str]]]
