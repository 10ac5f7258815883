"""The complex dialect. Most of its ops are StableHLO's under other names."""

import dataclasses
from typing import Final

import numpy as np

from eyas.compiler.frontends.mlir.linalg import forms
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import RULES, Results, imports
from eyas.compiler.frontends.mlir.syntax.parser import Parser, custom_form
from eyas.compiler.frontends.mlir.syntax.source import SourceOp
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import complex_numbers
from eyas.compiler.graph.composites.complex_numbers import PART_TYPES, Complex
from eyas.compiler.ir.attributes import ANY
from eyas.format.dtypes import DType

_SYNONYMS: Final = {
    **{
        name: name
        for name in ("abs", "add", "atan2", "log", "rsqrt", "sign", "sqrt", "tan", "tanh")
    },
    "cos": "cosine",
    "create": "complex",
    "div": "divide",
    "exp": "exponential",
    "expm1": "exponential_minus_one",
    "im": "imag",
    "log1p": "log_plus_one",
    "mul": "multiply",
    "neg": "negate",
    "pow": "power",
    "re": "real",
    "sin": "sine",
    "sub": "subtract",
}
_NAMES: Final = tuple(f"complex.{name}" for name in _SYNONYMS)
_REAL_VALUED: Final = ("complex.abs", "complex.angle", "complex.im", "complex.re")


@custom_form(*_NAMES, "complex.angle", "complex.conj")
def read_function(p: Parser, op: SourceOp) -> None:
    forms.read_operands(p, op)
    start = p.scanner.position
    type = p.types.read()
    if not isinstance(type, DType) or type not in PART_TYPES:
        p.scanner.fail("expected a complex type", start)
    taken = PART_TYPES[type] if op.name == "complex.create" else type
    p.check_types(op.operands, [taken] * len(op.operands), start)
    op.set_result_types([PART_TYPES[type] if op.name in _REAL_VALUED else type])


@imports(*_NAMES)
def function(b: GraphBuilder, node: Node) -> Results:
    name = f"stablehlo.{_SYNONYMS[node.op.name.removeprefix('complex.')]}"
    op = dataclasses.replace(node.op, name=name)
    return RULES[name].importer(b, Node(node.walker, op, node.operands))


def _operand(b: GraphBuilder, node: Node, index: int) -> Complex:
    return complex_numbers.as_complex(b, node.number(index))


@imports("complex.conj")
def conjugate(b: GraphBuilder, node: Node) -> Results:
    return complex_numbers.conjugate(b, node.number(0))


@imports("complex.angle")
def angle(b: GraphBuilder, node: Node) -> Results:
    z = _operand(b, node, 0)
    return b.apply("atan2", z.imag, z.real)


custom_form("complex.eq", "complex.neq")(forms.read_predicate)


@imports("complex.eq", "complex.neq")
def compare(b: GraphBuilder, node: Node) -> Results:
    z, w = _operand(b, node, 0), _operand(b, node, 1)
    equal = b.apply("and", b.apply("eq", z.real, w.real), b.apply("eq", z.imag, w.imag))
    return equal if node.op.name == "complex.eq" else b.apply("not", equal)


@custom_form("complex.constant")
def read_constant(p: Parser, op: SourceOp) -> None:
    op.attributes["value"] = p.attributes.read()
    forms.read_colon(p, op)
    op.set_result_types([p.types.read()])


@imports("complex.constant")
def constant(b: GraphBuilder, node: Node) -> Results:
    parts, dtype = node.attribute("value", ANY), node.result_type().dtype
    fits = isinstance(parts, tuple) and [type(part) for part in parts] == [float, float]
    node.expect(fits and dtype in PART_TYPES, "expected two floats and a complex type")
    return node.walker.constant(np.array(complex(*parts), dtype.numpy))
