"""Matrix products and convolutions of quantised tensors, summed exactly in i32."""

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.ops import convolution
from eyas.compiler.frontends.onnx.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import linear
from eyas.compiler.graph.composites.conversion import saturate
from eyas.compiler.graph.composites.indexing import along_axis
from eyas.compiler.graph.composites.quantization import centered, to_integers
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType


def parameter(b: GraphBuilder, node: Node, index: int, x: Value, axis: int) -> Value:
    """A scale or a zero point, ready to broadcast to `x`. A list goes along `axis`."""
    values = node.input(index)
    if values.tensor.count == 1 or x.rank < 2:
        return node.scalar_input(index)
    return along_axis(b, values, axis % x.rank, x.rank) if values.rank == 1 else values


def operand(b: GraphBuilder, node: Node, x: Value, zero_index: int, axis: int) -> Value:
    """`x` less its zero point, which is the input `zero_index`."""
    zero_point = parameter(b, node, zero_index, x, axis) if node.has_input(zero_index) else None
    return centered(b, x, zero_point, DType.I32)


def requantize(b: GraphBuilder, node: Node, total: Value, scales: list[Value], index: int) -> Value:
    """From sums in units of both `scales` to the scale and zero point at input `index` on."""
    scale, zero_point = node.scalar_input(index), node.scalar_input(index + 1)
    lhs, rhs, scale = (b.convert(x, DType.F32) for x in (*scales, scale))
    factor = b.broadcast_to(b.div(b.mul(lhs, rhs), scale), total.shape)
    steps = b.mul(b.convert(total, DType.F32), factor)
    if zero_point.dtype.is_integer:
        return to_integers(b, steps, zero_point, zero_point.dtype)
    return saturate(b, b.add(steps, b.convert(zero_point, DType.F32)), zero_point.dtype)


@imports("MatMulInteger", since_opset=10)
def matmul_integer(b: GraphBuilder, node: Node) -> Value:
    lhs, rhs = node.input(0, min_rank=1), node.input(1, min_rank=1)
    return linear.matmul(b, operand(b, node, lhs, 2, -2), operand(b, node, rhs, 3, -1))


@imports("QLinearMatMul", since_opset=10)
def quantized_matmul(b: GraphBuilder, node: Node) -> Value:
    lhs, rhs = node.input(0, min_rank=1), node.input(3, min_rank=1)
    scales = [parameter(b, node, 1, lhs, -2), parameter(b, node, 4, rhs, -1)]
    wide = DType.I32 if lhs.dtype.is_integer and rhs.dtype.is_integer else DType.F32
    total = linear.matmul(
        b,
        centered(b, lhs, parameter(b, node, 2, lhs, -2), wide),
        centered(b, rhs, parameter(b, node, 5, rhs, -1), wide),
    )
    # The product with a vector lacks an axis, and so must the scales.
    for vector, other, axis in ((rhs, 0, -1), (lhs, 1, -2)):
        if vector.rank == 1 and (shape := list(scales[other].shape)):
            del shape[axis]
            scales[other] = b.reshape(scales[other], shape)
    return requantize(b, node, total, scales, 6)


def _convolve(b: GraphBuilder, node: Node, filter_index: int, filter_zero_index: int) -> Value:
    x = node.input(0, min_rank=3)
    filter = convolution.checked_filter(node, x, filter_index)
    return convolution.convolve(
        b, node, operand(b, node, x, 2, 1), operand(b, node, filter, filter_zero_index, 0)
    )


@imports("ConvInteger", since_opset=10)
def conv_integer(b: GraphBuilder, node: Node) -> Value:
    return _convolve(b, node, 1, 3)


@imports("QLinearConv", since_opset=10)
def quantized_conv(b: GraphBuilder, node: Node) -> Value:
    total = convolution.add_bias(b, node, 8, _convolve(b, node, 3, 5))
    return requantize(b, node, total, [node.scalar_input(1), parameter(b, node, 4, total, 1)], 6)
