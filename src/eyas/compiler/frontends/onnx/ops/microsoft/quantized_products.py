"""Matrix products with quantised weights."""

from collections.abc import Sequence

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.ops import recurrence
from eyas.compiler.frontends.onnx.ops.convolution import add_bias
from eyas.compiler.frontends.onnx.ops.integer_products import operand, parameter, requantize
from eyas.compiler.frontends.onnx.registry import Results, imports_extension
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import linear, quantization
from eyas.compiler.graph.composites.quantization import Quantized
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType


def _scaled(b: GraphBuilder, total: Value, scales: Sequence[Value]) -> Value:
    factor = b.mul(*(b.convert(scale, DType.F32) for scale in scales))
    y = b.mul(b.convert(total, DType.F32), b.broadcast_to(factor, total.shape))
    return b.convert(y, scales[1].dtype)


def scaled_product(
    b: GraphBuilder,
    node: Node,
    operands: Sequence[Value],
    scales: Sequence[int],
    zero_points: Sequence[int],
) -> Value:
    """The product as floats. Each operand's scale and zero point are the inputs listed."""
    axes = (-2, -1)
    lhs, rhs = (operand(b, node, *side) for side in zip(operands, zero_points, axes, strict=True))
    factors = [parameter(b, node, *side) for side in zip(scales, operands, axes, strict=True)]
    return _scaled(b, linear.matmul(b, lhs, rhs), factors)


@imports_extension("MatMulIntegerToFloat", "a b a_scale b_scale a_zero_point? b_zero_point? bias?")
def matmul_to_float(b: GraphBuilder, node: Node) -> Value:
    operands = node.input(0, min_rank=1), node.input(1, min_rank=1)
    return add_bias(b, node, 6, scaled_product(b, node, operands, (2, 3), (4, 5)), axis=-1)


@imports_extension("DynamicQuantizeMatMul", "a b b_scale b_zero_point? bias?")
def dynamic_matmul(b: GraphBuilder, node: Node) -> Value:
    x, rhs = (
        quantization.quantize_dynamically(b, node.input(0, min_rank=1)),
        node.input(1, min_rank=1),
    )
    lhs = quantization.centered(b, x.integers, x.zero_point, DType.I32)
    total = linear.matmul(b, lhs, operand(b, node, rhs, 3, -1))
    y = _scaled(b, total, [x.scale, parameter(b, node, 2, rhs, -1)])
    return add_bias(b, node, 4, y, axis=-1)


@imports_extension(
    "QGemm",
    "a a_scale a_zero_point b b_scale b_zero_point c? y_scale? y_zero_point?",
    alpha=1.0,
    transA=0,
    transB=0,
)
def gemm(b: GraphBuilder, node: Node) -> Value:
    lhs, rhs = (
        linear.transpose_matrices(b, x) if node.flag(name) else x
        for x, name in ((node.input(0, rank=2), "transA"), (node.input(3, rank=2), "transB"))
    )
    total = linear.matmul(b, operand(b, node, lhs, 2, -2), operand(b, node, rhs, 5, -1))
    if node.has_input(6):
        total = b.add(total, b.broadcast_to(node.input(6), total.shape))
    scales = [b.mul(node.scalar_input(1), node.number("alpha")), parameter(b, node, 4, rhs, -1)]
    return requantize(b, node, total, scales, 7) if node.has_input(7) else _scaled(b, total, scales)


@imports_extension(
    "MatMulNBits",
    "a b scales zero_points? g_idx? bias?",
    K=int,
    N=int,
    bits=4,
    block_size=int,
    accuracy_level=0,
    weight_prepacked=0,
)
def matmul_in_blocks(b: GraphBuilder, node: Node) -> Value:
    node.refuse_inputs(4)
    node.refuse_flags("weight_prepacked")
    node.accept("accuracy_level")  # It allows a lower precision, and does not ask for it.
    depth, width, block = (node.integer(name, least=1) for name in ("K", "N", "block_size"))
    x, bits, blocks = node.input(0, min_rank=1), node.integer("bits"), dims.ceildiv(depth, block)
    node.expect(bits in (2, 4, 8) and block * bits % 8 == 0, f"cannot pack {block} x {bits} bits")
    node.expect(node.input(1).dtype is DType.U8, "the weights must be packed in bytes")
    packed = b.reshape(node.input(1), (width, blocks, block * bits // 8))
    zero_points = node.input(3) if node.has_input(3) else b.constant(1 << (bits - 1), DType.U8)
    if node.has_input(3):
        if zero_points.dtype is DType.U8:
            rows = b.reshape(zero_points, (width, dims.ceildiv(blocks * bits, 8)))
            zero_points = b.slice_axis(quantization.unpack(b, rows, bits), 1, 0, blocks)
        zero_points = b.reshape(zero_points, (width, blocks, 1))
    scales = b.reshape(node.input(2), (width, blocks, 1))
    parts = quantization.unpack(b, packed, bits), scales, zero_points
    grouped = Quantized(*(b.move_axis(part, 0, -1) if part.rank else part for part in parts))
    weights = quantization.grouped_weights(b, grouped) or b.reshape(
        quantization.dequantize(b, grouped), (blocks * block, width)
    )
    y = linear.matmul(b, b.convert(x, DType.F32), b.slice_axis(weights, 0, 0, depth))
    return add_bias(b, node, 5, b.convert(y, x.dtype), axis=-1)


@imports_extension(
    "DynamicQuantizeLSTM",
    "x w r bias? lengths? h? c? peepholes? w_scale w_zero_point r_scale r_zero_point",
    activation_alpha=list[float],
    activation_beta=list[float],
    activations=list[str],
    clip=float,
    direction="forward",
    hidden_size=int,
    input_forget=0,
)
def lstm(b: GraphBuilder, node: Node) -> Results:
    """Only the weights are quantised. ONNX Runtime also rounds the inputs and the state."""

    def weights(index: int, scale_index: int) -> Value:
        scale, zero_point = (
            b.insert_unit_dims(x, range(1, 4 - x.rank))
            for x in (node.input(scale_index + i, min_rank=1) for i in range(2))
        )
        return quantization.dequantize(b, Quantized(node.input(index, rank=3), scale, zero_point))

    return recurrence.lstm_with(b, node, weights(1, 8), weights(2, 10))
