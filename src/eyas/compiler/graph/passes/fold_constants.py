"""Computes at compile time what does not depend on the inputs."""

from typing import Final

from eyas.compiler.graph import folding, ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import Dense
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Op, Value
from eyas.compiler.ir.rewrite import RuleSet

# A result may be this much larger than the constants that it is made from. Beyond that it is
# computed in each call, so that a small model can never make the compiler fill the memory.
_GROWTH_FACTOR: Final = 4
_GROWTH_BYTES: Final = 1 << 22
# A product's time grows faster than its size.
_MAX_PRODUCTS: Final = 1 << 30
# Many folds add up, and a chain of them multiplies. So a function has a budget too: some of it for
# each byte of its own constants, and some in any case.
_TOTAL_GROWTH_FACTOR: Final = 8
_TOTAL_GROWTH_BYTES: Final = 1 << 24
_TOTAL_COST_FACTOR: Final = 256
_TOTAL_COST: Final = 1 << 32


def fold_constants(function: Function) -> None:
    """Replace each op on constants by its result. Broadcasts stay, as they are free."""
    folds = RuleSet(GraphBuilder)
    folds.on(ops.GraphOp)(_Folder(function).fold)
    folds.apply(function)


class _Folder:
    def __init__(self, function: Function) -> None:
        own_bytes = sum(map(_stored_bytes, function.walk()))
        self._bytes_left = _TOTAL_GROWTH_FACTOR * own_bytes + _TOTAL_GROWTH_BYTES
        self._cost_left = _TOTAL_COST_FACTOR * own_bytes + _TOTAL_COST

    def fold(self, b: GraphBuilder, op: ops.GraphOp) -> Value | None:
        if isinstance(op, ops.Broadcast) or not op.operands or op.symbols():
            return None
        stored_bytes = touched = 0
        for operand in op.operands:
            if (array := folding.constant_of(operand)) is None:
                return None
            stored_bytes += Dense(array).compact.nbytes
            touched = max(touched, array.size)
        size_bytes, cost = dims.estimate(op.result.tensor.size_bytes), dims.estimate(op.cost)
        if max(size_bytes, touched) > _GROWTH_FACTOR * stored_bytes + _GROWTH_BYTES:
            return None
        freed_bytes = sum(_stored_bytes(x.producer) for x in {*op.operands} if x.user_count == 1)
        growth_bytes = size_bytes - freed_bytes
        if growth_bytes > self._bytes_left or cost > min(_MAX_PRODUCTS, self._cost_left):
            return None
        if (result := folding.fold_to_constant(op)) is None:
            return None
        self._bytes_left -= Dense(result).compact.nbytes - freed_bytes
        self._cost_left -= cost
        return b.constant(result)


def _stored_bytes(op: Op | None) -> int:
    return op.value.compact.nbytes if isinstance(op, ops.Constant) else 0
