"""Ops on sizes, which the host program carries out. They stay as they are until the vm layer."""

from collections.abc import Sequence

from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import DIM, DIMS, STR
from eyas.compiler.ir.core import Attribute, Op, Operand
from eyas.compiler.ir.dims import Symbol
from eyas.format.abi import DETAIL_COUNT


class Require(Op):
    """Fails the call if `condition` is negative. `{0}` to `{3}` in the message show `values`."""

    name = "size.require"
    condition = Attribute(DIM)
    message = Attribute(STR)
    values = Attribute(DIMS, default=())

    def verify(self) -> None:
        self.expect(len(self.values) <= DETAIL_COUNT, f"at most {DETAIL_COUNT} values are shown")


class BindSize(Op):
    """Gives a new symbol the value of an i64 tensor of one element.

    A name that starts with `$` takes any value, saturated at `dims.MAX_INTEGER`. Others fail the
    call unless the value is a size.
    """

    name = "size.bind"
    source = Operand(0)
    symbol = Attribute(DIM)

    def verify(self) -> None:
        self.expect(dims.as_symbol(self.symbol) is not None, "only a symbol can be bound")
        self.expect(str(self.source.type) in ("tensor<i64>", "!hal.buffer"), "expected tensor<i64>")

    def bound_symbols(self) -> Sequence[Symbol]:
        return [symbol] if (symbol := dims.as_symbol(self.symbol)) else []
