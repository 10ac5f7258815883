"""Random numbers as a function of a key and a position, so any thread can make any of them."""

import math
from typing import Final

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape
from eyas.format.dtypes import DType

# The constants of SplitMix64.
_INCREMENT: Final = 0x9E3779B97F4A7C15
_ROUNDS: Final = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_LAST_SHIFT: Final = 31


def random_bits(b: GraphBuilder, key: Value, position: Value) -> Value:
    """The u64 at a position in the stream of a u64 key. It can serve as a key itself."""
    x = b.add(key, b.mul(b.add(b.convert(position, DType.U64), 1), _INCREMENT))
    for shift, factor in _ROUNDS:
        x = b.mul(b.apply("xor", x, b.apply("shift_right", x, shift)), factor)
    return b.apply("xor", x, b.apply("shift_right", x, _LAST_SHIFT))


def uniform(b: GraphBuilder, key: Value, shape: Shape, dtype: DType) -> Value:
    """In [0, 1), as f32 or f64."""
    digits, whole = (53, DType.I64) if dtype is DType.F64 else (24, DType.I32)
    bits = random_bits(b, key, indexing.positions(b, dims.product(shape)))
    steps = b.convert(b.apply("shift_right", bits, 64 - digits), whole)
    return b.reshape(b.mul(b.convert(steps, dtype), 2.0**-digits), shape)


def normal(b: GraphBuilder, key: Value, shape: Shape, dtype: DType) -> Value:
    """By the Box-Muller transform."""
    u, turn = (uniform(b, random_bits(b, key, b.constant(i)), shape, dtype) for i in range(2))
    radius = b.apply("sqrt", b.mul(b.apply("log", b.sub(1, u)), -2))
    return b.mul(radius, b.apply("cos", b.mul(turn, 2 * math.pi)))


def categorical(b: GraphBuilder, key: Value, logits: Value, count: dims.Dim) -> Value:
    """For each row of [batch, classes], `count` draws."""
    logits = b.convert(logits, DType.F64)
    batch, classes = logits.shape
    totals = b.scan("add", b.apply("exp", b.sub(logits, b.reduce("max", logits, [1], True))), 1)
    draws = b.mul(
        uniform(b, key, (batch, count), DType.F64), b.slice_axis(totals, 1, classes - 1, 1)
    )
    is_passed = b.apply("le", b.insert_unit_dims(totals, [1]), b.insert_unit_dims(draws, [2]))
    return b.reduce("add", b.convert(is_passed, DType.I64), [2])
