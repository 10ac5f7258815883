"""Complex tensors as pairs of real ones, and arithmetic on tensors of either kind."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.indexing import element_at
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape
from eyas.format.dtypes import DType, Kind

PART_TYPES: Final = {DType.C64: DType.F32, DType.C128: DType.F64}


@dataclass(frozen=True)
class Complex:
    real: Value
    imag: Value

    @property
    def shape(self) -> Shape:
        return self.real.shape

    @property
    def rank(self) -> int:
        return self.real.rank

    @property
    def dtype(self) -> DType:
        return DType.C128 if self.real.dtype is DType.F64 else DType.C64


type Number = Value | Complex


def parts(x: Number) -> list[Value]:
    return [x.real, x.imag] if isinstance(x, Complex) else [x]


def partwise(function: Callable[..., Value], *operands: Number) -> Number:
    """Apply a function to the real parts and to the imaginary parts. A real operand serves both."""
    real = function(*(parts(x)[0] for x in operands))
    if not any(isinstance(x, Complex) for x in operands):
        return real
    return Complex(real, function(*(parts(x)[-1] for x in operands)))


def unpacked(b: GraphBuilder, x: Value) -> Number:
    """A function's argument, which may have a complex element type."""
    if x.dtype.kind is not Kind.COMPLEX:
        return x
    return from_pairs(b, b.bitcast(x, PART_TYPES[x.dtype]))


def packed(b: GraphBuilder, x: Number) -> Value:
    return b.bitcast(to_pairs(b, x), x.dtype) if isinstance(x, Complex) else x


def from_pairs(b: GraphBuilder, pairs: Value) -> Complex:
    return Complex(*(element_at(b, pairs, pairs.rank - 1, i) for i in range(2)))


def to_pairs(b: GraphBuilder, x: Complex) -> Value:
    return b.concat([b.insert_unit_dims(part, [x.rank]) for part in parts(x)], x.rank)


def as_complex(b: GraphBuilder, x: Number) -> Complex:
    return x if isinstance(x, Complex) else Complex(x, b.full(x.shape, 0, x.dtype))


def convert(b: GraphBuilder, x: Number, dtype: DType) -> Number:
    """To a real type, the imaginary part is dropped."""
    if dtype.kind is not Kind.COMPLEX:
        return b.convert(parts(x)[0], dtype)
    return as_complex(b, partwise(lambda part: b.convert(part, PART_TYPES[dtype]), x))


def conjugate(b: GraphBuilder, x: Number) -> Number:
    return Complex(x.real, b.apply("neg", x.imag)) if isinstance(x, Complex) else x


def select(b: GraphBuilder, condition: Value, if_true: Number, if_false: Number) -> Number:
    return partwise(b.select, condition, if_true, if_false)


def bilinear(
    b: GraphBuilder, product: Callable[[Value, Value], Value], x: Number, y: Number
) -> Number:
    """Extend a product of real tensors, such as a matrix product, to complex ones."""
    if not isinstance(x, Complex) or not isinstance(y, Complex):
        return partwise(product, x, y)
    return Complex(
        b.sub(product(x.real, y.real), product(x.imag, y.imag)),
        b.add(product(x.real, y.imag), product(x.imag, y.real)),
    )


def multiply(b: GraphBuilder, x: Number, y: Number) -> Number:
    return bilinear(b, b.mul, x, y)


def divide(b: GraphBuilder, x: Number, y: Number) -> Number:
    """By Smith's method, which does not square the divisor and so does not overflow early."""
    if not isinstance(y, Complex):
        return partwise(b.div, x, y)
    x = as_complex(b, x)
    swaps = b.apply("lt", b.apply("abs", y.real), b.apply("abs", y.imag))
    large, small = b.select(swaps, y.imag, y.real), b.select(swaps, y.real, y.imag)
    first, second = b.select(swaps, x.imag, x.real), b.select(swaps, x.real, x.imag)
    ratio = b.select(b.apply("eq", small, 0), 0, b.div(small, large))
    divisor = b.add(large, b.mul(small, ratio))
    imag = b.div(b.sub(second, b.mul(first, ratio)), divisor)
    real = b.div(b.add(first, b.mul(second, ratio)), divisor)
    return Complex(real, b.select(swaps, b.apply("neg", imag), imag))
