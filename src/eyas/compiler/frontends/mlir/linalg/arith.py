"""The arith dialect, on scalars and on tensors."""

from collections.abc import Callable
from typing import Final

import numpy as np

from eyas.compiler.frontends.mlir.dialects import util
from eyas.compiler.frontends.mlir.linalg import forms, signless
from eyas.compiler.frontends.mlir.node import Node
from eyas.compiler.frontends.mlir.registry import Results, imports
from eyas.compiler.frontends.mlir.syntax.parser import Parser, custom_form
from eyas.compiler.frontends.mlir.syntax.source import SourceOp
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import bits, complex_numbers
from eyas.compiler.graph.composites.arithmetic import floor_divide
from eyas.compiler.graph.composites.conversion import to_power_of_two
from eyas.compiler.graph.composites.precision import widened
from eyas.compiler.ir.attributes import Dense
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.text.scanner import END_OF_WORD, token
from eyas.format.dtypes import DType

# Takes the builder, then the operands.
type Function = Callable[..., Value]

_INDEX: Final = token(rf"(-?\d{{1,18}}+)\s*+:\s*+index{END_OF_WORD}")


def scalar_op(name: str) -> Function:
    return lambda b, *operands: b.apply(name, *operands)


def _all_signed(b: GraphBuilder, *operands: Value) -> list[Value]:
    return [signless.signed(b, x) for x in operands]


def _on(interpret: Callable[..., list[Value]], function: Function | str) -> Function:
    """The function on one reading of the operands' bits. The result has the operands' type."""
    apply = scalar_op(function) if isinstance(function, str) else function
    return lambda b, x, y: signless.truncated(b, apply(b, *interpret(b, x, y)), x.dtype)


def _extreme(name: str) -> Function:
    """Reductions know the unsigned minimum and maximum by these bitcasts."""

    def function(b: GraphBuilder, x: Value, y: Value) -> Value:
        operands = (x, y) if x.dtype is DType.BOOL else signless.all_unsigned(b, x, y)
        return b.bitcast(b.apply(name, *operands), x.dtype)

    return function


def _ceiling_quotient(b: GraphBuilder, x: Value, y: Value) -> Value:
    inexact = b.apply("ne", b.apply("rem", x, y), 0)
    return b.add(floor_divide(b, x, y), b.convert(inexact, x.dtype))


_FLOAT_BINARY: Final[dict[str, Function]] = {
    **{f"{name}f": scalar_op(name) for name in ("add", "sub", "mul", "div", "rem")},
    **{f"{name}{suffix}": scalar_op(name) for name in ("min", "max") for suffix in ("f", "imumf")},
    "minnumf": lambda b, x, y: signless.skipping_nan(b, "min", x, y),
    "maxnumf": lambda b, x, y: signless.skipping_nan(b, "max", x, y),
}
BINARY: Final[dict[str, Function]] = _FLOAT_BINARY | {
    **{f"{name}i": _on(signless.all_wrapping, name) for name in ("add", "sub", "mul")},
    **{f"{name}i": scalar_op(name) for name in ("and", "or", "xor")},
    **{f"{name}si": _on(_all_signed, name) for name in ("div", "rem", "min", "max")},
    **{f"{name}ui": _on(signless.all_unsigned, name) for name in ("div", "rem")},
    **{f"{name}ui": _extreme(name) for name in ("min", "max")},
    "floordivsi": _on(_all_signed, floor_divide),
    "ceildivsi": _on(_all_signed, _ceiling_quotient),
    "ceildivui": _on(signless.all_unsigned, _ceiling_quotient),
    "shli": _on(_all_signed, "shift_left"),
    "shrsi": _on(_all_signed, "shift_right"),
    "shrui": _on(signless.all_unsigned, "shift_right"),
}
# Whether the integers on either side are unsigned.
_CASTS: Final = {
    **dict.fromkeys(("extf", "truncf", "convertf", "extsi", "trunci", "sitofp", "fptosi"), False),
    **dict.fromkeys(("extui", "uitofp", "fptoui", "index_castui"), True),
    "index_cast": False,
}
# In the order of their numbers in the generic form.
_INTEGER_PREDICATES: Final = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_FLOAT_PREDICATES: Final = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)
# The ordered predicate that each unordered one is the opposite of.
_OPPOSITES: Final = {
    "ueq": "one",
    "ugt": "ole",
    "uge": "olt",
    "ult": "oge",
    "ule": "ogt",
    "une": "oeq",
    "uno": "ord",
    "true": "false",
}


