"""Elementwise work, copies and windows: a thread for each vector of the result."""

from typing import Final

from eyas.compiler.flow.structure import before_last_reshapes
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Symbol
from eyas.compiler.ir.indices import Index, flatten, index_over, unflatten
from eyas.compiler.targets.cuda.description import LANES, WARP
from eyas.compiler.targets.cuda.stages import Stage, map_stage
from eyas.compiler.targets.cuda.threads import Context, split
from eyas.compiler.targets.kernel.accesses import Accesses
from eyas.compiler.targets.kernel.indexing import SCALAR, Lanes, lane_stride
from eyas.compiler.targets.kernel.scalars import storage_type
from eyas.compiler.targets.kernel.values import Val

_TRANSPOSE_THREADS: Final = 256
# Along a shorter axis, most of a tile would be idle.
_MIN_TRANSPOSE_EXTENT: Final = 8


def elementwise(value: Value) -> Stage:
    """Writes `value` to the result's buffer."""
    value = before_last_reshapes(value)
    axes = [axis for axis, size in enumerate(value.shape) if size != 1]
    long_axes = [a for a in axes if dims.estimate(value.shape[a]) >= _MIN_TRANSPOSE_EXTENT]
    if axes and axes[-1] in long_axes:
        # Of equals, the last one wins.
        best = min(reversed(long_axes), key=lambda axis: scattered_loads(value, axis))
        if best != axes[-1]:
            return _transposed(value, best, axes[-1])

    def write(c: Context, position: Dim, lanes: Lanes) -> None:
        stored = _stored(c, value, unflatten(position, value.shape), lanes)
        c.ix.store(stored, c.buffers[c.root], position, lanes)

    count = LANES if axes and _suits_vectors(value, axes[-1]) else 1
    return map_stage("map", value.tensor.count, count, write)


def _stored(c: Context, value: Value, index: Index, lanes: Lanes) -> Val:
    return c.scalars.to_storage(c.evaluate(value, index, lanes), value.dtype)


def scattered_loads(value: Value, axis: int) -> int:
    """How many of the value's loads jump about as the index steps along `axis`."""
    index = index_over(value.shape, "i")
    symbol = dims.as_symbol(index[axis])
    if symbol is None:
        return 0
    strides = (lane_stride(offset, symbol, LANES) for offset in Accesses(value, index).offsets)
    return sum(stride is None or max(map(abs, dims.bounds(stride))) > 1 for stride in strides)


def _suits_vectors(value: Value, last_axis: int) -> bool:
    if value.shape[last_axis] % LANES == 0:
        return not scattered_loads(value, last_axis)
    position = Symbol("#position", value.tensor.count)
    accesses = Accesses(value, unflatten(position.dim, value.shape))
    strides = {lane_stride(x, position, LANES) for x in (*accesses.offsets, *accesses.positions)}
    return value.tensor.count % LANES == 0 and strides <= {0, 1}


def _transposed(value: Value, read_axis: int, write_axis: int) -> Stage:
    """Square tiles turn in shared memory, so that both the loads and the stores are coalesced."""
    shape, element = value.shape, storage_type(value.dtype)
    outer_shape = tuple(1 if a in (read_axis, write_axis) else n for a, n in enumerate(shape))
    extents = shape[read_axis], shape[write_axis]
    grid = [dims.product(outer_shape), *(dims.ceildiv(extent, WARP) for extent in extents)]
    stride = WARP + 1  # A column then lies in all banks.

    def emit(c: Context) -> None:
        b, ix = c.b, c.ix
        outer, *corner = c.block_in(grid)
        outer_index = unflatten(ix.index(outer, grid[0]), outer_shape)
        line, lane = split(c.thread, WARP)
        lines = [line + first for first in range(0, WARP, _TRANSPOSE_THREADS // WARP)]

        def locate(*within: Val) -> tuple[Val, Index]:
            i, j = (tile * WARP + offset for tile, offset in zip(corner, within, strict=True))
            index = list(outer_index)
            index[read_axis], index[write_axis] = ix.name(i, extents[0]), ix.name(j, extents[1])
            return (i < ix.value(extents[0])) & (j < ix.value(extents[1])), tuple(index)

        for j in lines:
            inside, index = locate(lane, j)
            with b.when(inside):
                c.write(_stored(c, value, index, SCALAR), c.shared(), j * stride + lane)
        c.barrier()
        for i in lines:
            inside, index = locate(i, lane)
            with b.when(inside):
                stored = c.read(element, c.shared(), lane * stride + i)
                ix.store(stored, c.buffers[c.root], flatten(index, shape), SCALAR)

    shared_bytes = WARP * stride * element.element_bytes
    return Stage("transpose", _TRANSPOSE_THREADS, dims.product(grid), emit, shared_bytes)
