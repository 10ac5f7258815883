"""Branches, loops and assertions.

In a body that is applied to elements, each point goes its own way. There a branch computes both
sides and selects, and a loop runs until it has ended at every point.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from functools import partial

from eyas.compiler.frontends.mlir.items import Item, are_alike, flattened, rebuilt
from eyas.compiler.frontends.mlir.linalg import forms
from eyas.compiler.frontends.mlir.linalg.points import (
    at_any_point,
    at_points,
    points_of,
    where_active,
)
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.points import Points
from eyas.compiler.frontends.mlir.registry import Results, imports
from eyas.compiler.frontends.mlir.syntax.source import Region, SourceOp
from eyas.compiler.frontends.mlir.syntax.types import DYNAMIC, as_tensor
from eyas.compiler.graph import control_flow
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.control_flow import LoopBuilder
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import STR
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.types import TensorType
from eyas.format.dtypes import DType

type Branch = Callable[[], Sequence[Item]]
# Takes the loop, which it must give its exit, and the carried items. Gives the next ones.
type Step = Callable[[LoopBuilder, list[Item]], Sequence[Item]]


def _expect_alike(node: Node, first: Sequence[Item], second: Sequence[Item]) -> None:
    node.expect(are_alike(first, second), "a region yields the wrong types")


def _only_where(b: GraphBuilder, node: Node, condition: Value, run: Branch) -> Sequence[Item]:
    points = points_of(node)
    with at_points(node, Points(points.shape, where_active(b, points, condition))):
        return run()


def _selected(
    b: GraphBuilder, node: Node, condition: Value, if_true: Sequence[Item], if_false: Sequence[Item]
) -> list[Item]:
    _expect_alike(node, if_true, if_false)
    chosen = map(
        partial(b.select, condition), flattened(if_true), flattened(if_false), strict=False
    )
    return rebuilt(if_true, chosen)


def _branch(
    b: GraphBuilder, node: Node, condition: Value, if_true: Branch, if_false: Branch
) -> list[Item]:
    if node.walker.elementwise:
        first = _only_where(b, node, condition, if_true)
        second = _only_where(b, node, b.apply("not", condition), if_false)
        return _selected(b, node, condition, first, second)
    sides: list[Sequence[Item]] = []

    def run(side: Branch) -> list[Value]:
        sides.append(side())
        _expect_alike(node, sides[0], sides[-1])
        return flattened(sides[-1])

    fresh = node.walker.fresh
    holds = control_flow.truth_of(b, condition, fresh)
    values = control_flow.branch(b, holds, partial(run, if_true), partial(run, if_false), fresh)
    return rebuilt(sides[0], values)


@imports("scf.if")
def if_else(b: GraphBuilder, node: Node) -> Results:
    otherwise: Branch = partial(node.run_region, 1) if len(node.op.regions) > 1 else list
    return _branch(b, node, node.condition(node.item(0)), partial(node.run_region, 0), otherwise)


@imports("scf.index_switch")
def switch(b: GraphBuilder, node: Node) -> Results:
    """Halving the regions keeps the nesting shallow."""
    index, cases = node.tensor(0), node.integers("cases")
    region = b.sizes(0)
    for position, case in enumerate(cases, 1):
        region = b.select(b.apply("eq", index, case), b.sizes(position), region)

    def among(first: int, last: int) -> Sequence[Item]:
        if first == last:
            return node.run_region(first)
        middle = (first + last) // 2
        halves = partial(among, first, middle), partial(among, middle + 1, last)
        with node.walker.budget.deeper():
            return _branch(b, node, b.apply("le", region, middle), *halves)

    return among(0, len(cases))


@imports("scf.execute_region")
def execute_region(b: GraphBuilder, node: Node) -> Results:
    return node.run_region(0)


@imports("cf.assert")
def assertion(b: GraphBuilder, node: Node) -> Results:
    holds = node.condition(node.item(0))
    if node.walker.elementwise:
        condition = -1 - at_any_point(b, node, b.apply("not", holds))
    else:
        condition = control_flow.truth_of(b, holds, node.walker.fresh)
    b.require(condition, node.attribute("msg", STR).replace("{", "{{").replace("}", "}}"))
    return []


def _loop(b: GraphBuilder, node: Node, initial: Sequence[Item], step: Step) -> list[Item]:
    """An axis that is declared `?` and changes its size makes the loop be built again."""
    shape = points_of(node).shape if node.walker.elementwise else None
    values = [x if shape is None else b.broadcast_to(x, shape) for x in flattened(initial)]
    sources = node.op.operands[len(node.operands) - len(initial) :]
    declared = [
        as_tensor(source.type) or TensorType((), DType.BOOL)
        for source, item in zip(sources, initial, strict=True)
        for _ in flattened([item])
    ]
    varying: dict[int, list[int]] = {}
    while True:
        loop = LoopBuilder(b, values, node.walker.fresh, varying)
        items = step(loop, rebuilt(initial, loop.carried))
        _expect_alike(node, initial, items)
        following = [x if shape is None else b.broadcast_to(x, shape) for x in flattened(items)]
        changed = [
            (i, axis)
            for i, (type, old, new) in enumerate(zip(declared, values, following, strict=True))
            for axis, sizes in enumerate(zip(type.shape, old.shape, new.shape, strict=False))
            if sizes[0] == DYNAMIC and sizes[1] != sizes[2] and axis not in varying.get(i, ())
        ]
        if not changed:
            return rebuilt(initial, loop.finish(following))
        loop.abandon()
        for i, axis in changed:
            varying.setdefault(i, []).append(axis)


def _step_where(
    b: GraphBuilder, node: Node, loop: LoopBuilder, goes_on: Value, items: list[Item], run: Branch
) -> Sequence[Item]:
    if not node.walker.elementwise:
        loop.exit_unless(control_flow.truth_of(b, goes_on, node.walker.fresh))
        return run()
    loop.exit_unless(at_any_point(b, node, goes_on))
    return _selected(b, node, goes_on, _only_where(b, node, goes_on, run), items)


def _trip_count(b: GraphBuilder, start: Dim, end: Dim, stride: Dim) -> Dim:
    b.require(stride - 1, "the step of a loop is {0}, but must be positive", stride)
    return dims.maximum(dims.ceildiv(end - start, stride), 0)


@imports("scf.for")
def for_loop(b: GraphBuilder, node: Node) -> Results:
    if node.op.attributes.get("unsignedCmp"):
        raise node.unsupported("the bounds of a loop must be signed")
    bounds, dtype = node.tensors(0, 3), node.tensor(0).dtype
    node.expect(dtype.is_integer, "the bounds must be integers")

    def step_everywhere(loop: LoopBuilder, items: list[Item]) -> Sequence[Item]:
        loop.exit_unless(count - 1 - loop.iteration)
        return node.run_region(0, [b.sizes(start + loop.iteration * stride, dtype), *items])

    def step_each_point(loop: LoopBuilder, items: list[Item]) -> Sequence[Item]:
        first, last, by = (b.convert(bound, DType.I64) for bound in bounds)
        index = b.add(first, b.mul(by, loop.iteration))
        goes_on = b.apply("and", b.apply("lt", index, last), b.apply("lt", 0, by))
        run = partial(node.run_region, 0, [b.convert(index, dtype), *items])
        return _step_where(b, node, loop, goes_on, items, run)

    if any(bound.rank for bound in bounds):
        return _loop(b, node, node.operands[3:], step_each_point)
    start, end, stride = (node.size(i, signed=True) for i in range(3))
    count = _trip_count(b, start, end, stride)
    return _loop(b, node, node.operands[3:], step_everywhere)


@imports("scf.while")
def while_loop(b: GraphBuilder, node: Node) -> Results:
    test = node.region(0)
    node.expect(bool(test.yielded), "the first region must end in scf.condition")

    def step(loop: LoopBuilder, items: list[Item]) -> Sequence[Item]:
        holds, *handed_on = node.run_region(0, items)
        run = partial(node.run_region, 1, handed_on)
        return _step_where(b, node, loop, node.condition(holds), items, run)

    last = _loop(b, node, node.operands, step)
    # The loop gives what went into the test that ended it, and the results are what came out.
    if {*test.yielded[1:]} <= {*test.arguments}:
        return [last[test.arguments.index(value)] for value in test.yielded[1:]]
    return node.run_region(0, last)[1:]


@imports("scf.forall")
def forall(b: GraphBuilder, node: Node) -> Results:
    """The iterations run one after another, and each writes its slices in place."""
    operands, keys = itertools.count(), ("LowerBound", "UpperBound", "Step")
    bounds = [forms.mixed(node, f"static{key}", operands, signed=True) for key in keys]
    node.expect(len({*map(len, bounds)}) == 1, "each index needs two bounds and a step")
    counts, body = (
        list(map(partial(_trip_count, b), *bounds, strict=False)),
        _sequential(node, len(bounds[0])),
    )

    def step(loop: LoopBuilder, items: list[Item]) -> Sequence[Item]:
        loop.exit_unless(dims.product(counts) - 1 - loop.iteration)
        indices: list[Value] = []
        rest: Dim = loop.iteration
        for start, _, stride, count in reversed(list(zip(*bounds, counts, strict=True))):
            outer = dims.floordiv(rest, count)  # Unlike `//`, it takes a count of 0.
            indices.insert(0, b.sizes(start + stride * (rest - outer * count)))
            rest = outer
        return node.walker.run(body, [*indices, *items])

    return _loop(b, node, node.operands[next(operands) :], step)


def _sequential(node: Node, index_count: int) -> Region:
    """The body of a forall, with its parallel inserts as a chain of plain ones that it yields."""
    region = node.region(0)
    end = region.ops[-1] if region.is_terminated else None
    if end is None or len(end.regions) != 1:
        raise node.invalid("the body must end in scf.forall.in_parallel")
    latest, inserts = {value: value for value in region.arguments[index_count:]}, []
    for op in end.regions[0].ops:
        fits = op.name == "tensor.parallel_insert_slice" and len(op.operands) > 1
        node.expect(fits and op.operands[1] in latest, "expected inserts into the shared outputs")
        source, target, *sizes = op.operands
        inserts.append(dataclasses.replace(op, operands=[source, latest[target], *sizes]))
        inserts[-1].set_result_types([target.type])
        latest[target] = inserts[-1].results[0]
    handing_on = SourceOp("scf.yield", end.position, end.location, list(latest.values()))
    return Region(region.arguments, [*region.body, *inserts, handing_on])
