"""The hal ops."""

from collections.abc import Mapping
from typing import Final

from eyas.compiler.flow.ops import DispatchOp, ExecutableOp, KernelFunction
from eyas.compiler.graph.state import Declare
from eyas.compiler.ir.attributes import (
    DENSE,
    DIM,
    INT,
    INTS,
    LOCATION,
    STR,
    SYMBOL_REF,
    TENSOR_TYPE,
    dict_of,
)
from eyas.compiler.ir.builtin import Container, Definition
from eyas.compiler.ir.core import Attribute, Op, Operand
from eyas.compiler.ir.dims import Symbol
from eyas.compiler.ir.types import OpaqueType

BUFFER: Final = OpaqueType("hal.buffer")
# The attribute of a function that says how many arena blocks it has.
ARENA_BLOCKS: Final = "hal.arena_blocks"


class Export(Definition):
    """An entry point, with what `translate_executables` made of it: see `Translation`."""

    name = "hal.executable.export"
    scratch_bytes = Attribute(DIM, default=0)
    layouts = Attribute(dict_of(dict_of(INT)), default={})
    reusable = Attribute(INTS, default=())
    code = Attribute(dict_of(STR), default={})
    # By stage, where the kernel is in the variant's `sources`.
    source_locs = Attribute(dict_of(LOCATION), default={})

    def symbols(self) -> list[Symbol]:
        return []  # `scratch_bytes` is over the symbols of the kernel beside it.


class Variant(Container):
    """An executable for one target."""

    name = "hal.executable.variant"
    target = Attribute(STR)
    # What `capture_executable_sources` kept, by file name.
    sources = Attribute(dict_of(STR), default={})

    @property
    def is_external(self) -> bool:
        """Whether it is a user's object code, which is then its kernel's only one."""
        return bool(self.function.objects)

    @property
    def export(self) -> Export:
        return self.body.ops(Export)[0]

    @property
    def function(self) -> KernelFunction:
        return self.body.ops(KernelFunction)[0]

    def verify(self) -> None:
        counts = len(self.body.ops(Export)), len(self.body.ops(KernelFunction))
        self.expect(counts == (1, 1), "expected one export and one kernel")


class Executable(ExecutableOp):
    name = "hal.executable"

    @property
    def variants(self) -> list[Variant]:
        return self.body.ops(Variant)

    def verify(self) -> None:
        self.expect(bool(self.variants), "expected at least one variant")


class Weight(Definition):
    """A constant in the module file. `layouts` has the targets for which it is not row-major."""

    name = "hal.weight"
    value = Attribute(DENSE)
    layouts = Attribute(dict_of(dict_of(INT)), default={})


class BufferOp(Op):
    result_count = 1

    def verify(self) -> None:
        self.expect(self.result.type == BUFFER, f"the result must be {BUFFER}")


class WeightAddress(BufferOp):
    name = "hal.weight.address"
    pure = True
    weight = Attribute(SYMBOL_REF)

    def verify_references(self, definitions: Mapping[str, Op]) -> None:
        found = definitions.get(self.weight.name)
        self.expect(isinstance(found, Weight), f"{self.weight} is not a weight")


class StateAddress(BufferOp):
    name = "hal.state.address"
    pure = True
    state = Attribute(SYMBOL_REF)

    def verify_references(self, definitions: Mapping[str, Op]) -> None:
        found = definitions.get(self.state.name)
        self.expect(isinstance(found, Declare), f"{self.state} is not state")


class ImportTensor(BufferOp):
    """The buffer of one of the function's arguments."""

    name = "hal.tensor.import"
    pure = True
    source = Operand(0)


class ExportTensor(Op):
    """A result's buffer, as the tensor that the function returns."""

    name = "hal.tensor.export"
    pure = True
    result_count = 1
    source = Operand(0)


class ResultBuffer(BufferOp):
    """The caller's memory for result number `index`."""

    name = "hal.buffer.result"
    index = Attribute(INT)
    type = Attribute(TENSOR_TYPE)


class Allocate(BufferOp):
    """Memory for an intermediate, until `plan_buffers` gives it a place in the arena."""

    name = "hal.buffer.allocate"
    size_bytes = Attribute(DIM)


class ArenaBlock(BufferOp):
    """A block of the call's arena: `size_bytes`, then `scratch_bytes` for each thread.

    It keeps its contents from one such op to the next, unless it has to grow.
    """

    name = "hal.arena"
    index = Attribute(DIM)
    size_bytes = Attribute(DIM)
    scratch_bytes = Attribute(DIM, default=0)


class Subspan(BufferOp):
    name = "hal.buffer.subspan"
    pure = True
    source = Operand(0)
    offset_bytes = Attribute(DIM)


class Dispatch(DispatchOp):
    """Its bindings are the kernel's arguments, then its result, then its scratch memory."""

    name = "hal.dispatch"
    scratch_stride_bytes = Attribute(DIM, default=0)

    def verify_references(self, definitions: Mapping[str, Op]) -> None:
        found = definitions.get(self.entry.name)
        self.expect(isinstance(found, Executable), f"{self.entry} is not an executable")
        self.expect(all(value.type == BUFFER for value in self.bindings), "expected buffers")
