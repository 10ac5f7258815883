"""The points at which a scalar body is evaluated, all at once."""

from dataclasses import dataclass

from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape


@dataclass(frozen=True)
class Points:
    """A value of the body has rank 0, or else an axis for each loop: of its size, or of size 1."""

    shape: Shape
    # Inside a branch or a loop of the body, the points that get there. The others run too.
    active: Value | None = None
