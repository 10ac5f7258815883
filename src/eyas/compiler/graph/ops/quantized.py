"""Weights that are stored as small integers, with a scale for each group of them."""

from typing import Final

import numpy as np

from eyas.compiler.graph.ops.base import GraphOp, SizeOf
from eyas.compiler.graph.ops.sources import Constant
from eyas.compiler.ir.core import Operand, Value
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import Array, DType

# For each type of word, the bits of the signed integers in it.
_FIELD_BITS: Final = {DType.I8: 8, DType.I32: 4}
# Kernels take this many rows in a step.
GROUP_MULTIPLE: Final = 8


class Dequantize(GraphOp):
    """The f32 matrix `integers[k, n] * scales[k // group, n]`. It is never stored.

    A word is one i8, or an i32 with the 4-bit integers of eight rows, the first in its lowest bits.
    """

    name = "graph.dequantize"
    words = Operand(0)
    scales = Operand(1)

    @property
    def bits(self) -> int:
        return _FIELD_BITS[self.words.dtype]

    @property
    def rows_per_word(self) -> int:
        return self.words.dtype.bits // self.bits

    @property
    def group(self) -> int:
        return self.words.tensor.static_shape[0] * self.rows_per_word // self._group_count

    @property
    def _group_count(self) -> int:
        return self.scales.tensor.static_shape[0]

    def result_type(self) -> TensorType:
        words, scales = self.words.tensor, self.scales.tensor
        self.expect(words.dtype in _FIELD_BITS, "the words must be i8 or i32")
        self.expect(scales.dtype.computed_as is DType.F32, "the scales must be f32 or narrower")
        are_matrices = all(
            len(t.shape) == 2 and t.is_static and t.count != 0 for t in (words, scales)
        )
        self.expect(are_matrices, "the operands must be matrices of fixed sizes, and not empty")
        rows = words.static_shape[0] * self.rows_per_word
        self.expect(
            words.shape[1] == scales.shape[1] and rows % (self._group_count * GROUP_MULTIPLE) == 0,
            f"each column must split into groups of a multiple of {GROUP_MULTIPLE} rows",
        )
        return TensorType((rows, words.shape[1]), DType.F32)

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        words, scales = operands
        shifts = 32 - self.bits * np.arange(1, self.rows_per_word + 1, dtype=np.int32)
        integers = words.astype(np.int32)[:, None] << shifts[:, None] >> 32 - self.bits
        grouped = integers.reshape(len(scales), self.group, -1).astype(np.float32)
        product: Array = grouped * scales.astype(np.float32)[:, None]
        return product.reshape(self.result_shape(size))


def words_of(integers: Array, bits: int) -> Array:
    """The words of a matrix of signed integers that fit in `bits`."""
    if bits == 8:
        return integers.astype(np.int8, copy=False)
    fields = integers.astype(np.int8).view(np.uint8) & 0xF
    pairs = np.ascontiguousarray((fields[::2] | fields[1::2] << 4).T)
    return pairs.view("<i4").T


def is_weights(value: Value) -> bool:
    return isinstance(value.producer, Constant | Dequantize)
