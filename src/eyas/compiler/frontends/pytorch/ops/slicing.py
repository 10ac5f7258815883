"""Ops that read or replace a regular part of a tensor."""

from itertools import accumulate

from eyas.compiler.frontends.pytorch.node import Node, axis_of
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing, updates
from eyas.compiler.graph.ops import CheckedIndex
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape
from eyas.format.dtypes import DType


def _span(size: Dim, start: Dim | None, end: Dim | None, step: Dim) -> tuple[Dim, Dim]:
    """The first element and the number of elements of a Python slice."""

    def position(limit: Dim) -> Dim:
        return dims.maximum(indexing.from_end_if_negative(indexing.moderated(limit), size), 0)

    first = 0 if start is None else position(start)
    last = size if end is None else dims.minimum(position(end), size)
    return first, dims.maximum(dims.ceildiv(last - first, step), 0)


@imports("slice.Tensor", "slice_copy.Tensor")
def slice_(
    b: GraphBuilder, node: Node, x: Value, dim: int, start: Dim | None, end: Dim | None, step: Dim
) -> Value:
    axis = axis_of(x, dim)
    first, count = _span(x.shape[axis], start, end, step)
    return b.slice_axis(x, axis, 0 if count == 0 else first, node.size(axis, count), step)


@imports("slice_scatter")
def replace_slice(
    b: GraphBuilder,
    node: Node,
    x: Value,
    source: Value,
    dim: int,
    start: Dim | None,
    end: Dim | None,
    step: Dim,
) -> Value:
    axis = axis_of(x, dim)
    first, count = _span(x.shape[axis], start, end, step)
    b.same_size(source.shape[axis], count, "cannot write {0} elements to a slice of {1}")
    return updates.with_slice(b, x, axis, first, step, b.convert(source, x.dtype))


def _position(b: GraphBuilder, index: Dim, size: Dim) -> Dim:
    b.require(conditions.both(index + size, size - 1 - index), CheckedIndex.MESSAGE, index, size)
    return indexing.from_end_if_negative(index, size)


@imports("select.int", "select_copy.int")
def select(b: GraphBuilder, node: Node, x: Value, dim: int, index: Dim) -> Value:
    return indexing.element_at(b, x, axis_of(x, dim), _position(b, index, x.shape[dim]))


@imports("select_scatter")
def replace_element(
    b: GraphBuilder, node: Node, x: Value, source: Value, dim: int, index: Dim
) -> Value:
    position = _position(b, index, x.shape[dim])
    return updates.with_element(b, x, axis_of(x, dim), position, b.convert(source, x.dtype))


@imports("narrow", "narrow_copy")
def narrow(b: GraphBuilder, node: Node, x: Value, dim: int, start: Dim, count: Dim) -> Value:
    return b.slice_axis(
        x, axis_of(x, dim), indexing.from_end_if_negative(start, x.shape[dim]), count
    )


@imports("split_with_sizes", "split_with_sizes_copy")
def split(b: GraphBuilder, node: Node, x: Value, counts: Shape, dim: int) -> list[Value]:
    b.same_size(sum(counts), x.shape[dim], "the parts add up to {0}, but the axis has size {1}")
    parts = zip(accumulate(counts, initial=0), counts, strict=False)
    return [b.slice_axis(x, axis_of(x, dim), start, count) for start, count in parts]


@imports("split.Tensor")
def split_evenly(b: GraphBuilder, node: Node, x: Value, count: Dim, dim: int) -> list[Value]:
    whole = len(node.traced) - 1
    rest = x.shape[dim] - count * whole
    message = f"an axis of size {{0}} does not split into {whole + 1} parts of up to {{1}}"
    b.require(conditions.both(count - rest, rest - min(whole, 1)), message, x.shape[dim], count)
    return split(b, node, x, (*(count,) * whole, rest), dim)


@imports("chunk")
def chunk(b: GraphBuilder, node: Node, x: Value, parts: int, dim: int) -> list[Value]:
    if x.shape[dim] == 0:
        return [x] * parts
    return split_evenly(b, node, x, dims.ceildiv(x.shape[dim], parts), dim)


@imports("unbind.int", "unbind_copy.int")
def unbind(b: GraphBuilder, node: Node, x: Value, dim: int) -> list[Value]:
    return [indexing.element_at(b, x, axis_of(x, dim), i) for i in range(len(node.traced))]


@imports("diff")
def difference(
    b: GraphBuilder,
    node: Node,
    x: Value,
    order: int,
    dim: int,
    before: Value | None,
    after: Value | None,
) -> Value:
    axis = axis_of(x, dim)
    if order:
        x = b.concat([b.convert(v, node.dtype) for v in (before, x, after) if v is not None], axis)
    for _ in range(order):
        count = dims.maximum(x.shape[axis] - 1, 0)
        count = node.size(axis, count) if order == 1 else count
        later, earlier = (b.slice_axis(x, axis, start, count) for start in (1, 0))
        x = b.apply("xor" if x.dtype is DType.BOOL else "sub", later, earlier)
    return x
