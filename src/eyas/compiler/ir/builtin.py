"""Modules and functions, which every layer uses."""

from collections.abc import Sequence

from eyas.compiler.ir import dims
from eyas.compiler.ir.attributes import DENSE, DIMS, STR, STRS, dict_of
from eyas.compiler.ir.core import Attribute, Block, Op, Operands, Value
from eyas.compiler.ir.dims import Symbol
from eyas.compiler.ir.types import TensorType


class Definition(Op):
    """An op that others refer to by name."""

    sym_name = Attribute(STR)


class Container(Definition):
    """A named op with one isolated region."""

    isolated = True
    region_count = 1

    @property
    def body(self) -> Block:
        return self.regions[0]

    def definitions(self) -> dict[str, Definition]:
        return {op.sym_name: op for op in self.body.ops(Definition)}


class Module(Container):
    """`metadata` is the model's own; `source_hash` identifies the file that it came from."""

    name = "builtin.module"
    sym_name = Attribute(STR, default="module")
    metadata = Attribute(dict_of(STR), default={})
    source_hash = Attribute(STR, default="")
    targets = Attribute(STRS, default=())
    # What the user said at import, to be recorded in the module file.
    import_options = Attribute(dict_of(STR), default={})
    # The type to quantise weights to, if the user asked for that.
    weights = Attribute(STR, default="")
    # The last phase that ran to its end.
    phase = Attribute(STR, default="")

    @staticmethod
    def empty() -> Module:
        return Module(regions=[Block()])

    @property
    def functions(self) -> list[Function]:
        return self.body.ops(Function)


class Return(Op):
    name = "func.return"
    values = Operands()


class Function(Container):
    """A function. Its symbols are bound by the arguments' shapes, or listed in `workload`.

    `defaults` holds, by input name, the values of the inputs that a caller may leave out.
    """

    name = "func.func"
    input_names = Attribute(STRS, default=())
    output_names = Attribute(STRS, default=())
    defaults = Attribute(dict_of(DENSE), default={})
    workload = Attribute(DIMS, default=())

    @property
    def arguments(self) -> list[Value]:
        return self.body.arguments

    @property
    def terminator(self) -> Return:
        assert isinstance(self.body.last, Return)
        return self.body.last

    @property
    def returned(self) -> tuple[Value, ...]:
        return self.terminator.operands

    def region_symbols(self) -> Sequence[Symbol]:
        types = [value.type for value in self.arguments]
        sizes = [size for type in types if isinstance(type, TensorType) for size in type.shape]
        return list(dict.fromkeys(filter(None, map(dims.as_symbol, (*self.workload, *sizes)))))

    def verify(self) -> None:
        self.expect(isinstance(self.body.last, Return), "the body must end in a return")
        self.expect(len(self.body.ops(Return)) == 1, "only the last op may be a return")
        for names, values in (self.input_names, self.arguments), (self.output_names, self.returned):
            self.expect(
                len(names) in (0, len(values)), f"{len(names)} names for {len(values)} values"
            )
