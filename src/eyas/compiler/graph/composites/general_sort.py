"""Sorting with any comparator."""

from collections.abc import Sequence

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.indexing import coordinates_along_axis
from eyas.compiler.graph.composites.scalar_function import ScalarFunction
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType


def sort_with(
    b: GraphBuilder, precedes: ScalarFunction, sources: Sequence[Value], axis: int
) -> list[Value]:
    """A stable sort. The comparator takes one element of each source, then another of each."""
    rows = [b.move_axis(x, axis, -1) for x in sources]
    last, length = rows[0].rank - 1, rows[0].shape[-1]

    def permuted(x: Value, order: Value) -> Value:
        return b.gather(x, coordinates_along_axis(b, order, last))

    if found := _Keys(precedes).of(precedes.results[0]):
        keys = precedes.apply(b, [*rows, *rows], [key for key, _ in found])
        order = b.sort(keys[-1], length, descending=found[-1][1])
        for i in reversed(range(len(keys) - 1)):
            step = b.sort(permuted(keys[i], order), length, descending=found[i][1])
            order = permuted(order, step)
    else:
        order = b.sort(_ranks(b, precedes, rows), length)
    return [b.move_axis(permuted(x, order), -1, axis) for x in rows]


def _ranks(b: GraphBuilder, precedes: ScalarFunction, rows: Sequence[Value]) -> Value:
    """How many elements come before each. It compares all pairs."""
    rank = rows[0].rank
    own, others = ([b.insert_unit_dims(x, [axis]) for x in rows] for axis in (rank, rank - 1))
    (ahead,), (behind,) = precedes.apply(b, others + own), precedes.apply(b, own + others)
    # A comparator such as <= holds both ways for a tie.
    before = b.apply("and", ahead, b.apply("not", behind))
    return b.reduce("add", b.convert(before, DType.I64), [rank])


class _Keys:
    """Reads a comparator as `f(x) < f(y) or (f(x) == f(y) and ...)`."""

    def __init__(self, function: ScalarFunction) -> None:
        count = len(function.arguments) // 2
        # Values with one number are one formula. `sides` tells of which element: 0, 1 or both.
        self._numbers = {x: i % count for i, x in enumerate(function.arguments)}
        self._sides = {x: frozenset([i // count]) for i, x in enumerate(function.arguments)}
        formulas: dict[object, int] = {}
        for op in function.ops:
            operands = tuple(self._numbers.get(x, x) for x in op.operands)
            number = formulas.setdefault((op.signature(), operands), count + len(formulas))
            self._numbers[op.result] = number
            sides = (self._sides.get(x, frozenset()) for x in op.operands)
            self._sides[op.result] = frozenset().union(*sides)

    def of(self, condition: Value) -> list[tuple[Value, bool]] | None:
        """The keys, the most significant first, each with whether it descends."""
        keys = []
        while operands := _operands(condition, "or"):
            step = self._step(*operands) or self._step(*reversed(operands))
            if step is None:
                return None
            keys.append(step[0])
            condition = step[1]
        last = self._compared(condition, "lt") or self._compared(condition, "le")
        return [*keys, last] if last else None

    def _step(self, decided: Value, undecided: Value) -> tuple[tuple[Value, bool], Value] | None:
        key, operands = self._compared(decided, "lt"), _operands(undecided, "and")
        for tie, rest in zip(operands, reversed(operands), strict=True):
            tied = self._compared(tie, "eq")
            if key and tied and self._numbers[tied[0]] == self._numbers[key[0]]:
                return key, rest
        return None

    def _compared(self, condition: Value, name: str) -> tuple[Value, bool] | None:
        operands = _operands(condition, name)
        if not operands or {self._sides.get(x) for x in operands} != {
            frozenset([0]),
            frozenset([1]),
        }:
            return None
        x, y = operands
        return (x, 1 in self._sides[x]) if self._numbers[x] == self._numbers[y] else None


def _operands(value: Value, name: str) -> tuple[Value, ...]:
    op = value.producer
    return op.operands if isinstance(op, ops.Elementwise) and op.scalar.name == name else ()
