"""The schedule for elementwise work and copies, which any fusable op can fall back on."""

import enum
import functools
from typing import Final

from eyas.compiler.flow.ops import KernelFunction
from eyas.compiler.flow.structure import before_last_reshapes
from eyas.compiler.graph import ops
from eyas.compiler.graph.scalar_ops import LONG_CHAIN
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Symbol
from eyas.compiler.ir.indices import Index, flatten, index_over, unflatten
from eyas.compiler.targets.kernel.accesses import Accesses
from eyas.compiler.targets.kernel.indexing import Lanes, lane_pattern, lane_stride
from eyas.compiler.targets.kernel.scalars import storage_type
from eyas.compiler.targets.kernel.values import I64, Val
from eyas.compiler.targets.llvm_cpu.description import INTERLEAVE, CpuDescription
from eyas.compiler.targets.llvm_cpu.launch import Axis, Context, Schedule, Span, Workgroup
from eyas.compiler.targets.llvm_cpu.transposes import TileTransposer, interleaved, transposed

# Both sides of a transpose use whole cache lines, many times, within a block of this side.
_TRANSPOSE_BLOCK: Final = 64
# A transpose has more streams than a hardware prefetcher follows.
_LOOKAHEAD_BYTES: Final = 128
# With more ops than this, interleaved vectors no longer fit the registers.
_FEW_OPS: Final = 24
# Rows up to this long, such as pixels, are shuffled into one run rather than scattered.
_MOST_INTERLEAVED: Final = 4
# Enough to share out, with no row cut.
_MANY_ROWS: Final = 64


class _Lanes(enum.Enum):
    ALONG_INNER = enum.auto()
    # The inner loop is too short for a vector, so stores are scattered.
    ALONG_MIDDLE = enum.auto()
    # Loads run along the middle loop and stores along the inner one.
    TRANSPOSED = enum.auto()


