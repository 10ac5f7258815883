"""Ops whose result at an index depends only on their operands at that index."""

from collections.abc import Iterator
from typing import ClassVar, Final

import numpy as np

from eyas.compiler.graph import scalar_ops
from eyas.compiler.graph.ops.base import GraphOp, SizeOf
from eyas.compiler.graph.scalar_ops import SCALAR_OPS, ScalarOp
from eyas.compiler.ir.attributes import BOOL, DIM
from eyas.compiler.ir.conditions import Requirement, either
from eyas.compiler.ir.core import Attribute, Operand, Operands
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import Array, DType, Kind


class Pointwise(GraphOp):
    """All operands have the shape of the result: broadcasts are explicit."""


class Elementwise(Pointwise):
    """A scalar op at every index. There is one subclass, `graph.<name>`, for each."""

    scalar: ClassVar[ScalarOp]
    inputs = Operands()

    def result_type(self) -> TensorType:
        scalar, inputs = self.scalar, self.inputs
        self.expect(len(inputs) == scalar.arity, f"expected {scalar.arity} operands")
        type = inputs[-1].tensor
        expected = [type] * scalar.arity
        if scalar.name == "select":
            expected[0] = TensorType(type.shape, DType.BOOL)
        if [value.type for value in inputs] != expected:
            found = " and ".join(str(value.type) for value in inputs)
            self.expect(False, f"operand types do not agree: {found}")
        self.expect(type.dtype.kind in scalar.kinds, f"{scalar.name} does not take {type.dtype}")
        return TensorType(type.shape, DType.BOOL) if scalar.compares else type

    @property
    def element_cost(self) -> int:
        return self.scalar.cost

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        return self.scalar.evaluate(operands)


ELEMENTWISE_CLASSES: Final[dict[str, type[Elementwise]]] = {
    name: type(name, (Elementwise,), {"name": f"graph.{name}", "scalar": scalar})
    for name, scalar in SCALAR_OPS.items()
}


class Convert(Pointwise):
    name = "graph.convert"
    source = Operand(0)

    def result_type(self) -> TensorType:
        return TensorType(self.source.shape, self.result.dtype)

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        return scalar_ops.convert(operands[0], self.result.dtype)


class Bitcast(Pointwise):
    name = "graph.bitcast"
    source = Operand(0)

    def result_type(self) -> TensorType:
        self.expect(self.source.dtype.bits == self.result.dtype.bits, "the widths must be equal")
        return TensorType(self.source.shape, self.result.dtype)

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        return operands[0].view(self.result.dtype.numpy)


class CheckedIndex(Pointwise):
    """An index as i64, or a failed call if it is not below `bound`.

    With `wraps`, a negative index counts from the end. The op is pure: an index that no result
    depends on need not be checked.
    """

    name = "graph.checked_index"
    source = Operand(0)
    bound = Attribute(DIM)
    wraps = Attribute(BOOL, default=False)

    MESSAGE: Final = "index {0} is out of range for an axis of size {1}"

    def result_type(self) -> TensorType:
        self.expect(self.source.dtype.kind is Kind.SIGNED, "indices must be signed integers")
        return TensorType(self.source.shape, DType.I64)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(
            either(self.bound - 1, -self.result.tensor.count), "cannot index an empty axis"
        )

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        bound, index = size(self.bound), operands[0].astype(np.int64)
        outside = (index >= bound) | (index < (-bound if self.wraps else 0))
        if outside.any():
            raise IndexOutOfRange(self, int(index[outside].flat[0]), bound)
        return np.where(index < 0, index + bound, index)


class IndexOutOfRange(Exception):
    """What evaluating a `CheckedIndex` raises. Whoever evaluates it words the error."""

    def __init__(self, op: CheckedIndex, index: int, bound: int) -> None:
        super().__init__(CheckedIndex.MESSAGE.format(index, bound))
        self.op, self.index, self.bound = op, index, bound
