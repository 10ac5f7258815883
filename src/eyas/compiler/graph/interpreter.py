"""Runs graph IR with each op's NumPy definition."""

from collections.abc import Sequence

import numpy as np

from eyas.compiler.graph import ops, state
from eyas.compiler.graph.ops.elementwise import IndexOutOfRange
from eyas.compiler.ir import dims
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Block, Op, Value
from eyas.compiler.ir.dims import Dim, Symbol
from eyas.compiler.ir.location import located
from eyas.errors import CheckError
from eyas.format.dtypes import Array


def interpret(
    function: Function, arguments: Sequence[Array], states: dict[str, Array] | None = None
) -> list[Array]:
    """Call a function whose symbols are all sizes of its arguments. It updates `states`."""
    sizes: dict[Symbol, Dim] = {}
    for value, array in zip(function.arguments, arguments, strict=True):
        for size, actual in zip(value.shape, array.shape, strict=True):
            if symbol := dims.as_symbol(size):
                sizes.setdefault(symbol, actual)
    try:
        return Interpreter(sizes, states).run(function.body, arguments)
    except IndexOutOfRange as error:
        raise CheckError(located(error.op.location, str(error))) from None


class Interpreter:
    def __init__(self, sizes: dict[Symbol, Dim], states: dict[str, Array] | None = None) -> None:
        self._sizes = sizes
        self._states = {} if states is None else states
        self._initial_states = dict(self._states)
        self._arrays: dict[Value, Array] = {}

    def size(self, dim: Dim) -> int:
        value = dims.substitute(dim, self._sizes)
        assert isinstance(value, int), f"{value} has no value"
        return value

    def run(self, block: Block, arguments: Sequence[Array]) -> list[Array]:
        """The values that the block's last op hands on."""
        results = self._run_to_exit(block, arguments)
        assert results is not None
        return results

    def _run_to_exit(self, block: Block, arguments: Sequence[Array]) -> list[Array] | None:
        self._arrays.update(zip(block.arguments, arguments, strict=True))
        *body, terminator = block
        with np.errstate(all="ignore"):
            for op in body:
                if not isinstance(op, ops.ExitUnless):
                    self._step(op, [self._arrays[operand] for operand in op.operands])
                elif self.size(op.condition) < 0:
                    return None
        if isinstance(terminator, ops.Yield) and isinstance(block.owner, ops.ControlOp):
            self._bind(block.owner, terminator.sizes)
        return [self._arrays[operand] for operand in terminator.operands]

    def _bind(self, op: Op, sizes: Sequence[Dim]) -> None:
        self._sizes.update(zip(op.bound_symbols(), [*map(self.size, sizes)], strict=True))

    def _control(self, op: ops.ControlOp, values: list[Array]) -> list[Array]:
        if isinstance(op, ops.If):
            return self.run(op.regions[self.size(op.condition) < 0], ())
        assert isinstance(op, ops.Loop)
        self._bind(op, op.initial_sizes)
        while (following := self._run_to_exit(op.body, values)) is not None:
            values = following
        return values

    def _step(self, op: Op, operands: list[Array]) -> None:
        for requirement in op.requirements():
            self._require(op, requirement.condition, requirement.message, requirement.values)
        if isinstance(op, ops.Require):
            self._require(op, op.condition, op.message, op.values)
        elif isinstance(op, ops.ControlOp):
            self._arrays.update(zip(op.results, self._control(op, operands), strict=True))
        elif isinstance(op, state.Load):
            self._arrays[op.result] = self._initial_states[op.state.name]
        elif isinstance(op, state.Update):
            self._states.update(zip((s.name for s in op.states), operands, strict=True))
        elif isinstance(op, ops.BindSize):
            limit = dims.MAX_INTEGER
            self._sizes[op.bound_symbols()[0]] = dims.clamp(int(operands[0]), -limit, limit)
        else:
            assert isinstance(op, ops.GraphOp), op
            self._arrays[op.result] = np.asarray(op.evaluate(self.size, *operands))

    def _require(self, op: Op, condition: Dim, message: str, values: Sequence[Dim]) -> None:
        if self.size(condition) < 0:
            raise CheckError(located(op.location, message.format(*map(self.size, values))))
