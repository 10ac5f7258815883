"""The counter-based generators Threefry-2x32 and Philox-4x32, with XLA's order of outputs.

Both are from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011). Keys and counters
are ui64 scalars. Each function gives the bits, and how many counters it has used up.
"""

from collections.abc import Sequence
from typing import Final

from eyas.compiler.graph.builder import GraphBuilder, replaced
from eyas.compiler.graph.composites.indexing import flatten, positions
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape
from eyas.format.dtypes import DType

_ROTATIONS: Final = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY: Final = 0x1BD11BDA
_MULTIPLIERS: Final = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS: Final = (0x9E3779B9, 0xBB67AE85)


def _halves(b: GraphBuilder, x: Value) -> tuple[Value, Value]:
    """The low one first."""
    return b.convert(x, DType.U32), b.convert(b.apply("shift_right", x, 32), DType.U32)


def _joined(b: GraphBuilder, low: Value, high: Value) -> Value:
    upper = b.apply("shift_left", b.convert(high, DType.U64), 32)
    return b.apply("or", b.convert(low, DType.U64), upper)


def _counters(b: GraphBuilder, first: Value, count: Dim) -> Value:
    return b.add(first, b.convert(positions(b, count), DType.U64))


def _interleaved(b: GraphBuilder, words: Sequence[Value], axis: int) -> Value:
    stacked = b.concat([b.insert_unit_dims(word, [axis + 1]) for word in words], axis + 1)
    return b.reshape(stacked, replaced(words[0].shape, axis, words[0].shape[axis] * len(words)))


def _threefry(b: GraphBuilder, key: Value, counters: Value) -> tuple[Value, Value]:
    keys = [*_halves(b, key)]
    keys.append(b.apply("xor", b.apply("xor", *keys), _PARITY))
    x, y = map(b.add, _halves(b, counters), keys, strict=False)
    for i in range(1, 6):
        for count in _ROTATIONS[(i - 1) % 2]:
            x = b.add(x, y)
            left, right = b.apply("shift_left", y, count), b.apply("shift_right", y, 32 - count)
            y = b.apply("xor", x, b.apply("or", left, right))
        x, y = b.add(x, keys[i % 3]), b.add(y, b.add(keys[(i + 1) % 3], i))
    return x, y


def threefry_bits(
    b: GraphBuilder, key: Value, counter: Value, shape: Shape, bits: int
) -> tuple[Value, Dim]:
    """For 32 bits or fewer, the shape must be fixed: it decides the axis that is halved."""
    if bits == 64:
        count = dims.product(shape)
        return b.reshape(_joined(b, *_threefry(b, key, _counters(b, counter, count))), shape), count
    sizes = [dims.bounds(size)[0] for size in shape] or [1]
    even = (axis for axis, size in enumerate(sizes) if size % 2 == 0)
    axis = next(even, sizes.index(max(sizes)))
    half = replaced(tuple(sizes), axis, (sizes[axis] + 1) // 2)
    count = dims.product(half)
    words = [b.reshape(word, half) for word in _threefry(b, key, _counters(b, counter, count))]
    return b.reshape(b.slice_axis(_interleaved(b, words, axis), axis, 0, sizes[axis]), shape), count


def advanced(b: GraphBuilder, low: Value, high: Value, amount: Value) -> tuple[Value, Value]:
    """A counter of 128 bits, plus an amount."""
    total = b.add(low, amount)
    return total, b.add(high, b.convert(b.apply("lt", total, low), DType.U64))


def philox_bits(
    b: GraphBuilder, key: Value, counter: tuple[Value, Value], shape: Shape, bits: int
) -> tuple[Value, Dim]:
    total = dims.product(shape)
    count = dims.ceildiv(total, 2 if bits == 64 else 4)
    low, high = advanced(b, *counter, b.convert(positions(b, count), DType.U64))
    words, keys = [*_halves(b, low), *_halves(b, high)], _halves(b, key)
    for _ in range(10):
        (low0, high0), (low1, high1) = (
            _halves(b, b.mul(b.convert(word, DType.U64), factor))
            for word, factor in zip(words[::2], _MULTIPLIERS, strict=True)
        )
        first = b.apply("xor", b.apply("xor", high1, words[1]), keys[0])
        third = b.apply("xor", b.apply("xor", high0, words[3]), keys[1])
        words = [first, low1, third, low0]
        keys = b.add(keys[0], _KEY_STEPS[0]), b.add(keys[1], _KEY_STEPS[1])
    if bits == 64:
        words = [_joined(b, *words[:2]), _joined(b, *words[2:])]
    return b.reshape(b.slice_axis(flatten(b, _interleaved(b, words, 0)), 0, 0, total), shape), count
