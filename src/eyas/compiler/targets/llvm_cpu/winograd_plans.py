"""Chooses how a convolution uses Winograd's method, if at all."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph import ops
from eyas.compiler.hal.winograd import AxisMethod
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.dims import Dim, Shape
from eyas.compiler.ir.indices import Index
from eyas.compiler.targets.kernel.products import has_contiguous_pixels
from eyas.compiler.targets.llvm_cpu.weights import is_packable

# Costs, in multiply-adds of a register tile. Of a weight that comes from memory, during which time
# the tiles go on; of the room that it takes there; and of making a weight from stored ones.
_WEIGHT_COST: Final = 16
_STORAGE_COST: Final = 3
_EXPANSION_COST: Final = 2
# Of starting and storing a sum, and of one element in one pass of a transform.
_SUM_COST: Final = 8
_SOURCE_COST: Final = 8
_RESULT_COST: Final = 5
_LEAST_GAIN: Final = 1.2
# Larger weights are stored with one axis still to be transformed.
_MOST_WHOLE_WEIGHTS: Final = 1 << 19
_FEW_ROWS: Final = 64
_WIDE_FILTER: Final = 1 << 18
# A sum's rounding error grows with the root of its length, and the transforms amplify it. This is
# what 4 x 4 tiles of a 3 x 3 filter have with 2,048 channels: some 5e-6 of the result's size.
_MOST_ERROR: Final = 375
# The errors of two axes multiply.
_MOST_POINTS: Final = {1: 8, 2: 6}
# Each part transforms the source again, into scratch memory.
_MOST_PARTS: Final = 9


@dataclass(frozen=True)
class TiledAxis:
    """A spatial axis. The results of one tile are a dilation apart."""

    method: AxisMethod = dataclasses.field(default_factory=AxisMethod)
    dilation: int = 1
    low: Dim = 0
    extent: Dim = 1
    positions: Dim = 1

    @property
    def tiles(self) -> Dim:
        return dims.ceildiv(self.positions, self.method.side * self.dilation) * self.dilation

    @property
    def overhangs(self) -> bool:
        return self.tiles * self.method.side != self.positions

    def position(self, tile: Dim, i: Dim) -> Dim:
        return (tile // self.dilation * self.method.side + i) * self.dilation + tile % self.dilation

    def coordinate(self, tile: Dim, part: Dim, i: Dim) -> Dim:
        """Of the source's element `i`, which may be padding."""
        start = self.method.first_tap(part) * self.dilation - self.low
        return self.position(tile, i) * self.method.stride + start


@dataclass(frozen=True)
class Plan:
    """The first one or two spatial axes are tiled. One more may follow, which is computed directly.

    Axes that the convolution does not have are of size 1 here: `outer`, `direct`, or both.
    """

    op: ops.Convolve
    tiled_count: int
    outer: TiledAxis
    inner: TiledAxis
    direct: TiledAxis

    def index(self, image: Dim, outer: Dim, inner: Dim, direct: Dim, channel: Dim) -> Index:
        spatial = (outer, inner, direct)[2 - self.tiled_count :][: self.op.source.rank - 2]
        return (image, *spatial, channel)

    @property
    def has_direct_axis(self) -> bool:
        return self.tiled_count < len(self.op.strides)

    @property
    def tile_shape(self) -> Shape:
        return self.op.source.shape[0], self.outer.tiles, self.inner.tiles

    @property
    def points(self) -> int:
        return self.outer.method.points * self.inner.method.points

    @property
    def parts(self) -> int:
        return self.outer.method.parts * self.inner.method.parts

    @property
    def channels(self) -> int:
        return self.op.filter.tensor.static_shape[-2]

    @property
    def features(self) -> int:
        """Of one group, as are the channels and the weights."""
        return self.op.filter.tensor.static_shape[-1] // self.op.groups

    @property
    def depth(self) -> int:
        """Of one part. The taps of the direct axis are one run."""
        return self.direct.method.size * self.channels

    @property
    def whole_weights(self) -> int:
        return self.points * self.parts * self.depth * self.features

    @property
    def expands(self) -> bool:
        """Whether the kernel transforms the weights along the inner axis itself."""
        is_plain = self.parts == 1 and self.inner.method.taps == 3
        # The fewer the rows, the more of the time and of the memory goes to the weights.
        most = _MOST_WHOLE_WEIGHTS * (1 if self.likely_rows <= _FEW_ROWS else 3)
        return is_plain and self.whole_weights * self.op.groups > most

    @property
    def batches(self) -> int:
        """Of stored weights. With `expands`, the points of the inner axis share one."""
        return self.outer.method.points if self.expands else self.points

    @property
    def stored_weights(self) -> int:
        method = self.inner.method
        return (
            self.whole_weights // method.points * (method.taps if self.expands else method.points)
        )

    @property
    def error(self) -> float:
        """In units of one rounding."""
        growth = self.outer.method.error_growth * self.inner.method.error_growth
        return growth * math.sqrt(self.parts * self.depth)

    @property
    def likely_rows(self) -> int:
        return _likely_count(self.op, (*self.tile_shape[1:], self.direct.positions))

    @property
    def cost(self) -> float:
        rows, passes = self.likely_rows, sum(a.method.points > 1 for a in (self.outer, self.inner))
        sums = self.points * self.features * max(rows, 4)
        products = sums * (self.parts * self.depth + _SUM_COST)
        products += self.whole_weights * _EXPANSION_COST * self.expands
        sources = self.points * self.parts * self.channels * self.direct.method.stride * rows
        transforms = passes * (sources * _SOURCE_COST + sums * _RESULT_COST)
        return _with_weights(products, self.stored_weights) + transforms


