"""Conversions between element types that do more than round."""

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.arithmetic import clamp
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType


def saturate(b: GraphBuilder, x: Value, dtype: DType) -> Value:
    """Convert to a narrow float. What is out of range gives the largest finite value."""
    x = widened(b, x) if x.dtype.is_float else b.convert(x, DType.F32)
    limit = float(dtype.float_limits.max)
    return b.convert(clamp(b, x, -limit, limit), dtype)


def to_power_of_two(b: GraphBuilder, x: Value, rounding: str, *, saturating: bool) -> Value:
    """Convert a magnitude to f8E8M0FNU, rounding "up", "down" or to the "nearest" (ties up)."""
    # In f64 the least power, 2 ** -127, is a normal number, so the exponent field says it all.
    bits = b.bitcast(b.apply("abs", b.convert(x, DType.F64)), DType.I64)
    carry = {"up": (1 << 52) - 1, "nearest": 1 << 51, "down": 0}[rounding]
    finite = b.apply("lt", bits, 0x7FF << 52)
    exponent = b.sub(b.apply("shift_right", b.add(bits, carry), 52), 1023 - 127)
    code = b.select(finite, clamp(b, exponent, 0, 254 if saturating else 255), 255)
    return b.bitcast(b.convert(code, DType.U8), DType.F8E8M0FNU)


def round_to(b: GraphBuilder, x: Value, dtype: DType) -> Value:
    """Convert a float. To an integer type it rounds to the nearest, and saturates."""
    return b.convert(b.apply("round_even", x) if dtype.is_integer else x, dtype)
