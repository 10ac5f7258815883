"""pack and unpack, which cut some axes of a tensor into tiles and put the tiles' axes last."""

import itertools
from dataclasses import dataclass

from eyas.compiler.frontends.mlir.linalg import forms
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import imports
from eyas.compiler.frontends.mlir.syntax.parser import Parser, custom_form
from eyas.compiler.frontends.mlir.syntax.source import SourceOp
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir.attributes import INTS
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Dim, Shape


@custom_form("linalg.pack", "linalg.unpack", "tensor.pack", "tensor.unpack")
def read_packing(p: Parser, op: SourceOp) -> None:
    scanner = p.scanner
    op.operands = [p.operand()]
    if p.accept_word("padding_value"):
        scanner.expect("(")
        forms.read_operands(p, op)
        p.operand_types(op.operands[1:])
        scanner.expect(")")
    for key in ("outer_dims_perm", "inner_dims_pos"):
        if forms.read_assigned(p, key):
            op.attributes[key] = p.integers()
    p.expect_word("inner_tiles")
    scanner.expect("=")
    forms.read_mixed(p, op, "static_inner_tiles")
    p.expect_word("into")
    op.operands.insert(1, p.operand())
    forms.read_colon(p, op)
    start = scanner.position
    forms.read_change_of_type(p, op, "->")
    p.check_types(op.operands[1:2], [op.results[0].type], start)


@dataclass(frozen=True)
class _Tiling:
    # For each packed axis, its place once each tile's axis stands after the axis that it cuts.
    order: list[int]
    tiled: Shape  # The sizes in that arrangement.
    padded: Shape  # The same, with each such pair of axes as one.


def _first_tile_operand(node: Node) -> int:
    count = node.attribute("static_inner_tiles", INTS).count(forms.OPERAND)
    node.expect(len(node.operands) - count >= 2, "there are too few operands")
    return len(node.operands) - count


def _tiling(b: GraphBuilder, node: Node, rank: int, packed: Shape) -> _Tiling:
    tiles = forms.mixed(node, "static_inner_tiles", itertools.count(_first_tile_operand(node)))
    cut = node.axes("inner_dims_pos", rank)
    outer = node.checked_axes(node.integers("outer_dims_perm", ()) or range(rank), rank)
    node.expect(
        (len(outer), len(cut), len(packed)) == (rank, len(tiles), rank + len(tiles)),
        "the packed tensor must have the other's axes, and one more for each tile",
    )
    sizes: dict[tuple[int, bool], Dim] = {(axis, False): packed[i] for i, axis in enumerate(outer)}
    for axis, tile, size in zip(cut, tiles, packed[rank:], strict=True):
        sizes[axis, True] = b.same_size(tile, size, "a tile has the size {0}, but its axis {1}")
    places = sorted(sizes)
    padded = tuple(sizes[axis, False] * sizes.get((axis, True), 1) for axis in range(rank))
    return _Tiling(list(map(places.index, sizes)), tuple(map(sizes.__getitem__, places)), padded)


@imports("linalg.pack", "tensor.pack", partwise=True)
def pack(b: GraphBuilder, node: Node) -> Value:
    x = node.tensor(0)
    tiling = _tiling(b, node, x.rank, node.tensor(1).shape)
    pairs = list(zip(x.shape, tiling.padded, strict=True))
    if _first_tile_operand(node) > 2:
        x = b.pad(x, (0,) * x.rank, (new - old for old, new in pairs), node.tensor(2))
    else:
        for pair in pairs:
            b.same_size(*pair, "without a padding_value, {0} elements cannot fill tiles of {1}")
    return b.transpose(b.reshape(x, tiling.tiled), tiling.order)


@imports("linalg.unpack", "tensor.unpack", partwise=True)
def unpack(b: GraphBuilder, node: Node) -> Value:
    x, shape = node.tensor(0), node.tensor(1).shape
    tiling = _tiling(b, node, len(shape), x.shape)
    x = b.reshape(b.transpose(x, map(tiling.order.index, range(x.rank))), tiling.padded)
    return b.slice(x, (0,) * x.rank, shape, (1,) * x.rank)
