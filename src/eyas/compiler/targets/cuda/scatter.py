"""Scatter: copy the target, then apply the updates.

Updates that can meet are applied by one thread, in order, so there are no atomics and a sum always
has the same rounding. If they are many, a sort first brings together those that do meet.
"""

import dataclasses
from collections.abc import Sequence
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.flow.structure import iota_coordinates, passed_axes
from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.conditions import indicator
from eyas.compiler.ir.dims import Dim, Shape
from eyas.compiler.ir.indices import Index, flatten, index_over, unflatten
from eyas.compiler.targets.cuda.elementwise import elementwise
from eyas.compiler.targets.cuda.sort import LAST_KEY, SortedRows
from eyas.compiler.targets.cuda.stages import Stage, binding_address, map_stage
from eyas.compiler.targets.cuda.threads import Context
from eyas.compiler.targets.kernel.accesses import Accesses
from eyas.compiler.targets.kernel.indexing import SCALAR, Lanes
from eyas.compiler.targets.kernel.scalars import storage_type
from eyas.compiler.targets.kernel.values import Val

# So many dependent steps take about as long as the launches of a sort.
_MOST_IN_TURN: Final = 16


def scatter(kernel: KernelFunction, op: ops.Scatter) -> list[Stage]:
    copy = elementwise(op.target)
    if op.target in kernel.arguments:  # It may be given as the result's memory.
        target, result = kernel.arguments.index(op.target), len(kernel.arguments)
        gap = binding_address(target) - binding_address(result)
        copy = dataclasses.replace(copy, conditions=(dims.maximum(gap, -gap) - 1,))
    apart, in_turn = _parted(op.updates.shape, passed_axes(op))

    def apply_in_turn(c: Context, position: Dim, lanes: Lanes) -> None:
        with c.ix.loops(in_turn) as index:
            _apply(c, op, _joined(unflatten(position, apart), index))

    is_short = _MOST_IN_TURN - dims.product(in_turn)
    short = map_stage("update", dims.product(apart), 1, apply_in_turn)
    return [
        copy,
        dataclasses.replace(short, conditions=(is_short,)),
        *(
            dataclasses.replace(
                stage,
                conditions=(-1 - is_short,),
                scratch_bytes=indicator(-1 - is_short) * stage.scratch_bytes,
            )
            for stage in _sorted_updates(op)
        ),
    ]


def _parted(shape: Shape, axes: Sequence[int]) -> tuple[Shape, Shape]:
    """The shape with only `axes` left, and with only the others. The rest have size 1."""
    return (
        tuple(size if axis in axes else 1 for axis, size in enumerate(shape)),
        tuple(1 if axis in axes else size for axis, size in enumerate(shape)),
    )


def _joined(a: Index, b: Index) -> Index:
    return tuple(i + j for i, j in zip(a, b, strict=True))


def _slice_axes(op: ops.Scatter) -> list[int]:
    """The passed axes that no other coordinate depends on. Along them, the same updates meet."""
    index = index_over(op.updates.shape, "u")
    used = dims.symbols_of(
        dim
        for coordinate, iota in zip(op.coordinates, iota_coordinates(op, index), strict=True)
        if iota not in index
        for accesses in [Accesses(coordinate, index)]
        for dim in (*accesses.offsets, *accesses.positions)
    )
    return [axis for axis in passed_axes(op) if not dims.symbols_of(index[axis]) & used]


def _sorted_updates(op: ops.Scatter) -> list[Stage]:
    slice_shape, list_shape = _parted(op.updates.shape, _slice_axes(op))
    width, length = dims.product(slice_shape), dims.product(list_shape)

    def key(c: Context, row: Dim, number: Dim) -> Val:
        place, inside = _locate(c, op, unflatten(number, list_shape))
        return c.b.select(inside, c.ix.value(flatten(place, op.target.shape)), LAST_KEY)

    def apply_run(c: Context, position: Dim, lanes: Lanes) -> None:
        b, (rank, within) = c.b, unflatten(position, (length, width))
        read, first = ordered.reader(c, 0), c.ix.value(rank)
        own, before = read(first)[0], read(b.max(first - 1, 0))[0]
        starts_run = own.ne(LAST_KEY) & (first.eq(0) | own.ne(before))
        with b.when(starts_run):
            following = b.variable(first)
            with b.forever():
                other, number = read(following.get())
                b.break_if(other.ne(own))
                index = unflatten(c.ix.index(number, length), list_shape)
                _apply(c, op, _joined(index, unflatten(within, slice_shape)))
                following.set(following.get() + 1)
                b.break_if(following.get() >= c.ix.value(length))

    # With empty slices there are no updates, and no coordinates to read.
    ordered = SortedRows(dims.minimum(width, 1), length, key)
    return [*ordered.stages(), map_stage("update_runs", length * width, 1, apply_run)]


def _locate(c: Context, op: ops.Scatter, index: Index) -> tuple[Index, Val]:
    """Where an update goes, and whether that is in the target."""
    place = tuple(c.coordinate(value, index, SCALAR, None) for value in op.coordinates)
    pairs = zip(place, op.target.shape, strict=True)
    return place, c.ix.holds([test for i, size in pairs for test in (i, size - 1 - i)])


def _apply(c: Context, op: ops.Scatter, index: Index) -> None:
    place, inside = _locate(c, op, index)
    with c.b.when(inside):
        update, dtype = c.evaluate(op.updates, index, SCALAR), op.target.dtype
        if op.combiner != "replace":
            offset, element = flatten(place, op.target.shape), storage_type(dtype)
            old = c.ix.load(c.buffers[c.root], offset, element, SCALAR, fixed=False)
            update = c.scalars.apply(op.combiner, dtype, c.scalars.from_storage(old, dtype), update)
        c.store(c.root, place, SCALAR, update)