def _named(*names: str) -> list[str]:
    return [f"arith.{name}" for name in names]


def operands_of(node: Node, count: int, *, floats: bool | None = None) -> list[Value]:
    forms.expect_operands(node, count)
    operands = node.tensors()
    kind = "floats" if floats else "integers"
    node.expect(floats in (None, operands[0].dtype.is_float), f"the operands must be {kind}")
    return operands


def apply_to_operands(
    b: GraphBuilder, node: Node, function: Function, count: int, *, floats: bool | None = None
) -> Value:
    operands = operands_of(node, count, floats=floats)
    node.expect(len({x.dtype for x in operands}) == 1, "the operands must have one type")
    return function(b, *operands)


@custom_form("arith.constant")
def read_constant(p: Parser, op: SourceOp) -> None:
    p.attribute_dictionary(op)
    if found := p.scanner.match(_INDEX):
        op.attributes.update(value=Dense(np.array(int(found[1]), np.int64)), is_index=True)
        op.set_result_types([DType.I64])
    else:
        util.read_constant(p, op)


@imports("arith.constant")
def constant(b: GraphBuilder, node: Node) -> Results:
    """An index is part of the program, so even a test does not hide it."""
    array = util.constant_value(b, node)
    return b.constant(array) if "is_index" in node.op.attributes else node.walker.constant(array)


custom_form(*_named(*BINARY, "negf"))(forms.read_same_types)


@imports(*_named(*BINARY))
def binary(b: GraphBuilder, node: Node) -> Value:
    name = node.op.name.removeprefix("arith.")
    return apply_to_operands(b, node, BINARY[name], 2, floats=name in _FLOAT_BINARY)


@imports("arith.negf")
def negate(b: GraphBuilder, node: Node) -> Value:
    return apply_to_operands(b, node, scalar_op("neg"), 1, floats=True)


@custom_form(*_named(*_CASTS, "bitcast"))
def read_cast(p: Parser, op: SourceOp) -> None:
    op.operands = [p.operand()]
    for mode in ("downward", "upward", "toward_zero", "to_nearest_away"):
        if p.accept_word(mode):
            op.attributes["roundingmode"] = mode
    p.accept_word("to_nearest_even")
    forms.read_cast(p, op)


@imports(*_named(*_CASTS))
def cast(b: GraphBuilder, node: Node) -> Value:
    if node.op.attributes.get("roundingmode"):
        raise node.unsupported("the only rounding mode is to_nearest_even")
    is_unsigned = _CASTS[node.op.name.removeprefix("arith.")]
    return signless.cast(b, node.tensor(0), node.result_type().dtype, is_unsigned=is_unsigned)


@imports("arith.bitcast", "tensor.bitcast")
def bitcast(b: GraphBuilder, node: Node) -> Value:
    x, dtype = node.tensor(0), node.result_type().dtype
    node.expect(x.dtype.bits == dtype.bits, "the widths must be equal")
    return b.bitcast(x, dtype)


@custom_form("arith.scaling_extf", "arith.scaling_truncf")
def read_scaling_cast(p: Parser, op: SourceOp) -> None:
    forms.read_operands(p, op)
    p.operand_types(op.operands)
    p.expect_word("to")
    op.set_result_types([p.types.read()])


