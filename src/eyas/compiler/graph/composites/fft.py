"""The fast Fourier transform along the last axis, whose size is fixed. It takes O(n log n)."""

import math
from typing import Final

import numpy as np

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import complex_numbers, indexing, padding
from eyas.compiler.graph.composites.complex_numbers import (
    Complex,
    Number,
    as_complex,
    conjugate,
    multiply,
    parts,
    partwise,
)
from eyas.compiler.graph.composites.linear import transpose_matrices
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import Array

# Up to this length the transform is one matrix product.
_MAX_DIRECT: Final = 64


def _roots(numerators: Array, length: int) -> Array:
    """exp(-2 pi i numerators / length), exact at the quarter turns."""
    quarters, rest = np.divmod(4 * (numerators % length), length)
    return np.asarray(np.exp(-0.5j * np.pi * rest / length) * np.array([1, -1j, -1, 1j])[quarters])


def _table(b: GraphBuilder, values: Array, like: Number) -> Complex:
    dtype = parts(like)[0].dtype
    return Complex(b.constant(values.real, dtype), b.constant(values.imag, dtype))


def fft(b: GraphBuilder, x: Number) -> Complex:
    length = x.shape[-1]
    assert isinstance(length, int)
    if length <= 1:
        return as_complex(b, x)
    if length <= _MAX_DIRECT:
        matrix = _table(b, _roots(np.outer(range(length), range(length)), length), x)
        return as_complex(b, complex_numbers.bilinear(b, b.contract, x, matrix))
    factors = (n for n in range(math.isqrt(length), 1, -1) if length % n == 0)
    rows = next(factors, None)
    return _by_factors(b, x, rows, length // rows) if rows else _by_convolution(b, x, length)


def _by_factors(b: GraphBuilder, x: Number, rows: int, columns: int) -> Complex:
    """Cooley and Tukey: as a matrix, transform the columns, turn the phases, transform the rows."""

    def transposed(z: Number) -> Number:
        return partwise(lambda part: transpose_matrices(b, part), z)

    matrix = partwise(lambda part: b.reshape(part, (*x.shape[:-1], rows, columns)), x)
    phases = _table(b, _roots(np.outer(range(columns), range(rows)), rows * columns), x)
    spectrum = fft(b, transposed(multiply(b, fft(b, transposed(matrix)), phases)))
    return as_complex(b, partwise(lambda part: b.reshape(part, x.shape), transposed(spectrum)))


def _by_convolution(b: GraphBuilder, x: Number, length: int) -> Complex:
    """Bluestein: for a prime length, a convolution with a chirp, padded to a power of two."""
    size = 1 << (2 * length - 2).bit_length()
    chirp = _roots(np.arange(length) ** 2, 2 * length)
    kernel = np.concatenate([chirp, np.zeros(size - 2 * length + 1), chirp[:0:-1]]).conj()
    spectrum = fft(b, _resized(b, multiply(b, x, _table(b, chirp, x)), size))
    convolved = inverse_fft(b, multiply(b, spectrum, _table(b, np.fft.fft(kernel), x)))
    return as_complex(b, multiply(b, _resized(b, convolved, length), _table(b, chirp, x)))


def _resized(b: GraphBuilder, x: Number, size: int) -> Number:
    return partwise(lambda part: padding.resized_axis(b, part, x.rank - 1, size), x)


def inverse_fft(b: GraphBuilder, x: Number) -> Number:
    spectrum = conjugate(b, fft(b, conjugate(b, x)))
    return partwise(lambda part: b.div(part, x.shape[-1]), spectrum)


def real_fft(b: GraphBuilder, x: Number) -> Number:
    """The first half of the spectrum, which implies the rest."""
    length = x.shape[-1]
    assert isinstance(length, int)
    return _resized(b, fft(b, x), length // 2 + 1 if length else 0)


def inverse_real_fft(b: GraphBuilder, half: Number, length: int) -> Value:
    last, count = half.rank - 1, max(length - 1, 0) // 2
    rest = partwise(
        lambda part: indexing.reverse(b, b.slice_axis(part, last, 1, count), [last]), half
    )
    whole = partwise(lambda *pieces: b.concat(pieces, last), half, conjugate(b, rest))
    return parts(inverse_fft(b, whole))[0]
