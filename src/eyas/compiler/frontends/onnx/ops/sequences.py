"""Ops on sequences and optionals."""

from typing import Final

from eyas.compiler.frontends.onnx import sequences
from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import imports
from eyas.compiler.frontends.onnx.sequences import Item, Listed, Maybe, Stacked
from eyas.compiler.graph import folding
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing, reductions
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType

_OUT_OF_RANGE: Final = "position {0} is out of range for a sequence of length {1}"


def _position(b: GraphBuilder, node: Node, index: int, *, past_end: bool = False) -> Dim:
    """By default the last one."""
    length = node.sequence(0).length
    last = length if past_end else length - 1
    position = node.sizes(index, 1, signed=True)[0] if node.has_input(index) else last
    in_range = conditions.both(position + length, last - position, last)
    b.require(in_range, _OUT_OF_RANGE, position, length)
    return indexing.from_end_if_negative(position, length) if node.has_input(index) else last


@imports("SequenceEmpty", since_opset=11)
def empty(b: GraphBuilder, node: Node) -> Item:
    node.accept("dtype")  # The first element tells.
    return Listed()


@imports("SequenceConstruct", since_opset=11)
def construct(b: GraphBuilder, node: Node) -> Item:
    return Listed(tuple(node.inputs))


@imports("SequenceLength", since_opset=11)
def length(b: GraphBuilder, node: Node) -> Value:
    return b.sizes(node.sequence(0).length)


@imports("SequenceAt", since_opset=11)
def at(b: GraphBuilder, node: Node) -> Value:
    return sequences.element(b, node.sequence(0), _position(b, node, 1), node.bind)


@imports("SequenceInsert", since_opset=11)
def insert(b: GraphBuilder, node: Node) -> Item:
    position = _position(b, node, 2, past_end=True)
    return sequences.spliced(b, node.sequence(0), position, 0, [node.input(1)])


@imports("SequenceErase", since_opset=11)
def erase(b: GraphBuilder, node: Node) -> Item:
    return sequences.spliced(b, node.sequence(0), _position(b, node, 1), 1, [])


@imports("ConcatFromSequence", since_opset=11)
def concat(b: GraphBuilder, node: Node) -> Value:
    sequence = node.sequence(0)
    b.require(sequence.length - 1, "there is nothing to join in an empty sequence")
    rank = len(sequence.extents) if isinstance(sequence, Stacked) else sequence.elements[0].rank
    if node.flag("new_axis"):
        return sequences.stack(b, sequence, node.axis(rank + 1), node.bind)
    return sequences.concatenate(b, sequence, node.axis(rank), node.bind)


@imports("SplitToSequence", since_opset=11)
def split(b: GraphBuilder, node: Node) -> Item:
    x, keeps_axis = node.input(0), node.flag("keepdims")
    axis = node.axis(x.rank)
    size, message = x.shape[axis], "the parts add up to {0}, but the axis has size {1}"
    if not node.has_input(1) or folding.splat_of(node.input(1)) == 1:
        if node.has_input(1) and node.input(1).rank > 0:
            b.same_size(node.input(1, rank=1).shape[0], size, message)
            keeps_axis = True
        # The standard ignores `keepdims` beside a split of 1, its own default. But that is how
        # PyTorch exports `unbind`, and ONNX Runtime drops the axis too.
        data = b.move_axis(x, axis, 0)
        data = b.insert_unit_dims(data, [axis + 1]) if keeps_axis else data
        return Stacked(data, (None,) * (data.rank - 1))
    if node.input(1).rank == 0:
        (chunk,) = node.sizes(1, 1)
        b.require(chunk - 1, "a part must have a positive size, not {0}", chunk)
        count = dims.ceildiv(size, chunk)
        if isinstance(count, int) and count <= folding.MAX_SIZES:
            return _parts(b, x, axis, [dims.minimum(chunk, size - i * chunk) for i in range(count)])
        starts = b.mul(indexing.positions(b, count), chunk)
        return _ragged_parts(b, x, axis, starts, b.minimum(b.sub(size, starts), chunk), chunk)
    counts = b.convert(node.input(1, rank=1), DType.I64)
    if isinstance(counts.shape[0], int) and counts.shape[0] <= folding.MAX_SIZES:
        sizes = node.sizes(1)
        b.same_size(sum(sizes), size, message)
        return _parts(b, x, axis, list(sizes))
    counts = b.checked_index(counts, size + 1, wraps=False)
    b.same_size(node.bind(b.reduce("add", counts, [0])), size, message)
    starts = reductions.cumulative(b, "add", counts, 0, exclusive=True)
    longest = node.bind(b.maximum(b.reduce("max", counts, [0]), 0))
    return _ragged_parts(b, x, axis, starts, counts, longest)


def _parts(b: GraphBuilder, x: Value, axis: int, counts: list[Dim]) -> Listed:
    return Listed(tuple(b.slice_axis(x, axis, sum(counts[:i]), n) for i, n in enumerate(counts)))


def _ragged_parts(
    b: GraphBuilder, x: Value, axis: int, starts: Value, counts: Value, longest: Dim
) -> Stacked:
    places = b.add(b.insert_unit_dims(starts, [1]), indexing.positions(b, longest, 1, 2))
    data = b.move_axis(indexing.take_clamped(b, x, places, axis), axis, 0)
    return Stacked(data, tuple(counts if i == axis else None for i in range(x.rank)))


@imports("Optional", since_opset=15)
def optional(b: GraphBuilder, node: Node) -> Item:
    """An optional that holds a sequence is just that sequence."""
    node.accept("type")
    item = node.item(0) if node.has_input(0) else Maybe(Listed())
    return Maybe(Listed((item,))) if isinstance(item, Value) else item


@imports("OptionalHasElement", since_opset=15)
def has_element(b: GraphBuilder, node: Node) -> Value:
    if node.has_input(0) and isinstance(item := node.item(0), Maybe):
        return b.convert(b.sizes(item.content.length), DType.BOOL)
    return b.constant(node.has_input(0))


@imports("OptionalGetElement", since_opset=15)
def get_element(b: GraphBuilder, node: Node) -> Item:
    if not isinstance(item := node.item(0), Maybe):
        return item
    b.require(item.content.length - 1, "the optional is empty")
    return sequences.element(b, item.content, 0, node.bind)
