"""One row by large weights, which takes as long as reading them.

A core reads memory a third faster as several streams than as one, and slower if it is told to
prefetch (on Zen 3: 36, 28 and 25 GB/s for two). So a row takes several panels side by side.
"""

from collections.abc import Sequence
from typing import Final

from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.values import I64, PTR, Val
from eyas.compiler.targets.llvm_cpu.tiles import Tile

_STREAMS: Final = (4, 3)


def stream_count(tile: Tile, columns: int) -> int:
    """Of two good numbers, the one whose sets of panels share out more evenly among threads."""
    panels = -(-columns // tile.columns)
    return min(min(_STREAMS, key=lambda n: (-(-panels // n) + 3) // 4 * n), panels)


def stream_columns(first: Val, tile: Tile, columns: int) -> list[Val]:
    """The first column of each stream. Past the end, the last panel is read again."""
    last = (columns - 1) // tile.columns * tile.columns
    count = stream_count(tile, columns)
    return [first.builder.min(first + i * tile.columns, last) for i in range(count)]


def add_row_products(tile: Tile, sums: Val, row: Val, depth: Val, panels: Sequence[Val]) -> None:
    """Add the row's products with the panels to `sums`."""

    def emit(b: KernelBuilder) -> None:
        sums, row, depth, *panels = b.parameters
        vector, count = tile.vector, len(panels) * tile.vectors
        places = [b.offset(sums, i * vector.lanes, vector) for i in range(count)]
        totals = [b.variable(b.load(vector, place)) for place in places]
        with b.loop(0, depth) as k:
            element = b.load(vector.element, b.offset(row, k, vector))
            for i, total in enumerate(totals):
                line = b.offset(panels[i // tile.vectors], k * (tile.columns * tile.rhs_step_bytes))
                weights = b.offset(line, i % tile.vectors * vector.lanes * tile.rhs_step_bytes)
                total.set(tile.multiply_add(element, tile.load_rhs(b, weights), total.get()))
        for total, place in zip(totals, places, strict=True):
            b.store(total.get(), place)

    b, name = sums.builder, f"row.{len(panels)}x{tile.vectors}.{tile.types}"
    function = b.unit.shared(name, [PTR, PTR, I64, *[PTR] * len(panels)], emit)
    b.call(function, sums, row, depth, *panels)
