"""Branches and loops, which the host program carries out.

Both also hand on integers: each of their `sizes` is a symbol that a yield gives a value.
That is how a loop counts, and how a tensor can leave a branch or an iteration with a new shape.
"""

from collections.abc import Sequence

from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import DIM, DIMS, substituted
from eyas.compiler.ir.core import Attribute, Block, Op, Operands, Value
from eyas.compiler.ir.dims import Dim, Symbol


class Yield(Op):
    name = "control.yield"
    values = Operands()
    sizes = Attribute(DIMS, default=())


class ControlOp(Op):
    result_count = None
    sizes = Attribute(DIMS, default=())

    def bound_symbols(self) -> Sequence[Symbol]:
        return [symbol for size in self.sizes if (symbol := dims.as_symbol(size))]

    def verify(self) -> None:
        self.expect(len({*self.bound_symbols()}) == len(self.sizes), "sizes must be new symbols")
        for region in self.regions:
            last = region.last
            self.expect(region.ops(Yield) == [last], "a region must end in its only yield")
            assert isinstance(last, Yield)
            self.expect_to_receive(last.values, last.sizes)

    def expect_to_receive(self, values: Sequence[Value], sizes: Sequence[Dim]) -> None:
        self.expect(len(sizes) == len(self.sizes), f"expected {len(self.sizes)} sizes")
        meanings = dict(zip(self.bound_symbols(), sizes, strict=True))
        expected = [substituted(result.type, meanings) for result in self.results]
        if (found := [value.type for value in values]) != expected:
            texts = (", ".join(map(str, types)) for types in (expected, found))
            self.expect(False, "expected ({}), not ({})".format(*texts))


class If(ControlOp):
    """Runs its first region if `condition` is not negative, and otherwise its second."""

    name = "control.if"
    region_count = 2
    condition = Attribute(DIM)


class Loop(ControlOp):
    """Runs its body until an exit. The results are the body's arguments at that moment."""

    name = "control.loop"
    region_count = 1
    initial_values = Operands()
    initial_sizes = Attribute(DIMS, default=())

    @property
    def body(self) -> Block:
        return self.regions[0]

    def region_symbols(self) -> Sequence[Symbol]:
        return self.bound_symbols()

    def verify(self) -> None:
        super().verify()
        self.expect_to_receive(self.initial_values, self.initial_sizes)
        carried = [argument.type for argument in self.body.arguments]
        self.expect(carried == [r.type for r in self.results], "the body must take the results")


class ExitUnless(Op):
    """Ends the loop around it if `condition` is negative."""

    name = "control.exit_unless"
    condition = Attribute(DIM)

    def verify(self) -> None:
        self.expect(isinstance(self.parent, Loop), "an exit must be directly in a loop")
