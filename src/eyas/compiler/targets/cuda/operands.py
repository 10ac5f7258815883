"""The two operands of a product, as matrices whose depth runs over all taps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from eyas.compiler.graph.ops.views import resolve_views
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import flatten, unflatten
from eyas.compiler.targets.cuda.description import LANES
from eyas.compiler.targets.cuda.elementwise import scattered_loads
from eyas.compiler.targets.cuda.threads import Context, lanes_for
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.products import Product
from eyas.compiler.targets.kernel.scalars import register_type, storage_type
from eyas.compiler.targets.kernel.values import Ty, Val


@dataclass(frozen=True)
class Operand:
    """A position is a row of the left operand, or a column of the right one."""

    positions: Dim
    depth: Dim
    # Whether memory runs along the depth, rather than along the positions.
    along_depth: bool
    # `LANES` if that many neighbours always lie together, and otherwise 1.
    count: int
    element: Ty
    # Gives the elements at a position and a depth, in the type of the sums.
    read: Callable[[Dim, Dim, Lanes], Val]

    def fetch(self, c: Context, position: Val, k: Val, stop: Val) -> Val:
        """`LANES` neighbours in memory. Those past the last position or from `stop` on are zero."""
        b, ix, ty = c.b, c.ix, self.element.vector(self.count)

        def part(position: Val, k: Val) -> Val:
            def read() -> Val:
                if self.along_depth:
                    depth, lanes = ix.lanes_from(k, self.depth, self.count)
                    return self.read(ix.index(position, self.positions), depth, lanes)
                place, lanes = ix.lanes_from(position, self.positions, self.count)
                return self.read(place, ix.index(k, self.depth), lanes)

            inside = (position < ix.value(self.positions)) & (k < stop)
            return b.choose(ty, inside, read, lambda: b.const(ty, 0))

        if self.count == LANES:
            return part(position, k)
        places = (
            (position, k + i) if self.along_depth else (position + i, k) for i in range(LANES)
        )
        return b.join([part(*place) for place in places])


def element_of(product: Product) -> Ty:
    return register_type(product.op.result.dtype)


def _tap_depth(product: Product) -> Dim:
    return product.depth * product.interleave


def depth_of(product: Product) -> Dim:
    return product.taps * _tap_depth(product)


def rhs_runs_along_depth(product: Product) -> bool:
    return scattered_loads(product.rhs, -2) < scattered_loads(product.rhs, -1)


def left_operand(c: Context, product: Product, batch: Dim) -> Operand:
    """For a convolution, this is where the implicit matrix of windows is formed."""
    product.expect_contiguous_rows()
    tap_depth, element, dtype = _tap_depth(product), element_of(product), product.lhs.dtype

    def read(row: Dim, k: Dim, lanes: Lanes) -> Val:
        tap, within = unflatten(k, (product.taps, tap_depth))
        start, tests = product.lhs_row(batch, row, unflatten(tap, product.tap_shape))
        base, index = resolve_views(product.lhs, start)
        offset = flatten(index, base.shape) + within + (batch * tap_depth) * (product.groups > 1)

        def load() -> Val:
            stored = c.ix.load(c.buffers[base], offset, storage_type(dtype), lanes, fixed=True)
            value = c.scalars.from_storage(stored, dtype)
            return c.scalars.convert(value, dtype, product.op.result.dtype)

        ty = element.vector(lanes.count)
        return c.b.choose(ty, c.ix.holds(tests), load, lambda: c.b.const(ty, 0))

    return Operand(product.rows, depth_of(product), True, lanes_for(tap_depth), element, read)


def right_operand(c: Context, product: Product, batch: Dim) -> Operand:
    tap_depth, along_depth = _tap_depth(product), rhs_runs_along_depth(product)

    def read(column: Dim, k: Dim, lanes: Lanes) -> Val:
        tap, within = unflatten(k, (product.taps, tap_depth))
        value = c.evaluate(product.rhs, product.rhs_index(batch, tap, within, column), lanes)
        return c.scalars.convert(value, product.rhs.dtype, product.op.result.dtype)

    count = lanes_for(tap_depth if along_depth else product.columns)
    depth = depth_of(product)
    return Operand(product.columns, depth, along_depth, count, element_of(product), read)
