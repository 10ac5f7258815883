"""The ops of the tensor dialect that read or replace a part of a tensor."""

import itertools
from typing import Final

from eyas.compiler.frontends.mlir.linalg import forms
from eyas.compiler.frontends.mlir.linalg.points import loop_indices, single_element
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import imports
from eyas.compiler.frontends.mlir.syntax.parser import Parser, custom_form
from eyas.compiler.frontends.mlir.syntax.source import SourceOp
from eyas.compiler.frontends.mlir.syntax.types import DYNAMIC
from eyas.compiler.graph import folding, ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir.attributes import INTS
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape

_LISTS: Final = ("static_offsets", "static_sizes", "static_strides")


def _read_source_and_target(p: Parser, op: SourceOp) -> None:
    op.operands = [p.operand()]
    if "insert" in op.name:
        p.expect_word("into")
        op.operands.append(p.operand())


@custom_form("tensor.extract", "tensor.insert")
def read_element_access(p: Parser, op: SourceOp) -> None:
    _read_source_and_target(p, op)
    tensor = op.operands[-1]
    op.operands += p.enclosed_operands("[", "]")
    forms.read_colon(p, op)
    p.operand_types([tensor])
    op.set_result_types([tensor.type if "insert" in op.name else forms.element_type(tensor.type)])


@imports("tensor.extract", partwise=True)
def extract(b: GraphBuilder, node: Node) -> Value:
    """An index from data is clamped to its axis."""
    x, indices = node.tensor(0), node.tensors(1)
    if not indices:  # In a body, a tensor of rank 0 may stand for one at each point.
        node.expect(node.walker.elementwise or not x.rank, f"expected {x.rank} indices")
        return x
    node.expect(len(indices) == x.rank, f"expected {x.rank} indices")
    if node.walker.elementwise or any(folding.sizes_of(index) is None for index in indices):
        return b.gather(x, indices)
    ones = (1,) * x.rank
    return b.reshape(b.slice(x, (node.size(1 + i) for i in range(x.rank)), ones, ones), ())


@imports("tensor.insert", partwise=True)
def insert(b: GraphBuilder, node: Node) -> Value:
    """An element outside the tensor is dropped."""
    element, x, indices = node.tensor(0), node.tensor(1), node.tensors(2)
    return b.scatter(x, indices, element) if indices else element


@custom_form("tensor.extract_slice", "tensor.insert_slice", "tensor.parallel_insert_slice")
def read_slice_access(p: Parser, op: SourceOp) -> None:
    _read_source_and_target(p, op)
    for name in _LISTS:
        forms.read_mixed(p, op, name)
    forms.read_colon(p, op)
    start = p.scanner.position
    forms.read_change_of_type(p, op, "into" if "insert" in op.name else "to")
    if "insert" in op.name:
        p.check_types(op.operands[1:2], [op.results[0].type], start)


def _part(node: Node, first_operand: int) -> list[Shape]:
    """The offsets, the sizes and the strides."""
    operands = itertools.count(first_operand)
    return [forms.mixed(node, name, operands, signed=name != "static_sizes") for name in _LISTS]


def _without_unit_axes(node: Node, shape: Shape, declared: Shape) -> Shape:
    """A slice may drop axes whose size is written as 1."""
    kept = list(shape)
    stated = [DYNAMIC if n == forms.OPERAND else n for n in node.attribute("static_sizes", INTS)]
    for axis in range(len(declared) + 1):
        while len(kept) > len(declared) and stated[axis] == 1 and declared[axis:][:1] != (1,):
            del kept[axis], stated[axis]
    node.expect(len(kept) == len(declared), f"the sizes do not give a rank of {len(declared)}")
    return tuple(kept)


@imports("tensor.extract_slice", partwise=True)
def extract_slice(b: GraphBuilder, node: Node) -> Value:
    x = b.slice(node.tensor(0), *_part(node, 1))
    return b.reshape(x, _without_unit_axes(node, x.shape, node.result_type().shape))


@imports("tensor.insert_slice", "tensor.parallel_insert_slice", partwise=True)
def insert_slice(b: GraphBuilder, node: Node) -> Value:
    update, x = node.tensor(0), node.tensor(1)
    starts, shape, strides = _part(node, 2)
    replaced = b.slice(x, starts, shape, strides)
    if replaced is not x and isinstance(op := replaced.producer, ops.Slice):
        for requirement in op.requirements():  # Nothing uses the slice, so it will be dropped.
            b.require(requirement.condition, requirement.message, *requirement.values)
    declared = tuple(n if isinstance(n, int) else DYNAMIC for n in update.shape)
    for pair in zip(update.shape, _without_unit_axes(node, shape, declared), strict=True):
        b.same_size(*pair, "the source has the size {0}, but the slice {1}")
    update = b.reshape(update, shape)
    if replaced is x:
        return update
    if set(strides) == {1} and (fill := single_element(b, x)) is not None:
        high = (n - start - size for n, start, size in zip(x.shape, starts, shape, strict=True))
        return b.pad(update, starts, high, fill)
    steps = zip(loop_indices(b, shape), starts, strides, strict=True)
    return b.scatter(x, [b.add(b.mul(i, stride), start) for i, start, stride in steps], update)
