"""The sliding window that convolution and pooling share."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from eyas.compiler.graph.ops.base import GraphOp, SizeOf
from eyas.compiler.ir.attributes import DIMS, INTS
from eyas.compiler.ir.conditions import Requirement
from eyas.compiler.ir.core import Attribute, Operand
from eyas.compiler.ir.dims import Shape
from eyas.compiler.ir.indices import Index
from eyas.format.dtypes import Array


@dataclass(frozen=True)
class Window:
    """How a window moves over the spatial axes. `low` and `high` are the padding."""

    sizes: Shape
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    low: Shape
    high: Shape

    def positions(self, extents: Shape) -> Shape:
        """How many places the window has along each axis."""
        return tuple(
            (extent + self.low[i] + self.high[i] - (self.sizes[i] - 1) * self.dilations[i] - 1)
            // self.strides[i]
            + 1
            for i, extent in enumerate(extents)
        )

    def source_index(self, position: Index, tap: Index) -> Index:
        """The element under one tap of the window. It may lie in the padding."""
        return tuple(
            position[i] * self.strides[i] + tap[i] * self.dilations[i] - self.low[i]
            for i in range(len(self.sizes))
        )


class WindowOp(GraphOp):
    """An op over a source laid out as [batch, spatial axes..., channels]."""

    source = Operand(0)
    strides = Attribute(INTS)
    dilations = Attribute(INTS)
    low = Attribute(DIMS)
    high = Attribute(DIMS)

    @property
    def window_sizes(self) -> Shape:
        raise NotImplementedError

    @property
    def window(self) -> Window:
        return Window(self.window_sizes, self.strides, self.dilations, self.low, self.high)

    @property
    def extents(self) -> Shape:
        return self.source.shape[1:-1]

    @property
    def positions(self) -> Shape:
        return self.result.shape[1:-1]

    def checked_positions(self) -> Shape:
        """The result's shape, less its channels."""
        lists = (self.window_sizes, self.strides, self.dilations, self.low, self.high)
        self.expect(
            all(len(values) == self.source.rank - 2 for values in lists),
            "each spatial axis needs one window size, stride, dilation and padding",
        )
        self.expect(
            all(step > 0 for step in (*self.strides, *self.dilations)),
            "strides and dilations must be positive",
        )
        return self.source.shape[0], *self.window.positions(self.extents)

    def requirements(self) -> Iterator[Requirement]:
        for amount in (*self.low, *self.high):
            yield Requirement(amount, "the padding {0} is negative", (amount,))
        for size in self.window_sizes:
            yield Requirement(size - 1, "the window is empty")
        for extent, count in zip(self.extents, self.positions, strict=True):
            yield Requirement(count, "an axis of size {0} is too short for the window", (extent,))

    def taps(
        self, size: SizeOf, source: Array, fill: float
    ) -> Iterator[tuple[tuple[int, ...], Array]]:
        """Each tap of the window, with the element under it at every position."""
        padding = [(size(low), size(high)) for low, high in zip(self.low, self.high, strict=True)]
        padded = np.pad(source, [(0, 0), *padding, (0, 0)], constant_values=source.dtype.type(fill))
        counts = [*map(size, self.positions)]
        for tap in itertools.product(*(range(size(n)) for n in self.window_sizes)):
            axes = zip(tap, self.dilations, self.strides, counts, strict=True)
            cuts = (slice(t * d, t * d + count * s, s) for t, d, s, count in axes)
            yield tap, padded[(slice(None), *cuts)]
