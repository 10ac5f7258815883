"""Sums of products. Other orders of axes are transposes around these, which kernels fold away."""

import math
from collections.abc import Sequence
from typing import Final

import numpy as np

from eyas.compiler.graph.ops.base import GraphOp, SizeOf
from eyas.compiler.graph.ops.window import WindowOp
from eyas.compiler.graph.scalar_ops import NUMBERS, convert, widened
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import BOOL, INT
from eyas.compiler.ir.core import Attribute, Op, Operand
from eyas.compiler.ir.dims import Dim, Shape
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import Array, DType

# A product is computed in its result's type. Besides operands of that type it takes these: for each
# result and lhs, the types of rhs.
_MIXED_TYPES: Final = {
    (DType.F32, DType.F32): (DType.F16, DType.BF16, DType.I8),
    (DType.F32, DType.F16): (DType.F16,),
    (DType.F32, DType.BF16): (DType.BF16,),
    (DType.I32, DType.I16): (DType.I16, DType.I8),
    (DType.I32, DType.U8): (DType.I8,),
    (DType.I32, DType.I8): (DType.I8,),
}
# A product with the attribute `small_weights` takes u8 by i8, and promises that no weight is
# further from 0 than this. Two such terms then add up exactly in 16 bits.
SMALL_WEIGHT: Final = 64


def interleave_of(lhs: DType) -> int:
    """How many elements make one step of the depth: narrow integers fill 32 bits."""
    return {DType.I16: 2, DType.U8: 4, DType.I8: 4}.get(lhs, 1)


def _common_dtype(op: Op) -> DType:
    left, right = (operand.dtype for operand in op.operands)
    if op.attributes.get("small_weights") is True and (left, right) == (DType.U8, DType.I8):
        return DType.I32
    if right in _MIXED_TYPES.get((op.result.dtype, left), ()):
        return op.result.dtype
    op.expect(left is right and left.kind in NUMBERS, f"cannot multiply {left} by {right}")
    return left


def _computed(op: Op, operands: Sequence[Array]) -> list[Array]:
    return [widened(convert(operand, op.result.dtype)) for operand in operands]


class Contract(GraphOp):
    """[batch..., rows..., k] times [batch..., k, n] gives [batch..., rows..., n]."""

    name = "graph.contract"
    lhs = Operand(0)
    rhs = Operand(1)

    @property
    def batch_shape(self) -> Shape:
        return self.rhs.shape[:-2]

    @property
    def row_shape(self) -> Shape:
        return self.lhs.shape[len(self.batch_shape) : -1]

    @property
    def element_cost(self) -> Dim:
        return self.lhs.shape[-1]

    def result_type(self) -> TensorType:
        lhs, rhs = self.lhs, self.rhs
        fits = 2 <= rhs.rank <= lhs.rank + 1
        if not fits or (*lhs.shape[: rhs.rank - 2], lhs.shape[-1]) != rhs.shape[:-1]:
            self.expect(False, f"cannot multiply {lhs.type} by {rhs.type}")
        return TensorType((*lhs.shape[:-1], rhs.shape[-1]), _common_dtype(self))

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        lhs, rhs = _computed(self, operands)
        rows = math.prod(map(size, self.row_shape))
        product = lhs.reshape(*rhs.shape[:-2], rows, lhs.shape[-1]) @ rhs
        return np.asarray(product, self.result.dtype.numpy).reshape(self.result_shape(size))


class Convolve(WindowOp):
    """A correlation with zero padding. The filter is [spatial..., channels / groups, features]."""

    name = "graph.convolve"
    filter = Operand(1)
    groups = Attribute(INT, default=1)
    allows_winograd = Attribute(BOOL, default=False)

    @property
    def window_sizes(self) -> Shape:
        return self.filter.shape[:-2]

    @property
    def element_cost(self) -> Dim:
        return dims.product(self.filter.shape[:-1])

    @property
    def is_depthwise(self) -> bool:
        return self.filter.shape[-2:] == (1, self.groups)

    def result_type(self) -> TensorType:
        self.expect(self.filter.rank == self.source.rank >= 2, "the ranks do not agree")
        channels, (group_channels, features) = self.source.shape[-1], self.filter.shape[-2:]
        self.expect(
            self.groups > 0 and channels == group_channels * self.groups,
            f"the input has {channels} channels, but the filter takes "
            f"{self.groups} group(s) of {group_channels}",
        )
        self.expect(features % self.groups == 0, f"{features} features do not split into groups")
        is_mixed = {self.source.dtype, self.filter.dtype} != {_common_dtype(self)}
        self.expect(not (is_mixed and self.is_depthwise), "a depthwise filter takes only one type")
        return TensorType((*self.checked_positions(), features), _common_dtype(self))

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        total = _correlate(self, size, *_computed(self, operands))
        return total.astype(self.result.dtype.numpy)


class ConvolvePlanes(WindowOp):
    """As `Convolve` of f32, with a source and a result of [batch, channels, height, width].

    The filter is [features, channels / groups, height, width], and static.
    """

    name = "graph.convolve_planes"
    filter = Operand(1)
    groups = Attribute(INT, default=1)

    @property
    def window_sizes(self) -> Shape:
        return self.filter.shape[2:]

    @property
    def extents(self) -> Shape:
        return self.source.shape[2:]

    @property
    def positions(self) -> Shape:
        return self.result.shape[2:]

    @property
    def element_cost(self) -> Dim:
        return dims.product(self.filter.shape[1:])

    def result_type(self) -> TensorType:
        source, filter = self.source, self.filter
        self.expect(
            source.rank == filter.rank == 4
            and source.dtype is filter.dtype is DType.F32
            and filter.tensor.is_static
            and self.groups > 0
            and (source.shape[1], filter.shape[0] % self.groups)
            == (filter.shape[1] * self.groups, 0),
            f"cannot convolve {source.type} with {filter.type} in {self.groups} group(s)",
        )
        batch, *positions = self.checked_positions()
        return TensorType((batch, filter.shape[0], *positions), DType.F32)

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        source, filter = operands[0].transpose(0, 2, 3, 1), operands[1].transpose(2, 3, 1, 0)
        return _correlate(self, size, source, filter).transpose(0, 3, 1, 2)


def _correlate(op: Convolve | ConvolvePlanes, size: SizeOf, source: Array, filter: Array) -> Array:
    """Channels last."""
    shape, groups = (len(source), *map(size, op.positions), filter.shape[-1]), op.groups
    pixels, depth, width = math.prod(shape[:-1]), filter.shape[-2], shape[-1] // groups
    total = np.zeros((groups, pixels, width), source.dtype)
    for tap, elements in op.taps(size, source, 0):
        weights = filter[tap].reshape(depth, groups, width).swapaxes(0, 1)
        total += elements.reshape(pixels, groups, depth).swapaxes(0, 1) @ weights
    return total.swapaxes(0, 1).reshape(shape)


def is_product(op: Op) -> bool:
    """Whether the op runs on the register-tiled contraction kernel."""
    return isinstance(op, Contract) or (isinstance(op, Convolve) and not op.is_depthwise)
