"""Changes of element type."""

from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import arithmetic, conversion
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType, Kind


def cast_to(b: GraphBuilder, node: Node, x: Value, dtype: DType) -> Value:
    """Convert as the node's `saturate` and `round_mode` say. They apply to 8-bit floats alone."""
    saturating = node.flag("saturate", default=True)
    rounding = node.choice("round_mode", "up", "down", "nearest")
    if x.dtype is dtype:
        return x
    if dtype is DType.F8E8M0FNU:
        return conversion.to_power_of_two(b, x, rounding, saturating=saturating)
    if dtype.is_float and dtype.bits == 8 and saturating:
        return conversion.saturate(b, x, dtype)
    if dtype.is_integer and x.dtype.is_float and dtype.bits < 8:
        # The standard leaves what is out of range undefined, and its own tests make it 0.
        low, high = dtype.integer_range
        whole = b.convert(x, DType.I32)
        x = b.select(b.apply("eq", arithmetic.clamp(b, whole, low, high), whole), whole, 0)
    return b.convert(x, dtype)


@imports("Cast", since_opset=6)
def cast(b: GraphBuilder, node: Node) -> Value:
    dtype = node.dtype("to")
    node.expect(dtype.kind is not Kind.COMPLEX, "cannot cast to a complex type")
    return cast_to(b, node, node.input(0), dtype)


@imports("CastLike", since_opset=15)
def cast_like(b: GraphBuilder, node: Node) -> Value:
    return cast_to(b, node, node.input(0), node.input(1).dtype)


@imports("BitCast", since_opset=26)
def bit_cast(b: GraphBuilder, node: Node) -> Value:
    x, dtype = node.input(0), node.dtype("to")
    if x.dtype is DType.BOOL:
        x = b.convert(x, DType.U8)
    if dtype is DType.BOOL:
        return b.convert(b.bitcast(x, DType.U8), dtype)
    return b.bitcast(x, dtype)
