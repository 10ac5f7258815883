"""Ops that make a tensor from numbers. Their options only decide its type, which is traced."""

from eyas.compiler.frontends.pytorch.node import Item, Node, tensor
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Expr, Shape
from eyas.format.dtypes import DType


@imports("full")
def full(b: GraphBuilder, node: Node, shape: Shape, fill: Item, *options: object) -> Value:
    return b.broadcast_to(tensor(b, fill, node.dtype), shape)


@imports("zeros", "ones", "empty.memory_format", "empty_strided", "empty_permuted")
def blank(b: GraphBuilder, node: Node, shape: Shape, *options: object) -> Value:
    return full(b, node, shape, int("ones" in node.name))


@imports("full_like", "fill.Scalar", "fill.Tensor")
def full_like(b: GraphBuilder, node: Node, x: Value, fill: Item, *options: object) -> Value:
    return full(b, node, x.shape, fill)


@imports("zeros_like", "ones_like", "empty_like", "zero")
def blank_like(b: GraphBuilder, node: Node, x: Value, *options: object) -> Value:
    return blank(b, node, x.shape)


@imports("new_full")
def new_full(
    b: GraphBuilder, node: Node, x: Value, shape: Shape, fill: Item, *options: object
) -> Value:
    return full(b, node, shape, fill)


@imports("new_zeros", "new_ones", "new_empty", "new_empty_strided")
def new_blank(b: GraphBuilder, node: Node, x: Value, shape: Shape, *options: object) -> Value:
    return blank(b, node, shape)


@imports("scalar_tensor")
def scalar_tensor(b: GraphBuilder, node: Node, value: Item, *options: object) -> Value:
    return full(b, node, (), value)


@imports("arange.start_step")
def arange(
    b: GraphBuilder, node: Node, start: Item, end: Item, step: Item, *options: object
) -> Value:
    count: Dim
    wide = DType.I64
    if isinstance(start, int | Expr) and isinstance(end, int | Expr) and isinstance(step, int):
        count = node.size(0, dims.maximum(-((start - end) // step), 0))
    else:
        wide = DType.F64 if node.dtype.is_float else DType.I64
        first, last, stride = (tensor(b, item, DType.F64) for item in (start, end, step))
        count = node.bind(b.apply("ceil", b.div(b.sub(last, first), stride)))
    y = b.convert(indexing.positions(b, count), wide)
    y = y if step == 1 else b.mul(y, tensor(b, step, wide))
    return y if start == 0 else b.add(y, tensor(b, start, wide))


@imports("arange.start")
def arange_from(b: GraphBuilder, node: Node, start: Item, end: Item, *options: object) -> Value:
    return arange(b, node, start, end, 1)


@imports("arange")
def arange_to(b: GraphBuilder, node: Node, end: Item, *options: object) -> Value:
    return arange(b, node, 0, end, 1)
