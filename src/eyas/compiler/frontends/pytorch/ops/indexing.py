"""Ops that read or write at indices that come from data."""

from collections.abc import Sequence
from typing import Final

from eyas.compiler.frontends.pytorch.node import Item, Node, at_least_1d, axis_of, tensor
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph import scalar_ops
from eyas.compiler.graph.builder import GraphBuilder, broadcast_shapes
from eyas.compiler.graph.composites import arithmetic, indexing, selection
from eyas.compiler.ir import conditions
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape
from eyas.format.dtypes import DType

_COMBINERS: Final = {
    **dict.fromkeys(("sum", "mean", "add"), "add"),
    **dict.fromkeys(("prod", "multiply"), "mul"),
    "amax": "max",
    "amin": "min",
    "replace": "replace",
}


def _combiner(name: str, x: Value) -> str:
    combiner = _COMBINERS[name]
    return (
        {"add": "max", "mul": "min"}.get(combiner, combiner) if x.dtype is DType.BOOL else combiner
    )


@imports("embedding")
def embedding(b: GraphBuilder, node: Node, table: Value, ids: Value, *of_gradient: object) -> Value:
    return indexing.take_clamped(b, table, b.checked_index(ids, table.shape[0], wraps=False), 0)


@imports("index_select")
def index_select(b: GraphBuilder, node: Node, x: Value, dim: int, index: Value) -> Value:
    if x.rank == 0:
        return x
    index = b.checked_index(at_least_1d(b, index), x.shape[dim], wraps=False)
    return indexing.take_clamped(b, x, index, axis_of(x, dim))


def _along_axis(b: GraphBuilder, x: Value, dim: int, index: Value) -> list[Value]:
    x, index = at_least_1d(b, x), at_least_1d(b, index)
    return indexing.checked_along_axis(b, x, index, axis_of(x, dim), wraps=False)


@imports("gather")
def gather(b: GraphBuilder, node: Node, x: Value, dim: int, index: Value, sparse: bool) -> Value:
    if index.tensor.count == 0:
        return b.full(index.shape, 0, x.dtype)
    return b.reshape(b.gather(at_least_1d(b, x), _along_axis(b, x, dim, index)), index.shape)


@imports("scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce")
@imports("scatter_reduce.two")
def scatter(
    b: GraphBuilder,
    node: Node,
    x: Value,
    dim: int,
    index: Value,
    source: Item,
    reduction: str = "replace",
    includes_self: bool = True,
) -> Value:
    if index.tensor.count == 0:
        return x
    places, combiner = _along_axis(b, x, dim, index), _combiner(reduction, x)
    shape, source, y = places[0].shape, tensor(b, source, x.dtype), at_least_1d(b, x)
    if source.rank:
        source = b.slice(source, (0,) * len(shape), shape, (1,) * len(shape))
    if not includes_self:
        y = b.scatter(y, places, b.full(shape, scalar_ops.identity(combiner, x.dtype), x.dtype))
    y = b.scatter(y, places, b.broadcast_to(source, shape), combiner)
    if reduction == "mean":
        counts = b.full(y.shape, int(includes_self), DType.I64)
        counts = b.maximum(b.scatter(counts, places, b.full(shape, 1, DType.I64), "add"), 1)
        divide = GraphBuilder.div if x.dtype.is_float else arithmetic.floor_divide
        y = divide(b, y, b.convert(counts, x.dtype))
    return b.reshape(y, x.shape)


@imports("scatter_add")
def scatter_add(
    b: GraphBuilder, node: Node, x: Value, dim: int, index: Value, source: Value
) -> Value:
    return scatter(b, node, x, dim, index, source, "sum")


def _true_coordinates(b: GraphBuilder, node: Node, mask: Value) -> list[Value]:
    flat = indexing.flatten(b, b.convert(mask, DType.BOOL))
    return indexing.unravel(b, selection.true_positions(b, flat, node.bind), mask.shape)


@imports("nonzero")
def nonzero(b: GraphBuilder, node: Node, x: Value) -> Value:
    columns = [b.insert_unit_dims(c, [1]) for c in _true_coordinates(b, node, x)]
    return b.slice_axis(b.concat(columns, 1), 1, 0, x.rank)


@imports("masked_select")
def masked_select(b: GraphBuilder, node: Node, x: Value, mask: Value) -> Value:
    x, mask = (indexing.flatten(b, v) for v in b.broadcast_together(x, mask))
    return b.gather(x, _true_coordinates(b, node, mask))


