"""Reading a tensor between its elements: what resizing and grid sampling share."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import padding
from eyas.compiler.graph.composites.arithmetic import clamp
from eyas.compiler.graph.composites.indexing import element_at, is_inside
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType


@dataclass(frozen=True)
class Kernel:
    """The linear kernel, or with a coefficient, Keys' cubic one."""

    cubic_coefficient: float | None = None

    @property
    def radius(self) -> int:
        return 1 if self.cubic_coefficient is None else 2

    def weight(self, b: GraphBuilder, offset: Value) -> Value:
        t, a = b.apply("abs", offset), self.cubic_coefficient
        if a is None:
            return b.maximum(b.sub(1, t), 0)
        near = b.add(b.mul(b.sub(b.mul(t, a + 2), a + 3), b.mul(t, t)), 1)
        rest = b.minimum(b.sub(t, 2), 0)
        far = b.mul(b.mul(b.sub(t, 1), a), b.mul(rest, rest))
        return b.select(b.apply("le", t, 1), near, far)


class Tap(NamedTuple):
    """One neighbour along one axis."""

    position: Value
    weight: Value


def to_index(b: GraphBuilder, whole: Value) -> Value:
    """A whole float as i64, held to where adding an offset cannot wrap around."""
    return b.convert(clamp(b, whole, -dims.MAX_SIZE, dims.MAX_SIZE), DType.I64)


def neighbours(b: GraphBuilder, coordinate: Value, kernel: Kernel) -> list[Tap]:
    below = b.apply("floor", coordinate)
    index, fraction = to_index(b, below), b.sub(coordinate, below)
    return [
        Tap(b.add(index, offset), kernel.weight(b, b.sub(fraction, offset)))
        for offset in range(1 - kernel.radius, 1 + kernel.radius)
    ]


def read(
    b: GraphBuilder, x: Value, leading: Sequence[Value], spatial: Sequence[Value], outside: str
) -> Value:
    """`x[*leading, *spatial]`. Past the spatial edges are "zeros", or one of NumPy's paddings."""
    extents = x.shape[len(leading) :]
    if outside == "zeros":
        return b.select(is_inside(b, spatial, extents), b.gather(x, [*leading, *spatial]), 0)
    if outside != "edge":  # A gather clamps by itself.
        pairs = zip(spatial, extents, strict=True)
        spatial = [padding.folded_index(b, i, b.sizes(size), outside) for i, size in pairs]
    return b.gather(x, [*leading, *spatial])


def weighted_neighbours(
    b: GraphBuilder,
    x: Value,
    leading: Sequence[Value],
    coordinates: Sequence[Value],
    kernel: Kernel,
    outside: str,
) -> Iterator[Value]:
    """The terms that add up to `x` at fractional spatial coordinates."""
    for taps in itertools.product(*(neighbours(b, c, kernel) for c in coordinates)):
        weight = reduce(b.mul, (b.convert(tap.weight, x.dtype) for tap in taps))
        yield b.mul(read(b, x, leading, [tap.position for tap in taps], outside), weight)


def sample_grid(
    b: GraphBuilder, x: Value, grid: Value, kernel: Kernel | None, outside: str, *, aligned: bool
) -> Value:
    """Read [batch, channels, spatial...] at the points of [batch, positions..., coordinates].

    Without a kernel it reads the nearest element. `outside` is "zeros", "border" or "reflection".
    """
    outside = {"border": "edge", "reflection": "reflect" if aligned else "symmetric"}.get(
        outside, outside
    )
    coordinates = []
    for axis, size in enumerate(x.shape[2:]):
        # The grid lists the innermost axis first, and runs from -1 to 1.
        component = element_at(b, grid, x.rank - 1, x.rank - 3 - axis)
        stretched = b.mul(
            b.add(b.insert_unit_dims(component, [1]), 1), size - 1 if aligned else size
        )
        coordinates.append(b.mul(stretched if aligned else b.sub(stretched, 1), 0.5))
    leading = [b.iota((*x.shape[:2], *grid.shape[1:-1]), axis) for axis in range(2)]
    if kernel is None:
        nearest = [to_index(b, b.apply("round_even", c)) for c in coordinates]
        return read(b, x, leading, nearest, outside)
    source = widened(b, x) if x.dtype.is_float else b.convert(x, DType.F64)
    terms = weighted_neighbours(b, source, leading, coordinates, kernel, outside)
    return b.convert(reduce(b.add, terms), x.dtype)
