"""Ops that speak of memory. A tensor counts as laid out the way that it was when traced."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from eyas.compiler.frontends.pytorch.node import Node, at_least_1d, axis_of
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.frontends.pytorch.symbols import expression_of
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing, padding
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape


def _traced_sizes(node: Node, sizes: Iterable[Any]) -> list[Dim]:
    found = [node.walker.symbols.dim(expression_of(size)) for size in sizes]
    if any(size is None for size in found):
        raise node.unsupported("it depends on how a tensor is laid out in each call")
    return [size for size in found if size is not None]


@imports("sym_stride.int", "sym_storage_offset", "sym_is_contiguous")
def layout(b: GraphBuilder, node: Node, x: Value, *which: object) -> Dim:
    traced = node.fx.target(node.fx.args[0].meta["val"], *which)
    return _traced_sizes(node, [traced])[0] + 0


def _memory(b: GraphBuilder, node: Node, x: Value) -> Value:
    """The elements in the order of their addresses."""
    strides = _traced_sizes(node, node.fx.args[0].meta["val"].stride())
    order = sorted(range(x.rank), key=lambda axis: -dims.estimate(strides[axis]))
    for i, axis in enumerate(order):
        dense = dims.product(x.shape[inner] for inner in order[i + 1 :])
        if x.shape[axis] != 1 and x.tensor.count != 0 and strides[axis] != dense:
            cause = "its operand is a view with gaps or repeats"
            raise node.unsupported(cause, "call `.contiguous()` on that first")
    return indexing.flatten(b, b.transpose(x, order))


@imports("as_strided", "as_strided_copy")
def as_strided(
    b: GraphBuilder, node: Node, x: Value, shape: Shape, strides: Shape, offset: Dim | None
) -> Value:
    memory, own = _memory(b, node, x), node.fx.args[0].meta["val"].storage_offset()
    first = 0 if offset is None else offset - _traced_sizes(node, [own])[0]
    last = first + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    inside = conditions.both(first, memory.shape[0] - 1 - last)
    inside, cause = conditions.either(inside, -dims.product(shape)), "it reads outside its operand"
    if conditions.decide(inside) is False:
        raise node.unsupported(cause)
    b.require(inside, cause)
    steps = (b.mul(b.iota(shape, axis), stride) for axis, stride in enumerate(strides))
    return b.gather(memory, [reduce(b.add, steps, b.sizes(first))])


@imports("resize")
def resize(b: GraphBuilder, node: Node, x: Value, shape: Shape, memory_format: object) -> Value:
    if not node.traced.is_contiguous():
        raise node.unsupported("resizing to another memory format is not supported")
    return b.reshape(padding.resized_axis(b, _memory(b, node, x), 0, dims.product(shape)), shape)


@imports("unfold", "unfold_copy")
def unfold(b: GraphBuilder, node: Node, x: Value, dim: int, size: Dim, step: Dim) -> Value:
    source, axis = at_least_1d(b, x), axis_of(x, dim)
    spare = source.shape[axis] - size
    b.require(spare, "an axis of size {0} is too short for the window", source.shape[axis])
    starts = b.mul(indexing.positions(b, spare // step + 1, 0, 2), step)
    y = indexing.take_clamped(b, source, b.add(starts, indexing.positions(b, size, 1, 2)), axis)
    return b.move_axis(y, axis + 1, -1) if x.rank else b.reshape(y, (size,))
