"""The vm ops: one for each opcode of the bytecode, on 64-bit integers."""

from typing import ClassVar, Final

from eyas.compiler.ir.attributes import (
    DENSE,
    INT,
    LOCATION,
    STR,
    STRS,
    SYMBOL_REF,
    TENSOR_TYPE,
    dict_of,
    list_of,
)
from eyas.compiler.ir.builtin import Container
from eyas.compiler.ir.core import Attribute, Op, Operands
from eyas.format.bytecode import Opcode
from eyas.format.dtypes import DType


class Function(Container):
    """A host function. Its arguments and results are in the words of the call."""

    name = "vm.func"
    input_names = Attribute(STRS)
    input_types = Attribute(list_of(TENSOR_TYPE))
    output_names = Attribute(STRS)
    output_types = Attribute(list_of(TENSOR_TYPE))
    defaults = Attribute(dict_of(DENSE), default={})
    arena_blocks = Attribute(INT)

    def verify(self) -> None:
        self.expect(all(isinstance(op, Instruction) for op in self.body), "the body must be vm ops")
        self.expect(isinstance(self.body.last, INSTRUCTIONS[Opcode.RETURN]), "expected a return")


class Instruction(Op):
    """Its immediates are attributes. Kernels, constants and sites are numbered in the file only.

    `entry`, `weight` and `state` name definitions. A check has a `message`; a dispatch has the
    locations of its kernel's `checks`.
    """

    opcode: ClassVar[Opcode]
    inputs = Operands()

    def verify(self) -> None:
        self.expect(len(self.inputs) >= self.opcode.operands, "an operand is missing")
        types = {value.type for value in (*self.inputs, *self.results)}
        self.expect(types <= {DType.I64}, "operands and results must be i64")


_ATTRIBUTES: Final[dict[Opcode, dict[str, object]]] = {
    Opcode.CONSTANT: {"weight": Attribute(SYMBOL_REF)},
    Opcode.STATE: {"state": Attribute(SYMBOL_REF)},
    Opcode.CHECK: {"message": Attribute(STR)},
    Opcode.DISPATCH: {
        "entry": Attribute(SYMBOL_REF),
        "checks": Attribute(list_of(LOCATION), default=()),
    },
}
_EFFECTS: Final = (Opcode.RESERVE, Opcode.LOAD, Opcode.VARIABLE, Opcode.GET)

INSTRUCTIONS: Final[dict[Opcode, type[Instruction]]] = {
    opcode: type(
        opcode.name.title(),
        (Instruction,),
        {
            "name": f"vm.{opcode.name.lower()}",
            "opcode": opcode,
            "pure": opcode.has_result and opcode not in _EFFECTS,
            "region_count": opcode.bodies,
            "result_count": int(opcode.has_result),
            **_ATTRIBUTES.get(opcode, {name: Attribute(INT) for name in opcode.immediates}),
        },
    )
    for opcode in Opcode
    if opcode is not Opcode.END  # Bodies are regions here.
}
