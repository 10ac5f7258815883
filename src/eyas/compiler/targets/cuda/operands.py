"""The two operands of a product, as matrices whose depth runs over all taps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.graph.ops.views import resolve_views
from eyas.compiler.hal.layouts import PanelLayout
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import flatten, index_over, unflatten
from eyas.compiler.targets.cuda.elementwise import scattered_loads
from eyas.compiler.targets.cuda.threads import Context, lanes_for
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.products import Product
from eyas.compiler.targets.kernel.scalars import register_type, storage_type
from eyas.compiler.targets.kernel.values import Ty, Val
from eyas.format.dtypes import DType


class Place(NamedTuple):
    buffer: Val
    offset: Dim
    # One of these is negative in the padding.
    tests: Sequence[Dim] = ()


@dataclass(frozen=True)
class Operand:
    """A position is a row of the left operand, or a column of the right one.

    The functions take a position and a depth. It has one of them.
    """

    positions: Dim
    depth: Dim
    # Whether memory runs along the depth, rather than along the positions.
    along_depth: bool
    # That many neighbours always lie together.
    run: Dim
    dtype: DType
    locate: Callable[[Dim, Dim], Place] | None = None
    compute: Callable[[Dim, Dim, Lanes], Val] | None = None

    def fetch(
        self, c: Context, position: Dim, k: Dim, width: int, dtype: DType, is_wanted: Val
    ) -> Val:
        """`width` neighbours, as they would be stored in `dtype`. Those outside are zero."""
        b, count = c.b, lanes_for(self.run, width)
        ty = storage_type(dtype).vector(count)

        def part(skipped: int) -> Val:
            *index, lanes = self._vector(c, position, k, skipped, width, count)
            place = self.locate(*index) if self.locate else None

            def read() -> Val:
                if place is None:
                    assert self.compute is not None
                    value = self.compute(index[0], index[1], lanes)
                else:
                    element = storage_type(self.dtype)
                    stored = c.ix.load(place.buffer, place.offset, element, lanes, fixed=True)
                    value = c.scalars.from_storage(stored, self.dtype)
                return c.scalars.to_storage(c.scalars.convert(value, self.dtype, dtype), dtype)

            inside = is_wanted & c.ix.holds([*self._tests(*index), *(place.tests if place else ())])
            return b.choose(ty, inside, read, lambda: b.const(ty, 0))

        parts = [*map(part, range(0, width, count))]
        if len(parts) == 1:
            return parts[0]
        return b.join([b.lane(value, i) for value in parts for i in range(count)])

    def as_stored(
        self, c: Context, position: Dim, k: Dim, width: int, dtype: DType
    ) -> tuple[Val, Val] | None:
        """If memory has that vector whole, its address and whether it is inside."""
        if self.locate is None or dtype is not self.dtype or self.run % width != 0:
            return None
        *index, lanes = self._vector(c, position, k, 0, width, width)
        place = self.locate(*index)
        if not c.ix.is_aligned_run(place.offset, lanes):
            return None
        address = c.ix.address(place.buffer, place.offset, storage_type(dtype))
        return address, c.ix.holds([*self._tests(*index), *place.tests])

    def _vector(
        self, c: Context, position: Dim, k: Dim, skipped: int, width: int, count: int
    ) -> tuple[Dim, Dim, Lanes]:
        lane, lanes = c.ix.lanes_from(c.ix.value(0), count, count)
        if self.along_depth:
            return position, k + skipped + lane, lanes
        return position + skipped + lane, k, lanes

    def _tests(self, position: Dim, k: Dim) -> list[Dim]:
        """A position that has a line to itself is clamped beforehand."""
        return [self.depth - 1 - k, *[self.positions - 1 - position] * (not self.along_depth)]


def element_of(product: Product) -> Ty:
    return register_type(product.op.result.dtype)


def _tap_depth(product: Product) -> Dim:
    return product.depth * product.interleave


def depth_of(product: Product) -> Dim:
    return product.taps * _tap_depth(product)


def column_layout(kernel: KernelFunction, product: Product) -> PanelLayout | None:
    """Weights with each column in one run, which is the order that tensor cores take."""
    rhs = product.rhs
    is_weights = any(kernel.arguments[position] is rhs for position in kernel.weights)
    uses = sum(user.operands.count(rhs) for user in rhs.users)
    sizes = [n for n in (product.taps, product.depth, product.columns) if isinstance(n, int)]
    if not is_weights or uses > 1 or len(sizes) < 3 or not math.prod(rhs.tensor.static_shape):
        return None
    taps, depth, columns = sizes
    return PanelLayout(taps, depth, product.groups, columns, depth_block=depth, panel_columns=1)


def rhs_runs_along_depth(product: Product, *, is_packed: bool = False) -> bool:
    return is_packed or scattered_loads(product.rhs, -2) < scattered_loads(product.rhs, -1)


def left_operand(c: Context, product: Product, batch: Dim) -> Operand:
    """For a convolution, this is where the implicit matrix of windows is formed."""
    product.expect_contiguous_rows()
    tap_depth = _tap_depth(product)

    def locate(row: Dim, k: Dim) -> Place:
        tap, within = unflatten(k, (product.taps, tap_depth))
        start, tests = product.lhs_row(batch, row, unflatten(tap, product.tap_shape))
        base, index = resolve_views(product.lhs, start)
        offset = flatten(index, base.shape) + within + (batch * tap_depth) * (product.groups > 1)
        return Place(c.buffers[base], offset, tests)

    return Operand(product.rows, depth_of(product), True, tap_depth, product.lhs.dtype, locate)


def right_operand(c: Context, product: Product, batch: Dim, *, is_packed: bool = False) -> Operand:
    """`is_packed` says that it has its `column_layout`."""
    rhs, columns, depth = product.rhs, product.columns, depth_of(product)
    if is_packed:

        def in_column(column: Dim, k: Dim) -> Place:
            return Place(c.buffers[rhs], (batch * columns + column) * depth + k)

        return Operand(columns, depth, True, depth, rhs.dtype, in_column)
    tap_depth, along_depth = _tap_depth(product), rhs_runs_along_depth(product)

    def index(column: Dim, k: Dim) -> tuple[Dim, ...]:
        tap, within = unflatten(k, (product.taps, tap_depth))
        return product.rhs_index(batch, tap, within, column)

    def locate(column: Dim, k: Dim) -> Place:
        base, place = resolve_views(rhs, index(column, k))
        return Place(c.buffers[base], flatten(place, base.shape))

    def compute(column: Dim, k: Dim, lanes: Lanes) -> Val:
        return c.evaluate(rhs, index(column, k), lanes)

    is_stored = resolve_views(rhs, index_over(rhs.shape, "i"))[0].producer is None
    run = tap_depth if along_depth else columns
    return Operand(
        columns, depth, along_depth, run, rhs.dtype, locate if is_stored else None, compute
    )