@imports("masked_scatter")
def masked_scatter(b: GraphBuilder, node: Node, x: Value, mask: Value, source: Value) -> Value:
    x, mask = b.broadcast_together(x, mask)
    chosen, supply = b.convert(indexing.flatten(b, mask), DType.I64), source.tensor.count
    needed = node.bind(b.reduce("add", chosen, [0]))
    message = "the mask takes {0} elements, but the source has {1}"
    b.require(conditions.at_most(needed, supply), message, needed, supply)
    if supply == 0:
        return x
    ordinals = b.reshape(b.sub(b.scan("add", chosen, 0), 1), x.shape)
    return b.select(mask, b.gather(indexing.flatten(b, source), [ordinals]), x)


def _is_mask(index: Value | None) -> bool:
    return index is not None and index.dtype in (DType.BOOL, DType.U8)


def _advanced(
    b: GraphBuilder, node: Node, x: Value, indices: Sequence[Value | None], *, wraps: bool = True
) -> tuple[list[Value], Shape]:
    """The coordinates of `x[indices]`, and its shape. None stands for a whole axis."""
    by_axis: list[Value | None] = []
    for index in indices:
        if index is not None and _is_mask(index):
            if index.rank == 0:
                raise node.unsupported("indexing by a mask of rank 0 is not supported")
            for ours, theirs in zip(index.shape, x.shape[len(by_axis) :], strict=False):
                b.same_size(ours, theirs, "a mask of size {0} cannot index an axis of size {1}")
            by_axis += _true_coordinates(b, node, index)
        else:
            by_axis.append(index and b.checked_index(index, x.shape[len(by_axis)], wraps=wraps))
    chosen = {axis: index for axis, index in enumerate(by_axis) if index is not None}
    block = broadcast_shapes(*(index.shape for index in chosen.values()))
    whole = [axis for axis in range(x.rank) if axis not in chosen]
    # The indices' axes take the place of those that they index if these are adjacent, or lead.
    first = min(chosen) if max(chosen) - min(chosen) < len(chosen) else 0
    sizes = [x.shape[axis] for axis in whole]
    shape = (*sizes[:first], *block, *sizes[first:])
    coordinates = {
        axis: b.iota(shape, i if i < first else i + len(block)) for i, axis in enumerate(whole)
    }
    for axis, index in chosen.items():
        placed = indexing.along_axis(b, index, first + len(block) - index.rank, len(shape))
        coordinates[axis] = b.broadcast_to(placed, shape)
    return [coordinates[axis] for axis in range(x.rank)], shape


@imports("index.Tensor", "_unsafe_index.Tensor")
def index(b: GraphBuilder, node: Node, x: Value, indices: Sequence[Value | None]) -> Value:
    return b.gather(x, _advanced(b, node, x, indices)[0])


@imports("index_put", "_unsafe_index_put")
def index_put(
    b: GraphBuilder,
    node: Node,
    x: Value,
    indices: Sequence[Value | None],
    source: Value,
    accumulates: bool,
) -> Value:
    source, mask = b.convert(source, x.dtype), indices[0]
    if mask and len(indices) == 1 and _is_mask(mask) and source.tensor.count == 1:
        # One value for all needs no list of positions.
        mask = b.broadcast_to(
            indexing.along_axis(b, b.convert(mask, DType.BOOL), 0, x.rank), x.shape
        )
        source = b.reshape(source, ())
        return b.select(mask, b.apply(_combiner("sum", x), x, source) if accumulates else source, x)
    places, shape = _advanced(b, node, x, indices)
    source = b.reshape(source, source.shape[max(source.rank - len(shape), 0) :])
    combiner = _combiner("sum" if accumulates else "replace", x)
    return b.scatter(x, places, b.broadcast_to(source, shape), combiner)


@imports("index_copy", "index_add")
def write_along_axis(
    b: GraphBuilder, node: Node, x: Value, dim: int, index: Value, source: Value, alpha: Item = 1
) -> Value:
    target, axis = at_least_1d(b, x), axis_of(x, dim)
    indices = [*[None] * axis, at_least_1d(b, index)]
    places, shape = _advanced(b, node, target, indices, wraps=False)
    for pair in zip(at_least_1d(b, source).shape, shape, strict=True):
        b.same_size(*pair, "the source has an axis of size {0} where {1} is needed")
    source = b.reshape(source, shape)
    if alpha != 1:
        scale = "and" if x.dtype is DType.BOOL else "mul"
        source = b.apply(scale, source, tensor(b, alpha, x.dtype))
    combiner = _combiner("sum" if node.name == "index_add" else "replace", x)
    return b.reshape(b.scatter(target, places, source, combiner), x.shape)
