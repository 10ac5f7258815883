"""Linear quantisation."""

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.ops.casts import cast_to
from eyas.compiler.frontends.onnx.registry import Results, imports
from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.graph.composites import gguf_blocks, indexing, quantization
from eyas.compiler.graph.scalar_ops import NUMBERS
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType


def _parameter(b: GraphBuilder, node: Node, index: int) -> Value:
    """A scale or a zero point (per tensor, axis or block), ready to broadcast to the input."""
    x, values = node.input(0), node.input(index)
    block = node.integer("block_size", 0, least=0)
    node.accept("axis")  # It says nothing about a single value.
    if values.rank == 0 or values.shape == (1,) or "axis" not in node.schema.attribute_types:
        return node.scalar_input(index)
    if x.rank == 0:
        return node.scalar_input(index)
    if block == 0 and x.rank == 1:
        return b.broadcast_to(node.input(index, rank=1), x.shape)
    axis = node.axis(x.rank)
    if block == 0:
        per_axis = b.broadcast_to(node.input(index, rank=1), (x.shape[axis],))
        return indexing.along_axis(b, per_axis, axis, x.rank)
    blocks = node.shaped_input(index, replaced(x.shape, axis, dims.ceildiv(x.shape[axis], block)))
    repeated = indexing.repeat(b, blocks, replaced((1,) * x.rank, axis, block), whole=False)
    return b.slice_axis(repeated, axis, 0, x.shape[axis])


@imports("QuantizeLinear", since_opset=10)
def quantize(b: GraphBuilder, node: Node) -> Value:
    x, scale = node.input(0), _parameter(b, node, 1)
    zero_point = _parameter(b, node, 2) if node.has_input(2) else None
    dtype = node.dtype("output_dtype", zero_point.dtype if zero_point else DType.U8)
    node.expect(not zero_point or zero_point.dtype is dtype, f"the zero point must be {dtype}")
    node.expect(dtype.kind in NUMBERS, f"cannot quantise to {dtype}")
    own_precision = scale.dtype if scale.dtype.is_float and scale.dtype.bits >= 16 else DType.F32
    precision = node.dtype("precision", own_precision if scale.dtype.is_float else DType.F64)
    node.expect(precision.is_float, f"cannot divide in {precision}")
    steps = b.div(b.convert(x, precision), b.convert(scale, precision))
    if dtype.is_integer:
        node.accept("saturate")  # Only for 8-bit floats.
        return b.reshape(quantization.to_integers(b, steps, zero_point, dtype), x.shape)
    if zero_point is not None:
        steps = b.add(steps, b.convert(zero_point, precision))
    return b.reshape(cast_to(b, node, steps, dtype), x.shape)


@imports("DequantizeLinear", since_opset=10)
def dequantize(b: GraphBuilder, node: Node) -> Value:
    x, scale = node.input(0), _parameter(b, node, 1)
    zero_point = _parameter(b, node, 2) if node.has_input(2) else None
    dtype = node.dtype("output_dtype", scale.dtype)
    y = _weights_in_blocks(b, node) if dtype is DType.F32 else None
    y = y or quantization.dequantize(b, quantization.Quantized(x, scale, zero_point))
    return b.convert(b.reshape(y, x.shape), dtype)


def _weights_in_blocks(b: GraphBuilder, node: Node) -> Value | None:
    x, scale, block = node.input(0), node.input(1), node.integer("block_size", 0)
    if x.rank != 2 or scale.rank != 2 or x.shape != (scale.shape[0] * block, scale.shape[1]):
        return None
    zero_point = b.insert_unit_dims(node.input(2), [1]) if node.has_input(2) else None
    integers = b.reshape(x, (scale.shape[0], block, x.shape[1]))
    parts = quantization.Quantized(integers, b.insert_unit_dims(scale, [1]), zero_point)
    return quantization.grouped_weights(b, parts)


@imports("DynamicQuantizeLinear", since_opset=11)
def quantize_dynamically(b: GraphBuilder, node: Node) -> Results:
    return quantization.quantize_dynamically(b, node.input(0))


@imports("DequantizePacked", since_opset=29)
def dequantize_blocks(b: GraphBuilder, node: Node) -> Value:
    name, shape = node.text("format"), node.integers("shape", least=0)
    known = {f"gguf:{key}": format for key, format in gguf_blocks.FORMATS.items()}
    if (format := known.get(name)) is None:
        raise node.unsupported(f"the format {name!r} is not one of {', '.join(known)}")
    is_whole = bool(shape) and shape[-1] % format.elements == 0
    node.expect(is_whole, f"the last size must be a multiple of {format.elements}")
    count, dtype = dims.product(shape) // format.elements, node.dtype("output_dtype")
    node.expect(dtype.is_float, f"it gives floats, not {dtype}")
    data = b.reshape(node.shaped_input(0, (count * format.size_bytes,)), (count, format.size_bytes))
    return b.convert(b.reshape(format.decode(gguf_blocks.Blocks(b, data)), shape), dtype)
