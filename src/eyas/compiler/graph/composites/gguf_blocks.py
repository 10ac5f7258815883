"""Decodes the blocks in which GGUF files store quantised weights."""

from collections.abc import Callable, Sequence
from typing import Final, NamedTuple

import numpy as np

from eyas.compiler.graph.builder import GraphBuilder, Operand
from eyas.compiler.graph.composites import indexing, quantization
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType

_NONLINEAR_STEPS: Final = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
# Twice the values of the 4-bit float type.
_FLOAT_STEPS: Final = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)


class Blocks:
    """Reads the same field of every block. Each tensor is [blocks, values in a block]."""

    def __init__(self, b: GraphBuilder, data: Value) -> None:
        self.b, self._data = b, data

    def fields(self, start: int, size_bytes: int, bits: int = 8, run: int = 1) -> Value:
        """See `quantization.unpack`."""
        data = self.b.slice_axis(self._data, 1, start, size_bytes)
        return data if bits == 8 else quantization.unpack(self.b, data, bits, run)

    def signed(self, start: int, count: int) -> Value:
        return self.b.bitcast(self.fields(start, count), DType.I8)

    def number(self, start: int, dtype: DType = DType.F16) -> Value:
        x = self.b.bitcast(self.fields(start, dtype.bits // 8), dtype)
        return self.b.insert_unit_dims(self.b.convert(x, DType.F32), [1])

    def joined(self, low: Value, high: Value, low_bits: int = 4) -> Value:
        return self.b.apply("or", low, self.b.apply("shift_left", high, low_bits))

    def looked_up(self, table: Sequence[float], codes: Value) -> Value:
        values = self.b.constant(np.array(table, np.float32))
        return self.b.gather(values, [self.b.convert(codes, DType.I64)])

    def scaled(
        self, steps: Value, scales: Value, zero: Operand = 0, add: Value | None = None
    ) -> Value:
        """`(steps - zero) * scales + add`, where each scale serves a run of steps."""
        b, (count, width), groups = self.b, steps.shape, scales.shape[1]
        runs = b.reshape(b.convert(steps, DType.F32), (count, groups, width // groups))
        y = b.mul(b.sub(runs, zero), b.insert_unit_dims(scales, [2]))
        return b.reshape(y if add is None else b.add(y, b.insert_unit_dims(add, [2])), steps.shape)


def _five_bits(x: Blocks, start: int) -> Value:
    return x.joined(x.fields(start + 4, 16, 4, 16), x.fields(start, 4, 1))


def _with_minima(x: Blocks, steps: Value, scales: Value, minima: Value, start: int) -> Value:
    lowest = x.b.apply("neg", x.scaled(minima, x.number(start + 2)))
    return x.scaled(steps, x.scaled(scales, x.number(start)), add=lowest)


def _q2_k(x: Blocks) -> Value:
    both = x.fields(0, 16, 4, 16)
    scales, minima = (x.b.slice_axis(both, 1, start, 16) for start in (0, 16))
    return _with_minima(x, x.fields(16, 64, 2, 32), scales, minima, 80)


def _q3_k(x: Blocks) -> Value:
    scales = x.scaled(x.joined(x.fields(96, 8, 4, 8), x.fields(104, 4, 2, 4)), x.number(108), 32)
    return x.scaled(x.joined(x.fields(32, 64, 2, 32), x.fields(0, 32, 1, 32), 2), scales, 4)


def _with_six_bit_scales(x: Blocks, steps: Value) -> Value:
    """Eight scales and minima in 12 bytes. The last four take their top bits from the first's."""
    b, nibbles = x.b, x.fields(12, 4, 4, 4)

    def eight(which: int) -> Value:
        own = x.fields(4 + 4 * which, 4)
        later = x.joined(b.slice_axis(nibbles, 1, 4 * which, 4), b.apply("shift_right", own, 6))
        return b.concat([b.apply("and", own, 63), later], 1)

    return _with_minima(x, steps, eight(0), eight(1), 0)


def _q5_k(x: Blocks) -> Value:
    return _with_six_bit_scales(x, x.joined(x.fields(48, 128, 4, 32), x.fields(16, 32, 1, 32)))


def _q6_k(x: Blocks) -> Value:
    steps = x.joined(x.fields(0, 128, 4, 64), x.fields(128, 64, 2, 32))
    return x.scaled(steps, x.scaled(x.signed(192, 16), x.number(208)), 32)


def _iq4_xs(x: Blocks) -> Value:
    scales = x.scaled(x.joined(x.fields(4, 4, 4), x.fields(2, 2, 2)), x.number(0), 32)
    return x.scaled(x.looked_up(_NONLINEAR_STEPS, x.fields(8, 128, 4, 16)), scales)


def _tq1_0(x: Blocks) -> Value:
    """A byte is a fraction in base 3. Multiplying, which wraps, brings a digit to the top."""
    b, digits = x.b, []
    for start, size, count in ((0, 32, 5), (32, 16, 5), (48, 4, 4)):
        tiled = indexing.repeat(b, x.fields(start, size), (1, count), whole=True)
        shifted = b.mul(tiled, b.constant(np.repeat(3 ** np.arange(count), size), DType.U8))
        digits.append(b.apply("shift_right", b.mul(b.convert(shifted, DType.I32), 3), 8))
    return x.scaled(b.concat(digits, 1), x.number(52), 1)


def _mxfp4(x: Blocks) -> Value:
    scales = x.looked_up([2.0 ** (code - 128) for code in range(256)], x.fields(0, 1))
    return x.scaled(x.looked_up(_FLOAT_STEPS, x.fields(1, 16, 4, 16)), scales)


def _nvfp4(x: Blocks) -> Value:
    halves = np.arange(128, dtype=np.uint8).view(DType.F8E4M3FN.numpy).astype(np.float32) / 2
    # The sign bit is ignored. Only with it does the code of NaN count as the next number.
    table = [*halves[:-1], 0, *halves[:-1], 240]
    return x.scaled(
        x.looked_up(_FLOAT_STEPS, x.fields(4, 32, 4, 8)), x.looked_up(table, x.fields(0, 4))
    )


class Format(NamedTuple):
    elements: int
    size_bytes: int
    decode: Callable[[Blocks], Value]


FORMATS: Final = {
    "q1_0": Format(
        128, 18, lambda x: x.scaled(x.looked_up((-1, 1), x.fields(2, 16, 1)), x.number(0))
    ),
    "q2_0": Format(64, 18, lambda x: x.scaled(x.fields(2, 16, 2), x.number(0), 1)),
    "q4_0": Format(32, 18, lambda x: x.scaled(x.fields(2, 16, 4, 16), x.number(0), 8)),
    "q4_1": Format(32, 20, lambda x: x.scaled(x.fields(4, 16, 4, 16), x.number(0), 0, x.number(2))),
    "q5_0": Format(32, 22, lambda x: x.scaled(_five_bits(x, 2), x.number(0), 16)),
    "q5_1": Format(32, 24, lambda x: x.scaled(_five_bits(x, 4), x.number(0), 0, x.number(2))),
    "q8_0": Format(32, 34, lambda x: x.scaled(x.signed(2, 32), x.number(0))),
    "q8_1": Format(32, 36, lambda x: x.scaled(x.signed(4, 32), x.number(0))),
    "q2_k": Format(256, 84, _q2_k),
    "q3_k": Format(256, 110, _q3_k),
    "q4_k": Format(256, 144, lambda x: _with_six_bit_scales(x, x.fields(16, 128, 4, 32))),
    "q5_k": Format(256, 176, _q5_k),
    "q6_k": Format(256, 210, _q6_k),
    "q8_k": Format(256, 292, lambda x: x.scaled(x.signed(4, 256), x.number(0, DType.F32))),
    "iq4_nl": Format(
        32,
        18,
        lambda x: x.scaled(x.looked_up(_NONLINEAR_STEPS, x.fields(2, 16, 4, 16)), x.number(0)),
    ),
    "iq4_xs": Format(256, 136, _iq4_xs),
    "tq1_0": Format(256, 54, _tq1_0),
    "tq2_0": Format(256, 66, lambda x: x.scaled(x.fields(0, 64, 2, 32), x.number(64), 1)),
    "mxfp4": Format(32, 17, _mxfp4),
    "nvfp4": Format(64, 36, _nvfp4),
}
