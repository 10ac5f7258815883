"""The register tile, and the micro-kernels that every contraction shares.

A micro-kernel reads its rows through a table of pointers, one for each row and tap. That one form
serves a matrix with any row stride, and a convolution with any stride, dilation and padding.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Final

from eyas.compiler.graph.ops.contractions import interleave_of
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.targets.kernel.builder import KernelBuilder, Unit
from eyas.compiler.targets.kernel.indexing import ceil_divide
from eyas.compiler.targets.kernel.scalars import Scalars, storage_type
from eyas.compiler.targets.kernel.values import I16, I32, I64, PTR, Ty, Val
from eyas.compiler.targets.llvm_cpu.description import LINE_BYTES, CpuDescription
from eyas.format.dtypes import DType

# Each row needs a pointer, and x86 has no general registers for more.
_MAX_ROWS: Final = 6
# Two pipes with a latency of four need this many independent multiply-adds.
_CHAINS: Final = 8
_UNROLL: Final = 4
# The last arguments of a micro-kernel.
_OPTIONAL: Final = ("taps", "first_depth", "accumulates", "stride")

# By row and vector.
type Sums = dict[tuple[int, int], Val]
# Given a tile's first row, its height and a micro-kernel's arguments, it computes the tile in a way
# of its own, or else takes the usual way, which is the last argument.
type Shortcut = Callable[[Val, Val, Sequence[Val], Callable[[], None]], None]


@dataclass(frozen=True)
class Tile:
    cpu: CpuDescription
    rows: int
    vectors: int
    vector: Ty  # Of sums. A step of the lhs is as wide as one lane, or is a 16-bit float.
    lhs: DType
    rhs: DType  # As the panel holds it. If that is narrower, it is widened in registers.
    small_weights: bool = False

    @property
    def has_byte_dot(self) -> bool:
        return self.cpu.byte_dot is not None and self.lhs is self.cpu.byte_dot.lhs

    @property
    def multiplies_byte_pairs(self) -> bool:
        return self.small_weights and not self.has_byte_dot

    @property
    def types(self) -> str:
        """For the names of micro-kernels."""
        return f"{self.lhs}.{self.rhs}{'.small' * self.small_weights}"

    @property
    def columns(self) -> int:
        return self.vectors * self.vector.lanes

    @property
    def element_bytes(self) -> int:
        return self.vector.element_bytes

    @property
    def unroll(self) -> int:
        """LLVM regroups unrolled integer sums, and then runs out of registers."""
        return _UNROLL if self.vector.is_float else 1

    @property
    def rhs_step_bytes(self) -> int:
        """Of one column of a panel."""
        return self.rhs.size_bytes * interleave_of(self.lhs)

    def load_rhs(self, b: KernelBuilder, address: Val) -> Val:
        stored = storage_type(self.rhs).vector(self.vector.lanes * interleave_of(self.lhs))
        scalars, wide = Scalars(b, self.cpu), self.lhs.computed_as
        narrow = scalars.from_storage(b.load(stored, address), self.rhs)
        return narrow if self.lhs.bits == 8 else scalars.convert(narrow, self.rhs, wide)

    def load_lhs(self, b: KernelBuilder, row: Val, k: Val, further: int) -> Val:
        stored = storage_type(self.lhs) if self.vector.is_float else self.vector.element
        step = b.load(stored, b.offset(b.offset(row, k, stored), further, stored))
        if stored.bits == self.vector.bits:
            return step
        return Scalars(b, self.cpu).from_storage(b.splat(step, self.vector.lanes), self.lhs)

    def multiply_add(self, step: Val, rhs: Val, total: Val) -> Val:
        b, lanes = total.builder, self.vector.lanes
        if interleave_of(self.lhs) == 1:
            return b.fma(step, rhs, total)
        parts = b.bitcast(b.splat(step, lanes), rhs.ty)
        if self.lhs is DType.I16:
            return total + self.add_pairs(parts, rhs)
        if self.cpu.byte_dot and self.has_byte_dot:
            return b.target_intrinsic(self.cpu.byte_dot.intrinsic, self.vector, total, parts, rhs)
        if self.small_weights:
            pairs = self.byte_pairs(parts, rhs)
            return total + self.add_pairs(pairs, b.const(pairs.ty, 1))
        # Only IR that was meant for another CPU comes here.
        wide = b.resize(parts, I32, signed=self.lhs is DType.I8) * b.resize(rhs, I32)
        return total + _add_neighbours(_add_neighbours(wide))

    def add_pairs(self, x: Val, y: Val) -> Val:
        """Of the products of two vectors of i16, in i32."""
        b = x.builder
        if self.cpu.pair_product and x.lanes == 2 * self.vector.lanes:
            return b.target_intrinsic(self.cpu.pair_product, self.vector, x, y)
        return _add_neighbours(b.resize(x, I32) * b.resize(y, I32))

    def byte_pairs(self, unsigned: Val, signed: Val) -> Val:
        b, pairs = unsigned.builder, I16.vector(unsigned.lanes // 2)
        if self.cpu.byte_pair_product:
            return b.target_intrinsic(self.cpu.byte_pair_product, pairs, unsigned, signed)
        x, w = b.bitcast(unsigned, pairs), b.bitcast(signed, pairs)
        return (x & 0xFF) * (w << 8 >> 8) + b.binary("lshr", x, 8) * (w >> 8)


def _add_neighbours(x: Val) -> Val:
    even, odd = (x.builder.shuffle(x, x, range(i, x.lanes, 2)) for i in (0, 1))
    return even + odd


def choose_tile(
    cpu: CpuDescription, lhs: DType, rhs: DType, columns: Dim, *, small_weights: bool = False
) -> Tile:
    """The tallest tile that fills the registers, unless a wider one suits the columns better."""
    element = I32 if interleave_of(lhs) > 1 else storage_type(lhs.computed_as)
    vector = element.vector(cpu.vector_bits // element.bits)
    # Less one register for each vector of the rhs, and one for the broadcast.
    free = cpu.vector_registers - 1
    usual = free // (_MAX_ROWS + 1)
    # Bytes may take two steps, with a register for each and one for a constant.
    free -= 3 * (lhs.bits == 8 and not (cpu.byte_dot and cpu.byte_dot.lhs is lhs))
    tiles = [
        Tile(cpu, min(free // v - 1, _MAX_ROWS), v, vector, lhs, rhs, small_weights)
        for v in (usual, usual + 1)
    ]
    # Without a fused multiply-add, the product needs a register too.
    if not isinstance(columns, int) or not (cpu.has_fma and element.is_float):
        return tiles[0]

    def cycles_per_row(tile: Tile) -> float:
        whole, rest = divmod(-(-columns // vector.lanes), tile.vectors)
        return whole * tile.vectors + (max(rest, _CHAINS / tile.rows) if rest else 0)

    return tiles[cycles_per_row(tiles[1]) < 0.95 * cycles_per_row(tiles[0])]


@dataclass(frozen=True)
class Panel:
    """One panel of a packed rhs, and the rows to multiply it with."""

    # For each row, for each tap: the address of its elements, less `first_depth` of them.
    table: Val
    rows: Val
    taps: Val
    first_depth: Val
    accumulates: Val  # Whether to add to the sums that are at the target.
    depth: Val
    address: Val  # Of [tap, depth, tile columns].
    columns: Val  # That are wanted. The panel is padded.
    # What the next panel will need from memory, which this one's tiles fetch in turn.
    upcoming: Val
    upcoming_fraction: float = 1.0  # Its size, in panels.


@dataclass(frozen=True)
class Multiplier:
    """Multiplies rows by panels, for a product with `all_rows` x `all_columns` results."""

    b: KernelBuilder
    tile: Tile
    all_rows: Dim
    all_columns: Dim
    # With few rows and a short depth, the tiles that are not whole need a short prologue too.
    is_short: bool = False

    def multiply(
        self,
        panel: Panel,
        all_rows: Val,
        target: Callable[[Val], Val],
        stride: Val,
        after_tile: Callable[[Val, Val], None] | None = None,
        before_tile: Callable[[Val], None] | None = None,
        take_whole_tile: Callable[[Val, Sums], None] | None = None,
        shortcut: Shortcut | None = None,
    ) -> None:
        """Write each tile at `target(first row)`.

        Whole vectors are written. The callbacks get the first row, and `after_tile` the row count.
        With `take_whole_tile`, most tiles are computed on the spot and go there instead, in
        registers. Then nothing `accumulates`.
        """
        b, tile = self.b, self.tile
        tile_count = ceil_divide(panel.rows, tile.rows)
        step_bytes = math.ceil(
            tile.unroll * tile.columns * tile.rhs_step_bytes * panel.upcoming_fraction
        )
        fetch_step = b.min(ceil_divide(b.const(I64, step_bytes), tile_count), LINE_BYTES)
        fetched_per_tile = fetch_step * panel.taps * ceil_divide(panel.depth, tile.unroll)

        def arguments(number: Val, row: Val) -> tuple[Val, ...]:
            return (
                b.offset(panel.table, row * panel.taps, PTR),
                panel.address,
                target(row),
                b.offset(panel.upcoming, number * fetched_per_tile),
                fetch_step,
                panel.depth,
                panel.taps,
                panel.first_depth,
                b.resize(panel.accumulates, I64, signed=False),
                stride,
            )

        whole_count = b.const(I64, 0)
        if take_whole_tile is not None:
            is_even = b.binary("urem", panel.rows, tile.rows).eq(0)
            whole_count = b.select(is_even, tile_count, b.max(tile_count - 2, 0))
            whole_count = b.select(panel.columns >= tile.columns, whole_count, 0)
            with b.loop(0, whole_count) as number:
                row = number * tile.rows
                if before_tile is not None:
                    before_tile(row)
                take_whole_tile(
                    row, _sums(b, tile, tile.rows, tile.vectors, 1, arguments(number, row))
                )
        next_row = b.variable(whole_count * tile.rows)
        with b.loop(whole_count, tile_count) as number:
            row = next_row.get()
            # Two tiles of middling height beat a full one and a low one, which waits on latency.
            left = panel.rows - row
            height = b.select(left < 2 * tile.rows, (left + 1) >> 1, tile.rows)
            height = b.select(left <= tile.rows, left, height)
            if before_tile is not None and take_whole_tile is None:
                before_tile(row)
            given, is_mostly_whole = arguments(number, row), not (take_whole_tile or shortcut)
            call = functools.partial(
                self._call, height, panel.columns, all_rows, given, is_mostly_whole
            )
            if shortcut is None:
                call()
            else:
                shortcut(row, height, given, call)
            if after_tile is not None:
                after_tile(row, height)
            next_row.set(row + height)

    def _call(
        self,
        height: Val,
        columns: Val,
        all_rows: Val,
        arguments: Sequence[Val],
        is_mostly_whole: bool,
    ) -> None:
        """A whole tile gets a kernel with a short prologue, which counts if the depth is short."""
        b, tile = self.b, self.tile
        usual = dict(zip(_OPTIONAL, (1, 0, 0, tile.columns), strict=True))
        given = dict(zip(_OPTIONAL, arguments[-len(usual) :], strict=True))
        known = {name: value for name, value in usual.items() if given[name].constant == value}

        def passed(built_in: Mapping[str, int]) -> list[Val]:
            return [*arguments[: -len(usual)], *(given[n] for n in usual if n not in built_in)]

        def any_tile() -> None:
            built_in = {"taps": 1} if self.is_short and "taps" in known else {}
            b.call(self._micro_kernel(height, columns, all_rows, built_in), *passed(built_in))

        if (
            not is_mostly_whole
            or self.is_short
            or "taps" not in known
            or dims.bounds(self.all_rows)[1] < 2 * tile.rows
        ):
            any_tile()
            return
        whole = _define(b, tile, tile.rows, tile.vectors, splits=1, known=known)
        is_whole = height.eq(tile.rows) & (columns > tile.columns - tile.vector.lanes)
        b.branch(is_whole, lambda: b.call(whole, *passed(known)), any_tile)

    def _micro_kernel(
        self, height: Val, columns: Val, all_rows: Val, known: Mapping[str, int]
    ) -> Val:
        """The address of the exact kernel. Only those that the shape can need are generated."""
        b, tile, lanes = self.b, self.tile, self.tile.vector.lanes
        widths = range(1, tile.vectors + 1)
        if isinstance(self.all_columns, int):
            count = -(-self.all_columns // lanes)
            needed = {min(count, tile.vectors), count % tile.vectors or tile.vectors}
            widths = [width for width in widths if width in needed]  # type: ignore[assignment]
        most_rows = dims.bounds(self.all_rows)[1]
        heights = (
            [most_rows] if self.all_rows == most_rows <= tile.rows else range(1, tile.rows + 1)
        )
        chosen = b.const(PTR, 0)
        for width in widths:
            by_height = b.const(PTR, 0)
            for rows in heights:
                kernel = _define(b, tile, rows, width, splits=1, known=known)
                by_height = b.select(height.eq(rows), kernel, by_height)
            if dims.bounds(self.all_rows)[0] <= 1:
                # Chosen by the whole product, so that sums do not depend on how it is shared out.
                kernel = _define(b, tile, 1, width, splits=_UNROLL, known=known)
                by_height = b.select(all_rows.eq(1), kernel, by_height)
            chosen = b.select(columns > (width - 1) * lanes, by_height, chosen)
        return chosen


def _define(
    b: KernelBuilder,
    tile: Tile,
    rows: int,
    vectors: int,
    splits: int,
    known: Mapping[str, int] | None = None,
) -> Val:
    """`known` has the optional arguments that are built in rather than passed."""
    name, entries = _micro_kernel_code(tile, rows, vectors, splits, tuple((known or {}).items()))
    b.unit.entries.update(entries)
    return b.symbol(name)


@functools.lru_cache(maxsize=512)
def _micro_kernel_code(
    tile: Tile, rows: int, vectors: int, splits: int, built_in: tuple[tuple[str, int], ...]
) -> tuple[str, Mapping[str, str]]:
    """Most of a module's kernels need the same few."""
    known, unit = dict(built_in), Unit()
    name = f"tile.{rows}x{vectors}of{tile.vectors}.{tile.types}.split{splits}"
    name += "".join(f".{key}{value}" for key, value in known.items())

    def emit(b: KernelBuilder) -> None:
        passed = iter(b.parameters[6:])
        optional = (b.const(I64, known[key]) if key in known else next(passed) for key in _OPTIONAL)
        arguments = [*b.parameters[:6], *optional]
        for cell, total in _sums(b, tile, rows, vectors, splits, arguments).items():
            b.store(total, _place(tile, arguments[2], arguments[-1], *cell))

    unit.shared(name, [PTR] * 4 + [I64] * (2 + len(_OPTIONAL) - len(known)), emit)
    return name, unit.entries


