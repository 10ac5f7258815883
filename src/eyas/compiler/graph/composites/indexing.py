"""Picking elements by position."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

from eyas.compiler.graph import folding
from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.graph.ops import CheckedIndex
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape

# Turns a scalar tensor into a size. The front end supplies it, as it names the symbols.
type Bind = Callable[[Value], Dim]


def along_axis(b: GraphBuilder, x: Value, axis: int, rank: int) -> Value:
    """Give `x` unit axes on both sides, so that its own start at `axis` of `rank` in all."""
    return b.reshape(x, (1,) * axis + x.shape + (1,) * (rank - axis - x.rank))


def positions(b: GraphBuilder, count: Dim, axis: int = 0, rank: int = 1) -> Value:
    """0 to count - 1 along one axis. The other axes have size 1."""
    return b.iota(replaced((1,) * rank, axis, count), axis)


def reverse(b: GraphBuilder, x: Value, axes: Iterable[int]) -> Value:
    for axis in axes:
        x = b.slice_axis(x, axis, x.shape[axis] - 1, x.shape[axis], -1)
    return x


def from_end_if_negative(index: Dim, size: Dim) -> Dim:
    return index + size * conditions.indicator(-1 - index)


def moderated(limit: Dim) -> Dim:
    """Models say "to the end" with the extremes of i64, on which arithmetic would overflow."""
    if isinstance(limit, int) or any(symbol.low < 0 for symbol in dims.symbols_of(limit)):
        return dims.clamp(limit, -dims.MAX_SIZE - 1, dims.MAX_SIZE)
    return limit


def element_at(b: GraphBuilder, x: Value, axis: int, index: Dim) -> Value:
    """`x[..., index, ...]`, which drops the axis."""
    return b.reshape(b.slice_axis(x, axis, index, 1), x.shape[:axis] + x.shape[axis + 1 :])


def with_row(b: GraphBuilder, x: Value, index: Dim, row: Value) -> Value:
    """`x[index] = row`. A loop that carries `x` does this in place."""
    places = [b.sizes(index), *(b.iota(row.shape, axis) for axis in range(row.rank))]
    return b.scatter(x, places, row)


def take(b: GraphBuilder, x: Value, indices: Value, axis: int) -> Value:
    """NumPy's take. A negative index counts from the end; one out of range fails the call."""
    size = x.shape[axis]
    known = folding.sizes_of(indices) if indices.tensor.count == 1 else None
    if known is None:
        return take_clamped(b, x, b.checked_index(indices, size, wraps=True), axis)
    index = known.item()
    b.require(conditions.both(index + size, size - 1 - index), CheckedIndex.MESSAGE, index, size)
    element = b.slice_axis(x, axis, from_end_if_negative(index, size), 1)
    return b.reshape(element, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def take_clamped(b: GraphBuilder, x: Value, indices: Value, axis: int) -> Value:
    """`take` with i64 indices, each clamped to the axis."""
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    before = [b.iota(shape, i) for i in range(axis)]
    after = [b.iota(shape, i) for i in range(axis + indices.rank, len(shape))]
    chosen = b.broadcast_to(along_axis(b, indices, axis, len(shape)), shape)
    return b.gather(x, [*before, chosen, *after])


def coordinates_along_axis(b: GraphBuilder, indices: Value, axis: int) -> list[Value]:
    """The coordinates that are `indices` on one axis and pass the others through."""
    return [indices if i == axis else b.iota(indices.shape, i) for i in range(indices.rank)]


def checked_along_axis(
    b: GraphBuilder, x: Value, indices: Value, axis: int, *, wraps: bool = True
) -> list[Value]:
    """The coordinates in `x` for NumPy's take_along_axis and put_along_axis."""
    for i, (count, size) in enumerate(zip(indices.shape, x.shape, strict=True)):
        if i != axis:
            message = f"axis {i} of the indices has size {{0}}, more than the data's {{1}}"
            b.require(conditions.at_most(count, size), message, count, size)
    return coordinates_along_axis(b, b.checked_index(indices, x.shape[axis], wraps=wraps), axis)


def checked_tuples(
    b: GraphBuilder, x: Value, tuples: Value, batch_rank: int = 0
) -> tuple[list[Value], Shape]:
    """The coordinates, and their shape, of the slices of `x` that index tuples pick.

    The last axis of `tuples` has a static size, and indexes the axes after the first `batch_rank`.
    """
    length, listed = tuples.shape[-1], tuples.shape[:-1]
    assert isinstance(length, int)
    shape = (*listed, *x.shape[batch_rank + length :])
    coordinates = [b.iota(shape, axis) for axis in range(batch_rank)]
    for i in range(length):
        index = element_at(b, tuples, tuples.rank - 1, i)
        index = b.checked_index(index, x.shape[batch_rank + i], wraps=True)
        coordinates.append(b.broadcast_to(along_axis(b, index, 0, len(shape)), shape))
    return coordinates + [b.iota(shape, axis) for axis in range(len(listed), len(shape))], shape


def unravel(b: GraphBuilder, flat: Value, shape: Shape) -> list[Value]:
    """The coordinates of row-major positions."""
    coordinates = []
    for size in reversed(shape[1:]):
        quotient = b.div(flat, size)
        coordinates.append(b.sub(flat, b.mul(quotient, size)))
        flat = quotient
    return [flat, *reversed(coordinates)]


def ravel(b: GraphBuilder, coordinates: Sequence[Value], shape: Shape) -> Value:
    flat = coordinates[0]
    for coordinate, size in zip(coordinates[1:], shape[1:], strict=True):
        flat = b.add(b.mul(flat, size), coordinate)
    return flat


def flatten(b: GraphBuilder, x: Value) -> Value:
    return b.reshape(x, (x.tensor.count,))


def repeat(b: GraphBuilder, x: Value, counts: Shape, *, whole: bool) -> Value:
    """Repeat along each axis: the `whole` axis as NumPy's tile does, or else each element."""
    units: list[Dim] = []
    repeated: list[Dim] = []
    for size, count in zip(x.shape, counts, strict=True):
        units += [size] if count == 1 else [1, size] if whole else [size, 1]
        repeated += [size] if count == 1 else [count, size] if whole else [size, count]
    shape = [dims.product(pair) for pair in zip(x.shape, counts, strict=True)]
    return b.reshape(b.broadcast_to(b.reshape(x, units), repeated), shape)


def is_inside(b: GraphBuilder, coordinates: Sequence[Value], extents: Shape) -> Value:
    tests = (
        b.apply("and", b.apply("le", 0, coordinate), b.apply("lt", coordinate, extent))
        for coordinate, extent in zip(coordinates, extents, strict=True)
    )
    return reduce(partial(b.apply, "and"), tests)
