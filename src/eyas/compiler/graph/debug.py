"""Ops that only help a person to debug. Unlike the checks on sizes, they may be stripped."""

from typing import Final

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import STR
from eyas.compiler.ir.builtin import Function
from eyas.compiler.ir.core import Attribute, Op, Operand
from eyas.compiler.ir.rewrite import remove_dead_ops
from eyas.format.dtypes import DType

# The attribute of the ops that a debug op is lowered to.
_MARK: Final = "debug"


class Assert(Op):
    """Fails the call with `message` unless `condition` is true."""

    name = "debug.assert"
    condition = Operand(0)
    message = Attribute(STR)

    def verify(self) -> None:
        self.expect(str(self.condition.type) == "tensor<i1>", "the condition must be tensor<i1>")


def lower_debug_ops(function: Function) -> None:
    """Have the host program read the condition of each `debug.assert`, and check it."""
    for number, op in enumerate([op for op in function.walk() if isinstance(op, Assert)]):
        assert op.block is not None
        taken = {symbol.name for inner in function.walk() for symbol in inner.symbols()}
        name = f"assertion_{number}"
        while name in taken or name in map(str, function.region_symbols()):
            name += "_"
        b, holds = GraphBuilder(op.block, op, op.location), dims.symbol(name)
        message = op.message.replace("{", "{{").replace("}", "}}")
        for lowered in (
            b.create(ops.BindSize, [b.convert(op.condition, DType.I64)], symbol=holds),
            b.create(ops.Require, condition=holds - 1, message=message),
        ):
            lowered.attributes[_MARK] = True
        op.erase()


def strip_debug_ops(function: Function) -> None:
    """Remove each `debug.assert`, or what it was lowered to, and all that only they needed."""
    for op in list(function.walk()):
        if isinstance(op, Assert) or op.attributes.get(_MARK) is True:
            op.erase()
    remove_dead_ops(function)
