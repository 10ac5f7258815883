"""The graph ops that a body turned into: what they depend on, and building them again."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Final, NamedTuple

from eyas.compiler.frontends.mlir.linalg.points import unbroadcast
from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir.core import Op, Value
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import DType, Kind

# A variable, or the name of an op and patterns for its operands.
type Pattern = str | tuple[Any, ...]


def _unless_nan(x: str, other: str) -> Pattern:
    return "select", ("ne", x, x), other, x


# The combiner, the pattern, and how the elements are taken. Either variable is the accumulator.
_UPDATES: Final[tuple[tuple[str, Pattern, str], ...]] = (
    *((name, (name, "p", "q"), "plain") for name in ("add", "mul", "min", "max")),
    ("min", ("and", "p", "q"), "truth"),
    ("max", ("or", "p", "q"), "truth"),
    *(
        update
        for name in ("min", "max")
        for update in (
            (name, (name, _unless_nan("p", "q"), _unless_nan("q", "p")), "numbers"),
            (name, ("bitcast", (name, ("bitcast", "p"), ("bitcast", "q"))), "unsigned"),
        )
    ),
)


class Update(NamedTuple):
    """`accumulator = combiner(accumulator, element)`."""

    combiner: str
    element: Value
    skips_nan: bool
    unsigned: bool


class Trace:
    """The ops that the builder adds between making this and calling `finish`."""

    def __init__(self, b: GraphBuilder) -> None:
        self._block, self._before = b.block, b.block.last
        self._ops: list[Op] = []
        # The ops that depend on an accumulator, and the values that do.
        self.carried_ops: list[Op] = []
        self.carried: set[Value] = set()

    def finish(self, accumulators: Iterable[Value]) -> None:
        self.carried.update(accumulators)
        op = self._before.next if self._before else self._block.first
        while op:
            self._ops.append(op)
            if any(not self.carried.isdisjoint(inner.operands) for inner in op.walk()):
                self.carried_ops.append(op)
                self.carried.update(op.results)
            op = op.next

    @property
    def is_replayable(self) -> bool:
        return all(map(_is_pointwise, self.carried_ops))

    def update_of(self, accumulator: Value, following: Value) -> Update | None:
        for combiner, pattern, how in _UPDATES:
            found: dict[str, Value] = {}
            if not _matches(pattern, following, found) or accumulator not in found.values():
                continue
            element = found["q" if found["p"] is accumulator else "p"]
            fits = {"truth": element.dtype is DType.BOOL, "unsigned": _is_unsigned(following)}
            if element not in self.carried and fits.get(how, True):
                return Update(combiner, element, how == "numbers", how == "unsigned")
        return None

    def replayed(
        self, b: GraphBuilder, start: Mapping[Value, Value], other: Callable[[Value], Value | None]
    ) -> dict[Value, Value]:
        """Build again, on other values, the pointwise ops that depend on the keys of `start`.

        `other` supplies their other operands. An op for which it has none is left out.
        """
        values = dict(start)
        for op in self._ops:
            if values.keys().isdisjoint(op.operands) or not _is_pointwise(op):
                continue
            found = [values.get(x) or other(unbroadcast(x)) for x in op.operands]
            if None not in found:
                values[op.result] = _rebuilt(b, op, list(filter(None, found)))
        return values


def _is_pointwise(op: Op) -> bool:
    if isinstance(op, ops.View):
        return unbroadcast(op.result) is not op.result
    return isinstance(op, ops.Elementwise | ops.Convert | ops.Bitcast)


def _rebuilt(b: GraphBuilder, op: Op, operands: Sequence[Value]) -> Value:
    if isinstance(op, ops.View):
        return operands[0]
    assert isinstance(op, ops.GraphOp)
    operands = b.broadcast_together(*operands)
    return b.emit(type(op), operands, TensorType(operands[0].shape, op.result.dtype))


def _is_unsigned(following: Value) -> bool:
    op = unbroadcast(following).producer
    return isinstance(op, ops.Bitcast) and op.source.dtype.kind is Kind.UNSIGNED


def _matches(pattern: Pattern, value: Value, found: dict[str, Value]) -> bool:
    value = unbroadcast(value)
    if isinstance(pattern, str):
        return found.setdefault(pattern, value) is value
    op, (name, *operands) = value.producer, pattern
    return (
        op is not None
        and op.name == f"graph.{name}"
        and all(_matches(*pair, found) for pair in zip(operands, op.operands, strict=True))
    )
