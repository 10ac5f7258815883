"""What converters leave around linalg: global constants, hints, and casts of signedness."""

import dataclasses
from typing import Final

from eyas.compiler.frontends.mlir.dialects import util
from eyas.compiler.frontends.mlir.linalg import forms
from eyas.compiler.frontends.mlir.linalg.tensor import empty
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import REFUSALS, Results, imports
from eyas.compiler.frontends.mlir.syntax.parser import Parser, custom_form
from eyas.compiler.frontends.mlir.syntax.source import SourceOp
from eyas.compiler.frontends.mlir.syntax.types import DYNAMIC
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir.attributes import Dense, SymbolRef
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.text.strings import read_name

_LOADS: Final = ("util.global.load", "ml_program.global_load", "ml_program.global_load_const")

# Without stores, a global that is declared mutable is a constant too.
REFUSALS.update(
    dict.fromkeys(("util.global.store", "ml_program.global_store"), "a global cannot be changed")
)


@custom_form("util.global", "ml_program.global")
def read_global(p: Parser, op: SourceOp) -> None:
    """IREE writes `@name = value`, and ml_program `@name(value) : type`."""
    scanner = p.scanner
    for word in ("public", "private", "mutable"):
        p.accept_word(word)
    scanner.expect("@")
    op.attributes["sym_name"] = read_name(scanner)
    p.attribute_dictionary(op)
    if scanner.accept("("):
        op.attributes["value"] = p.attributes.read()
        scanner.expect(")")
    if scanner.accept(":"):
        p.types.read()
    if scanner.accept("="):
        op.attributes["initial_value"] = p.attributes.read()
    p.attribute_dictionary(op)


@custom_form(*_LOADS)
def read_load(p: Parser, op: SourceOp) -> None:
    p.accept_word("immutable")
    p.scanner.expect("@")
    op.attributes["global"] = SymbolRef(read_name(p.scanner))
    forms.read_colon(p, op)
    op.set_result_types([p.types.read()])


@imports(*_LOADS)
def load(b: GraphBuilder, node: Node) -> Results:
    name = node.op.attributes.get("global")
    definition = node.walker.program.globals.get(name.name) if isinstance(name, SymbolRef) else None
    if definition is None:
        raise node.invalid("there is no such global")
    value = definition.attributes.get("initial_value", definition.attributes.get("value"))
    if not isinstance(value, int | float | Dense):
        raise node.unsupported("the text must hold the value of the global")
    op = dataclasses.replace(node.op, attributes={"value": value})
    return node.walker.constant(util.constant_value(b, Node(node.walker, op, ())))


@custom_form("builtin.unrealized_conversion_cast", "unrealized_conversion_cast")
def read_conversion(p: Parser, op: SourceOp) -> None:
    op.name = "builtin.unrealized_conversion_cast"
    forms.read_cast(p, op)
    p.attribute_dictionary(op)


@imports("builtin.unrealized_conversion_cast")
def conversion(b: GraphBuilder, node: Node) -> Value:
    x, dtype = node.tensor(0), node.result_type().dtype
    if not (x.dtype.is_integer and dtype.is_integer and x.dtype.bits == dtype.bits):
        raise node.unsupported("only the signedness of integers may change")
    return b.bitcast(x, dtype)


@custom_form("ub.poison", "bufferization.alloc_tensor")
def read_undefined(p: Parser, op: SourceOp) -> None:
    if op.name != "ub.poison":
        op.operands = p.enclosed_operands()
    forms.read_colon(p, op)
    op.set_result_types([p.types.read()])


@imports("ub.poison", "bufferization.alloc_tensor")
def undefined(b: GraphBuilder, node: Node) -> Results:
    if len(node.operands) > node.result_type().shape.count(DYNAMIC):
        raise node.unsupported("the only operands may be sizes")
    return empty(b, node)


@custom_form("util.assume.int")
def read_assumption(p: Parser, op: SourceOp) -> None:
    def read_operand() -> None:
        op.operands.append(p.operand())
        p.scanner.bracketed()

    p.scanner.separated(read_operand)
    forms.read_colon(p, op)
    op.set_result_types(p.operand_types(op.operands))


@imports("util.assume.int")
def assumption(b: GraphBuilder, node: Node) -> Results:
    return node.operands