class Loops(Schedule):
    """Three loops, outer, middle and inner, each over some axes of the result."""

    writes_once = True

    def __init__(
        self, kernel: KernelFunction, cpu: CpuDescription, value: Value | None = None
    ) -> None:
        """Writes `value`, by default the kernel's result, to the result's buffer."""
        super().__init__(kernel, cpu)
        self._value = value = before_last_reshapes(value or self.root)
        self._count = cpu.lanes
        self._has_few_ops = len(kernel.body.ops(ops.GraphOp)) <= _FEW_OPS
        axes = [axis for axis, size in enumerate(value.shape) if size != 1]
        self._inner = self._merged(axes)
        rest = axes[: len(axes) - len(self._inner)]
        self._middle = self._merged(rest)
        self._lanes = self._choose_lanes(rest)
        self._outer = [axis for axis in rest if axis not in self._middle]
        self._widest = self._count * (INTERLEAVE if self._gains_from_width() else 1)
        self._pieces = self._short_pieces()

    def _short_pieces(self) -> tuple[Value, ...]:
        """What is joined along the inner loop, if it pays to give each piece a loop of its own."""
        op = self._value.producer
        is_joined = isinstance(op, ops.Concat) and self._inner == [op.axis]
        if op is None or not is_joined or self._lanes is not _Lanes.ALONG_INNER:
            return ()
        rows = dims.estimate(self._extent([*self._outer, *self._middle]))
        return op.operands if rows >= _MANY_ROWS else ()

    def _gains_from_width(self) -> bool:
        """On plain runs: long chains of ops, results that fill no register, and branches."""
        position, accesses = self._probe(self._inner)
        strides = {dims.linear_coefficient(offset, position) for offset in accesses.offsets}
        is_plain = strides <= {0, 1} and position not in dims.symbols_of(accesses.positions)
        costs = [dims.estimate(op.element_cost) for op in self.kernel.body.ops(ops.GraphOp)]
        is_narrow = self._value.dtype.size_bytes < 4
        is_joined = isinstance(self._value.producer, ops.Concat)
        gains = max(costs) >= LONG_CHAIN or is_narrow or is_joined
        return is_plain and gains and self._has_few_ops

    def _extent(self, axes: list[int]) -> Dim:
        return dims.product(self._value.shape[axis] for axis in axes)

    def _placed(self, index: Index, axes: list[int], position: Dim) -> Index:
        parts = dict(
            zip(axes, unflatten(position, tuple(self._value.shape[a] for a in axes)), strict=True)
        )
        return tuple(parts.get(axis, i) for axis, i in enumerate(index))

    def _probe(self, axes: list[int]) -> tuple[Symbol, Accesses]:
        position = Symbol("#position", self._extent(axes))
        index = self._placed(index_over(self._value.shape, "i"), axes, position.dim)
        return position, Accesses(self._value, index)

    def _merged(self, axes: list[int]) -> list[int]:
        """The most trailing `axes` that one loop can run over, with no division in each lane."""
        count = min(len(axes), 1)
        while count < len(axes):
            position, accesses = self._probe(axes[-count - 1 :])
            used = (*accesses.offsets, *accesses.positions)
            uneven = [dim for dim in used if dims.linear_coefficient(dim, position) is None]
            is_short = dims.bounds(self._extent(axes[-count:]))[1] < self._count
            if uneven and not (is_short and all(self._is_near(dim, position) for dim in uneven)):
                break
            count += 1
        return axes[len(axes) - count :]

    def _is_near(self, offset: Dim, position: Symbol) -> bool:
        """Whether a vector's elements come from a few runs of memory."""
        stride = lane_stride(offset, position, self._count)
        is_run = stride is not None and max(map(abs, dims.bounds(stride))) <= 1
        return is_run or lane_pattern(offset, position, self._count) is not None

    def _scattered_loads(self, axes: list[int]) -> int:
        position, accesses = self._probe(axes)
        return sum(not self._is_near(offset, position) for offset in accesses.offsets)

    def _choose_lanes(self, rest: list[int]) -> _Lanes:
        if not rest:
            return _Lanes.ALONG_INNER
        inner_extent = dims.bounds(self._extent(self._inner))[1]
        scattered = self._scattered_loads(self._inner)
        if scattered:
            runs = (self._merged(rest[:end]) for end in range(len(rest), 0, -1))
            long_runs = [run for run in runs if dims.estimate(self._extent(run)) > self._count // 2]
            best = min(long_runs, key=self._scattered_loads, default=None)
            if best is not None and self._scattered_loads(best) < scattered:
                self._middle = best
                return _Lanes.ALONG_MIDDLE if inner_extent < self._count else _Lanes.TRANSPOSED
        is_short = inner_extent < self._count // 2 <= dims.estimate(self._extent(self._middle)) // 2
        return _Lanes.ALONG_MIDDLE if is_short else _Lanes.ALONG_INNER

    def grid(self, c: Context) -> list[Axis]:
        multiples = {
            _Lanes.ALONG_INNER: (1, 1, max(2 * self._count, self._widest)),
            _Lanes.ALONG_MIDDLE: (1, self._count, self._count),
            _Lanes.TRANSPOSED: (1, 2 * self._count, 2 * self._count),
        }[self._lanes]
        outer, middle, inner = map(self._extent, (self._outer, self._middle, self._inner))
        return self.even_grid(c, [outer, middle, 1 if self._pieces else inner], multiples)

    def _index(self, outer: Dim, middle: Dim, inner: Dim) -> Index:
        index = self._placed((0,) * self._value.rank, self._outer, outer)
        return self._placed(self._placed(index, self._middle, middle), self._inner, inner)

    def emit(self, c: Context, workgroup: Workgroup) -> None:
        outer_span, middle_span, inner_span = workgroup.spans
        middle_extent, inner_extent = self._extent(self._middle), self._extent(self._inner)

        def write(middle: Dim, inner: Dim, lanes: Lanes) -> None:
            index = self._index(outer, middle, inner)
            stored = self._stored(c, index, lanes)
            c.ix.store(stored, c.buffers[self.root], flatten(index, self._value.shape), lanes)

        def write_short_rows(middle: Dim, lanes: Lanes) -> None:
            offset = flatten(self._index(outer, middle, 0), self._value.shape)
            is_run = lanes.mask is None and c.ix.stride(offset, lanes) == inner_extent
            if is_run and inner_extent in range(2, _MOST_INTERLEAVED + 1) and self._has_few_ops:
                places = (self._index(outer, middle, i) for i in range(dims.estimate(inner_extent)))
                run = interleaved(
                    [c.b.splat(self._stored(c, p, lanes), lanes.count) for p in places]
                )
                c.b.store(run, c.ix.address(c.buffers[self.root], offset, run.ty))
                return
            with c.ix.loop(inner_extent) as inner:
                write(middle, inner, lanes)

        def write_piece(middle: Dim, start: Dim, piece: Value, inner: Dim, lanes: Lanes) -> None:
            element = c.evaluate(piece, self._index(outer, middle, inner), lanes)
            offset = flatten(self._index(outer, middle, start + inner), self._value.shape)
            c.ix.store(
                c.scalars.to_storage(element, piece.dtype), c.buffers[self.root], offset, lanes
            )

        with c.ix.loop(self._extent(self._outer), outer_span) as outer:
            if self._pieces:
                with c.ix.loop(middle_extent, middle_span) as middle:
                    start: Dim = 0
                    for piece in self._pieces:
                        extent, along = (
                            piece.shape[self._inner[0]],
                            functools.partial(write_piece, middle, start, piece),
                        )
                        c.ix.for_vectors(extent, 1 if extent == 1 else self._count, along)
                        start += extent
            elif self._lanes is _Lanes.TRANSPOSED:
                self._emit_transposed(c, outer, middle_span, inner_span)
            elif self._lanes is _Lanes.ALONG_MIDDLE:
                c.ix.for_vectors(middle_extent, self._count, write_short_rows, middle_span)
            else:
                count = 1 if inner_extent == 1 else self._count
                with c.ix.loop(middle_extent, middle_span) as middle:
                    along = functools.partial(write, middle)
                    c.ix.for_vectors(inner_extent, count, along, inner_span, self._widest)

    def _stored(self, c: Context, index: Index, lanes: Lanes) -> Val:
        return c.scalars.to_storage(c.evaluate(self._value, index, lanes), self._value.dtype)

    def _emit_transposed(self, c: Context, outer: Dim, middle_span: Span, inner_span: Span) -> None:
        b, ix, count = c.b, c.ix, self._count
        middle_extent, inner_extent = self._extent(self._middle), self._extent(self._inner)
        vector = storage_type(self._value.dtype).vector(count)
        result = c.buffers[self.root]
        is_short = dims.estimate(self.cost) <= LONG_CHAIN * dims.estimate(self._value.tensor.count)
        transposer, turned = TileTransposer(b, vector), b.alloca(vector, count)

        def write_tiles(middle: Dim, middle_lanes: Lanes) -> None:
            def write_tile(inner: Dim, inner_lanes: Lanes) -> None:
                def row_value(row: Val) -> Val:
                    position = ix.name(ix.value(inner) + row, inner_extent)
                    return self._stored(c, self._index(outer, middle, position), middle_lanes)

                if is_short and inner_lanes.mask is None and middle_lanes.mask is None:
                    with ix.looking_ahead(_LOOKAHEAD_BYTES):
                        square = [b.splat(row_value(b.const(I64, i)), count) for i in range(count)]
                    for i, value in enumerate(transposed(square)):
                        offset = flatten(self._index(outer, middle + i, inner), self._value.shape)
                        b.prefetch(
                            b.offset(ix.address(result, offset, vector), _LOOKAHEAD_BYTES * 2)
                        )
                        ix.store(value, result, offset, inner_lanes)
                    return
                rows = count if inner_lanes.mask is None else inner_extent % count
                transposer.transpose(ix.value(rows), row_value, turned, b.const(I64, count))
                columns = count if middle_lanes.mask is None else middle_extent % count
                with b.loop(0, ix.value(columns)) as column:
                    position = ix.name(ix.value(middle) + column, middle_extent)
                    offset = flatten(self._index(outer, position, inner), self._value.shape)
                    value = b.load(vector, b.offset(turned, column * count, vector))
                    ix.store(value, result, offset, inner_lanes)

            ix.for_vectors(inner_extent, count, write_tile, (block, block_stop))

        with b.loop(*inner_span, _TRANSPOSE_BLOCK) as block:
            block_stop = b.min(block + _TRANSPOSE_BLOCK, inner_span[1])
            ix.for_vectors(middle_extent, count, write_tiles, middle_span)
