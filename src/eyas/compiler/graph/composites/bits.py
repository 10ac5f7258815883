"""Functions of the bits of integers and floats."""

from typing import Final

from eyas.compiler.graph.builder import GraphBuilder, Operand
from eyas.compiler.graph.composites.arithmetic import is_nan
from eyas.compiler.graph.composites.indexing import positions
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType, Kind

SIGNED: Final = {dtype.bits: dtype for dtype in DType if dtype.kind is Kind.SIGNED}
UNSIGNED: Final = {1: DType.BOOL} | {d.bits: d for d in DType if d.kind is Kind.UNSIGNED}


def shift_right(b: GraphBuilder, x: Value, count: Operand, *, arithmetic: bool) -> Value:
    """Whatever the signedness of the type."""
    dtype = (SIGNED if arithmetic else UNSIGNED)[x.dtype.bits]
    count = b.bitcast(count, dtype) if isinstance(count, Value) else count
    return b.bitcast(b.apply("shift_right", b.bitcast(x, dtype), count), x.dtype)


def _unsigned_word(b: GraphBuilder, x: Value) -> Value:
    return b.convert(b.bitcast(x, UNSIGNED[x.dtype.bits]), UNSIGNED[max(x.dtype.bits, 8)])


def population_count(b: GraphBuilder, x: Value) -> Value:
    """Adds up neighbouring fields of 1, 2, 4... bits."""
    word = _unsigned_word(b, x)
    bits = word.dtype.bits
    for width in (1 << i for i in range(bits.bit_length() - 1)):
        mask = ((1 << bits) - 1) // ((1 << width) + 1)
        upper = b.apply("shift_right", word, width)
        word = b.add(b.apply("and", word, mask), b.apply("and", upper, mask))
    return b.convert(word, x.dtype)


def count_leading_zeros(b: GraphBuilder, x: Value) -> Value:
    word = _unsigned_word(b, x)
    for width in (1 << i for i in range(word.dtype.bits.bit_length() - 1)):
        word = b.apply("or", word, b.apply("shift_right", word, width))
    return b.convert(b.sub(x.dtype.bits, population_count(b, word)), x.dtype)


def multiply_high(b: GraphBuilder, x: Value, y: Value) -> Value:
    """The upper half of the product of twice the width."""
    if x.dtype.bits < 64:
        wide = DType.I64 if x.dtype.kind is Kind.SIGNED else DType.U64
        product = b.mul(b.convert(x, wide), b.convert(y, wide))
        return b.convert(b.apply("shift_right", product, x.dtype.bits), x.dtype)

    def halves(word: Value) -> tuple[Value, Value]:
        return b.apply("and", word, (1 << 32) - 1), b.apply("shift_right", word, 32)

    (x_low, x_high), (y_low, y_high) = halves(x), halves(y)
    carry = shift_right(b, b.mul(x_low, y_low), 32, arithmetic=False)
    middle, first = halves(b.add(b.mul(x_high, y_low), carry))
    _, second = halves(b.add(b.mul(x_low, y_high), middle))
    return b.add(b.mul(x_high, y_high), b.add(first, second))


def reinterpret(b: GraphBuilder, x: Value, dtype: DType) -> Value:
    """`b.bitcast`, also from and to types narrower than a byte. The lowest bits come first."""
    old, new = x.dtype.bits, dtype.bits
    if old == new or min(old, new) >= 8:
        return b.bitcast(x, dtype)
    word = _unsigned_word(b, x)
    if old > new:
        shifts = b.mul(positions(b, old // new, x.rank, x.rank + 1), new)
        word = b.insert_unit_dims(word, [x.rank])
        fields = b.apply("shift_right", word, b.convert(shifts, word.dtype))
        return b.bitcast(b.convert(b.apply("and", fields, (1 << new) - 1), UNSIGNED[new]), dtype)
    wide = UNSIGNED[max(new, 8)]
    shifts = b.convert(b.mul(positions(b, new // old, x.rank - 1, x.rank), old), wide)
    word = b.reduce("add", b.apply("shift_left", b.convert(word, wide), shifts), [x.rank - 1])
    return b.bitcast(b.convert(word, UNSIGNED[new]), dtype)


def total_order_key(b: GraphBuilder, x: Value) -> Value:
    """Integers that order floats as -NaN < -inf < -0 < 0 < inf < NaN."""
    if not x.dtype.is_float:
        return x
    if x.dtype is DType.F8E8M0FNU:  # It has no sign.
        return b.bitcast(x, DType.U8)
    bits = b.bitcast(x, SIGNED[x.dtype.bits])
    flipped = b.apply("xor", bits, bits.dtype.integer_range[1])
    return b.select(b.apply("lt", bits, 0), flipped, bits)


def next_after(b: GraphBuilder, x: Value, target: Value) -> Value:
    bits, target_bits = (b.bitcast(v, SIGNED[x.dtype.bits]) for v in (x, target))
    grows = b.apply("eq", b.apply("lt", x, target), b.apply("lt", 0, x))
    least = b.apply("or", b.apply("and", target_bits, bits.dtype.integer_range[0]), 1)
    stepped = b.select(b.apply("eq", x, 0), least, b.select(grows, b.add(bits, 1), b.sub(bits, 1)))
    stays = b.apply("or", b.apply("eq", x, target), is_nan(b, target))
    return b.select(is_nan(b, x), x, b.select(stays, target, b.bitcast(stepped, x.dtype)))


def reduce_precision(b: GraphBuilder, x: Value, exponent_bits: int, mantissa_bits: int) -> Value:
    """Round to a narrower format that has no denormals, and keep the type."""
    info = x.dtype.float_limits
    bits = b.bitcast(x, UNSIGNED[x.dtype.bits])
    if (dropped := info.nmant - mantissa_bits) > 0:
        odd = b.apply("and", b.apply("shift_right", bits, dropped), 1)
        bits = b.add(bits, b.add(odd, (1 << (dropped - 1)) - 1))
        bits = b.apply("and", bits, (1 << x.dtype.bits) - (1 << dropped))
    if exponent_bits < info.nexp:
        bias, reach = (1 << (info.nexp - 1)) - 1, (1 << (exponent_bits - 1)) - 1
        mask = ((1 << info.nexp) - 1) << info.nmant
        exponent, sign = b.apply("and", bits, mask), b.apply("and", bits, 1 << (x.dtype.bits - 1))
        overflows = b.apply("lt", (bias + reach) << info.nmant, exponent)
        underflows = b.apply("le", exponent, (bias - reach) << info.nmant)
        bits = b.select(overflows, b.apply("or", sign, mask), b.select(underflows, sign, bits))
    return b.select(is_nan(b, x), x, b.bitcast(bits, x.dtype))
