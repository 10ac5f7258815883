"""Emits the code for one element, or one vector of elements, of any tensor in a kernel.

A schedule makes the loops and asks for values. What it has put in memory or in registers it
registers in `sources`. Everything else is computed on the spot, from its operands.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Final

from eyas.compiler.flow.structure import pointwise_order
from eyas.compiler.graph import ops, scalar_ops
from eyas.compiler.graph.ops.views import resolve_views
from eyas.compiler.hal.layouts import PanelLayout
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.indices import Index, flatten
from eyas.compiler.ir.location import located
from eyas.compiler.targets.kernel.builder import Variable
from eyas.compiler.targets.kernel.indexing import Indexer, Lanes
from eyas.compiler.targets.kernel.math.floats import at_least
from eyas.compiler.targets.kernel.scalars import Scalars, register_type, storage_type
from eyas.compiler.targets.kernel.values import F32, I32, I64, Val
from eyas.errors import CompileError
from eyas.format.dtypes import DType

_MOST_UNROLLED_TAPS: Final = 9

type Source = Callable[[Index, Lanes], Val]
# Emits the report of a failed check, given the check, the index that failed it, and its bound.
type FailCheck = Callable[[ops.CheckedIndex, Val, Val], None]


class Evaluator:
    def __init__(self, indexer: Indexer, scalars: Scalars, fail_check: FailCheck) -> None:
        self.b = indexer.b
        self.ix = indexer
        self.scalars = scalars
        self._fail_check = fail_check
        # The row-major buffers of the kernel's arguments and result.
        self.buffers: dict[Value, Val] = {}
        # The arguments that are matrices in another order.
        self.layouts: dict[Value, PanelLayout] = {}
        # Tensors of which only a part is in memory, by where that has an element.
        self.offsets: dict[Value, Callable[[Index], Dim]] = {}
        self.sources: dict[Value, Source] = {}

    def evaluate(self, value: Value, index: Index, lanes: Lanes) -> Val:
        """In the value's register type. A scalar stands for all lanes."""
        scopes = self.b.scopes

        def is_known(value: Value) -> bool:
            return value in self.sources or scopes.recall((value, index, lanes)) is not None

        for part in pointwise_order(value, is_known):
            result: Val | None = scopes.recall((part, index, lanes))
            if result is None:
                result = self.sources.get(part, partial(self.compute, part))(index, lanes)
                scopes.remember((part, index, lanes), result)
        assert result is not None
        return result

    def store(self, value: Value, index: Index, lanes: Lanes, element: Val | None = None) -> None:
        """Write `element`, or else the value itself, to the value's buffer."""
        element = self.evaluate(value, index, lanes) if element is None else element
        stored = self.scalars.to_storage(element, value.dtype)
        self.ix.store(stored, self.buffers[value], self._offset(value, index), lanes)

    def _offset(self, value: Value, index: Index) -> Dim:
        return self.offsets[value](index) if value in self.offsets else flatten(index, value.shape)

    def address_of(self, value: Value, index: Index) -> Val:
        """Where an element of an argument, or of a view of one, is in memory."""
        base, index = resolve_views(value, index)
        return self.ix.address(
            self.buffers[base], self._offset(base, index), storage_type(base.dtype)
        )

    def coordinate(self, value: Value, index: Index, lanes: Lanes, clamp_to: Dim | None) -> Dim:
        """An i64 element, for use as an index. Only one that comes from data is computed."""
        base, base_index = resolve_views(value, index)
        op = base.producer
        if isinstance(op, ops.Iota):
            known, extent = base_index[op.axis], base.shape[op.axis]
            inside = clamp_to is None or dims.known_at_most(extent, clamp_to)
            return known if inside or clamp_to is None else dims.minimum(known, clamp_to - 1)
        element = self.evaluate(value, index, lanes)
        if clamp_to is not None:
            element = self.b.max(self.b.min(element, self.ix.value(clamp_to - 1)), 0)
        return self.ix.name(element, clamp_to)

    def compute(self, value: Value, index: Index, lanes: Lanes) -> Val:
        """From its operands, or for an argument from its buffer, even if it has a source."""
        op = value.producer
        if op is None or isinstance(op, ops.Reinterpret):
            buffer = self.buffers[value if op is None else op.source]
            layout = self.layouts.get(value)
            offset = layout.matrix_offset(*index) if layout else flatten(index, value.shape)
            stored = self.ix.load(buffer, offset, storage_type(value.dtype), lanes, fixed=True)
            return self.scalars.from_storage(stored, value.dtype)
        if isinstance(op, ops.View):
            return self.evaluate(op.source, op.source_index(index), lanes)
        if (
            isinstance(op, ops.Convert)
            and (counted := self._narrow_iota(op, index, lanes)) is not None
        ):
            return counted
        if isinstance(op, ops.Pointwise):
            operands = [self.evaluate(operand, index, lanes) for operand in op.operands]
            return self._pointwise(op, operands, lanes)
        match op:
            case ops.Constant() if op.value.is_splat:
                return self.scalars.constant(
                    value.dtype, scalar_ops.widened(op.value.compact).item()
                )
            case ops.Iota():
                return self.ix.per_lane(index[op.axis], lanes)
            case ops.Sizes():
                return self._sizes(op, index, lanes)
            case ops.Pad():
                return self._pad(op, index, lanes)
            case ops.Concat():
                return self._concat(op, index, lanes)
            case ops.Gather():
                pairs = zip(op.coordinates, op.source.shape, strict=True)
                place = tuple(self.coordinate(c, index, lanes, extent) for c, extent in pairs)
                return self.evaluate(op.source, place, lanes)
            case ops.Dequantize():
                return self._dequantize(op, index, lanes)
            case ops.Reduce():
                return self._reduce(op, index, lanes)
            case ops.Fold():
                return self._fold(op, index, lanes)
            case ops.ReduceWindow() | ops.Convolve():
                return self._window(op, index, lanes)
            case ops.ConvolvePlanes():
                return self._convolve_planes(op, index, lanes)
        raise CompileError(located(op.location, f"{op.name} cannot be fused into this kernel"))

    def _narrow_iota(self, op: ops.Convert, index: Index, lanes: Lanes) -> Val | None:
        """Counts in i32, where 64-bit lanes would take twice the registers and then a shuffle."""
        base, index = resolve_views(op.source, index)
        if not isinstance(base.producer, ops.Iota) or op.result.dtype is not DType.I32:
            return None
        position = index[base.producer.axis]
        if self.ix.stride(position, lanes) != 1:
            return None
        return self.b.const_vector(I32, range(lanes.count)) + self.b.resize(
            self.ix.value(position), I32
        )

    def _pointwise(self, op: ops.Pointwise, operands: Sequence[Val], lanes: Lanes) -> Val:
        source, target = op.operands[-1].dtype, op.result.dtype
        if isinstance(op, ops.Elementwise):
            return self.scalars.apply(op.scalar.name, source, *operands)
        if isinstance(op, ops.Bitcast):
            return self.scalars.bitcast(operands[0], source, target)
        converted = self.scalars.convert(operands[0], source, target)
        return (
            self._checked(op, converted, lanes) if isinstance(op, ops.CheckedIndex) else converted
        )

    def _checked(self, op: ops.CheckedIndex, given: Val, lanes: Lanes) -> Val:
        b, bound = self.b, self.ix.value(op.bound)
        index = b.select(given < 0, given + bound, given) if op.wraps else given
        outside = b.compare("uge", index, bound)
        if lanes.mask is not None and outside.lanes > 1:
            outside &= lanes.mask
        with b.when(b.any(outside)), b.loop(0, given.lanes) as i, b.when(b.lane(outside, i)):
            self._fail_check(op, b.lane(given, i), bound)
        return index

    def _sizes(self, op: ops.Sizes, index: Index, lanes: Lanes) -> Val:
        position = self.ix.per_lane(flatten(index, op.result.shape), lanes)
        element = self.b.const(I64, 0)
        for candidate, size in enumerate(op.values):
            element = self.b.select(position.eq(candidate), self.ix.value(size), element)
        return self.scalars.convert(element, DType.I64, op.result.dtype)

    def _dequantize(self, op: ops.Dequantize, index: Index, lanes: Lanes) -> Val:
        k, column = index
        word = self.evaluate(op.words, (k // op.rows_per_word, column), lanes)
        position = self.b.resize(self.ix.per_lane(k % op.rows_per_word, lanes), I32)
        scale = self.evaluate(op.scales, (k // op.group, column), lanes)
        return self.scalars.field_as_float(word, position, op.bits) * scale

    def _variable(self, initial: Val, lanes: Lanes) -> Variable:
        return self.b.variable(self.b.splat(initial, lanes.count))

    def _update_where(
        self, result: Variable, tests: Iterable[Dim], value: Value, index: Index, lanes: Lanes
    ) -> None:
        """Set the lanes of `result` for which no test is negative. The others read no memory."""
        b, tests = self.b, list(tests)
        inside = self.ix.holds(tests, lanes)

        def whole() -> None:
            result.set(self.evaluate(value, index, lanes))

        def masked() -> None:
            narrowed = lanes.within(inside)
            assert narrowed.mask is not None
            with b.when(b.any(narrowed.mask)):
                result.set(b.select(inside, self.evaluate(value, index, narrowed), result.get()))

        if inside.constant == 0:
            return
        if inside.lanes == 1:
            with b.when(inside):
                whole()
        elif lanes.mask is None and resolve_views(value, index)[0].producer is None:
            # Most vectors are all on one side. A plain load is short enough to emit twice.
            b.branch(self.ix.holds_throughout(tests, lanes), whole, masked)
        else:
            masked()

    def _pad(self, op: ops.Pad, index: Index, lanes: Lanes) -> Val:
        inner = tuple(i - low for i, low in zip(index, op.low, strict=True))
        result = self._variable(self.evaluate(op.fill, (), lanes), lanes)
        tests = inside_tests(inner, op.source.shape, op.low, op.high)
        self._update_where(result, tests, op.source, inner, lanes)
        return result.get()

    def _concat(self, op: ops.Concat, index: Index, lanes: Lanes) -> Val:
        result = self._variable(self.b.const(register_type(op.result.dtype), 0), lanes)
        position, axis = index[op.axis], op.axis
        for piece in op.pieces:
            inner = (*index[:axis], position, *index[axis + 1 :])
            tests = [position, piece.shape[axis] - 1 - position]
            self._update_where(result, tests, piece, inner, lanes)
            position -= piece.shape[axis]
        return result.get()

    def combine(self, op: ops.Combining, a: Val, b: Val) -> Val:
        if (
            isinstance(op, ops.Reduce)
            and op.may_skip_nan
            and op.combiner == "max"
            and a.ty.is_float
        ):
            return at_least(*self.b.unified(a, b))
        return self.scalars.apply(op.combiner, op.source.dtype, a, b)

    def identity(self, op: ops.Combining) -> Val:
        return self.scalars.constant(op.source.dtype.computed_as, op.identity)

    def _reduce(self, op: ops.Reduce, index: Index, lanes: Lanes) -> Val:
        total = self._variable(self.identity(op), lanes)
        with self.ix.loops(op.reduced_shape) as reduced:
            element = self.evaluate(op.source, op.source_index(index, reduced), lanes)
            total.set(self.combine(op, total.get(), element))
        return total.get()

    def _fold(self, op: ops.Fold, index: Index, lanes: Lanes) -> Val:
        totals = [self._variable(self.evaluate(value, index, lanes), lanes) for value in op.initial]
        with self.ix.loop(op.sources[0].shape[-1]) as k:
            elements = [self.evaluate(source, (*index, k), lanes) for source in op.sources]
            scalars = dict(
                zip(op.body.arguments, [*(t.get() for t in totals), *elements], strict=True)
            )
            for inner in op.body.ops(ops.GraphOp):
                scalars[inner.result] = (
                    self._pointwise(inner, [scalars[value] for value in inner.operands], lanes)
                    if isinstance(inner, ops.Pointwise)
                    else self.evaluate(inner.result, (), lanes)
                )
            for total, value in zip(totals, op.yielded, strict=True):
                total.set(scalars[value])
        return totals[op.output].get()

    def window_start(self, op: ops.ReduceWindow | ops.Convolve) -> Val:
        """The accumulator before the first tap. Padding with it changes nothing."""
        if isinstance(op, ops.ReduceWindow):
            return self.identity(op)
        return self.scalars.constant(op.result.dtype, 0)

    def window_step(
        self,
        op: ops.ReduceWindow | ops.Convolve,
        total: Val,
        element: Val,
        place: Index,
        lanes: Lanes,
    ) -> Val:
        """Take in one tap of a pool or a depthwise convolution. `place` is the tap and channel."""
        if isinstance(op, ops.ReduceWindow):
            return self.combine(op, total, element)
        weight = self.evaluate(op.filter, (*place[:-1], 0, place[-1]), lanes)
        return self.b.fma(element, weight, total)

    def tap_spans(
        self, op: ops.WindowOp, position: Index, lanes: Lanes
    ) -> list[tuple[Dim, tuple[Val, Val] | None]]:
        """For each axis, its taps and those that are not in the padding, if all lanes agree."""
        starts = op.window.source_index(position, (0,) * len(position))
        axes = zip(op.window_sizes, starts, op.dilations, op.source.shape[1:-1], strict=True)
        spans: list[tuple[Dim, tuple[Val, Val] | None]] = []
        for size, start, step, extent in axes:
            first = dims.maximum(dims.ceildiv(-start, step), 0)
            stop = dims.minimum(dims.ceildiv(extent - start, step), size)
            agree = self.ix.stride(start, lanes) == 0
            spans.append((size, (self.ix.value(first), self.ix.value(stop)) if agree else None))
        return spans

    def _window(self, op: ops.ReduceWindow | ops.Convolve, index: Index, lanes: Lanes) -> Val:
        batch, *position, channel = index
        total = self._variable(self.window_start(op), lanes)

        def step(tap: Index, *, may_be_padding: bool) -> None:
            spatial = op.window.source_index(tuple(position), tap)
            element = self._variable(self.window_start(op), lanes)
            tests = inside_tests(spatial, extents, op.low, op.high) if may_be_padding else []
            self._update_where(element, tests, op.source, (batch, *spatial, channel), lanes)
            total.set(self.window_step(op, total.get(), element.get(), (*tap, channel), lanes))

        def loop_over_taps() -> None:
            with ExitStack() as nest:
                spans = self.tap_spans(op, tuple(position), lanes)
                taps = tuple(nest.enter_context(self.ix.loop(*axis)) for axis in spans)
                step(taps, may_be_padding=True)

        def unroll_taps() -> None:
            for tap in itertools.product(*map(range, map(dims.estimate, op.window_sizes))):
                step(tap, may_be_padding=False)

        extents, taps = op.source.shape[1:-1], dims.product(op.window_sizes)
        if lanes.count > 1 and isinstance(taps, int) and taps <= _MOST_UNROLLED_TAPS:
            ends = (0,) * len(extents), tuple(size - 1 for size in op.window_sizes)
            corners = (op.window.source_index(tuple(position), tap) for tap in ends)
            tests = [
                t for corner in corners for t in inside_tests(corner, extents, op.low, op.high)
            ]
            self.b.branch(self.ix.holds_throughout(tests, lanes), unroll_taps, loop_over_taps)
        else:
            loop_over_taps()
        return total.get()

    def _convolve_planes(self, op: ops.ConvolvePlanes, index: Index, lanes: Lanes) -> Val:
        image, feature, *position = index
        features, channels = op.filter.shape[:2]
        first, zero = feature // (features // op.groups) * channels, self.b.const(F32, 0)
        total = self._variable(zero, lanes)
        with self.ix.loops(op.filter.shape[1:]) as (channel, *tap):
            spatial = op.window.source_index(tuple(position), tuple(tap))
            element, place = self._variable(zero, lanes), (image, first + channel, *spatial)
            tests = inside_tests(spatial, op.extents, op.low, op.high)
            self._update_where(element, tests, op.source, place, lanes)
            weight = self.evaluate(op.filter, (feature, channel, *tap), lanes)
            total.set(self.b.fma(element.get(), weight, total.get()))
        return total.get()


def inside_tests(index: Index, shape: Index, low: Index, high: Index) -> list[Dim]:
    """Conditions that hold where `index` is not in the padding around `shape`."""
    tests = []
    for i, size, before, after in zip(index, shape, low, high, strict=True):
        tests += [i] * (before != 0) + [size - 1 - i] * (after != 0)
    return tests
