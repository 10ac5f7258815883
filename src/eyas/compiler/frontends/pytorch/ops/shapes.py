"""Ops that rearrange a tensor, convert it or leave it as it is."""

from collections.abc import Sequence

from eyas.compiler.frontends.pytorch.node import Node, axis_of
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape
from eyas.format.dtypes import DType


@imports("alias", "clone", "contiguous", "detach", "lift_fresh", "lift_fresh_copy", "detach_copy")
@imports("resolve_conj", "resolve_neg", "real")
def identity(b: GraphBuilder, node: Node, x: Value, *memory_format: object) -> Value:
    return x


@imports("_to_copy", "to.dtype", "to.dtype_layout", "to.device", "to.other", "type_as")
@imports("prims::convert_element_type")
def convert(b: GraphBuilder, node: Node, x: Value, *options: object) -> Value:
    if x.dtype.is_float and node.dtype is DType.U8:  # In PyTorch, a negative number wraps around.
        x = b.convert(x, DType.I64)
    return b.convert(x, node.dtype)


@imports("copy")
def copy(b: GraphBuilder, node: Node, x: Value, source: Value, non_blocking: bool) -> Value:
    source = b.reshape(source, source.shape[max(source.rank - x.rank, 0) :])
    return b.broadcast_to(convert(b, node, source), x.shape)


@imports("view", "reshape", "_unsafe_view", "view_copy")
def reshape(b: GraphBuilder, node: Node, x: Value, shape: Shape) -> Value:
    known = dims.product(size for size in shape if size != -1)
    rest = dims.floordiv(x.tensor.count, known)
    return b.reshape(x, (node.size(i, rest) if n == -1 else n for i, n in enumerate(shape)))


@imports("view_as", "reshape_as")
def reshape_as(b: GraphBuilder, node: Node, x: Value, other: Value) -> Value:
    return b.reshape(x, other.shape)


@imports("view.dtype")
def bitcast(b: GraphBuilder, node: Node, x: Value, dtype: object) -> Value:
    if DType.BOOL in (x.dtype, node.dtype) and x.dtype is not node.dtype:
        raise node.unsupported("booleans cannot be viewed as another type")
    if node.dtype.bits > x.dtype.bits:
        parts = node.dtype.bits // x.dtype.bits
        x = b.reshape(x, (*x.shape[:-1], x.shape[-1] // parts, parts))
    y = b.bitcast(x, node.dtype)
    return flatten(b, node, y, -2, -1) if y.rank > x.rank else y


@imports("flatten.using_ints")
def flatten(b: GraphBuilder, node: Node, x: Value, first: int, last: int) -> Value:
    first, end = axis_of(x, first), axis_of(x, last) + 1
    return b.reshape(x, (*x.shape[:first], dims.product(x.shape[first:end]), *x.shape[end:]))


@imports("unflatten.int")
def unflatten(b: GraphBuilder, node: Node, x: Value, dim: int, sizes: Shape) -> Value:
    axis = axis_of(x, dim)
    return reshape(b, node, x, (*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


@imports("unsqueeze")
def unsqueeze(b: GraphBuilder, node: Node, x: Value, dim: int) -> Value:
    return b.insert_unit_dims(x, [dim % (x.rank + 1)])


@imports("squeeze", "squeeze.dim", "squeeze.dims")
def squeeze(b: GraphBuilder, node: Node, x: Value, dim: int | Sequence[int] | None = None) -> Value:
    """The rank is as traced: a dynamic axis stays, also where its size turns out to be 1."""
    listed = range(x.rank) if dim is None else [dim] if isinstance(dim, int) else dim
    traced = node.fx.args[0].meta["val"].shape
    dropped = {axis_of(x, axis) for axis in listed if x.rank and str(traced[axis]) == "1"}
    return b.reshape(x, (size for axis, size in enumerate(x.shape) if axis not in dropped))


@imports("permute", "permute_copy")
def permute(b: GraphBuilder, node: Node, x: Value, order: Sequence[int]) -> Value:
    return b.transpose(x, (axis_of(x, dim) for dim in order))


@imports("transpose.int", "t")
def transpose(b: GraphBuilder, node: Node, x: Value, first: int = 0, second: int = -1) -> Value:
    first, second = axis_of(x, first), axis_of(x, second)
    return b.transpose(x, ({first: second, second: first}.get(i, i) for i in range(x.rank)))


@imports("expand")
def expand(b: GraphBuilder, node: Node, x: Value, shape: Shape, implicit: bool) -> Value:
    return b.broadcast_to(
        x, (x.shape[i - len(shape)] if n == -1 else n for i, n in enumerate(shape))
    )


@imports("expand_as")
def expand_as(b: GraphBuilder, node: Node, x: Value, other: Value) -> Value:
    return b.broadcast_to(x, other.shape)


@imports("repeat")
def repeat(b: GraphBuilder, node: Node, x: Value, counts: Shape) -> Value:
    x = b.insert_unit_dims(x, range(len(counts) - x.rank))
    return indexing.repeat(b, x, tuple(counts), whole=True)


@imports("flip")
def flip(b: GraphBuilder, node: Node, x: Value, axes: Sequence[int]) -> Value:
    return indexing.reverse(b, x, (axis_of(x, dim) for dim in axes if x.rank))


@imports("cat", "concat")
def concatenate(b: GraphBuilder, node: Node, pieces: Sequence[Value], dim: int) -> Value:
    # An empty list joins tensors of any rank.
    pieces = [b.convert(x, node.dtype) for x in pieces if x.shape != (0,)] or pieces[:1]
    axis = axis_of(pieces[0], dim)
    return b.concat([x for x in pieces if x.shape[axis] != 0] or pieces[:1], axis)


@imports("stack")
def stack(b: GraphBuilder, node: Node, pieces: Sequence[Value], dim: int) -> Value:
    return concatenate(b, node, [unsqueeze(b, node, x, dim) for x in pieces], dim)


def _diagonal(b: GraphBuilder, x: Value, offset: int, first: int, second: int) -> list[Value]:
    axes = axis_of(x, first), axis_of(x, second)
    starts = dict(zip(axes, (max(-offset, 0), max(offset, 0)), strict=True))
    count: Dim = dims.maximum(dims.minimum(*(x.shape[a] - starts[a] for a in axes)), 0)
    others = [axis for axis in range(x.rank) if axis not in axes]
    shape = (*(x.shape[axis] for axis in others), count)
    return [
        b.add(b.iota(shape, len(others)), starts[a])
        if a in axes
        else b.iota(shape, others.index(a))
        for a in range(x.rank)
    ]


@imports("diagonal", "diagonal_copy")
def diagonal(b: GraphBuilder, node: Node, x: Value, *where: int) -> Value:
    return b.gather(x, _diagonal(b, x, *where))


@imports("diagonal_scatter")
def replace_diagonal(b: GraphBuilder, node: Node, x: Value, source: Value, *where: int) -> Value:
    return b.scatter(x, _diagonal(b, x, *where), b.convert(source, x.dtype))


@imports("tril", "triu")
def triangle(b: GraphBuilder, node: Node, x: Value, offset: Dim) -> Value:
    rows, columns = (indexing.positions(b, x.shape[i - 2], i, 2) for i in range(2))
    pair = columns, b.add(rows, offset)
    return b.select(b.apply("le", *(pair if node.name == "tril" else pair[::-1])), x, 0)
