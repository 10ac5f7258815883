"""Sums products of bytes in 16 bits, where a bound shows that this is exact.

Without a dot instruction, widening each pair of products takes the multipliers as long as making
it. Quantised activations mostly lie near one value c, so a run of terms (x - c) w is small: by
Cauchy and Schwarz, at most the root of the product of their energies, or sums of squares. Where
that fits 16 bits, a sum that wraps on the way ends right, and is widened once for the whole run.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Final

from eyas.compiler.graph import ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.kernel.builder import KernelBuilder, Variable
from eyas.compiler.targets.kernel.products import Product
from eyas.compiler.targets.kernel.values import I8, I16, I32, I64, PTR, Val
from eyas.compiler.targets.llvm_cpu.launch import Context, Scratch
from eyas.compiler.targets.llvm_cpu.tiles import Panel, Shortcut, Tile

# The steps of a run. Nineteen in twenty of MiniLM's tiles pass with 16, and half with 32. What goes
# into a convolution fills more of its range: half of ResNet's pass with 16, and most with 8.
_RUNS: Final = {ops.Contract: 16, ops.Convolve: 8}
# Rows are measured in pieces of so many steps.
_PIECE: Final = 4
# Measuring a panel costs as much as three rows, and measuring a row as much as two panels.
_LEAST_ROWS: Final = 16
_LEAST_COLUMNS: Final = 64
_ENERGY_LIMIT: Final = (1 << 30) - 1
# Places in the header, which is of i32.
_CENTRE, _LIMIT, _ENERGIES = range(3)


def suits_short_sums(product: Product, tile: Tile) -> bool:
    return (
        tile.multiplies_byte_pairs
        and tile.cpu.byte_pair_product is not None
        and product.groups == 1
        and dims.bounds(product.rows)[1] >= _LEAST_ROWS
        and dims.estimate(product.columns) >= _LEAST_COLUMNS
        and dims.estimate(product.depth) >= _RUNS[type(product.op)]
        and product.depth % _PIECE == 0
    )


class ShortSums:
    """Its scratch memory holds c and each row's energy, and what `measure_panel` leaves.

    An energy is the greatest of any run. The two halves of a step are summed apart.
    """

    def __init__(
        self, scratch: Scratch, tile: Tile, product: Product, rows: Dim, depth: int
    ) -> None:
        self._tile, self._run = tile, _RUNS[type(product.op)]
        self._header = scratch.take((_ENERGIES + rows) * I32.element_bytes)
        lines = 1 + product.taps * -(-depth // self._run)
        self._starts = scratch.take(lines * tile.columns * tile.element_bytes)

    def measure_rows(self, c: Context, table: Val, rows: Val, taps: Val, depth: Val) -> None:
        emit = functools.partial(_measure_rows, self._tile, self._run)
        function = c.b.unit.shared(f"short{self._run}.rows", [PTR, PTR, I64, I64, I64], emit)
        c.b.call(function, c.scratch(self._header), table, rows, taps, depth)

    def measure_panel(self, c: Context, panel: Panel) -> Shortcut:
        b, tile = c.b, self._tile
        header, starts = c.scratch(self._header), c.scratch(self._starts)
        emit = functools.partial(_measure_panel, tile, self._run)
        function = b.unit.shared(
            f"short{self._run}.panel.{tile.vectors}", [PTR, PTR, PTR, I64, I64], emit
        )
        most = b.variable(b.const(I32, -1))
        with b.when(
            (panel.rows >= _LEAST_ROWS) & (panel.columns > tile.columns - tile.vector.lanes)
        ):
            b.call(function, header, starts, panel.address, panel.taps, panel.depth)
            most.set(b.load(I32, b.offset(header, _LIMIT, I32)))
        limit = most.get()

        def shortcut(
            row: Val, height: Val, arguments: Sequence[Val], otherwise: Callable[[], None]
        ) -> None:
            own = (
                b.offset(header, _ENERGIES + row + b.min(i, height - 1), I32)
                for i in range(tile.rows)
            )
            energy = functools.reduce(b.max, (b.load(I32, address) for address in own))
            heights = range(tile.rows // 2 + 1, tile.rows + 1)
            kernel = b.const(PTR, 0)
            for rows in heights:
                kernel = b.select(height.eq(rows), _tile_kernel(b, tile, self._run, rows), kernel)
            fits = (energy <= limit) & (height >= heights[0])
            b.branch(fits, lambda: b.call(kernel, starts, *arguments), otherwise)

        return shortcut


def _measure_rows(tile: Tile, run: int, b: KernelBuilder) -> None:
    """c is the mean of the start of each row, since any c would be right."""
    header, table, rows, taps, depth = b.parameters
    piece = I8.vector(_PIECE * I32.element_bytes)
    total = b.variable(b.const(I32.vector(piece.lanes), 0))
    with b.loop(0, rows) as row:
        middle = b.load(PTR, b.offset(table, row * taps + (taps >> 1), PTR))
        total.set(total.get() + b.resize(b.load(piece, middle), I32, signed=False))
    count = b.max(b.resize(rows, I32), 1) * piece.lanes
    centre = b.binary("udiv", b.fold_lanes(total.get(), Val.__add__) + (count >> 1), count)
    b.store(centre, b.offset(header, _CENTRE, I32))

    def energies(start: Val, pieces: int) -> Val:
        """Of the first halves of the steps, and of the second."""
        loaded = (b.load(piece, b.offset(start, i * piece.lanes)) for i in range(pieces))
        offsets = (b.resize(x, I16, signed=False) - b.resize(centre, I16) for x in loaded)
        squares = (tile.add_pairs(offset, offset) for offset in offsets)
        return b.fold_lanes(functools.reduce(Val.__add__, squares), Val.__add__, until=2)

    with b.loop(0, rows) as row:
        most = b.variable(b.const(I32.vector(2), 0))
        with b.loop(0, taps) as tap:
            start = b.load(PTR, b.offset(table, row * taps + tap, PTR))
            with b.loop(0, depth & -run, run) as k:
                most.set(b.max(most.get(), energies(b.offset(start, k, I32), run // _PIECE)))
            rest = b.variable(b.const(I32.vector(2), 0))
            with b.loop(depth & -run, depth, _PIECE) as k:
                rest.set(rest.get() + energies(b.offset(start, k, I32), 1))
            most.set(b.max(most.get(), rest.get()))
        b.store(b.fold_lanes(most.get(), b.max), b.offset(header, _ENERGIES + row, I32))


def _measure_panel(tile: Tile, run: int, b: KernelBuilder) -> None:
    """Leaves the most energy that a row may have. `starts` gets c times the sum of each column's
    weights in 32 bits, and then for each run minus its share of that, in 16."""
    header, starts, panel, taps, depth = b.parameters
    vector, halves = tile.vector, I16.vector(2 * tile.vector.lanes)
    centre, ones = (
        b.load(I32, b.offset(header, _CENTRE, I32)),
        b.const(I8.vector(4 * vector.lanes), 1),
    )
    totals = [b.variable(b.const(vector, 0)) for _ in range(tile.vectors)]
    most, rhs, line = b.variable(b.const(halves, 1)), b.variable(panel), b.variable(starts)
    with b.loop(0, taps), b.loop(0, depth, run) as first:
        sums, energies = ([b.variable(b.const(halves, 0)) for _ in totals] for _ in range(2))
        with b.loop(0, b.min(depth - first, run)):
            for weights, total, energy in zip(_step(tile, rhs), sums, energies, strict=True):
                sizes = b.max(weights, -weights)
                total.set(total.get() + tile.byte_pairs(ones, weights))
                energy.set(b.intrinsic("uadd.sat", energy.get(), tile.byte_pairs(sizes, sizes)))
        line.set(b.offset(line.get(), tile.columns, vector))
        for j, total in enumerate(totals):
            share = sums[j].get() * -b.resize(centre, I16)
            b.store(share, b.offset(line.get(), j * vector.lanes, vector))
            total.set(total.get() + tile.add_pairs(sums[j].get(), b.const(halves, 1)))
            most.set(b.intrinsic("umax", most.get(), energies[j].get()))
    for j, total in enumerate(totals):
        b.store(total.get() * centre, b.offset(starts, j * vector.lanes, vector))
    worst = b.fold_lanes(most.get(), lambda x, y: b.intrinsic("umax", x, y))
    limit = b.binary("udiv", _ENERGY_LIMIT, b.resize(worst, I32, signed=False))
    b.store(b.select(worst.eq(-1), -1, limit), b.offset(header, _LIMIT, I32))  # It saturated.


def _step(tile: Tile, rhs: Variable) -> list[Val]:
    """Load the weights of one step, and move on."""
    start, vector = rhs.get(), tile.vector
    b = start.builder
    rhs.set(b.offset(start, tile.columns, vector))
    return [
        tile.load_rhs(b, b.offset(start, j * vector.lanes, vector)) for j in range(tile.vectors)
    ]


def _tile_kernel(b: KernelBuilder, tile: Tile, run: int, rows: int) -> Val:
    """It takes `starts`, and then what any micro-kernel does."""
    emit = functools.partial(_emit_tile, tile, run, rows)
    return b.symbol(b.unit.shared(f"short{run}.{rows}x{tile.vectors}", [PTR] * 5 + [I64] * 6, emit))


def _emit_tile(tile: Tile, run: int, rows: int, b: KernelBuilder) -> None:
    starts, table, panel, target, upcoming, fetch_step, depth, taps, first_depth, accumulates, _ = (
        b.parameters
    )
    vector, halves = tile.vector, I16.vector(2 * tile.vector.lanes)
    cells = [(i, j) for i in range(rows) for j in range(tile.vectors)]
    places = {
        (i, j): b.offset(target, i * tile.columns + j * vector.lanes, vector) for i, j in cells
    }

    def begin(*, adds: bool) -> None:
        firsts = [
            b.load(vector, b.offset(starts, j * vector.lanes, vector)) for j in range(tile.vectors)
        ]
        for (_, j), place in places.items():
            b.store(firsts[j] + b.load(vector, place) if adds else firsts[j], place)

    b.branch(accumulates.ne(0), lambda: begin(adds=True), lambda: begin(adds=False))
    rhs, fetch, line = b.variable(panel), b.variable(upcoming), b.variable(starts)
    stop = first_depth + depth
    with b.loop(0, taps) as tap:
        pointers = [b.load(PTR, b.offset(table, taps * i + tap, PTR)) for i in range(rows)]
        with b.loop(first_depth, stop, run) as first:
            line.set(b.offset(line.get(), tile.columns, vector))
            shares = [
                b.load(halves, b.offset(line.get(), j * vector.lanes, vector))
                for j in range(tile.vectors)
            ]
            sums = {cell: b.variable(shares[cell[1]]) for cell in cells}
            for _ in range(run // _PIECE):
                b.prefetch(fetch.get())
                fetch.set(b.offset(fetch.get(), fetch_step * _PIECE))
            with b.loop(first, b.min(first + run, stop)) as k:
                weights = _step(tile, rhs)
                for i, pointer in enumerate(pointers):
                    step = b.splat(b.load(I32, b.offset(pointer, k, vector)), vector.lanes)
                    for j, column in enumerate(weights):
                        pairs = tile.byte_pairs(b.bitcast(step, column.ty), column)
                        sums[i, j].set(sums[i, j].get() + pairs)
            for cell, place in places.items():
                wide = tile.add_pairs(sums[cell].get(), b.const(halves, 1))
                b.store(b.load(vector, place) + wide, place)
