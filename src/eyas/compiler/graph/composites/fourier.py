"""The discrete Fourier transform of tensors whose last axis holds real and imaginary parts."""

import math

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import fft
from eyas.compiler.graph.composites.complex_numbers import Complex, Number, parts
from eyas.compiler.graph.composites.indexing import element_at, positions
from eyas.compiler.graph.composites.padding import resized_axis
from eyas.compiler.graph.composites.precision import computed_wide
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType


@computed_wide
def dft(b: GraphBuilder, x: Value, length: Dim, *, inverse: bool, one_sided: bool) -> Value:
    """Transform the last axis but one. The last holds a real part, and perhaps an imaginary one.

    With `one_sided`, the spectrum has only its first half and the signal is real.
    """
    if not isinstance(length, int) or x.shape[-1] not in (1, 2):
        return _by_matrix(b, x, length, inverse=inverse, one_sided=one_sided)
    x = resized_axis(b, x, x.rank - 2, length // 2 + 1 if one_sided and inverse else length)
    pieces = [element_at(b, x, x.rank - 1, i) for i in range(1 if x.shape[-1] == 1 else 2)]
    z: Number = pieces[0] if len(pieces) == 1 else Complex(*pieces)
    if inverse:
        z = fft.inverse_real_fft(b, z, length) if one_sided else fft.inverse_fft(b, z)
    else:
        z = fft.real_fft(b, z) if one_sided else fft.fft(b, z)
    return b.concat([b.insert_unit_dims(part, [part.rank]) for part in parts(z)], x.rank - 1)


def _by_matrix(b: GraphBuilder, x: Value, length: Dim, *, inverse: bool, one_sided: bool) -> Value:
    """In O(n²), for a length that is only known in a call and so cannot be factored."""
    half = length // 2 + 1
    inputs = half if one_sided and inverse else length
    outputs = half if one_sided and not inverse else length
    parts_in, parts_out = x.shape[-1], 1 if one_sided and inverse else 2
    n, part_in, k, part_out = (
        positions(b, size, axis, 4)
        for axis, size in enumerate((inputs, parts_in, outputs, parts_out))
    )
    # Whole turns are removed in integers, where it is exact.
    turns = b.div(b.convert(b.apply("rem", b.mul(n, k), length), DType.F64), length)
    angle = b.mul(turns, 2 * math.pi if inverse else -2 * math.pi)
    sine = b.mul(b.apply("sin", angle), b.convert(b.sub(part_out, part_in), DType.F64))
    matrix = b.select(b.apply("eq", part_in, part_out), b.apply("cos", angle), sine)
    if inverse:
        matrix = b.div(matrix, length)
    if inverse and one_sided:  # Each bin stands for its mirror image too, unless it is its own.
        own_mirror = b.apply("or", b.apply("eq", n, 0), b.apply("eq", b.mul(n, 2), length))
        matrix = b.select(own_mirror, matrix, b.mul(matrix, 2))
    matrix = b.reshape(b.convert(matrix, x.dtype), (inputs * parts_in, outputs * parts_out))
    rows = b.reshape(resized_axis(b, x, x.rank - 2, inputs), (*x.shape[:-2], inputs * parts_in))
    return b.reshape(b.contract(rows, matrix), (*x.shape[:-2], outputs, parts_out))
