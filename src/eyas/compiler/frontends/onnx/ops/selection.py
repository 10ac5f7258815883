"""Ops that choose elements by their values."""

import math
from typing import Final

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import Results, imports
from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.graph.composites import boxes, indexing, selection
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType

# Slices are put in order with one sort for each of their elements.
_MAX_UNIQUE_WIDTH: Final = 256


@imports("TopK", since_opset=1)
def top_k(b: GraphBuilder, node: Node) -> Results:
    node.accept("sorted")  # Sorted is one of the orders that is allowed without it.
    x = node.input(0)
    k = node.sizes(1, 1)[0] if node.version >= 10 else node.integer("k", least=0)
    return selection.top_k(b, x, node.axis(x.rank), k, largest=node.flag("largest", default=True))


@imports("NonZero", since_opset=9)
def non_zero(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0)
    found = selection.true_positions(b, indexing.flatten(b, b.convert(x, DType.BOOL)), node.bind)
    if x.rank == 0:
        return b.full((0, *found.shape), 0, DType.I64)
    return b.concat(indexing.unravel(b, b.insert_unit_dims(found, [0]), x.shape), 0)


def _with_axis(b: GraphBuilder, node: Node) -> tuple[Value, int]:
    """The input and its axis. Without an axis, the input counts as a flat list."""
    x = node.input(0)
    return (x, node.axis(x.rank)) if node.has("axis") else (indexing.flatten(b, x), 0)


@imports("Compress", since_opset=9)
def compress(b: GraphBuilder, node: Node) -> Value:
    x, axis = _with_axis(b, node)
    chosen = selection.true_positions(b, node.input(1, rank=1), node.bind)
    return indexing.take_clamped(b, x, b.checked_index(chosen, x.shape[axis], wraps=False), axis)


@imports("Unique", since_opset=11)
def unique(b: GraphBuilder, node: Node) -> Results:
    x, axis = _with_axis(b, node)
    width = node.static(dims.product(replaced(x.shape, axis, 1)), "the size of a slice")
    if width > _MAX_UNIQUE_WIDTH:
        raise node.unsupported(f"slices of over {_MAX_UNIQUE_WIDTH} elements are not supported")
    rows = b.reshape(b.move_axis(x, axis, 0), (x.shape[axis], width))
    distinct = selection.distinct_rows(b, rows, node.bind, by_value=node.flag("sorted"))
    return indexing.take_clamped(b, x, distinct.firsts, axis), *distinct


@imports("NonMaxSuppression", since_opset=10)
def non_max_suppression(b: GraphBuilder, node: Node) -> Value:
    scores = node.input(1, rank=3)
    given = node.shaped_input(0, (scores.shape[0], scores.shape[2], 4))
    numbers = [indexing.element_at(b, given, 2, i) for i in range(4)]
    pairs = list(zip(numbers[:2], numbers[2:], strict=True))
    if node.flag("center_point_box"):
        edges = [side(at, b.mul(size, 0.5)) for side in (b.sub, b.add) for at, size in pairs]
    else:
        edges = [side(*pair) for side in (b.minimum, b.maximum) for pair in pairs]
    most = node.sizes(2, 1, signed=True)[0] if node.has_input(2) else 0
    threshold = node.scalar_input(3) if node.has_input(3) else b.constant(0, scores.dtype)
    is_candidate = b.apply("lt", node.scalar_input(4) if node.has_input(4) else -math.inf, scores)
    columns = boxes.suppress_non_maxima(
        b, edges, scores, is_candidate, dims.clamp(most, 0, dims.MAX_SIZE), threshold, node.fresh
    )
    return b.concat([b.insert_unit_dims(column, [1]) for column in columns], 1)
