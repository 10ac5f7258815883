"""Finds the counters of `while` loops, so that the host program can count in sizes."""

from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

from eyas.compiler.frontends.mlir.syntax.attributes import DialectAttribute
from eyas.compiler.frontends.mlir.syntax.source import Region, SourceOp, SourceValue
from eyas.compiler.frontends.mlir.walker import Walker
from eyas.compiler.graph import folding, ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import Dense
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import DType

COUNTER_TYPES: Final = (TensorType((), DType.I32), TensorType((), DType.I64))
# Counters are found within a few ops. The limit keeps the search from branching far.
_SEARCH_DEPTH: Final = 6


class Offset(NamedTuple):
    """`base + amount`, or just the amount."""

    base: SourceValue | None
    amount: int = 0


class Offsets:
    """Writes the values of a region as constant offsets from others, looking into calls."""

    def __init__(
        self, walker: Walker, region: Region, arguments: Mapping[SourceValue, Offset] | None = None
    ) -> None:
        self._walker = walker
        self._arguments = arguments or {}
        self._producers = {result: op for op in region.ops for result in op.results}

    def of(self, value: SourceValue, depth: int = _SEARCH_DEPTH) -> Offset:
        op = self._producers.get(value)
        if op is None:
            return self._arguments.get(value) or self._outside(value)
        if depth and op.name == "func.call":
            return self._through_call(op, value, depth - 1)
        if depth and value.type in COUNTER_TYPES:
            constant = op.attributes.get("value")
            if (
                op.name == "stablehlo.constant"
                and isinstance(constant, Dense)
                and constant.is_splat
            ):
                return Offset(None, int(constant.compact.item()))
            if op.name == "stablehlo.add" and len(op.operands) == 2:
                x, y = (self.of(operand, depth - 1) for operand in op.operands)
                if not (x.base and y.base):
                    return Offset(x.base or y.base, x.amount + y.amount)
        return Offset(value)

    def _outside(self, value: SourceValue) -> Offset:
        item = self._walker.item_of(value)
        is_outer = item is not None and value.type in COUNTER_TYPES
        known = folding.splat_of(item) if is_outer and isinstance(item, Value) else None
        return Offset(value) if known is None else Offset(None, int(known))

    def _through_call(self, call: SourceOp, value: SourceValue, depth: int) -> Offset:
        callee = self._walker.program.callee(call)
        body = callee.regions[0] if callee else Region([])
        if (len(body.arguments), len(body.yielded)) != (len(call.operands), len(call.results)):
            return Offset(value)
        placeholders = {argument: Offset(argument) for argument in body.arguments}
        yielded = body.yielded[call.results.index(value)]
        inner = Offsets(self._walker, body, placeholders).of(yielded, depth)
        if inner.base is None:
            return inner
        if inner.base not in placeholders:
            return Offset(value)
        outer = self.of(call.operands[body.arguments.index(inner.base)], depth)
        return Offset(outer.base, outer.amount + inner.amount)

    def less_than(self, condition: SourceValue) -> tuple[Offset, Offset] | None:
        """The two sides, if the condition is `x < y`."""
        op = self._producers.get(condition)
        if op is None or op.name != "stablehlo.compare" or len(op.operands) != 2:
            return None
        direction = op.attributes.get("comparison_direction")
        word = direction.word if isinstance(direction, DialectAttribute) else direction
        return (self.of(op.operands[0]), self.of(op.operands[1])) if word == "LT" else None


def own_offsets(walker: Walker, region: Region) -> Offsets:
    return Offsets(walker, region, {argument: Offset(argument) for argument in region.arguments})


def wrapping(
    walker: Walker, name: str, operands: Sequence[Value], converted: TensorType | None = None
) -> Value:
    """A scalar op, or a conversion, that wraps around as integers do.

    Sizes do not, so arithmetic on a loop's counter is not folded into one if it may overflow.
    """
    b = walker.b
    result = b.convert(operands[0], converted.dtype) if converted else b.apply(name, *operands)
    sizes = result.producer.values if isinstance(result.producer, ops.Sizes) else ()
    low, high = result.dtype.integer_range if sizes else (0, 0)
    for size in sizes:
        if any(symbol in walker.counters or symbol.low < 0 for symbol in dims.symbols_of(size)):
            least, greatest = dims.bounds(dims.substitute(size, walker.counters))
            if least < low or greatest > high or name in ("div", "rem"):
                op_class = ops.Convert if converted else ops.ELEMENTWISE_CLASSES[name]
                return b.create(op_class, b.broadcast_together(*operands), [result.type]).result
    return result
