"""Ops that read a shape or rearrange axes."""

from functools import reduce

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import Results, imports
from eyas.compiler.graph.builder import GraphBuilder, broadcast_shapes
from eyas.compiler.graph.composites import indexing
from eyas.compiler.graph.composites.windows import group_size
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Expr


@imports("Identity", since_opset=1)
def identity(b: GraphBuilder, node: Node) -> Results:
    return node.item(0)


@imports("Shape", since_opset=1)
def shape(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0)
    return b.sizes(x.shape[node.integer("start", 0) : node.integer("end", x.rank)])


@imports("Size", since_opset=1)
def size(b: GraphBuilder, node: Node) -> Value:
    return b.sizes(node.input(0).tensor.count)


@imports("Reshape", since_opset=5)
def reshape(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0)
    entries = [_as_code(b, entry) for entry in node.elements(1)]
    if not node.flag("allowzero"):
        node.expect(0 not in entries[x.rank :], f"a size of 0 has no axis of {x.type} to copy")
        for axis, entry in enumerate(entries):
            if isinstance(entry, Expr):
                copied = x.shape[axis] if axis < x.rank else None
                entries[axis] = node.context.computed_sizes.size(b, entry, copied, axis)
        for axis, (entry, old) in enumerate(zip(entries, x.shape, strict=False)):
            if isinstance(entry, Value):
                entries[axis] = b.select(b.apply("eq", entry, 0), old, entry)
            elif entry == 0:
                entries[axis] = old
    node.expect(entries.count(-1) <= 1, "only one size may be -1")
    if -1 not in entries:
        entries = _infer_at_run_time(b, entries, x.tensor.count)
    sizes = [node.bind(entry) for entry in entries]
    if -1 in sizes:
        sizes[sizes.index(-1)] = dims.floordiv(x.tensor.count, -dims.product(sizes))
    return b.reshape(x, sizes)


def _as_code(b: GraphBuilder, entry: Dim | Value) -> Dim | Value:
    """As a tensor, an entry that comes from data, and so may be 0 or -1 in a call."""
    if not isinstance(entry, Value) and any(symbol.low < 0 for symbol in dims.symbols_of(entry)):
        return b.sizes(entry)
    return entry


def _infer_at_run_time(
    b: GraphBuilder, entries: list[Dim | Value], count: Dim
) -> list[Dim | Value]:
    unknown = [entry for entry in entries if isinstance(entry, Value)]
    if not unknown:
        return entries
    known = dims.product(entry for entry in entries if not isinstance(entry, Value))
    # With one entry of -1, the product of all is minus the product of the others.
    others = b.maximum(b.mul(reduce(b.mul, unknown), -known), 1)
    inferred = b.div(count, others)
    return [
        b.select(b.apply("eq", entry, -1), inferred, entry) if isinstance(entry, Value) else entry
        for entry in entries
    ]


@imports("Flatten", since_opset=1)
def flatten(b: GraphBuilder, node: Node) -> Value:
    x, axis = node.input(0), node.integer("axis")
    axis = axis if axis == x.rank else node.checked_axis(axis, x.rank)
    return b.reshape(x, (dims.product(x.shape[:axis]), dims.product(x.shape[axis:])))


@imports("Unsqueeze", since_opset=1)
def unsqueeze(b: GraphBuilder, node: Node) -> Value:
    x, axes = node.input(0), node.listed_axes(1)
    return b.insert_unit_dims(x, node.checked_axes(axes, x.rank + len(axes)))


@imports("Squeeze", since_opset=1)
def squeeze(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0)
    axes = node.checked_axes(node.listed_axes(1), x.rank)
    if not axes and not node.has_input(1):
        for axis, size in enumerate(x.shape):
            if dims.bounds(size)[0] <= 1 and node.static(size, f"whether axis {axis} is 1") == 1:
                axes.append(axis)
    for axis in axes:
        b.same_size(x.shape[axis], 1, f"cannot squeeze axis {axis}, which has size {{0}}")
    return b.reshape(x, (size for axis, size in enumerate(x.shape) if axis not in axes))


@imports("Transpose", since_opset=1)
def transpose(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0)
    return b.transpose(x, node.integers("perm", reversed(range(x.rank)), count=x.rank))


@imports("Expand", since_opset=8)
def expand(b: GraphBuilder, node: Node) -> Value:
    x, sizes = node.input(0), node.sizes(1)
    shape = broadcast_shapes(x.shape, sizes)
    for given, size in zip(reversed(sizes), reversed(shape), strict=False):
        if given not in (1, size):
            fits = conditions.either(conditions.equal(given, 1), conditions.equal(given, size))
            b.require(fits, "sizes {0} and {1} do not broadcast", size, given)
    return b.broadcast_to(x, shape)


@imports("Tile", since_opset=6)
def tile(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0)
    return indexing.repeat(b, x, node.sizes(1, x.rank), whole=True)


@imports("Concat", since_opset=4)
def concat(b: GraphBuilder, node: Node) -> Value:
    return joined(b, node, node.inputs)


def joined(b: GraphBuilder, node: Node, pieces: list[Value]) -> Value:
    axis = node.axis(pieces[0].rank)
    ranks = {piece.rank for piece in pieces}
    node.expect(len(ranks) == 1, f"the inputs have different ranks: {sorted(ranks)}")
    return b.concat([piece for piece in pieces if piece.shape[axis] != 0] or pieces, axis)


@imports("DepthToSpace", since_opset=1)
def depth_to_space(b: GraphBuilder, node: Node) -> Value:
    x, block = node.input(0, rank=4), node.integer("blocksize", least=1)
    n, channels, h, w = x.shape
    c = group_size(b, channels, block * block)
    if node.choice("mode", "DCR", "CRD") == "DCR":
        blocks = b.transpose(b.reshape(x, (n, block, block, c, h, w)), (0, 3, 4, 1, 5, 2))
    else:
        blocks = b.transpose(b.reshape(x, (n, c, block, block, h, w)), (0, 1, 4, 2, 5, 3))
    return b.reshape(blocks, (n, c, h * block, w * block))


@imports("SpaceToDepth", since_opset=1)
def space_to_depth(b: GraphBuilder, node: Node) -> Value:
    x, block = node.input(0, rank=4), node.integer("blocksize", least=1)
    n, c = x.shape[:2]
    h, w = (group_size(b, extent, block) for extent in x.shape[2:])
    order = (0, 3, 5, 1, 2, 4) if node.choice("mode", "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = b.transpose(b.reshape(x, (n, c, h, block, w, block)), order)
    return b.reshape(blocks, (n, c * block * block, h, w))
