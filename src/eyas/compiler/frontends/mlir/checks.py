"""Test functions: what their `check` ops compare, and the constants that feed them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import Dense
from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.core import Block, Value
from eyas.compiler.ir.dims import Dim, Shape
from eyas.compiler.ir.location import Location
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import Array, DType


@dataclass(frozen=True)
class Comparison:
    """How each element must match.

    - "equal": exactly.
    - "almost": within `absolute + relative * abs(expected)`.
    - "close": between `min_ulps` and `max_ulps` units in the last place apart.
    """

    kind: Literal["equal", "almost", "close"]
    absolute: float = 0.0
    relative: float = 0.0
    min_ulps: int = 0
    max_ulps: int = 0


@dataclass(frozen=True)
class Check:
    name: str  # Of the op, or `@` and the target of the custom call.
    location: Location
    comparison: Comparison
    actual: int  # The position of a result of the test's function.
    expected: int | Array  # Likewise, or the value itself where the text gives it.


@dataclass(frozen=True)
class ImportedTest:
    """The module has one function, `main`, and each of its arguments has a default."""

    name: str
    module: Module
    checks: tuple[Check, ...]

    @property
    def arguments(self) -> list[Array]:
        function = self.module.functions[0]
        return [function.defaults[name].array for name in function.input_names]


class Harness:
    """Collects a test's inputs, checks and results while it is imported."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.inputs: dict[Value, Dense] = {}
        self.checks: list[Check] = []
        self.results: list[Value] = []
        self._sizes: dict[dims.Symbol, Dim] = {}

    def add_input(self, array: Array, shape: Shape | None = None) -> Value:
        """A new argument whose default is `array`. Each size in `shape` may be a new symbol."""
        value = Value(TensorType(shape or array.shape, DType.of(array.dtype)))
        for size, actual in zip(value.shape, array.shape, strict=True):
            if symbol := dims.as_symbol(size):
                self._sizes[symbol] = actual
        self.block.arguments.append(value)
        self.inputs[value] = Dense(array)
        return value

    def add_result(self, value: Value) -> int:
        self.results.append(value)
        return len(self.results) - 1

    def evaluate(self, value: Value) -> Array | None:
        """What a shape-like operand holds when the test runs, if no branch or loop decides that."""
        arrays = {input: dense.array for input, dense in self.inputs.items()}
        pending = [value]
        while pending:
            op = pending[-1].producer
            if pending[-1] in arrays:
                pending.pop()
            elif not isinstance(op, ops.GraphOp) or not self._sizes.keys() >= {*op.symbols()}:
                return None
            elif missing := [operand for operand in op.operands if operand not in arrays]:
                pending += missing
            elif isinstance(op, ops.CheckedIndex):
                return None
            else:
                operands = (arrays[operand] for operand in op.operands)
                arrays[op.result] = np.asarray(op.evaluate(self._size, *operands))
        return arrays[value]

    def _size(self, size: Dim) -> int:
        value = dims.substitute(size, self._sizes)
        assert isinstance(value, int)
        return value
