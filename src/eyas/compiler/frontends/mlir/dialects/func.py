"""Modules, functions and calls."""

from typing import Any

from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import Results, imports
from eyas.compiler.frontends.mlir.syntax.attributes import FunctionType
from eyas.compiler.frontends.mlir.syntax.parser import Parser, custom_form, terminators
from eyas.compiler.frontends.mlir.syntax.source import SourceOp, SourceValue
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir.attributes import SymbolRef
from eyas.compiler.ir.text.strings import read_name
from eyas.compiler.ir.types import Type

terminators("func.return", "util.return")


@custom_form("builtin.module")
def read_module(p: Parser, op: SourceOp) -> None:
    if p.scanner.accept("@"):
        op.attributes["sym_name"] = read_name(p.scanner)
    if p.accept_word("attributes"):
        p.attribute_dictionary(op)
    p.region(op)


@custom_form("func.func", "util.func")
def read_function(p: Parser, op: SourceOp) -> None:
    scanner = p.scanner
    argument_attributes: list[dict[str, Any]] = []
    result_attributes: list[dict[str, Any]] = []

    def read_type(attributes: list[dict[str, Any]]) -> Type:
        type = p.types.read()
        attributes.append(p.attributes.read_dictionary() if scanner.peek() == "{" else {})
        return type

    def read_argument() -> SourceValue:
        name = p.argument_name() if scanner.peek() == "%" else ""  # A declaration has none.
        if name:
            scanner.expect(":")
        value = SourceValue(read_type(argument_attributes), name)
        p.argument_location(value)
        return value

    for visibility in ("public", "private", "nested"):
        if p.accept_word(visibility):
            op.attributes["sym_visibility"] = visibility
    scanner.expect("@")
    op.attributes["sym_name"] = read_name(scanner)
    arguments = scanner.enclosed("(", read_argument, ")")
    results = []
    if scanner.accept("->"):
        if scanner.peek() == "(":
            results = scanner.enclosed("(", lambda: read_type(result_attributes), ")")
        else:
            results = [p.types.read()]
    op.attributes["function_type"] = FunctionType(tuple(a.type for a in arguments), tuple(results))
    op.attributes["arg_attrs"] = tuple(argument_attributes)
    op.attributes["res_attrs"] = tuple(result_attributes)
    if p.accept_word("attributes"):
        p.attribute_dictionary(op)
    is_declaration = scanner.peek() != "{" and op.attributes.get("sym_visibility") == "private"
    if not is_declaration and not p.region(op, arguments).ops:
        scanner.fail("the function must end in a return", op.position)


@custom_form("func.call", "util.call")
def read_call(p: Parser, op: SourceOp) -> None:
    p.scanner.expect("@")
    op.attributes["callee"] = SymbolRef(read_name(p.scanner))
    op.operands = p.enclosed_operands()
    p.attribute_dictionary(op)
    p.scanner.expect(":")
    p.signature(op)


@imports("func.call", "util.call")
def call(b: GraphBuilder, node: Node) -> Results:
    callee = node.walker.program.callee(node.op)
    if callee is None:
        raise node.invalid("it names no function")
    return node.walker.run(callee.regions[0], node.operands)
