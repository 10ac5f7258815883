"""Ops that make a tensor from nothing."""

from collections.abc import Iterator

import numpy as np

from eyas.compiler.graph.ops.base import GraphOp, SizeOf
from eyas.compiler.ir.attributes import DENSE, DIMS, INT
from eyas.compiler.ir.conditions import Requirement
from eyas.compiler.ir.core import Attribute
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import Array, DType


class Constant(GraphOp):
    name = "graph.constant"
    value = Attribute(DENSE)

    def result_type(self) -> TensorType:
        return self.value.type

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        return self.value.array


class Sizes(GraphOp):
    """A small tensor of symbolic sizes, in row-major order."""

    name = "graph.sizes"
    values = Attribute(DIMS)

    def result_type(self) -> TensorType:
        type = self.result.tensor
        self.expect(type.count == len(self.values), "there must be one value for each element")
        self.expect(type.dtype in (DType.I64, DType.I32, DType.BOOL), "sizes are i64, i32 or i1")
        return type

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        values = np.array([size(value) for value in self.values], np.int64)
        return values.astype(self.result.dtype.numpy).reshape(self.result_shape(size))


class Iota(GraphOp):
    """Each element is its own index along `axis`."""

    name = "graph.iota"
    axis = Attribute(INT)

    def result_type(self) -> TensorType:
        self.expect(0 <= self.axis < self.result.rank, f"there is no axis {self.axis}")
        return TensorType(self.result.shape, DType.I64)

    def requirements(self) -> Iterator[Requirement]:
        return self.sizes_not_negative()

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        shape = self.result_shape(size)
        line = np.arange(shape[self.axis], dtype=np.int64)
        return np.broadcast_to(line.reshape(-1, *[1] * (len(shape) - self.axis - 1)), shape)
