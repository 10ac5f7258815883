"""What all tensor ops have in common."""

from collections.abc import Callable, Iterator

from eyas.compiler.ir.conditions import Requirement
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import Array

# Gives the value that a size has in this run.
type SizeOf = Callable[[Dim], int]


class GraphOp(Op):
    """A pure function from tensors to one tensor."""

    pure = True
    result_count = 1

    def result_type(self) -> TensorType:
        """The type rule. What the operands and attributes leave open is taken from the result."""
        return self.result.tensor

    def evaluate(self, size: SizeOf, *operands: Array) -> Array:
        """The definition, which serves constant folding and the reference target."""
        raise NotImplementedError

    @property
    def cost(self) -> Dim:
        """About how many scalar operations the whole result takes."""
        return self.result.tensor.count * self.element_cost

    @property
    def element_cost(self) -> Dim:
        return 1

    def verify(self) -> None:
        for value in (*self.operands, self.result):
            self.expect(isinstance(value.type, TensorType), "operands and results must be tensors")
        expected = self.result_type()
        if expected != self.result.type:
            self.expect(False, f"the result must be {expected}, not {self.result.type}")

    def result_shape(self, size: SizeOf) -> tuple[int, ...]:
        return tuple(map(size, self.result.shape))

    def sizes_not_negative(self) -> Iterator[Requirement]:
        for axis, extent in enumerate(self.result.shape):
            yield Requirement(extent, f"axis {axis} of the result would have size {{0}}", (extent,))
