"""Conversions to and from integers, as `scalar_ops.convert` defines them."""

from eyas.compiler.targets.kernel.math import floats
from eyas.compiler.targets.kernel.values import F32, F64, I32, I64, Ty, Val
from eyas.format.dtypes import DType, Kind


def wrapped(x: Val, dtype: DType) -> Val:
    """An integer narrower than its register, extended from its own bits."""
    spare = x.ty.bits - dtype.bits
    if not spare:
        return x
    return (x << spare) >> spare if dtype.kind is Kind.SIGNED else x & dtype.integer_range[1]


def integer_to_float(x: Val, source: DType, element: Ty) -> Val:
    b = x.builder
    signed = source.kind is Kind.SIGNED
    if source.bits < 32:
        return b.cast("sitofp", b.resize(x, I32, signed=signed), element)
    return b.cast("sitofp" if signed else "uitofp", x, element)


def integer_before_narrowing(x: Val, source: DType, target: DType) -> Val:
    """An f32 or f64 that rounds to the narrow float `target` as the integer itself would."""
    # The other formats overflow long before f32 has to round.
    if source.bits < 32 or target not in (DType.BF16, DType.F8E8M0FNU):
        return integer_to_float(x, source, F32)
    if source.bits == 64:
        # Round to odd, at a place that f64 holds and that lies far below the target's last.
        b, low = x.builder, (1 << 11) - 1
        odd = (x | ((x & low) + low)) & ~low
        size = b.max(x, -x) if source.kind is Kind.SIGNED else x
        x = b.select(b.compare("ult", size, 1 << 53), x, odd)
    return integer_to_float(x, source, F64)


def float_to_integer(x: Val, target: DType, element: Ty) -> Val:
    """Not `llvm.fptosi.sat`, which x86 does one lane at a time."""
    b = x.builder
    low, high = target.integer_range
    # Either way, NaN becomes zero.
    x = floats.at_least(b.select(floats.is_nan(x), 0, x), low) if low else b.select(x > 0, x, 0)
    if target.bits < 32:
        return b.cast("trunc", b.cast("fptosi", floats.at_most(x, high), I32), element)
    return b.select(x >= float(high + 1), high, b.cast("fptosi" if low else "fptoui", x, element))


def sort_key(element: Val, dtype: DType) -> Val:
    """An i64 that has the element's place in the order of a sort."""
    b = element.builder
    if not dtype.is_float:
        wide = b.resize(element, I64, signed=dtype.kind is Kind.SIGNED)
        return wide ^ -(1 << 63) if dtype is DType.U64 else wide
    # Adding zero makes the two zeros one.
    bits = b.bitcast(element + 0.0, element.ty.as_integer)
    highest = (1 << (bits.ty.bits - 1)) - 1
    key = b.select(element.ne(element), highest, bits ^ ((bits >> (bits.ty.bits - 1)) & highest))
    return b.resize(key, I64)
