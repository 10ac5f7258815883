"""Writing into a tensor: a scatter that combines with any function, and replacing a box."""

from collections.abc import Sequence

from eyas.compiler.graph import control_flow, folding
from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.graph.composites.general_reductions import combiners_of
from eyas.compiler.graph.composites.indexing import element_at
from eyas.compiler.graph.composites.scalar_function import ScalarFunction
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape


def scatter_with(
    b: GraphBuilder,
    function: ScalarFunction,
    targets: Sequence[Value],
    coordinates: Sequence[Value],
    updates: Sequence[Value],
    colliding_axes: Sequence[int],
    fresh: control_flow.FreshName,
) -> list[Value]:
    """The function takes the old elements, then the updates.

    Two updates may meet at one place only if they differ along the `colliding_axes`.
    """
    if 0 in targets[0].shape or 0 in updates[0].shape:
        return list(targets)
    if combiners := combiners_of(function):
        return [
            b.scatter(target, coordinates, update, combiner)
            for target, update, combiner in zip(targets, updates, combiners, strict=True)
        ]

    def combined(old: Sequence[Value], values: Sequence[Value]) -> list[Value]:
        places, news = values[: len(coordinates)], values[len(coordinates) :]
        results = function.apply(b, [*(b.gather(x, places) for x in old), *news])
        return [b.scatter(x, places, new) for x, new in zip(old, results, strict=True)]

    shape = updates[0].shape
    values = [b.broadcast_to(x, shape) for x in (*coordinates, *updates)]
    count = dims.product(shape[axis] for axis in colliding_axes)
    if count == 1:
        return combined(targets, values)
    others = [axis for axis in range(len(shape)) if axis not in colliding_axes]
    layout = (count, *(shape[axis] for axis in others))
    rows = [b.reshape(b.transpose(x, [*colliding_axes, *others]), layout) for x in values]

    def step(i: Dim, old: Sequence[Value]) -> list[Value]:
        return combined(old, [element_at(b, x, 0, i) for x in rows])

    return list(control_flow.repeat(b, count, targets, step, fresh))


def box_coordinates(b: GraphBuilder, starts: Sequence[Value], shape: Shape) -> list[Value]:
    lines = (b.iota(shape, axis) for axis in range(len(shape)))
    return [
        line if folding.splat_of(start) == 0 else b.add(line, start)
        for line, start in zip(lines, starts, strict=True)
    ]


def replace_box(b: GraphBuilder, x: Value, starts: Sequence[Value], update: Value) -> Value:
    """A box that is not within x must lie wholly outside it, and is dropped.

    A scatter writes only the box, but must first copy x if the update reads it, as a stencil does.
    A fixed box that is most of x is therefore joined to its frame, in one pass.
    """
    corner = [int(n) for n in map(folding.splat_of, starts) if n is not None]
    is_large = dims.known_at_most(x.tensor.count, 2 * update.tensor.count)
    rests = [
        size - n - count for size, n, count in zip(x.shape, corner, update.shape, strict=False)
    ]
    is_inside = all(dims.known_at_most(0, margin) for margin in (*corner, *rests))
    if len(corner) < x.rank or not is_large or not is_inside:
        return b.scatter(x, box_coordinates(b, starts, update.shape), update)
    for axis in reversed(range(x.rank)):
        count = update.shape[axis]
        origin = (*corner[:axis], *(0,) * (x.rank - axis))
        frame = b.slice(x, origin, replaced(update.shape, axis, x.shape[axis]), (1,) * x.rank)
        before = b.slice_axis(frame, axis, 0, corner[axis])
        after = b.slice_axis(frame, axis, corner[axis] + count, rests[axis])
        update = update if count == x.shape[axis] else b.concat([before, update, after], axis)
    return update
