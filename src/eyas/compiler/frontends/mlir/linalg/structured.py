"""Computes a structured op from its indexing maps and its body."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from eyas.compiler.frontends.mlir.items import Item, flattened, rebuilt
from eyas.compiler.frontends.mlir.linalg.loop_nest import LoopNest
from eyas.compiler.frontends.mlir.linalg.points import at_points
from eyas.compiler.frontends.mlir.linalg.reductions import folded, reduced
from eyas.compiler.frontends.mlir.linalg.trace import Trace
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.points import Points
from eyas.compiler.frontends.mlir.syntax.affine import AffineMap
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.complex_numbers import Number, parts
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.types import TensorType

# Takes an element of each operand, inputs first, and gives the new element of each output.
type Body = Callable[[Sequence[Item]], Sequence[Item]]


@dataclass
class _Output:
    """A real output, or one part of a complex one."""

    tensor: Value
    map: AffineMap
    # The loop of each axis, or None if the points are scattered over the tensor.
    loops: list[int | None] | None
    # The loops along which points update the same element.
    reduced: tuple[int, ...]
    initial: Value
    # What the body is given. If it is not `initial`, it is a stand-in that no op may keep using.
    current: Value


def compute(
    b: GraphBuilder, node: Node, maps: Sequence[AffineMap], operands: Sequence[Number], body: Body
) -> list[Item]:
    """The last operands are the outputs: one for each result of the op."""
    input_count = len(operands) - len(node.op.results)
    node.expect(0 <= input_count < len(operands), "there must be an output for each result")
    node.expect(len(maps) == len(operands), "there must be an indexing map for each operand")
    nest = LoopNest(b, maps, [x.shape for x in operands])
    if 0 in nest.shape:
        return list(operands[input_count:])
    pairs = [[(part, map) for part in parts(x)] for x, map in zip(operands, maps, strict=True)]
    inputs = [nest.view(*pair) for group in pairs[:input_count] for pair in group]
    outputs = [_output(nest, *pair) for group in pairs[input_count:] for pair in group]

    trace = Trace(b)
    with at_points(node, Points(nest.shape)):
        yielded = body(rebuilt(operands, [*inputs, *(output.current for output in outputs)]))
    trace.finish(output.current for output in outputs if output.current is not output.initial)
    following = flattened(yielded)
    fits = [x.dtype for x in following] == [output.tensor.dtype for output in outputs]
    node.expect(fits, "the body must yield an element of each output")
    if not trace.is_replayable:
        raise node.unsupported("only arithmetic may depend on the running value of a reduction")

    results = [
        _result(b, node, nest, trace, *pair) for pair in zip(outputs, following, strict=True)
    ]
    if None in results:
        totals = _in_order(b, node, nest, trace, outputs, following)
        results = [result or totals.get(i) for i, result in enumerate(results)]
    if None in results:
        raise node.unsupported("an output that is not reduced depends on a running reduction")
    for op in reversed(trace.carried_ops):
        op.erase()
    return rebuilt(operands[input_count:], filter(None, results))


def _output(nest: LoopNest, x: Value, map: AffineMap) -> _Output:
    x = nest.conformed(x, map)
    loops, stand_in = nest.output_loops(x, map), Value(TensorType((), x.dtype))
    if loops is None:
        return _Output(x, map, None, (), x, stand_in)
    others, initial = nest.loops_besides(loops), nest.view(x, map)
    return _Output(x, map, loops, others, initial, stand_in if others else initial)


def _result(
    b: GraphBuilder, node: Node, nest: LoopNest, trace: Trace, output: _Output, following: Value
) -> Value | None:
    """The output, unless its points have to be visited in order."""
    update = trace.update_of(output.current, following)
    if output.loops is None:
        combiner = "replace"
        if following in trace.carried:
            if update is None or update.skips_nan or update.unsigned:
                raise node.unsupported(
                    "an output whose map is not a choice of loops can only be overwritten, "
                    "or updated by a sum, a product, a minimum or a maximum"
                )
            combiner, following = update.combiner, update.element
        coordinates = nest.coordinates(output.tensor, output.map)
        return b.scatter(
            output.tensor, coordinates, b.broadcast_to(following, nest.shape), combiner
        )
    if not output.reduced:
        return None if following in trace.carried else nest.collected(following, output.loops)
    if update is None:
        return None
    return reduced(b, nest, trace, update, output.tensor, output.loops)


def _in_order(
    b: GraphBuilder,
    node: Node,
    nest: LoopNest,
    trace: Trace,
    outputs: Sequence[_Output],
    following: Sequence[Value],
) -> dict[int, Value]:
    """Each reduced output, by position, from one pass over the points that it takes in."""
    carried = {i: x for i, x in enumerate(outputs) if x.current is not x.initial}
    loops = {x.reduced for x in carried.values()}
    if len(loops) != 1 or () in loops:
        raise node.unsupported("with this body, all reduced outputs must reduce the same loops")
    totals = folded(
        b,
        nest,
        trace,
        {x.current: x.initial for x in carried.values()},
        [following[i] for i in carried],
        loops.pop(),
    )
    pairs = zip(carried.items(), totals, strict=True)
    return {i: nest.collected(total, x.loops or ()) for (i, x), total in pairs}
