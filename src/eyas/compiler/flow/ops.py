"""The flow ops."""

from collections.abc import Mapping

from eyas.compiler.ir.attributes import (
    DENSE,
    DIMS,
    INTS,
    LOCATION,
    STR,
    SYMBOL_REF,
    dict_of,
    list_of,
    substituted,
)
from eyas.compiler.ir.builtin import Container, Function
from eyas.compiler.ir.core import Attribute, Block, Op, Operands


class Yield(Op):
    name = "flow.yield"
    values = Operands()


class DispatchRegion(Op):
    """Graph ops that will run as one kernel. They still use the values around them."""

    name = "flow.region"
    pure = True
    region_count = 1
    result_count = 1

    @property
    def body(self) -> Block:
        return self.regions[0]

    def verify(self) -> None:
        last = self.body.last
        self.expect(
            isinstance(last, Yield) and [v.type for v in last.values] == [self.result.type],
            "the region must yield a value of the result's type",
        )


class KernelFunction(Function):
    """The body of an executable: graph ops over the bindings and the `workload` symbols.

    Every dispatch passes a constant for the arguments in `weights`, so a target may have them
    packed in a layout of its own.

    A custom kernel has `objects`: object code that defines the function `symbol`, by the start of
    the targets that it is for. Only other targets compile the body.
    """

    name = "flow.kernel"
    weights = Attribute(INTS, default=())
    objects = Attribute(dict_of(DENSE), default={})
    symbol = Attribute(STR, default="")

    def verify(self) -> None:
        super().verify()
        self.expect(len(self.returned) == 1, "a kernel has one result")
        self.expect(bool(self.symbol) or not self.objects, "`objects` needs a `symbol` to call")


class External(Op):
    """The result of a custom kernel that has no definition besides its object code."""

    name = "flow.external"
    result_count = 1


class ExecutableOp(Container):
    """What a dispatch names, at this layer and below."""

    @property
    def function(self) -> KernelFunction:
        """The kernel, or that of any variant: all have one signature."""
        return next(op for op in self.walk() if isinstance(op, KernelFunction))


class Executable(ExecutableOp):
    name = "flow.executable"

    def verify(self) -> None:
        self.expect(len(self.body.ops(KernelFunction)) == 1, "expected one flow.kernel")


class DispatchOp(Op):
    """`workload` gives the kernel's symbols their values.

    `checks` has the location of each check in the kernel, which others may share.
    """

    entry = Attribute(SYMBOL_REF)
    workload = Attribute(DIMS, default=())
    checks = Attribute(list_of(LOCATION), default=())
    bindings = Operands()


class Dispatch(DispatchOp):
    name = "flow.dispatch"
    pure = True
    result_count = 1

    def verify_references(self, definitions: Mapping[str, Op]) -> None:
        executable = definitions.get(self.entry.name)
        self.expect(isinstance(executable, ExecutableOp), f"{self.entry} is not an executable")
        assert isinstance(executable, ExecutableOp)
        function = executable.function
        self.expect(len(self.workload) == len(function.workload), "the workload does not fit")
        sizes = dict(zip(function.region_symbols(), self.workload, strict=False))
        expected = [substituted(v.type, sizes) for v in (*function.arguments, *function.returned)]
        found = [value.type for value in (*self.operands, *self.results)]
        self.expect(expected == found, f"the types are not those of {self.entry}")