def _place(tile: Tile, target: Val, stride: Val, i: int, j: int) -> Val:
    b = target.builder
    return b.offset(b.offset(target, stride * i, tile.vector), j * tile.vector.lanes, tile.vector)


def _sums(
    b: KernelBuilder, tile: Tile, rows: int, vectors: int, splits: int, arguments: Sequence[Val]
) -> Sums:
    """With `splits`, a single row keeps several partial sums: a matrix-vector kernel."""
    table, panel, target, upcoming, fetch_step, depth, taps, first_depth, accumulates, stride = (
        arguments
    )
    vector, lanes = tile.vector, tile.vector.lanes
    cells = [(i, j) for i in range(rows) for j in range(vectors)]
    sums = [{cell: b.variable(b.const(vector, 0)) for cell in cells} for _ in range(splits)]

    if accumulates.constant != 0:
        with b.when(accumulates.ne(0)):
            for cell in cells:
                sums[0][cell].set(b.load(vector, _place(tile, target, stride, *cell)))
    rhs, fetch = b.variable(panel), b.variable(upcoming)

    def steps(k: Val, count: int) -> None:
        start = rhs.get()
        for u in range(count):
            offsets = (u * tile.columns + j * lanes for j in range(vectors))
            columns = [
                tile.load_rhs(b, b.offset(start, offset * tile.rhs_step_bytes))
                for offset in offsets
            ]
            for i, pointer in enumerate(pointers):
                element = tile.load_lhs(b, pointer, k, u)
                for j, column in enumerate(columns):
                    total = sums[u % splits][i, j]
                    total.set(tile.multiply_add(element, column, total.get()))
        rhs.set(b.offset(start, count * tile.columns * tile.rhs_step_bytes))

    unroll = max(tile.unroll, splits)
    unrolled_stop, stop = first_depth + (depth & -unroll), first_depth + depth
    with b.loop(0, taps) as tap:
        pointers = [b.load(PTR, b.offset(table, taps * i + tap, PTR)) for i in range(rows)]
        with b.loop(first_depth, unrolled_stop, unroll) as k:
            b.prefetch(fetch.get())
            fetch.set(b.offset(fetch.get(), fetch_step))
            steps(k, unroll)
        if unroll > 1 and (depth & unroll - 1).constant != 0:
            with b.loop(unrolled_stop, stop) as k:
                steps(k, 1)
    return {
        cell: functools.reduce(Val.__add__, (part[cell].get() for part in sums)) for cell in cells
    }
