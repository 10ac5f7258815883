"""Floats of 16 bits or fewer: between their bits, held in an integer, and f32."""

import functools
import math
from dataclasses import dataclass
from typing import Final

import numpy as np

from eyas.compiler.targets.kernel.machine import Machine
from eyas.compiler.targets.kernel.math import floats
from eyas.compiler.targets.kernel.values import F32, I16, I32, Ty, Val
from eyas.format.dtypes import DType

_F16: Final = Ty("f", 16)


@dataclass(frozen=True)
class _Format:
    """A code is the bits of a value, as an unsigned integer."""

    mantissa_bits: int
    bias: int
    sign: int  # The sign bit. Zero in the format that is only an exponent.
    greatest: int  # The code of the greatest finite value.
    overflow: int  # What infinity becomes: infinity, NaN or the greatest value.
    nan: int  # What NaN becomes. A format without one takes a zero.
    has_infinity: bool
    has_negative_zero: bool  # If not, NaN has its code.


@functools.cache
def _format(dtype: DType) -> _Format:
    limits = dtype.float_limits
    with np.errstate(all="ignore"):
        values = np.array([limits.max, math.inf, math.nan, -0.0], np.float32).astype(dtype.numpy)
    greatest, overflow, nan, negative_zero = values.view(f"u{dtype.size_bytes}").tolist()
    has_sign = limits.nmant > 0
    return _Format(
        mantissa_bits=int(limits.nmant),
        bias=has_sign - int(limits.minexp),
        sign=has_sign << (dtype.bits - 1),
        greatest=greatest,
        overflow=overflow,
        nan=nan,
        has_infinity=math.isinf(float(values[1])),
        has_negative_zero=negative_zero != 0,
    )


def decode(machine: Machine, stored: Val, dtype: DType) -> Val:
    """The exact value, as f32."""
    b = stored.builder
    if dtype is DType.F16 and machine.has_half_conversion:
        return b.cast("fpext", b.bitcast(stored, _F16), F32)
    form = _format(dtype)
    code = b.cast("zext", stored, I32)
    shift = 23 - form.mantissa_bits
    if dtype is DType.BF16:
        return b.bitcast(code << shift, F32)
    if not form.sign:
        power = floats.at_least(b.bitcast(code << shift, F32), 2.0**-form.bias)
        return b.select(code.eq(form.nan), math.nan, power)
    size = code & (form.sign - 1)
    normal = b.bitcast((size << shift) + ((127 - form.bias) << 23), F32)
    denormal = b.cast("sitofp", size, F32) * 2.0 ** (1 - form.bias - form.mantissa_bits)
    value = b.select(size < (1 << form.mantissa_bits), denormal, normal)
    if form.has_infinity:
        special = b.bitcast(size << shift | 0xFF << 23, F32)
        value = b.select(size > form.greatest, special, value)
    elif not form.has_negative_zero:
        value = b.select(code.eq(form.nan), math.nan, value)
    elif form.overflow > form.greatest:
        value = b.select(size.eq(form.nan), math.nan, value)
    return floats.times_sign(value, b.bitcast(code << (32 - dtype.bits), F32))


def encode(machine: Machine, x: Val, dtype: DType) -> Val:
    """The bits of the value nearest to an f32 or f64, with ties to even."""
    b = x.builder
    if dtype is DType.F16 and machine.has_half_conversion and x.ty.bits == 32:
        return b.bitcast(b.cast("fptrunc", x, _F16), I16)
    form = _format(dtype)
    size = floats.absolute(x)
    code = b.min(_rounded_code(size, form), form.overflow)
    if form.sign:
        sign = (floats.bits_of(x) >> (x.ty.bits - dtype.bits)) & form.sign
        if not form.has_negative_zero:
            sign = b.select(code.eq(0), 0, sign)
        code = b.select(floats.is_nan(x), form.nan, code)
        # Not `or`: without a NaN, ml_dtypes gives the zero of the other sign.
        code = code ^ sign if form.nan == form.sign and form.has_negative_zero else code | sign
    else:
        code = b.select(x > 0, b.select(size < 1.5 * 2.0**-form.bias, 0, code), form.nan)
    return b.cast("trunc", code, Ty("i", 8 * dtype.size_bytes))


def _rounded_code(size: Val, form: _Format) -> Val:
    """The code of a magnitude, as if the exponent had no upper limit."""
    bits, width = floats.bits_of(size), floats.mantissa_bits(size)
    shift = width - form.mantissa_bits
    extra_bias = floats.exponent_bias(size) - form.bias
    odd = (bits >> shift) & 1 if form.mantissa_bits else 1  # With no mantissa, the implied bit.
    normal = (bits + odd + ((1 << (shift - 1)) - 1 - (extra_bias << width))) >> shift
    if not extra_bias or not form.mantissa_bits:
        return normal
    # A float whose last place is that of the denormals, so that adding it does the rounding.
    aligner = 2.0 ** (1 - form.bias + shift)
    denormal = floats.bits_of(size + aligner) - floats.pattern(aligner, size)
    return size.builder.select(size < 2.0 ** (1 - form.bias), denormal, normal)
