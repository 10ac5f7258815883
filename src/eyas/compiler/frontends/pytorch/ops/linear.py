"""Matrix products."""

from collections.abc import Sequence

from eyas.compiler.frontends.pytorch.node import Item, Node
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import linear
from eyas.compiler.graph.composites.einsum import einsum
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.ir.core import Value


@imports("matmul", "mm", "bmm", "mv", "dot")
def matmul(b: GraphBuilder, node: Node, lhs: Value, rhs: Value) -> Value:
    return linear.matmul(b, lhs, rhs)


@imports("linear")
def linear_layer(b: GraphBuilder, node: Node, x: Value, weight: Value, bias: Value | None) -> Value:
    weight = linear.transpose_matrices(b, weight) if weight.rank > 1 else weight
    return add_product(b, node, bias, x, weight, 1, 1)


@imports("addmm", "baddbmm", "addmv")
def add_product(
    b: GraphBuilder, node: Node, bias: Value | None, lhs: Value, rhs: Value, beta: Item, alpha: Item
) -> Value:
    def scaled(x: Value, factor: Item) -> Value:
        return x if factor == 1 else b.mul(*node.operands(x, factor))

    y = scaled(linear.matmul(b, lhs, rhs), alpha)
    if bias is None or beta == 0:
        return y
    return b.add(*node.operands(y, b.broadcast_to(scaled(bias, beta), y.shape)))


@imports("einsum")
def einstein_sum(
    b: GraphBuilder, node: Node, equation: str, operands: Sequence[Value], path: object
) -> Value:
    return einsum(b, equation, [widened(b, b.convert(x, node.dtype)) for x in operands])
