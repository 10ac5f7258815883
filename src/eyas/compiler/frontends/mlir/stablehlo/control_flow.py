"""Branches, loops, composites, tuples and tokens."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Final

from eyas.compiler.frontends.mlir.dialects.func import call
from eyas.compiler.frontends.mlir.items import Group, Item, are_alike, flattened, rebuilt
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import RULES, Results, imports
from eyas.compiler.frontends.mlir.stablehlo.counters import COUNTER_TYPES, own_offsets
from eyas.compiler.graph import control_flow, folding
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.attributes import ANY, STR, dict_of
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType

_MAX_UNROLLED_ITERATIONS: Final = 5
_MAX_UNROLLED_BODY: Final = 200
_NEVER_FUSED: Final = (
    "stablehlo.dot_general",
    "stablehlo.convolution",
    "stablehlo.dynamic_update_slice",
)


@imports("stablehlo.tuple")
def make_tuple(b: GraphBuilder, node: Node) -> Group:
    return Group(tuple(node.operands))


@imports("stablehlo.get_tuple_element")
def get_tuple_element(b: GraphBuilder, node: Node) -> Item:
    group, index = node.item(0), node.integer("index")
    if not isinstance(group, Group) or not 0 <= index < len(group.members):
        raise node.invalid(f"the operand has no member {index}")
    return group.members[index]


@imports("stablehlo.after_all", "stablehlo.create_token")
def token(b: GraphBuilder, node: Node) -> Group:
    return Group()


@imports("stablehlo.composite")
def composite(b: GraphBuilder, node: Node) -> Results:
    """An export wraps each CHLO op in one. The op itself is faster than its decomposition."""
    name, attributes = (
        node.attribute("name", STR),
        node.attribute("composite_attributes", dict_of(ANY), {}),
    )
    if not name.startswith("chlo.") or name not in RULES:
        return call(b, node)
    op = dataclasses.replace(node.op, name=name, attributes=attributes)
    return RULES[name].importer(b, Node(node.walker, op, node.operands))


@imports("stablehlo.map")
def map_elements(b: GraphBuilder, node: Node) -> Results:
    shape = node.number(0).shape
    results = node.map_region(0, node.numbers())
    return rebuilt(results, [b.broadcast_to(value, shape) for value in flattened(results)])


@imports("stablehlo.if")
def if_else(b: GraphBuilder, node: Node) -> Results:
    node.region(1)
    predicate = node.condition(node.item(0))
    return _switch(b, node, b.convert(b.apply("not", predicate), DType.I32))


@imports("stablehlo.case")
def case(b: GraphBuilder, node: Node) -> Results:
    node.region(0)
    return _switch(b, node, node.condition(node.item(0), DType.I32))


def _switch(b: GraphBuilder, node: Node, index: Value) -> list[Item]:
    """Runs the region at `index`, or the last one if there is none."""
    last, fresh = len(node.op.regions) - 1, node.walker.fresh
    models: list[Item] = []

    def run(region: int) -> list[Value]:
        results = node.run_region(region)
        node.expect(are_alike(results, models or results), "the branches must give the same types")
        node.expect(len(results) == len(node.op.results), "a branch must give each result")
        models[:] = results
        return flattened(results)

    if node.walker.elementwise:  # Each element takes its own branch, so all are computed.
        values = run(last)
        for region in range(last):
            taken = partial(b.select, b.apply("eq", index, region))
            values = list(map(taken, run(region), values, strict=False))
        return rebuilt(models, values)
    chosen = b.bind_size(index, "$" + fresh("branch"))
    chosen = conditions.select(chosen, chosen, last)

    def among(first: int, final: int) -> Sequence[Value]:
        if first == final:
            return run(first)
        middle = (first + final) // 2
        halves = partial(among, first, middle), partial(among, middle + 1, final)
        with node.walker.budget.deeper():
            return control_flow.branch(b, middle - chosen, *halves, fresh)

    values = list(among(0, last))
    return rebuilt(models, values)


@imports("stablehlo.while")
def while_loop(b: GraphBuilder, node: Node) -> Results:
    """Values that pass through unchanged are not carried, and counters become sizes."""
    walker, test, body, initial = node.walker, node.region(0), node.region(1), node.operands
    if walker.elementwise:
        raise node.unsupported("a body that is applied to elements cannot hold a loop")
    types = [value.type for value in node.op.operands]
    for listed in (test.arguments, body.arguments, body.yielded):
        node.expect(len(listed) == len(types), f"the regions must carry {len(types)} value(s)")
    node.expect(len(test.yielded) == 1, "the condition must be one value")
    offsets = own_offsets(walker, body)
    moves = enumerate(zip(body.arguments, map(offsets.of, body.yielded), strict=True))
    steps = {i: offset.amount for i, (argument, offset) in moves if offset.base is argument}
    count, starts = _counters(b, node, steps)
    moving = [i for i in range(len(initial)) if i not in starts and steps.get(i) != 0]
    models = [initial[i] for i in moving]

    def state(iteration: Dim, carried: Sequence[Value]) -> list[Item]:
        items = dict(enumerate(initial)) | dict(zip(moving, rebuilt(models, carried), strict=True))
        for i, start in starts.items():
            items[i] = b.sizes(start + steps[i] * iteration, node.tensor(i).dtype)
        return list(items.values())

    def advance(iteration: Dim, carried: Sequence[Value]) -> Sequence[Value]:
        following = node.run_region(1, state(iteration, carried))
        values = flattened(following[i] for i in moving)
        node.expect(len(values) == len(carried), "the body must keep the types that it carries")
        return values

    values: Sequence[Value] = flattened(models)
    if isinstance(count, int) and _is_worth_unrolling(node, count):
        for iteration in range(count):
            values = advance(iteration, values)
        return state(count, values)
    loop = control_flow.LoopBuilder(b, values, walker.fresh)
    if count is None:
        (holds,) = node.run_region(0, state(0, loop.carried))
        loop.exit_unless(control_flow.truth_of(b, node.condition(holds), walker.fresh))
    else:
        loop.exit_unless(count - 1 - loop.iteration)
        for symbol in dims.symbols_of(loop.iteration):
            walker.counters[symbol] = dims.symbol(symbol.name, dims.bounds(count)[1] + 1)
    results = loop.finish(advance(loop.iteration, loop.carried))
    return state(0 if count is None else count, results)


def _is_worth_unrolling(node: Node, count: int) -> bool:
    """A few rounds of elementwise work, such as those of JAX's Threefry, then fuse into one."""
    if count > _MAX_UNROLLED_ITERATIONS:
        return False
    ops = node.walker.program.reachable_ops([node.op])
    return len(ops) <= _MAX_UNROLLED_BODY and not any(
        op.regions or op.name in _NEVER_FUSED for op in ops
    )


