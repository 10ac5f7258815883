"""The ops of the affine dialect that compute indices."""

import itertools
from functools import partial, reduce

from eyas.compiler.frontends.mlir.linalg import forms
from eyas.compiler.frontends.mlir.linalg.points import evaluated
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import Results, imports
from eyas.compiler.frontends.mlir.syntax.affine import AffineMap
from eyas.compiler.frontends.mlir.syntax.parser import Parser, custom_form
from eyas.compiler.frontends.mlir.syntax.source import SourceOp
from eyas.compiler.graph import folding
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.arithmetic import floor_divide
from eyas.compiler.ir.attributes import INTS
from eyas.compiler.ir.core import Value
from eyas.format.dtypes import DType


@custom_form("affine.apply", "affine.min", "affine.max")
def read_application(p: Parser, op: SourceOp) -> None:
    op.attributes["map"] = p.attributes.read()
    op.operands = p.enclosed_operands()
    if p.scanner.peek() == "[":
        op.operands += p.enclosed_operands("[", "]")
    p.attribute_dictionary(op)
    op.set_result_types([DType.I64])


@imports("affine.apply", "affine.min", "affine.max")
def apply(b: GraphBuilder, node: Node) -> Value:
    map, combiner = node.op.attributes.get("map"), node.op.name.removeprefix("affine.")
    if not isinstance(map, AffineMap) or not map.results:
        raise node.invalid("expected an affine map with a result")
    node.expect(combiner != "apply" or len(map.results) == 1, "the map must have one result")
    variables, count = (*map.dimensions, *map.symbols), len(map.dimensions)
    forms.expect_operands(node, len(variables))
    operands = node.tensors()
    known = [n.item() for x in operands if not x.rank and (n := folding.sizes_of(x)) is not None]
    if len(known) == len(operands):
        results = [b.sizes(size) for size in map.apply(known[:count], known[count:])]
    else:
        values = dict(zip(variables, operands, strict=True))
        results = [evaluated(b, result, values) for result in map.results]
    return reduce(partial(b.apply, combiner), results)


@custom_form("affine.delinearize_index")
def read_delinearize(p: Parser, op: SourceOp) -> None:
    op.operands = [p.operand()]
    p.expect_word("into")
    forms.read_mixed(p, op, "static_basis", "()")
    forms.read_colon(p, op)
    op.set_result_types(p.scanner.separated(p.types.read))


@custom_form("affine.linearize_index")
def read_linearize(p: Parser, op: SourceOp) -> None:
    p.accept_word("disjoint")
    op.operands = p.enclosed_operands("[", "]")
    p.expect_word("by")
    forms.read_mixed(p, op, "static_basis", "()")
    forms.read_colon(p, op)
    op.set_result_types([p.types.read()])


def _inner_sizes(b: GraphBuilder, node: Node, first_operand: int, rank: int) -> list[Value]:
    """The basis, less the size of the outermost axis, which it may or may not give."""
    operands, listed = itertools.count(first_operand), node.attribute("static_basis", INTS)
    node.expect(rank > 0 and rank - len(listed) in (0, 1), f"the basis does not fit {rank} indices")
    basis = [node.tensor(next(operands)) if n == forms.OPERAND else b.sizes(n) for n in listed]
    return basis[len(basis) + 1 - rank :]


@imports("affine.delinearize_index")
def delinearize(b: GraphBuilder, node: Node) -> Results:
    rest, indices = node.tensor(0), []
    for size in reversed(_inner_sizes(b, node, 1, len(node.op.results))):
        quotient = floor_divide(b, rest, size)
        indices.append(b.sub(rest, b.mul(quotient, size)))
        rest = quotient
    return [rest, *reversed(indices)]


@imports("affine.linearize_index")
def linearize(b: GraphBuilder, node: Node) -> Value:
    rank = len(node.operands) - node.attribute("static_basis", INTS).count(forms.OPERAND)
    flat = node.tensor(0)
    for axis, size in enumerate(_inner_sizes(b, node, rank, rank), 1):
        flat = b.add(b.mul(flat, size), node.tensor(axis))
    return flat
