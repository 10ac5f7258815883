"""Matrix products."""

from typing import Final

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import linear
from eyas.compiler.graph.composites.einsum import einsum
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType

# The elimination is unrolled, so each row adds kernels.
_MAX_DETERMINANT_SIZE: Final = 64


@imports("MatMul", since_opset=1)
def matmul(b: GraphBuilder, node: Node) -> Value:
    return linear.matmul(b, node.input(0, min_rank=1), node.input(1, min_rank=1))


@imports("Gemm", since_opset=7)
def gemm(b: GraphBuilder, node: Node) -> Value:
    lhs = node.input(0, min_rank=1) if node.version >= 29 else node.input(0, rank=2)
    rhs, alpha, beta = node.input(1, rank=2), node.number("alpha"), node.number("beta")
    if node.flag("transA") and lhs.rank > 1:
        lhs = linear.transpose_matrices(b, lhs)
    if node.flag("transB"):
        rhs = linear.transpose_matrices(b, rhs)
    y = linear.matmul(b, lhs, rhs)
    fractional = lhs.dtype.is_integer and not (alpha.is_integer() and beta.is_integer())

    def scaled(x: Value, factor: float) -> Value:
        x = b.convert(x, DType.F64) if fractional else x
        return x if factor == 1 else b.mul(x, factor)

    y = scaled(y, alpha)
    if node.has_input(2) and beta != 0:
        y = b.add(y, b.broadcast_to(scaled(node.input(2), beta), y.shape))
    return b.convert(y, lhs.dtype)


@imports("Einsum", since_opset=12)
def einstein_sum(b: GraphBuilder, node: Node) -> Value:
    operands = [widened(b, x) for x in node.inputs]
    return b.convert(einsum(b, node.text("equation"), operands), node.input(0).dtype)


@imports("Det", since_opset=11)
def determinant(b: GraphBuilder, node: Node) -> Value:
    x = node.input(0, min_rank=2)
    size = b.same_size(x.shape[-2], x.shape[-1], "a matrix of {0} by {1} has no determinant")
    if node.static(size, "the size of the matrix") > _MAX_DETERMINANT_SIZE:
        raise node.unsupported(f"matrices of over {_MAX_DETERMINANT_SIZE} rows are not supported")
    return linear.determinant(b, b.reshape(x, (*x.shape[:-2], size, size)))