def _counters(
    b: GraphBuilder, node: Node, steps: dict[int, int]
) -> tuple[Dim | None, dict[int, Dim]]:
    """For a loop on `i < n` that adds 1 to i: how often it runs, and where its counters start."""
    walker, test = node.walker, node.region(0)
    sides = own_offsets(walker, test).less_than(test.yielded[0])
    if sides is None or sides[0].amount or sides[0].base not in test.arguments:
        return None, {}
    counter, (base, end) = test.arguments.index(sides[0].base), sides[1]
    first = node.item(counter)
    if steps.get(counter) != 1 or not isinstance(first, Value) or first.type not in COUNTER_TYPES:
        return None, {}
    limit: Item | None = b.sizes(end, first.dtype)
    if base in test.arguments:
        position = test.arguments.index(base)
        limit = node.item(position) if steps.get(position) == 0 and not end else None
    elif base is not None:
        is_local = any(base in op.results for op in test.ops)
        limit = None if is_local or end else walker.item_of(base)
    # A size from data saturates, which only an i64 can notice.
    exact = first.dtype is DType.I32 or folding.sizes_of(first) is not None
    if not isinstance(limit, Value) or limit.type != first.type or not exact:
        return None, {}
    starts = {counter: b.bind_size(first, "$" + walker.fresh("start"))}
    count = dims.maximum(b.bind_size(limit, "$" + walker.fresh("end")) - starts[counter], 0)
    for i, step in steps.items():
        item = node.item(i)
        if step and isinstance(item, Value) and (known := folding.sizes_of(item)) is not None:
            low, high = item.dtype.integer_range
            least, greatest = dims.bounds(known.item() + step * count)
            if low <= least and greatest <= high:
                starts[i] = known.item()
    return count, starts
