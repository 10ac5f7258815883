"""The custom syntax of the scf dialect, and of cf.assert."""

from eyas.compiler.frontends.mlir.linalg import forms
from eyas.compiler.frontends.mlir.syntax.parser import Parser, custom_form, terminators
from eyas.compiler.frontends.mlir.syntax.source import TERMINATORS, SourceOp, SourceValue
from eyas.compiler.ir.types import Type
from eyas.format.dtypes import DType

terminators("scf.yield")
TERMINATORS.update(("scf.condition", "scf.forall.in_parallel"))


def _read_carried(p: Parser, op: SourceOp) -> list[SourceValue]:
    """`(%argument = %initial, ...)`. Gives the arguments, and adds the others to the operands."""

    def read() -> SourceValue:
        name = p.argument_name()
        p.scanner.expect("=")
        op.operands.append(p.operand())
        return SourceValue(op.operands[-1].type, name)

    return p.scanner.enclosed("(", read, ")")


def _read_results(p: Parser, op: SourceOp) -> None:
    if p.scanner.accept("->"):
        op.set_result_types(p.types.read_list())


@custom_form("scf.for")
def read_for(p: Parser, op: SourceOp) -> None:
    if p.accept_word("unsigned"):
        op.attributes["unsignedCmp"] = True
    name = p.argument_name()
    for word in ("=", "to", "step"):
        p.scanner.expect(word)
        op.operands.append(p.operand())
    carried = _read_carried(p, op) if p.accept_word("iter_args") else []
    _read_results(p, op)
    start = p.scanner.position
    type: Type = p.types.read() if p.scanner.accept(":") else DType.I64
    p.check_types(op.operands, [type] * 3 + [value.type for value in op.results], start)
    p.region(op, [SourceValue(type, name), *carried])
    p.attribute_dictionary(op)


@custom_form("scf.forall")
def read_forall(p: Parser, op: SourceOp) -> None:
    names = p.scanner.enclosed("(", p.argument_name, ")")
    if p.accept_word("in"):
        op.attributes.update(staticLowerBound=(0,) * len(names), staticStep=(1,) * len(names))
        forms.read_mixed(p, op, "staticUpperBound", "()")
    else:
        for word, key in ("=", "LowerBound"), ("to", "UpperBound"), ("step", "Step"):
            p.scanner.expect(word)
            forms.read_mixed(p, op, f"static{key}", "()")
    shared = _read_carried(p, op) if p.accept_word("shared_outs") else []
    _read_results(p, op)
    p.region(op, [*(SourceValue(DType.I64, name) for name in names), *shared])
    p.attribute_dictionary(op)


@custom_form("scf.forall.in_parallel", "scf.execute_region")
def read_region(p: Parser, op: SourceOp) -> None:
    _read_results(p, op)
    p.accept_word("no_inline")
    p.region(op)
    p.attribute_dictionary(op)


@custom_form("scf.while")
def read_while(p: Parser, op: SourceOp) -> None:
    carried = _read_carried(p, op) if p.scanner.peek() == "(" else []
    p.scanner.expect(":")
    p.signature(op)
    p.region(op, carried)
    p.expect_word("do")
    p.region(op)
    if p.accept_word("attributes"):
        p.attribute_dictionary(op)


@custom_form("scf.condition")
def read_condition(p: Parser, op: SourceOp) -> None:
    op.operands = p.enclosed_operands()
    p.attribute_dictionary(op)
    if values := p.operands():
        p.scanner.expect(":")
        p.operand_types(values)
    op.operands += values


@custom_form("scf.if")
def read_if(p: Parser, op: SourceOp) -> None:
    op.operands = [p.operand()]
    _read_results(p, op)
    p.region(op)
    if p.accept_word("else"):
        p.region(op)
    p.attribute_dictionary(op)


@custom_form("scf.index_switch")
def read_switch(p: Parser, op: SourceOp) -> None:
    """As in the generic form, the default becomes the first region."""
    op.operands, cases = [p.operand()], []
    p.attribute_dictionary(op)
    _read_results(p, op)
    while p.accept_word("case"):
        cases.append(p.integer())
        p.region(op)
    p.expect_word("default")
    p.region(op)
    op.regions.insert(0, op.regions.pop())
    op.attributes["cases"] = tuple(cases)


@custom_form("cf.assert")
def read_assertion(p: Parser, op: SourceOp) -> None:
    op.operands = [p.operand()]
    p.scanner.expect(",")
    op.attributes["msg"] = p.attributes.read()
    p.attribute_dictionary(op)
