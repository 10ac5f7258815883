"""Linear quantisation: a number is `(integer - zero_point) * scale`."""

from typing import NamedTuple

import numpy as np

from eyas.compiler.graph import folding, ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.graph.ops.quantized import GROUP_MULTIPLE, words_of
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType


class Quantized(NamedTuple):
    """The scale and the zero point broadcast to the integers."""

    integers: Value
    scale: Value
    zero_point: Value | None


def centered(b: GraphBuilder, x: Value, zero_point: Value | None, dtype: DType) -> Value:
    """`x - zero_point`, in the form from which products get their integer kernels."""
    x = b.convert(x, dtype)
    if zero_point is None or folding.splat_of(zero_point) == 0:
        return x
    return b.sub(x, b.broadcast_to(b.convert(zero_point, dtype), x.shape))


def dequantize(b: GraphBuilder, x: Quantized) -> Value:
    """The result is f32."""
    return b.mul(centered(b, x.integers, x.zero_point, DType.F32), b.convert(x.scale, DType.F32))


def grouped_weights(b: GraphBuilder, x: Quantized) -> Value | None:
    """Constants of the shape [groups, rows of a group, columns] as a matrix that stays narrow.

    None if they are not such, and must be dequantised.
    """
    parts = x.integers, x.zero_point or b.constant(0, x.integers.dtype)
    if not all(part.dtype.is_integer and part.dtype.bits <= 8 for part in parts):
        return None
    integers, zero_point, scales = (folding.evaluate_constant(v, 12) for v in (*parts, x.scale))
    if integers is None or zero_point is None or scales is None or not integers.size:
        return None
    if integers.shape[1] % GROUP_MULTIPLE or x.scale.dtype.computed_as is not DType.F32:
        return None
    matrix = (integers.astype(np.int16) - zero_point.astype(np.int16)).reshape(
        -1, integers.shape[2]
    )
    reach = max(-1 - matrix.min(), matrix.max())
    if reach > 127:
        return None
    words = b.constant(words_of(matrix, 4 if reach < 8 else 8))
    return b.emit(ops.Dequantize, [words, b.constant(scales[:, 0])])


def to_integers(b: GraphBuilder, steps: Value, zero_point: Value | None, dtype: DType) -> Value:
    whole = b.apply("round_even", widened(b, steps))
    if zero_point is not None:
        whole = b.add(whole, b.convert(zero_point, whole.dtype))
    return b.convert(whole, dtype)  # Converting a float saturates.


def quantize_dynamically(b: GraphBuilder, x: Value) -> Quantized:
    """To u8, over the range of the elements and 0."""
    low = b.minimum(b.reduce("min", x, range(x.rank)), 0)
    high = b.maximum(b.reduce("max", x, range(x.rank)), 0)
    extent = b.sub(high, low)
    scale = b.select(b.apply("eq", extent, 0), 1, b.div(extent, 255))
    zero_point = to_integers(b, b.div(b.apply("neg", low), scale), None, DType.U8)
    return Quantized(to_integers(b, b.div(x, scale), zero_point, DType.U8), scale, zero_point)


def unpack(b: GraphBuilder, data: Value, bits: int, run: int = 1) -> Value:
    """Each field of `bits` in the bytes of the last axis, as a byte of its own.

    Of each `run` of bytes come first the lowest fields, then the next ones, and so on.
    """
    leading, count = data.shape[:-1], data.shape[-1]
    runs = b.reshape(data, (*leading, count // run, 1, run))
    shifts = b.constant([[shift] for shift in range(0, 8, bits)], DType.U8)
    fields = b.apply("and", b.apply("shift_right", runs, shifts), (1 << bits) - 1)
    return b.reshape(fields, (*leading, count * (8 // bits)))
