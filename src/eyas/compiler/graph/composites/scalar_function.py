"""A function of scalars, traced once, that can then be inspected, mapped or folded."""

from collections.abc import Callable, Sequence

import numpy as np

from eyas.compiler.graph import folding, ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.control_flow import inside
from eyas.compiler.ir.core import Block, Op, Value
from eyas.compiler.ir.location import located
from eyas.compiler.ir.types import TensorType
from eyas.errors import UnsupportedModelError
from eyas.format.dtypes import Array, DType


class ScalarFunction:
    """`build` gets scalars of these types, and adds ops with `b`. It may use outer scalars."""

    def __init__(
        self,
        b: GraphBuilder,
        dtypes: Sequence[DType],
        build: Callable[[list[Value]], Sequence[Value]],
    ) -> None:
        self._block = block = Block(TensorType((), dtype) for dtype in dtypes)
        self.arguments = list(block.arguments)
        with inside(b, block):
            end = b.create(ops.Yield, build(list(self.arguments)))
        for op in reversed(block.ops()):
            if op.is_dead:
                op.erase()
        # Each outer value gets a stand-in, so that the trace does not count among its users.
        self._captured: dict[Value, Value] = {}
        own = {*block.arguments, *(result for op in block for result in op.results)}
        for op in block:
            op.set_operands([x if x in own else self._capture(b, x) for x in op.operands])
            is_scalar = isinstance(op, ops.Pointwise | ops.Constant | ops.Sizes | ops.Yield)
            if not is_scalar or any(x.rank for x in (*op.operands, *op.results)):
                raise UnsupportedModelError(
                    located(b.location, "the body may only compute scalars")
                )
        self.results = list(end.operands)
        self.ops: list[Op] = block.ops()[:-1]

    def _capture(self, b: GraphBuilder, outer: Value) -> Value:
        if (known := folding.constant_of(outer)) is not None:
            return GraphBuilder(self._block, self._block.first, b.location).constant(known)
        return self._captured.setdefault(outer, Value(outer.type))

    def apply(
        self, b: GraphBuilder, operands: Sequence[Value], wanted: Sequence[Value] | None = None
    ) -> list[Value]:
        """Map over tensors that broadcast. Gives the results, or else the `wanted` inner values."""
        results = self._replay(b, [*operands, *self._captured], wanted or self.results)
        return b.broadcast_together(*results, *operands)[: len(results)]

    def _replay(
        self, b: GraphBuilder, operands: Sequence[Value], wanted: Sequence[Value]
    ) -> list[Value]:
        values = dict(zip([*self.arguments, *self._captured.values()], operands, strict=True))
        for op in self.ops:
            inputs = [values[operand] for operand in op.operands]
            if isinstance(op, ops.Elementwise):
                values[op.result] = b.apply(op.scalar.name, *inputs)
            elif isinstance(op, ops.Pointwise):
                result = TensorType(inputs[0].shape, op.result.dtype)
                values[op.result] = b.emit(type(op), inputs, result, **op.attributes)
            else:
                values[op.result] = b.block.insert(op.clone(), b.before).result
        return [values[value] for value in wanted]

    def fold(
        self, b: GraphBuilder, sources: Sequence[Value], initial: Sequence[Value]
    ) -> list[Value]:
        """As `b.fold`: the function takes the accumulators, then an element of each source."""
        captured = [b.broadcast_to(outer, sources[0].shape) for outer in self._captured]
        return b.fold(
            [*sources, *captured],
            initial,
            lambda inner, totals, elements: self._replay(inner, [*totals, *elements], self.results),
        )

    def evaluate(self, operands: Sequence[Array]) -> list[Array] | None:
        """With NumPy, if the function depends on nothing but its arguments."""
        if self._captured or any(op.symbols() for op in self.ops):
            return None
        arrays = dict(zip(self.arguments, operands, strict=True))
        for op in self.ops:
            assert isinstance(op, ops.GraphOp)
            inputs = (arrays[operand] for operand in op.operands)
            arrays[op.result] = np.asarray(op.evaluate(int, *inputs))  # type: ignore[arg-type]
        return [arrays[result] for result in self.results]
