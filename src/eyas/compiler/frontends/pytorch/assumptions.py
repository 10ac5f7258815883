"""What tracing assumed about sizes, beyond their ranges."""

import ast
import re
from collections.abc import Mapping
from functools import reduce
from typing import Any, Final

from eyas.compiler.frontends.pytorch.ops.numbers import ASSERTED, ON_INTEGERS
from eyas.compiler.frontends.pytorch.program import AtenProgram
from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Block
from eyas.compiler.ir.dims import Dim, Expr

_OPERATORS: Final[dict[type, str]] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.USub: "neg",
    ast.Not: "not_",
    ast.And: "sym_min",
    ast.Or: "sym_max",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
_CALLS: Final = {"max": "sym_max", "min": "sym_min", "abs": "abs"}
_PARAMETER: Final = re.compile(r"L\['(\w+)'\]")


class _NotAboutSizes(Exception):
    """Such as a guard on strides, which mean nothing to a compiled module."""


def check_guards(b: GraphBuilder, program: AtenProgram, inputs: Mapping[str, Any]) -> None:
    """Python code that branched on a size was traced down one side, which a call must take too."""
    terms: dict[str, Dim] = {}
    for path, name in program.input_paths.items():
        if isinstance(item := inputs[program.inputs[name]], int | Expr):
            terms[path] = item
        else:
            terms |= {f"{path}.size()[{axis}]": size for axis, size in enumerate(item.shape)}
    for guard in program.guards:
        try:
            holds = _evaluated(ast.parse(guard, mode="eval").body, terms)
        except _NotAboutSizes, SyntaxError:
            continue
        spelled = _PARAMETER.sub(r"\1", guard).replace(".size()", ".shape")
        spelled = spelled.replace("{", "{{").replace("}", "}}")
        b.require(holds - 1, f"the program was exported only for inputs where {spelled}")


def _evaluated(tree: ast.expr, terms: Mapping[str, Dim]) -> Dim:
    name: str | None
    match tree:
        case ast.Constant(int(number)):
            return number + 0
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(exponent))) if 0 <= exponent <= 8:
            return dims.product([_evaluated(base, terms)] * exponent)
        case ast.BinOp(left, op, right):
            name, operands = _OPERATORS.get(type(op)), [left, right]
        case ast.Compare(left, [comparison], [right]):
            name, operands = _OPERATORS.get(type(comparison)), [left, right]
        case ast.UnaryOp(prefix, operand):
            name, operands = _OPERATORS.get(type(prefix)), [operand]
        case ast.BoolOp(connective, operands):
            name = _OPERATORS[type(connective)]
        case ast.Call(ast.Name(function), operands):
            name = _CALLS.get(function)
        case _ if (text := ast.unparse(tree)) in terms:
            return terms[text]
        case _:
            name = None
    if name is None or not operands:
        raise _NotAboutSizes
    values = [_evaluated(operand, terms) for operand in operands]
    return ON_INTEGERS[name](*values) if len(values) == 1 else reduce(ON_INTEGERS[name], values)


def drop_bounds_that_exclude_unit_sizes(body: Block) -> None:
    """From `start + n <= 16`, PyTorch infers and asserts `start <= 14`, as if n could not be 1."""
    sizes = dims.symbols_of(size for argument in body.arguments for size in argument.shape)
    checks = [op for op in body.ops(ops.Require) if op.message.startswith(ASSERTED)]
    inferred = {
        dims.substitute(op.condition, dict.fromkeys(sizes, 2))
        for op in checks
        if dims.symbols_of(op.condition) & sizes
    }
    for op in checks:
        if op.condition in inferred:
            op.erase()
