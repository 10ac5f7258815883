"""Pieces of custom syntax that several of these dialects share."""

from collections.abc import Iterator
from typing import Final

from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.syntax.parser import Parser
from eyas.compiler.frontends.mlir.syntax.source import SourceOp
from eyas.compiler.ir.attributes import INTS
from eyas.compiler.ir.dims import Shape
from eyas.compiler.ir.text.scanner import token
from eyas.compiler.ir.types import TensorType, Type
from eyas.format.dtypes import DType

# In a list of integers, it stands for the next operand.
OPERAND: Final = -(1 << 63)

# They only allow a compiler more than it would otherwise do.
_FLAGS: Final = token(r"(?:fastmath|overflow)\s*+<[\w\s,]*+>|(?:exact|nneg|disjoint)\b")


def read_operands(p: Parser, op: SourceOp) -> None:
    """`%a, %b flags {attributes} :`."""
    op.operands += p.operands()
    read_colon(p, op)


def read_colon(p: Parser, op: SourceOp) -> None:
    while p.scanner.match(_FLAGS):
        pass
    p.attribute_dictionary(op)
    p.scanner.expect(":")


def read_common_type(p: Parser, op: SourceOp) -> Type:
    """The one type that all operands have."""
    start = p.scanner.position
    type = p.types.read()
    p.check_types(op.operands, [type] * len(op.operands), start)
    return type


def read_same_types(p: Parser, op: SourceOp) -> None:
    """`%a, %b : type`, which the result has too."""
    read_operands(p, op)
    op.set_result_types([read_common_type(p, op)])


def read_predicate(p: Parser, op: SourceOp) -> None:
    """`%a, %b : type`, with a truth value for each element."""
    read_operands(p, op)
    op.set_result_types([with_element_type(read_common_type(p, op), DType.BOOL)])


def read_change_of_type(p: Parser, op: SourceOp, word: str) -> None:
    """`type to type`, where the first is that of the first operand."""
    p.operand_types(op.operands[:1])
    p.scanner.expect(word)
    op.set_result_types([p.types.read()])


def read_cast(p: Parser, op: SourceOp) -> None:
    read_operands(p, op)
    read_change_of_type(p, op, "to")


def with_element_type(type: Type, dtype: DType) -> Type:
    return TensorType(type.shape, dtype) if isinstance(type, TensorType) else dtype


def element_type(type: Type) -> Type:
    return type.dtype if isinstance(type, TensorType) else type


def read_assigned(p: Parser, word: str) -> bool:
    """`word =`, if that comes next."""
    found = p.accept_word(word)
    if found:
        p.scanner.expect("=")
    return found


def read_mixed(p: Parser, op: SourceOp, name: str, brackets: str = "[]") -> None:
    """`[1, %n]`. The values join the op's operands."""

    def read() -> int:
        if p.scanner.peek() != "%":
            return p.integer()
        op.operands.append(p.operand())
        return OPERAND

    op.attributes[name] = tuple(p.scanner.enclosed(brackets[0], read, brackets[1]))


def mixed(node: Node, name: str, operands: Iterator[int], *, signed: bool = False) -> Shape:
    """A list that `read_mixed` has read. `operands` counts through the positions of its values."""
    listed = node.attribute(name, INTS)
    return tuple(node.size(next(operands), signed=signed) if n == OPERAND else n for n in listed)


def expect_operands(node: Node, count: int) -> None:
    node.expect(len(node.operands) == count, f"expected {count} operand(s)")
