"""Arithmetic on MLIR's signless integers, which are imported as signed ones."""

from collections.abc import Callable

from eyas.compiler.graph import folding, ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import bits, complex_numbers
from eyas.compiler.graph.composites.arithmetic import is_nan
from eyas.compiler.graph.composites.complex_numbers import Complex, Number
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType, Kind

type Unary = Callable[[GraphBuilder, Value], Value]


def signed(b: GraphBuilder, x: Value) -> Value:
    """As a signed number, an i1 that is true is -1."""
    if x.dtype is DType.BOOL:
        return b.apply("neg", b.convert(x, DType.I8))
    return b.bitcast(x, bits.SIGNED[x.dtype.bits]) if x.dtype.is_integer else x


def unsigned(b: GraphBuilder, x: Value) -> Value:
    if x.dtype is DType.BOOL:
        return b.convert(x, DType.U8)
    return b.bitcast(x, bits.UNSIGNED[x.dtype.bits]) if x.dtype.is_integer else x


def all_unsigned(b: GraphBuilder, *operands: Value) -> list[Value]:
    """Sizes that cannot be negative stay as they are, so that the host program can use them."""
    known = [folding.sizes_of(x) if x.dtype.is_integer else None for x in operands]
    if all(x is not None and all(dims.known_at_most(0, n) for n in x.ravel()) for x in known):
        return list(operands)
    return [unsigned(b, x) for x in operands]


def all_wrapping(b: GraphBuilder, *operands: Value) -> list[Value]:
    """For an op that may overflow. Arithmetic on symbolic sizes would not wrap at 32 bits."""
    symbolic = any(x.dtype.bits < 64 and isinstance(x.producer, ops.Sizes) for x in operands)
    return [(unsigned if symbolic else signed)(b, x) for x in operands]


def truncated(b: GraphBuilder, x: Value, dtype: DType) -> Value:
    """The low bits of an integer."""
    if dtype is DType.BOOL and x.dtype is not dtype:
        return b.apply("ne", b.apply("and", x, 1), 0)
    op = x.producer
    if dtype.is_integer and dtype.bits < x.dtype.bits and isinstance(op, ops.Sizes):
        # The builder takes any size to fit i32. That is safe to assume only of a plain one.
        x = x if all(map(dims.as_symbol, op.values)) else unsigned(b, x)
    return b.convert(x, dtype)


def cast(b: GraphBuilder, x: Value, dtype: DType, *, is_unsigned: bool = False) -> Value:
    if x.dtype is dtype:
        return x
    if not x.dtype.is_float:
        x = all_unsigned(b, x)[0] if is_unsigned else signed(b, x)
    elif dtype is DType.BOOL:
        x = b.convert(x, DType.I8)
    elif is_unsigned and dtype.is_integer:
        x = b.convert(x, bits.UNSIGNED[dtype.bits])
    return truncated(b, x, dtype)


def cast_number(b: GraphBuilder, x: Number, dtype: DType, *, is_unsigned: bool = False) -> Number:
    if isinstance(x, Complex) or dtype.kind is Kind.COMPLEX:
        return complex_numbers.convert(b, x, dtype)
    return cast(b, x, dtype, is_unsigned=is_unsigned)


def skipping_nan(b: GraphBuilder, combiner: str, x: Value, y: Value) -> Value:
    """The "min" or "max" that is NaN only if both are. `trace` knows it by this very form."""
    return b.apply(combiner, b.select(is_nan(b, x), y, x), b.select(is_nan(b, y), x, y))
