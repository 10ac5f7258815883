"""Branches and loops over items, whose forms and sizes show only once a body has been imported."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from eyas.compiler.frontends.onnx import sequences
from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.sequences import (
    Item,
    Listed,
    Maybe,
    Stacked,
    conformed,
    rebuilt,
    tensors_of,
)
from eyas.compiler.graph import control_flow, folding
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing
from eyas.compiler.graph.control_flow import LoopBuilder
from eyas.compiler.graph.growing_loop import GrowingLoopBuilder
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Block, Value
from eyas.compiler.ir.dims import Dim, Symbol
from eyas.compiler.ir.types import TensorType
from eyas.errors import InvalidModelError


def _tensors(items: Sequence[Item]) -> list[Value]:
    return [tensor for item in items for tensor in tensors_of(item)]


def _rebuilt(items: Sequence[Item], tensors: Sequence[Value]) -> list[Item]:
    remaining = iter(tensors)
    return [rebuilt(item, remaining) for item in items]


def _bound_in(block: Block) -> set[Symbol]:
    return {symbol for op in block for symbol in op.bound_symbols()}


def _adopt(b: GraphBuilder, block: Block, results: Sequence[Value] = ()) -> Sequence[Value]:
    for op in block:
        b.block.insert(op, b.before)
    return results


def choose(
    b: GraphBuilder, node: Node, condition: Dim, branches: Sequence[Callable[[], Sequence[Item]]]
) -> Sequence[Item]:
    """The first branch's results if the condition holds, and otherwise the second's.

    Exporters leave in branches that do not fit the model's sizes. Taking one fails the call.
    """
    blocks, results, errors = (Block(), Block()), {}, {}
    for side, build in enumerate(branches):
        try:
            with control_flow.inside(b, blocks[side]):
                results[side] = list(build())
        except InvalidModelError as error:
            errors[side] = error
            for op in blocks[side]:
                op.erase()
    if not results:
        raise errors[0]
    for side, failure in errors.items():
        cause = str(failure).removeprefix(f"{node.location}").lstrip(",: ")
        message = "the branch that is taken is not valid: " + cause
        escaped = message.replace("{", "{{").replace("}", "}}")
        b.require(condition if side else -1 - condition, escaped)
        _adopt(b, blocks[1 - side])
        return results[1 - side]

    node.expect(len(results[0]) == len(results[1]), "the branches give different numbers of values")
    for side in (0, 1, 0):  # The second may take on a wider form than the first has just taken.
        hidden = _bound_in(blocks[1 - side])
        pairs = zip(results[side], results[1 - side], strict=True)
        with control_flow.inside(b, blocks[side]):
            results[side] = [conformed(b, own, other, hidden) for own, other in pairs]
    tensors = [_tensors(results[side]) for side in (0, 1)]
    if any(x.rank != y.rank for x, y in zip(*tensors, strict=True)):
        raise node.context.not_known(condition, "the condition, which decides a rank,")
    if_true, if_false = (partial(_adopt, b, blocks[side], tensors[side]) for side in (0, 1))
    return _rebuilt(results[0], control_flow.branch(b, condition, if_true, if_false, node.fresh))


@dataclass(frozen=True)
class Step:
    """What one iteration gives."""

    carried: Sequence[Item]
    outputs: Sequence[Value] = ()
    goes_on: Value | None = None


type Body = Callable[[Dim, Sequence[Item]], Step]
_Loop = LoopBuilder | GrowingLoopBuilder


def iterate(
    b: GraphBuilder,
    node: Node,
    initial: Sequence[Item],
    body: Body,
    limit: Dim | Value | None,
    starts: Value | None = None,
) -> tuple[Sequence[Item], Sequence[Value]]:
    """The last carried items, and each output of all iterations, stacked.

    The loop ends after `limit` iterations, or when `starts` or a step's `goes_on` is false.
    """
    most = None if limit is None else dims.clamp(node.bind(limit, signed=True), 0, dims.MAX_SIZE)
    plan = _LoopPlan(b, node, initial, most, starts or b.constant(True))
    while (results := plan.attempt(body)) is None:
        pass
    outputs = [
        sequences.stack(b, y, 0, node.bind) if isinstance(y, Listed | Stacked) else y
        for y in results[len(initial) :]
        if not isinstance(y, Maybe)
    ]
    return results[: len(initial)], outputs


class _LoopPlan:
    """Assumes the best of a loop, and gives up an assumption whenever its body breaks one.

    These are that the condition stays true, that carried items keep their forms and sizes, and
    that each output has one shape. Such an output is written in place, and any other is appended.
    """

    def __init__(
        self, b: GraphBuilder, node: Node, initial: Sequence[Item], limit: Dim | None, starts: Value
    ) -> None:
        self._b, self._node, self._limit, self._starts = b, node, limit, starts
        self._carried_count = len(initial)
        # The carried items, then what collects each output.
        self._state = list(initial)
        # The axes that change size, as positions of the item, of its tensor and of the axis.
        self._varying: set[tuple[int, int, int]] = set()
        self._trip_count: Dim | None = None
        if limit is not None:
            self._trip_count = limit * dims.clamp(node.bind(starts), 0, 1)

    def attempt(self, body: Body) -> list[Item] | None:
        """The state after the loop, or None if the plan had to change."""
        b, state, iterations = self._b, self._state, self._node.context.iterations
        condition = [self._starts] if self._trip_count is None else []
        offsets = [0, *accumulate(len(tensors_of(item)) for item in state)]
        varying: dict[int, list[int]] = {}
        for item, tensor, axis in sorted(self._varying):
            varying.setdefault(offsets[item] + tensor, []).append(axis)
        collecting = range(self._carried_count, len(state))
        growing = [offsets[i] for i in collecting if condition and isinstance(state[i], Value)]
        arguments = b, _tensors(state) + condition, self._node.fresh, varying
        loop = GrowingLoopBuilder(*arguments, growing) if growing else LoopBuilder(*arguments)
        if (most := self._limit if condition else self._trip_count) is not None:
            loop.exit_unless(most - 1 - loop.iteration)
        if condition:
            loop.exit_unless(control_flow.truth_of(b, loop.carried[-1], self._node.fresh))
        carried = _rebuilt(state, loop.carried)
        iterations.append(loop.iteration)
        try:
            step = body(loop.iteration, carried[: self._carried_count])
        except InvalidModelError:
            loop.abandon()
            raise
        finally:
            iterations.pop()

        varied = (loop.carried[i].shape[axis] for i, axes in varying.items() for axis in axes)
        hidden = _bound_in(b.block) | dims.symbols_of([loop.iteration, *varied])
        if self._changes_collectors(loop, step, hidden):
            return None
        collectors = zip(carried[self._carried_count :], step.outputs, strict=True)
        following = [*step.carried, *(_collected(b, *pair, loop.iteration) for pair in collectors)]
        following = [conformed(b, new, old) for new, old in zip(following, carried, strict=True)]
        if self._changes_carried(loop, carried, following, hidden):
            return None
        goes_on = [step.goes_on or b.constant(True)] if condition else []
        return _rebuilt(state, loop.finish(_tensors(following) + goes_on))

    def _changes_collectors(self, loop: _Loop, step: Step, hidden: Set[Symbol]) -> bool:
        may_end = step.goes_on is not None and not folding.splat_of(step.goes_on)
        if self._limit is None and not may_end:
            raise self._node.unsupported("the loop has no trip count, and no condition ends it")
        trips, first = None if may_end else self._trip_count, self._carried_count
        wanted = [
            TensorType((0 if trips is None else trips, *y.shape), y.dtype)
            if hidden.isdisjoint(dims.symbols_of(y.shape))
            else None
            for y in step.outputs
        ]
        planned = [x.type if isinstance(x, Value) else None for x in self._state[first:]]
        if (trips, wanted) == (self._trip_count, planned):
            return False
        loop.abandon()
        self._trip_count = trips
        self._varying = {place for place in self._varying if place[0] < first}
        self._state[first:] = [self._b.full(t.shape, 0, t.dtype) if t else Listed() for t in wanted]
        return True

    def _changes_carried(
        self, loop: _Loop, carried: list[Item], following: list[Item], hidden: Set[Symbol]
    ) -> bool:
        pairs = list(enumerate(zip(carried, following, strict=True)))
        reformed = [i for i, (old, new) in pairs if sequences.form(old) != sequences.form(new)]
        resized = {
            (i, tensor, axis)
            for i, (old, new) in pairs
            for tensor, (x, y) in enumerate(zip(tensors_of(old), tensors_of(new), strict=False))
            for axis, (before, after) in enumerate(zip(x.shape, y.shape, strict=False))
            if before != after
        }
        if not reformed and resized <= self._varying:
            return False
        loop.abandon()
        self._varying = {place for place in self._varying | resized if place[0] not in reformed}
        for i in reformed:
            self._state[i] = conformed(self._b, self._state[i], following[i], hidden)
        return True


def _collected(b: GraphBuilder, collector: Item, output: Value, iteration: Dim) -> Item:
    if isinstance(collector, Value):
        return indexing.with_row(b, collector, iteration, output)
    assert not isinstance(collector, Maybe)
    return sequences.spliced(b, collector, collector.length, 0, [output])
