"""Attention on tensor cores. A warp takes 16 rows all the way, and their scores stay in registers.

Rows too long for that go in chunks, whose scores are computed again for each reduction.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Final

from eyas.compiler.flow.structure import row_reductions
from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.cuda import instructions
from eyas.compiler.targets.cuda.description import WARP, GpuDescription
from eyas.compiler.targets.cuda.instructions import FRAGMENT_COLUMNS, FRAGMENT_ROWS
from eyas.compiler.targets.cuda.matrix_tiles import (
    Strip,
    depth_steps,
    hand_out_in_groups,
    left_fragment,
    own_sums,
    right_fragments,
)
from eyas.compiler.targets.cuda.operands import left_operand, rhs_runs_along_depth, right_operand
from eyas.compiler.targets.cuda.panels import Feed, Panel, fill
from eyas.compiler.targets.cuda.rows import across_lanes, row_index
from eyas.compiler.targets.cuda.stages import Stage
from eyas.compiler.targets.cuda.sums import clamped, epilogue_consumer
from eyas.compiler.targets.cuda.threads import Context, lanes_for, split
from eyas.compiler.targets.kernel.indexing import Lanes
from eyas.compiler.targets.kernel.products import Product
from eyas.compiler.targets.kernel.values import F32, I32, I64, Val

# Beyond these, the sums or the scores would not fit the registers.
_WIDEST_HEAD: Final = 128
_MOST_KEPT_KEYS: Final = 256
_USUAL_KEPT_KEYS: Final = 128
_CHUNK_KEYS: Final = 64
_STEP: Final = 16  # The depth of one multiplication.
_WARPS: Final = 4
_QUAD: Final = 4  # The lanes that share a row.


def suits_matrix_attention(first: Product, second: Product, gpu: GpuDescription) -> bool:
    dtype = first.lhs.dtype
    return (
        dtype.bits == 16
        and dtype in gpu.matrix_types
        and {first.rhs.dtype, second.lhs.dtype, second.rhs.dtype} == {dtype}
        and all(isinstance(n, int) and 0 < n <= _WIDEST_HEAD for n in (first.depth, second.columns))
    )


def matrix_attention(first: Product, second: Product, gpu: GpuDescription) -> list[Stage]:
    keys, most_keys = first.columns, dims.bounds(first.columns)[1]
    warps = min(_WARPS, max(-(-dims.bounds(first.rows)[1] // FRAGMENT_ROWS), 2))
    grid = first.batch, dims.ceildiv(first.rows, warps * FRAGMENT_ROWS)
    whole = _Attention(first, second, warps, _whole_steps(max(most_keys, 1)), is_kept=True)
    if most_keys > _MOST_KEPT_KEYS or whole.shared_bytes > gpu.shared_bytes:
        kept = _USUAL_KEPT_KEYS if gpu.copies_in_background else _CHUNK_KEYS
        whole = _Attention(first, second, warps, kept, is_kept=True)
    chunked = _Attention(first, second, warps, _CHUNK_KEYS, is_kept=False)
    fits = dims.minimum(whole.keys - keys, keys - 1)
    return [
        Stage(
            name,
            warps * WARP,
            dims.product(grid),
            functools.partial(schedule.emit, grid=grid),
            schedule.shared_bytes,
            conditions=(condition,),
        )
        for name, schedule, condition in (
            ("attend_kept", whole, fits),
            ("attend_chunks", chunked, -1 - fits),
        )
    ]


def _whole_steps(size: Dim) -> int:
    return dims.estimate(dims.round_up(size, _STEP))


@dataclass(frozen=True)
class _Score:
    half: int  # Which of the lane's two rows it is in.
    column: Dim
    lanes: Lanes
    is_inside: Val
    value: Val


@dataclass(frozen=True)
class _Attention:
    first: Product
    second: Product
    warps: int
    keys: int  # Of a chunk.
    is_kept: bool  # Whether that is the only one.

    @functools.cached_property
    def _panels(self) -> tuple[Panel, Panel, Panel]:
        first, second = self.first, self.second
        depth, features = _whole_steps(first.depth), _whole_steps(second.columns)
        panel = functools.partial(Panel, dtype=first.lhs.dtype, is_padded=True)
        return (
            panel(self.warps * FRAGMENT_ROWS, depth, True),
            panel(self.keys, depth, rhs_runs_along_depth(first)),
            panel(features, self.keys, rhs_runs_along_depth(second)),
        )

    @property
    def shared_bytes(self) -> int:
        return sum(panel.size_bytes for panel in self._panels)

    def emit(self, c: Context, grid: tuple[Dim, Dim]) -> None:
        b, ix, first, second = c.b, c.ix, self.first, self.second
        batch, block = map(ix.index, c.block_in(grid), grid, strict=True)
        left, middle, right = self._panels
        warp, zero = split(c.thread, WARP)[0], b.const(F32, 0)
        queries = Feed(left_operand(c, first, batch), left, block * left.positions)
        values = Feed(
            right_operand(c, second, batch), right, 0, left.size_bytes + middle.size_bytes
        )
        first_row = queries.first_position + ix.index(warp, self.warps) * FRAGMENT_ROWS
        is_busy = ix.holds([first.rows - 1 - first_row])
        lane_row = ix.index(split(c.thread, FRAGMENT_ROWS // 2, _QUAD)[1], FRAGMENT_ROWS // 2)
        rows = [
            clamped(c, first_row + lane_row + i, first.rows)[0] for i in (0, FRAGMENT_ROWS // 2)
        ]
        # The reductions so far, for each of the lane's rows.
        reduced: dict[Value, list[Val]] = {}

        def keys_from(key: Dim) -> Feed:
            return Feed(right_operand(c, first, batch), middle, key, left.size_bytes)

        def multiply(lefts: Callable[[int], list[Val]], feed: Feed, strip: Strip) -> Strip:
            for k in depth_steps(feed.panel):
                lhs = lefts(k)
                rights = right_fragments(c, feed, 0, b.const(I64, 0), feed.panel.positions, k)
                strip = [
                    instructions.multiply_add(c.gpu, left.dtype, lhs, rhs, sums)
                    for rhs, sums in zip(rights, strip, strict=True)
                ]
            return strip

        def scores_from(key: Dim) -> list[_Score]:
            query = functools.partial(left_fragment, c, queries, 0, warp * FRAGMENT_ROWS, 0)
            strip = multiply(query, keys_from(key), [[zero] * 4] * (self.keys // FRAGMENT_COLUMNS))
            count = lanes_for(first.columns, 2)
            sums = own_sums(c, strip, first_row, key, 2, count)
            return [
                _Score(2 * i // len(sums), *clamped(c, own.column, first.columns, count), own.total)
                for i, own in enumerate(sums)
            ]

        def evaluate(value: Value, score: _Score) -> Val:
            known = {first.op.result: score.value} | {v: x[score.half] for v, x in reduced.items()}
            c.sources.update({v: lambda *_, x=x: x for v, x in known.items()})
            row, all_rows = batch * first.rows + rows[score.half], first.batch * first.rows
            element = c.evaluate(value, row_index(value, all_rows, row, score.column), score.lanes)
            return b.splat(element, score.lanes.count)

        @contextmanager
        def chunks(*, with_values: bool) -> Iterator[list[_Score]]:
            if self.is_kept:
                yield kept
                return
            with ix.loop(dims.ceildiv(first.columns, self.keys)) as chunk:
                key = chunk * self.keys
                fill(c, [(keys_from(key), 0), *[(values, key)] * with_values])
                yield scores_from(key)
                c.barrier()

        def reduce(op: ops.Reduce) -> list[Val]:
            combine, identity = functools.partial(c.combine, op), c.identity(op)
            totals = [b.variable(identity) for _ in rows]
            with chunks(with_values=False) as scores:
                for score in scores:
                    element = b.fold_lanes(evaluate(op.source, score), combine)
                    total = totals[score.half]
                    total.set(combine(total.get(), b.select(score.is_inside, element, identity)))
            return [across_lanes(c, total.get(), _QUAD, combine) for total in totals]

        def weights(scores: list[_Score]) -> Callable[[int], list[Val]]:
            """The sums of two fragments lie just as the next product takes its left operand."""

            def word(half: int, key: int) -> Val:
                each = len(scores) * FRAGMENT_COLUMNS // (2 * self.keys)
                start = half * len(scores) // 2 + key // FRAGMENT_COLUMNS * each
                parts = [
                    b.select(
                        s.is_inside, c.scalars.to_storage(evaluate(second.lhs, s), left.dtype), 0
                    )
                    for s in scores[start : start + each]
                ]
                return b.bitcast(b.join(parts) if each > 1 else parts[0], I32)

            return lambda k: [word(half, k + i) for i in (0, FRAGMENT_COLUMNS) for half in (0, 1)]

        fill(c, [(queries, 0), *[(keys_from(0), 0), (values, 0)] * self.is_kept])
        # Where there are barriers to come, idle warps must take part.
        with b.when(is_busy if self.is_kept else b.const(is_busy.ty, 1)):
            kept = scores_from(0) if self.is_kept else []
            for op in row_reductions(c.kernel):
                reduced[op.result] = reduce(op)
            count = right.positions // FRAGMENT_COLUMNS
            sums = [[b.variable(zero) for _ in range(4)] for _ in range(count)]
            with chunks(with_values=True) as scores:
                strip = multiply(
                    weights(scores), values, [[v.get() for v in part] for part in sums]
                )
                for variables, totals in zip(sums, strip, strict=True):
                    for variable, total in zip(variables, totals, strict=True):
                        variable.set(total)
            strip = [[variable.get() for variable in part] for part in sums]
            own = own_sums(c, strip, first_row, 0, 2, lanes_for(second.columns, 2))
            hand_out_in_groups(
                c, own, first.rows, second.columns, epilogue_consumer(c, second, batch)
            )
