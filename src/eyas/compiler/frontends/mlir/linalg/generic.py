"""The linalg ops that have a body, and the syntax of all structured ops."""

from collections.abc import Sequence
from functools import partial
from typing import Final

import numpy as np

from eyas.compiler.frontends.mlir.items import Item
from eyas.compiler.frontends.mlir.linalg.forms import element_type, read_assigned
from eyas.compiler.frontends.mlir.linalg.loop_nest import projection
from eyas.compiler.frontends.mlir.linalg.points import loop_indices, points_of
from eyas.compiler.frontends.mlir.linalg.structured import compute
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import Results, imports
from eyas.compiler.frontends.mlir.syntax.affine import AffineMap
from eyas.compiler.frontends.mlir.syntax.parser import Parser, custom_form, terminators
from eyas.compiler.frontends.mlir.syntax.source import Region, SourceOp, SourceValue
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites.complex_numbers import Complex
from eyas.compiler.ir.attributes import ANY
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.text.scanner import token
from eyas.format.dtypes import DType

_PAYLOAD: Final = token(r"\{\s*+((?:arith|math|complex)\.\w++)\s*+(?=[{}])")

terminators("linalg.yield")


def read_ins_and_outs(p: Parser, op: SourceOp) -> None:
    """`ins(%a : type) outs(%b : type)`. Each output is also a result."""
    for word in ("ins", "outs"):
        values = []
        if p.accept_word(word):
            p.scanner.expect("(")
            if values := p.operands():
                p.scanner.expect(":")
                p.operand_types(values)
            p.scanner.expect(")")
        op.operands += values
    op.set_result_types([value.type for value in values])


def read_result_types(p: Parser, op: SourceOp) -> None:
    if p.scanner.accept("->"):
        start = p.scanner.position
        p.check_types(op.results, p.types.read_list(), start)


@custom_form("linalg.generic")
def read_generic(p: Parser, op: SourceOp) -> None:
    start = p.scanner.position
    traits = p.attributes.read()
    if not isinstance(traits, dict):
        p.scanner.fail("expected {indexing_maps = ..., iterator_types = ...}", start)
    op.attributes.update(traits)
    read_ins_and_outs(p, op)
    if read_assigned(p, "attrs"):
        p.attribute_dictionary(op)
    p.region(op)
    read_result_types(p, op)


@custom_form("linalg.map", "linalg.reduce")
def read_map_or_reduce(p: Parser, op: SourceOp) -> None:
    """The body follows, with its arguments before it, or else is one op: `{ arith.addf }`."""
    scanner, payload = p.scanner, None
    if found := scanner.match(_PAYLOAD):
        payload = SourceOp(found[1], found.start(1), op.location)
        p.attribute_dictionary(payload)
        scanner.expect("}")
    read_ins_and_outs(p, op)
    if read_assigned(p, "dimensions"):
        op.attributes["dimensions"] = p.integers()
    p.attribute_dictionary(op)
    if payload is None:
        p.region(op, scanner.enclosed("(", p.argument, ")"))
        return
    arguments = [SourceValue(element_type(value.type)) for value in op.operands]
    payload.operands = arguments[:-1] if op.name == "linalg.map" else arguments[::-1]
    payload.set_result_types([value.type for value in arguments[-1:]])
    end = SourceOp("linalg.yield", payload.position, op.location, payload.results)
    op.regions.append(Region(arguments, [payload, end]))


@custom_form("linalg.index")
def read_index(p: Parser, op: SourceOp) -> None:
    op.attributes["dim"] = p.integer()
    p.attribute_dictionary(op)
    p.scanner.expect(":")
    op.set_result_types([p.types.read()])


def indexing_maps(node: Node) -> tuple[AffineMap, ...]:
    maps = node.attribute("indexing_maps", ANY)
    fits = isinstance(maps, tuple) and all(isinstance(map, AffineMap) for map in maps)
    node.expect(fits, "'indexing_maps' must be a list of affine maps")
    return tuple(maps)


@imports("linalg.generic")
def generic(b: GraphBuilder, node: Node) -> Results:
    """The maps alone say which loops are reduced: those that an output's map leaves out."""
    return compute(b, node, indexing_maps(node), node.numbers(), partial(node.map_region, 0))


@imports("linalg.map")
def map_elements(b: GraphBuilder, node: Node) -> Results:
    def body(elements: Sequence[Item]) -> list[Item]:
        # Only newer versions give the body the output's element.
        takes_output = len(node.region(0).arguments) == len(elements)
        return node.map_region(0, elements if takes_output else elements[:-1])

    rank, operands = node.number(0).rank, node.numbers()
    return compute(b, node, [projection(rank, range(rank))] * len(operands), operands, body)


@imports("linalg.reduce")
def reduce(b: GraphBuilder, node: Node) -> Results:
    rank, count = node.number(0).rank, len(node.op.results)
    axes = node.axes("dimensions", rank)
    kept = [axis for axis in range(rank) if axis not in axes]
    maps = [projection(rank, range(rank))] * count + [projection(rank, kept)] * count
    return compute(b, node, maps, node.numbers(), partial(node.map_region, 0))


@imports("linalg.index")
def index(b: GraphBuilder, node: Node) -> Value:
    shape = points_of(node).shape
    indices = loop_indices(b, shape)[node.axis("dim", len(shape))]
    if node.walker.harness is None:
        return indices
    # Otherwise the builder would fold a small test that computes from indices alone.
    zero = node.walker.constant(np.zeros((), DType.I64.numpy), unfoldable=True)
    assert not isinstance(zero, Complex)
    return b.add(indices, zero)
