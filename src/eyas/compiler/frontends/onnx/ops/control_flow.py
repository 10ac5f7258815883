"""Branches and loops."""

from collections.abc import Sequence
from functools import partial

import onnx

from eyas.compiler.frontends.onnx import regions
from eyas.compiler.frontends.onnx.node import Node
from eyas.compiler.frontends.onnx.regions import Step
from eyas.compiler.frontends.onnx.registry import Results, imports
from eyas.compiler.frontends.onnx.sequences import Item
from eyas.compiler.graph import control_flow
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing, padding
from eyas.compiler.ir import conditions
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import DType


@imports("If", since_opset=1)
def if_(b: GraphBuilder, node: Node) -> Results:
    graphs = node.graph("then_branch"), node.graph("else_branch")
    branches = [partial(node.context.inline_graph, graph, node.scope, ()) for graph in graphs]
    condition = control_flow.truth_of(b, node.scalar_input(0), node.fresh)
    if (known := conditions.decide(condition)) is not None:
        return branches[0 if known else 1]()
    return regions.choose(b, node, condition, branches)


def _tensors(node: Node, items: Sequence[Item]) -> list[Value]:
    tensors = [item for item in items if isinstance(item, Value)]
    node.expect(len(tensors) == len(items), "its body gives a sequence where a tensor is needed")
    return tensors


def _as_declared(b: GraphBuilder, scalar: Value, declared: onnx.ValueInfoProto) -> Value:
    return b.reshape(scalar, (1,) * len(declared.type.tensor_type.shape.dim))


@imports("Loop", since_opset=1)
def loop(b: GraphBuilder, node: Node) -> Results:
    graph = node.graph("body")
    initial = [node.item(index) for index in range(2, len(node.proto.input))]
    count = len(initial)
    node.expect(len(graph.input) == 2 + count, f"its body must have {2 + count} inputs")
    node.expect(len(graph.output) > count, f"its body must have at least {1 + count} outputs")
    limit, starts = (node.scalar_input(i) if node.has_input(i) else None for i in range(2))

    def body(iteration: Dim, carried: Sequence[Item]) -> Step:
        scalars = b.sizes(iteration), b.constant(True)
        inputs = [*map(partial(_as_declared, b), scalars, graph.input, strict=False), *carried]
        results = node.context.inline_graph(graph, node.scope, inputs)
        goes_on, *outputs = _tensors(node, [results[0], *results[1 + count :]])
        node.expect(goes_on.dtype is DType.BOOL, f"its condition cannot be {goes_on.type}")
        b.same_size(goes_on.tensor.count, 1, "the condition has {0} elements, and must have one")
        # The standard ignores the body's condition where the node has only a trip count.
        is_ignored = starts is None and limit is not None
        return Step(results[1 : 1 + count], outputs, None if is_ignored else b.reshape(goes_on, ()))

    final, outputs = regions.iterate(b, node, initial, body, limit, starts)
    return [*final, *outputs]


def _states_and_sources(node: Node, first: int) -> tuple[list[Value], list[Value]]:
    inputs = [node.input(index) for index in range(first, len(node.proto.input))]
    count = len(inputs) - node.integer("num_scan_inputs", least=1)
    node.expect(count >= 0, "'num_scan_inputs' is more than the number of inputs")
    node.expect(len(node.graph("body").output) >= count, "its body must give each state")
    return inputs[:count], inputs[count:]


def _common_length(b: GraphBuilder, tensors: Sequence[Value], axis: int) -> Dim:
    length = tensors[0].shape[axis]
    for x in tensors:
        length = b.same_size(length, x.shape[axis], "the inputs have the lengths {0} and {1}")
    return length


def _scan(
    b: GraphBuilder, node: Node, states: Sequence[Value], sources: Sequence[Value], directions: str
) -> tuple[list[Value], Sequence[Value]]:
    """Along the first axis of the sources, in the directions that the named attribute lists."""
    length = _common_length(b, sources, 0)
    backwards = node.integers(directions, (0,) * len(sources), count=len(sources))

    def body(iteration: Dim, carried: Sequence[Item]) -> Step:
        elements = [
            indexing.element_at(b, x, 0, length - 1 - iteration if is_reversed else iteration)
            for x, is_reversed in zip(sources, backwards, strict=True)
        ]
        results = node.context.inline_graph(node.graph("body"), node.scope, [*carried, *elements])
        return Step(results[: len(states)], _tensors(node, results[len(states) :]))

    final, outputs = regions.iterate(b, node, states, body, length)
    return _tensors(node, final), outputs


@imports("Scan", since_opset=9)
def scan(b: GraphBuilder, node: Node) -> Results:
    states, sources = _states_and_sources(node, 0)
    axes = node.integers("scan_input_axes", (0,) * len(sources), count=len(sources))
    sources = [
        b.move_axis(x, node.checked_axis(axis, x.rank), 0)
        for x, axis in zip(sources, axes, strict=True)
    ]
    results, outputs = _scan(b, node, states, sources, "scan_input_directions")
    axes, backwards = (
        node.integers(f"scan_output_{name}", (0,) * len(outputs), count=len(outputs))
        for name in ("axes", "directions")
    )
    for y, axis, is_reversed in zip(outputs, axes, backwards, strict=True):
        ordered = indexing.reverse(b, y, [0] if is_reversed else [])
        results.append(b.move_axis(ordered, 0, node.checked_axis(axis, y.rank)))
    return results


@imports("Scan", since_opset=8)
def scan_batches(b: GraphBuilder, node: Node) -> Results:
    """Each input has a batch axis first, and each member of the batch its own length."""
    states, sources = _states_and_sources(node, 1)
    has_axes = all(x.rank >= 1 for x in states) and all(x.rank >= 2 for x in sources)
    node.expect(has_axes, "each input needs a batch axis, and each that is scanned one more")
    batch, longest = _common_length(b, [*states, *sources], 0), _common_length(b, sources, 1)

    def body(member: Dim, carried: Sequence[Item]) -> Step:
        def own(x: Value) -> Value:
            return indexing.element_at(b, x, 0, member)

        length = node.bind(own(node.shaped_input(0, (batch,)))) if node.has_input(0) else longest
        rows = [b.slice_axis(own(x), 0, 0, length) for x in sources]
        final, outputs = _scan(b, node, [*map(own, states)], rows, "directions")
        return Step((), [*final, *(padding.resized_axis(b, y, 0, longest) for y in outputs)])

    return regions.iterate(b, node, (), body, batch)[1]