@imports("arith.scaling_extf", "arith.scaling_truncf")
def scaling_cast(b: GraphBuilder, node: Node) -> Value:
    """Of a scale in a wider type, only the exponent counts."""
    x, scale = operands_of(node, 2, floats=True)
    if scale.dtype is not DType.F8E8M0FNU:
        scale = to_power_of_two(b, scale, "down", saturating=False)
    x, name = widened(b, x), "mul" if node.op.name.endswith("extf") else "div"
    return b.convert(b.apply(name, x, b.convert(scale, x.dtype)), node.result_type().dtype)


@custom_form("arith.cmpi", "arith.cmpf")
def read_comparison(p: Parser, op: SourceOp) -> None:
    op.attributes["predicate"] = p.attributes.read() if p.scanner.peek() == '"' else p.word()
    p.scanner.expect(",")
    forms.read_predicate(p, op)


def _predicate(node: Node, names: tuple[str, ...]) -> str:
    number = node.op.attributes.get("predicate")
    is_number = isinstance(number, int) and 0 <= number < len(names)
    return names[node.integer("predicate")] if is_number else node.choice("predicate", names)


def _compare(relation: str, b: GraphBuilder, x: Value, y: Value) -> Value:
    if relation.startswith("g"):
        return b.apply(relation.replace("g", "l"), y, x)
    return b.apply(relation, x, y)


@imports("arith.cmpi")
def compare_integers(b: GraphBuilder, node: Node) -> Value:
    predicate, operands = _predicate(node, _INTEGER_PREDICATES), operands_of(node, 2, floats=False)
    if len(predicate) == 3:
        operands = (signless.all_unsigned if predicate[0] == "u" else _all_signed)(b, *operands)
    return _compare(predicate[-2:], b, *operands)


@imports("arith.cmpf")
def compare_floats(b: GraphBuilder, node: Node) -> Value:
    predicate, (x, y) = _predicate(node, _FLOAT_PREDICATES), operands_of(node, 2, floats=True)
    match _OPPOSITES.get(predicate, predicate):
        case "false":
            holds = b.full(x.shape, False, DType.BOOL)
        case "one":
            holds = b.apply("or", b.apply("lt", x, y), b.apply("lt", y, x))
        case "ord":
            holds = b.apply("and", b.apply("eq", x, x), b.apply("eq", y, y))
        case ordered:
            holds = _compare(ordered[1:], b, x, y)
    return b.apply("not", holds) if predicate in _OPPOSITES else holds


@custom_form("arith.select")
def read_select(p: Parser, op: SourceOp) -> None:
    forms.read_operands(p, op)
    start = p.scanner.position
    type = p.scanner.separated(p.types.read)[-1]
    p.check_types(op.operands[1:], [type, type], start)
    op.set_result_types([type])


@imports("arith.select")
def select(b: GraphBuilder, node: Node) -> Results:
    return complex_numbers.select(b, node.tensor(0), node.number(1), node.number(2))


@custom_form("arith.addui_extended", "arith.mulsi_extended", "arith.mului_extended")
def read_extended(p: Parser, op: SourceOp) -> None:
    forms.read_operands(p, op)
    type = forms.read_common_type(p, op)
    op.set_result_types([type, p.types.read() if p.scanner.accept(",") else type])


@imports("arith.addui_extended")
def add_with_carry(b: GraphBuilder, node: Node) -> Results:
    x, y = operands_of(node, 2, floats=False)
    total = BINARY["addi"](b, x, y)
    return [total, b.apply("lt", *signless.all_unsigned(b, total, x))]


@imports("arith.mulsi_extended", "arith.mului_extended")
def multiply_extended(b: GraphBuilder, node: Node) -> Results:
    """The low half of the product, and the high half."""
    x, y = operands_of(node, 2, floats=False)
    node.expect(x.type == y.type, "the operands must have one type")
    reading = signless.unsigned if "mului" in node.op.name else signless.signed
    if x.dtype is DType.BOOL:  # The product of two bits, or of two signs, fits in the low one.
        return [BINARY["muli"](b, x, y), b.full(x.shape, False, DType.BOOL)]
    high = bits.multiply_high(b, reading(b, x), reading(b, y))
    return [BINARY["muli"](b, x, y), b.bitcast(high, x.dtype)]
