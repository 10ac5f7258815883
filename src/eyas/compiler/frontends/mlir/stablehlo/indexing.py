"""Ops whose indices come from data. A read is clamped, and a write out of range is dropped."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from eyas.compiler.frontends.mlir.items import flattened, rebuilt
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import Results, imports
from eyas.compiler.frontends.mlir.stablehlo import bodies
from eyas.compiler.frontends.mlir.stablehlo.shapes import per_axis
from eyas.compiler.frontends.mlir.syntax.attributes import DialectAttribute
from eyas.compiler.graph import folding
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing
from eyas.compiler.graph.composites.arithmetic import clamp
from eyas.compiler.graph.composites.general_reductions import combiners_of
from eyas.compiler.graph.composites.general_scatter import (
    box_coordinates,
    replace_box,
    scatter_with,
)
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import ANY, BOOL
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape
from eyas.format.dtypes import DType


def axis_lists(node: Node, name: str, *keys: str) -> list[tuple[int, ...]]:
    """Fields of an attribute such as `#stablehlo.gather<...>`. One that is left out is empty."""
    attribute = node.attribute(name, ANY)
    node.expect(isinstance(attribute, DialectAttribute), f"'{name}' must list dimension numbers")
    fields = attribute.fields
    node.expect(fields.keys() <= {*keys}, f"'{name}' may only have {', '.join(keys)}")
    values = (fields.get(key, ()) for key in keys)
    return [value if isinstance(value, tuple) else (value,) for value in values]


def _as_index(b: GraphBuilder, node: Node, x: Value) -> Value:
    node.expect(x.dtype.is_integer, f"indices must be integers, not {x.dtype}")
    return b.convert(b.minimum(x, dims.MAX_INTEGER) if x.dtype is DType.U64 else x, DType.I64)


def _last_start(b: GraphBuilder, size: Dim, count: Dim) -> Dim:
    b.require(size - count, "cannot take {0} elements from an axis of size {1}", count, size)
    return size - count


def _starts(b: GraphBuilder, node: Node, first: int, x: Value, shape: Shape) -> list[Value]:
    starts = node.tensors(first)
    fits = len(starts) == len(shape) == x.rank and not any(start.rank for start in starts)
    node.expect(fits, "each axis needs one size and one start of rank 0")
    lasts = map(partial(_last_start, b), x.shape, shape, strict=False)
    return [
        b.sizes(0) if last == 0 else clamp(b, _as_index(b, node, start), 0, last)
        for start, last in zip(starts, lasts, strict=True)
    ]


@imports("stablehlo.dynamic_slice", partwise=True)
def dynamic_slice(b: GraphBuilder, node: Node) -> Value:
    x, shape = node.tensor(0), node.integers("slice_sizes")
    starts = _starts(b, node, 1, x, shape)
    known = [sizes.item() for sizes in map(folding.sizes_of, starts) if sizes is not None]
    if len(known) == x.rank:
        return b.slice(x, known, shape, (1,) * x.rank)
    return b.gather(x, box_coordinates(b, starts, shape))


@imports("stablehlo.dynamic_update_slice", partwise=True)
def dynamic_update_slice(b: GraphBuilder, node: Node) -> Value:
    x, update = node.tensor(0), node.tensor(1)
    return replace_box(b, x, _starts(b, node, 2, x, update.shape), update)


@dataclass(frozen=True)
class _Layout:
    """How gather's result, or scatter's updates, relate to the operand and to the indices."""

    window_axes: tuple[int, ...]  # Of the result. The others run over the indices.
    sliced_axes: tuple[int, ...]  # The operand's, one for each window axis.
    batch_axes: dict[int, int]  # From the operand's to the result's.
    starts: dict[int, Value]  # By the operand's axis. They broadcast to the result.
    index_shape: Shape  # The result's, with 1 for each window axis.

    def coordinates(
        self, b: GraphBuilder, starts: dict[int, Value], shape: Shape, rank: int
    ) -> list[Value]:
        running = dict(zip(self.sliced_axes, self.window_axes, strict=True)) | self.batch_axes
        coordinates = []
        for axis in range(rank):
            terms = [b.iota(shape, running[axis])] if axis in running else []
            terms += [starts[axis]] if axis in starts else []
            coordinates.append(b.broadcast_to(reduce(b.add, terms or [b.sizes(0)]), shape))
        return coordinates

    def shape_with(self, window: Sequence[Dim]) -> Shape:
        sizes = dict(zip(self.window_axes, window, strict=True))
        return tuple(sizes.get(axis, size) for axis, size in enumerate(self.index_shape))


def _layout(
    b: GraphBuilder, node: Node, shape: Shape, indices: Value, numbers: list[tuple[int, ...]]
) -> _Layout:
    window, collapsed, batching, index_batching, index_map, vector = numbers
    (vector_axis,) = node.checked_axes(vector[:1] or (0,), indices.rank + 1)
    if vector_axis == indices.rank:
        indices = b.insert_unit_dims(indices, [vector_axis])
    rank = indices.rank - 1 + len(window)
    node.checked_axes(window, rank)
    node.checked_axes(collapsed + batching, len(shape))
    node.checked_axes(index_map + batching, len(shape))
    node.checked_axes((*index_batching, vector_axis), indices.rank)
    sliced = tuple(axis for axis in range(len(shape)) if axis not in collapsed + batching)
    node.expect(
        len(sliced) == len(window) and len(batching) == len(index_batching),
        "the dimension numbers do not account for each axis of the operand",
    )
    node.expect(list(window) == sorted(window), "the window's axes must be in order")
    b.same_size(indices.shape[vector_axis], len(index_map), "an index has {0} elements, not {1}")
    listed = [axis for axis in range(rank) if axis not in window]
    batch_axes = {}
    for axis, partner in zip(batching, index_batching, strict=True):
        b.same_size(shape[axis], indices.shape[partner], "the batch sizes {0} and {1} differ")
        batch_axes[axis] = listed[partner - (partner > vector_axis)]
    vectors = b.insert_unit_dims(b.move_axis(_as_index(b, node, indices), vector_axis, -1), window)
    starts = {axis: indexing.element_at(b, vectors, rank, i) for i, axis in enumerate(index_map)}
    return _Layout(window, sliced, batch_axes, starts, vectors.shape[:-1])


@imports("stablehlo.gather", "stablehlo.dynamic_gather", partwise=True)
def gather(b: GraphBuilder, node: Node) -> Value:
    x = node.tensor(0)
    keys = "offset_dims", "collapsed_slice_dims", "operand_batching_dims"
    index_keys = "start_indices_batching_dims", "start_index_map", "index_vector_dim"
    numbers = axis_lists(node, "dimension_numbers", *keys, *index_keys)
    layout = _layout(b, node, x.shape, node.tensor(1), numbers)
    (sizes,) = per_axis(node, x.rank, 2, "slice_sizes")
    shape = layout.shape_with([sizes[axis] for axis in layout.sliced_axes])
    if x.rank == 0 or 0 in shape:
        return b.full(shape, 0 if x.rank else x, x.dtype)
    starts = dict(layout.starts)
    for axis in layout.sliced_axes:  # On the other axes, the gather's own clamping will do.
        last = _last_start(b, x.shape[axis], sizes[axis])
        if axis in starts:
            starts[axis] = clamp(b, starts[axis], 0, last)
    return b.gather(x, layout.coordinates(b, starts, shape, x.rank))


@imports("stablehlo.scatter")
def scatter(b: GraphBuilder, node: Node) -> Results:
    """As in XLA, a window that is partly out of range is dropped whole."""
    count = len(node.operands) // 2
    node.expect(count > 0 and len(node.operands) % 2 == 1, "each input needs its updates")
    targets, updates = (
        bodies.promoted(b, node, 0, bodies.of_one_shape(b, node, operands))
        for operands in (node.numbers(0, count), node.numbers(count + 1))
    )
    extents, given = targets[0].shape, updates[0].shape
    keys = "update_window_dims", "inserted_window_dims", "input_batching_dims"
    index_keys = "scatter_indices_batching_dims", "scatter_dims_to_operand_dims", "index_vector_dim"
    numbers = axis_lists(node, "scatter_dimension_numbers", *keys, *index_keys)
    layout = _layout(b, node, extents, node.tensor(count), numbers)
    node.expect(len(given) == len(layout.index_shape), "the updates have the wrong rank")
    window = [given[axis] for axis in layout.window_axes]
    shape = tuple(map(b.same_size, given, layout.shape_with(window), strict=False))
    starts = dict(layout.starts)
    for axis, size in zip(layout.sliced_axes, window, strict=True):
        last = _last_start(b, extents[axis], size)
        if axis in starts and size != 1:
            fits = indexing.is_inside(b, [starts[axis]], (last + 1,))
            starts[axis] = b.select(fits, starts[axis], extents[axis])
    function = bodies.combining(b, node, 0, targets)
    news = [b.reshape(x, shape) for x in flattened(updates)]
    if len(window) == len(shape) == len(extents) and {*(combiners_of(function) or ())} == {
        "replace"
    }:
        corner = [starts.get(axis, b.sizes(0)) for axis in range(len(extents))]
        pairs = zip(flattened(targets), news, strict=True)
        return rebuilt(targets, [replace_box(b, x, corner, new) for x, new in pairs])
    # The core op needs an axis, so a target of rank 0 is given one.
    coordinates = layout.coordinates(b, starts, shape, len(extents) or 1)
    is_unique = node.attribute("unique_indices", BOOL, False)
    results = scatter_with(
        b,
        function,
        [b.reshape(x, extents or (1,)) for x in flattened(targets)],
        coordinates,
        news,
        [] if is_unique else [i for i in range(len(shape)) if i not in layout.window_axes],
        node.walker.fresh,
    )
    return rebuilt(targets, [b.reshape(x, extents) for x in results])


@imports("stablehlo.torch_index_select", partwise=True)
def torch_index_select(b: GraphBuilder, node: Node) -> Value:
    x, indices = node.tensor(0), _as_index(b, node, node.tensor(1))
    axis, batch = node.integer("dim"), node.integer("batch_dims")
    axis, batch = axis + x.rank * (axis < 0), batch + indices.rank * (batch < 0)
    node.expect(0 <= batch <= min(axis, indices.rank) and axis < x.rank, "there is no such axis")
    shape = (*x.shape[:axis], *indices.shape[batch:], *x.shape[axis + 1 :])
    end = axis + indices.rank - batch
    chosen = b.insert_unit_dims(indices, [*range(batch, axis), *range(end, len(shape))])
    before, after = (
        [b.iota(shape, i) for i in axes] for axes in (range(axis), range(end, len(shape)))
    )
    return b.gather(x, [*before, b.broadcast_to(chosen, shape), *after])
