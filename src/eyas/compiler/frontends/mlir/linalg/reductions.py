"""Reduces the value of a body along some loops, with the fastest core op that can."""

import math
import string
from collections.abc import Mapping, Sequence

from eyas.compiler.frontends.mlir.linalg import signless
from eyas.compiler.frontends.mlir.linalg.loop_nest import Access, Linear, LoopNest
from eyas.compiler.frontends.mlir.linalg.points import single_element, unbroadcast
from eyas.compiler.frontends.mlir.linalg.rearrangement import long_axes
from eyas.compiler.frontends.mlir.linalg.trace import Trace, Update
from eyas.compiler.frontends.mlir.linalg.windows import convolved, pooled
from eyas.compiler.graph import folding, ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.einsum import einsum
from eyas.compiler.graph.composites.general_reductions import with_initial
from eyas.compiler.graph.scalar_ops import identity
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value


def reduced(
    b: GraphBuilder,
    nest: LoopNest,
    trace: Trace,
    update: Update,
    initial: Value,
    kept: Sequence[int | None],
) -> Value:
    """An output after all its updates. `kept` has the loop of each of its axes."""
    loops = nest.loops_besides(kept)
    combiner, element = update.combiner, update.element
    window = _window_under(b, nest, trace, element)

    def combined(combiner: str, prepare: signless.Unary) -> Value:
        if window is not None:
            access = Access(prepare(b, window.tensor), window.index)
            if (total := pooled(b, nest, combiner, access, loops)) is not None:
                return nest.collected(total, kept)
        elements = _extended(b, nest, prepare(b, element), loops)
        return nest.collected(b.reduce(combiner, elements, loops, keep=True), kept)

    if update.unsigned:
        total = b.apply(
            combiner, signless.unsigned(b, initial), combined(combiner, signless.unsigned)
        )
        return b.bitcast(total, initial.dtype)
    if update.skips_nan:
        start, neutral = folding.splat_of(initial), identity(combiner, initial.dtype)
        total = combined(combiner, lambda b, x: b.select(b.apply("eq", x, x), x, neutral))
        if start is None or math.isnan(start):
            any_number = combined("max", lambda b, x: b.apply("eq", x, x))
            total = b.select(any_number, total, math.nan)
        return signless.skipping_nan(b, combiner, initial, total)
    product = _product(b, nest, trace, element, kept) if combiner == "add" else None
    total = nest.collected(product, kept) if product else combined(combiner, lambda b, x: x)
    return with_initial(b, combiner, total, initial)


def _extended(b: GraphBuilder, nest: LoopNest, x: Value, loops: Sequence[int]) -> Value:
    """`x` at full size along the loops."""
    shape = x.shape or (1,) * len(nest.shape)
    return b.broadcast_to(x, (nest.shape[i] if i in loops else n for i, n in enumerate(shape)))


def _window_under(b: GraphBuilder, nest: LoopNest, trace: Trace, x: Value) -> Access | None:
    """`x` as a window on a tensor. Casts and zero points move from the window to that tensor."""
    for gathered, access in nest.windows.items():
        values = trace.replayed(b, {gathered: access.tensor}, lambda y: single_element(b, y))
        if x in values:
            return Access(values[x], access.index)
    return None


def _product(
    b: GraphBuilder, nest: LoopNest, trace: Trace, element: Value, output: Sequence[int | None]
) -> Value | None:
    """The sum as a convolution or a contraction, if it is a sum of products."""
    op, loops = element.producer, nest.loops_besides(output)
    if not isinstance(op, ops.ELEMENTWISE_CLASSES["mul"]):
        return None
    lhs, rhs = map(unbroadcast, op.operands)
    for x, filter in (lhs, rhs), (rhs, lhs):
        access = _window_under(b, nest, trace, x)
        total = access and convolved(b, nest, access, _extended(b, nest, filter, loops), loops)
        if total:
            return total
    if not any(i in long_axes(lhs.shape) and i in long_axes(rhs.shape) for i in loops):
        return None
    factors = [_extended(b, nest, x, loops) for x in (lhs, rhs)]
    if factors[0].shape == factors[1].shape:  # No element is used twice.
        return None
    used = [long_axes(x.shape) for x in factors]
    kept = sorted({*used[0], *used[1]} - {*loops})
    rows, columns = ([i for i, loop in enumerate(output) if loop in group] for group in used)
    if len(rows) > 1 and len(columns) == 1 and columns[0] < rows[-2] and columns[0] not in rows:
        # A 1x1 convolution with channels first. As a convolution it takes part in `choose_layouts`.
        index = tuple(Linear({} if n == 1 else {i: 1}, 0) for i, n in enumerate(factors[0].shape))
        return convolved(b, nest, Access(factors[0], index), factors[1], loops)
    words = ["".join(string.ascii_letters[i] for i in group) for group in (*used, kept)]
    operands = [nest.collected(*pair) for pair in zip(factors, used, strict=True)]
    return nest.spread(einsum(b, "{},{}->{}".format(*words), operands), kept)


def folded(
    b: GraphBuilder,
    nest: LoopNest,
    trace: Trace,
    initial: Mapping[Value, Value],
    following: Sequence[Value],
    loops: Sequence[int],
) -> list[Value]:
    """Any reduction, one point after another. `initial` has the first value of each accumulator."""
    kept = [i for i in range(len(nest.shape)) if i not in loops]
    shape = (*nest.sizes_of(kept), dims.product(nest.sizes_of(loops)))
    used = (*(x for op in trace.carried_ops for x in op.operands), *following)
    free = list(dict.fromkeys(unbroadcast(x) for x in used if x not in trace.carried))
    free = free or [b.constant(False)]  # The sources are what counts the steps.

    def step(
        inner: GraphBuilder, totals: Sequence[Value], elements: Sequence[Value]
    ) -> list[Value]:
        element_of = dict(zip(free, elements, strict=True))
        values = trace.replayed(inner, dict(zip(initial, totals, strict=True)), element_of.get)
        return [values.get(x) or element_of[unbroadcast(x)] for x in following]

    sources = [b.reshape(nest.collected(x, [*kept, *loops]), shape) for x in free]
    totals = b.fold(sources, [nest.collected(x, kept) for x in initial.values()], step)
    return [nest.spread(total, kept) for total in totals]