def _likely_count(op: ops.Convolve, spatial: Shape) -> int:
    """A size that varies is probably that of a real image, or of a real recording.

    Under a large 1-D filter it may be a few tokens, which would only wait for more weights.
    """
    is_wide = op.source.rank == 3 and dims.estimate(op.filter.tensor.count) >= _WIDE_FILTER
    count = dims.estimate(op.source.shape[0], typical_size=1)
    for extent in spatial:
        count *= max(dims.estimate(extent, typical_size=32 if is_wide else 512), 1)
    return count


def _with_weights(products: int, weights: int) -> float:
    return max(products, weights * _WEIGHT_COST) + weights * _STORAGE_COST


def choose_plan(kernel: KernelFunction, op: Op) -> Plan | None:
    """None if the direct method is as good, or the only one."""
    if not isinstance(op, ops.Convolve) or not op.allows_winograd:
        return None
    if not is_packable(kernel, op.filter) or 0 in op.filter.shape:
        return None
    depth, features = (
        dims.estimate(op.element_cost),
        dims.estimate(op.filter.shape[-1] // op.groups),
    )
    products = _likely_count(op, op.positions) * features * (depth + _SUM_COST)
    best = min(possible_plans(op), key=lambda plan: plan.cost, default=None)
    pays = best and best.cost * _LEAST_GAIN < _with_weights(products, depth * features)
    return best if pays else None


def possible_plans(op: ops.Convolve) -> Iterator[Plan]:
    rank, sizes = op.source.rank - 2, op.filter.tensor.static_shape

    def axis(i: int, points: int = 1, taps: int = 1) -> TiledAxis:
        method = AxisMethod(sizes[i], op.strides[i], points, taps)
        dilation = op.dilations[i] if sizes[i] > 1 else 1
        return TiledAxis(method, dilation, op.low[i], op.source.shape[i + 1], op.positions[i])

    def choices(i: int, most_points: int) -> list[TiledAxis]:
        longest = -(-sizes[i] // op.strides[i])
        counts = range(4, most_points + 1, 2)
        return [axis(i, n, taps) for n in counts for taps in range(2, min(longest, n - 1, 5) + 1)]

    has_run = rank > 1 and (op.groups, axis(rank - 1).dilation) == (1, 1)
    has_run = has_run and has_contiguous_pixels(op.source)
    for count in {rank, rank - has_run} & {1, 2}:
        direct = axis(rank - 1) if count < rank else TiledAxis()
        pairs = [
            (axis(0) if count == 2 else TiledAxis(), a) for a in choices(count - 1, _MOST_POINTS[1])
        ]
        if count == 2:
            pairs += itertools.product(choices(0, _MOST_POINTS[2]), choices(1, _MOST_POINTS[2]))
        plans = (Plan(op, count, outer, inner, direct) for outer, inner in pairs)
        yield from (
            plan for plan in plans if plan.parts <= _MOST_PARTS and plan.error <= _MOST_ERROR
        )
