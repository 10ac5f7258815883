"""The typed values of the kernel builder."""

import struct
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Final

import numpy as np

if TYPE_CHECKING:
    from eyas.compiler.targets.kernel.builder import KernelBuilder


@dataclass(frozen=True)
class Ty:
    """An LLVM type: `i` (which has no sign), `f` or `p`, and a vector if it has several lanes."""

    kind: str
    bits: int
    lanes: int = 1

    @property
    def is_float(self) -> bool:
        return self.kind == "f"

    @property
    def element_bytes(self) -> int:
        return (self.bits + 7) // 8

    @property
    def element(self) -> Ty:
        return self.vector(1)

    def vector(self, lanes: int) -> Ty:
        return self if lanes == self.lanes else _interned(self.kind, self.bits, lanes)

    def like(self, element: Ty) -> Ty:
        """`element`, with as many lanes as this type."""
        return element.vector(self.lanes)

    @property
    def as_integer(self) -> Ty:
        return _interned("i", self.bits, self.lanes)

    @cached_property
    def text(self) -> str:
        floats = {16: "half", 32: "float", 64: "double"}
        name = (
            "ptr" if self.kind == "p" else floats[self.bits] if self.is_float else f"i{self.bits}"
        )
        return name if self.lanes == 1 else f"<{self.lanes} x {name}>"

    @property
    def mangled(self) -> str:
        """How the type is spelled in the name of an intrinsic."""
        name = "p0" if self.kind == "p" else f"{self.kind}{self.bits}"
        return name if self.lanes == 1 else f"v{self.lanes}{name}"

    def literal(self, number: float) -> str:
        """One element with the value `number`: rounded for a float, wrapped for an integer."""
        if self.is_float:
            with np.errstate(over="ignore"):
                rounded = float(np.array(number, f"f{self.element_bytes}"))
            return "0x" + struct.pack(">d", rounded).hex().upper()
        half = 1 << (self.bits - 1)
        return "null" if self.kind == "p" else str((int(number) + half) % (2 * half) - half)


# A type keeps its text, which is asked for with every instruction.
_interned: Final = cache(Ty)

I1: Final = Ty("i", 1)
I8: Final = Ty("i", 8)
I16: Final = Ty("i", 16)
I32: Final = Ty("i", 32)
I64: Final = Ty("i", 64)
F32: Final = Ty("f", 32)
F64: Final = Ty("f", 64)
PTR: Final = Ty("p", 64)


class Val:
    """A value in a register. Operators treat integers as signed, and compare floats as ordered.

    A Python number next to a value takes its type, and a scalar next to a vector is repeated.
    """

    __slots__ = ("builder", "constant", "depth", "text", "ty")

    def __init__(
        self, builder: KernelBuilder, ty: Ty, text: str, depth: int, constant: float | None = None
    ) -> None:
        self.builder = builder
        self.ty = ty
        self.text = text
        self.depth = depth  # Of the scope that defines it.
        self.constant = constant  # What every lane holds, if that is known.

    @property
    def lanes(self) -> int:
        return self.ty.lanes

    def __repr__(self) -> str:
        return f"{self.ty.text} {self.text}"

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known yet: use `when` or `select`")

    def _op(self, integer_opcode: str, float_opcode: str, a: Arg, b: Arg) -> Val:
        return self.builder.binary(float_opcode if self.ty.is_float else integer_opcode, a, b)

    def _compare(self, integer_test: str, float_test: str, other: Arg) -> Val:
        return self.builder.compare(float_test if self.ty.is_float else integer_test, self, other)

    def __add__(self, other: Arg) -> Val:
        return self._op("add", "fadd", self, other)

    def __sub__(self, other: Arg) -> Val:
        return self._op("sub", "fsub", self, other)

    def __rsub__(self, other: Arg) -> Val:
        return self._op("sub", "fsub", other, self)

    def __mul__(self, other: Arg) -> Val:
        return self._op("mul", "fmul", self, other)

    def __truediv__(self, other: Arg) -> Val:
        return self.builder.binary("fdiv", self, other)

    def __rtruediv__(self, other: Arg) -> Val:
        return self.builder.binary("fdiv", other, self)

    def __neg__(self) -> Val:
        return self.builder.pure(self.ty, f"fneg {self}", self) if self.ty.is_float else 0 - self

    def __and__(self, other: Arg) -> Val:
        return self.builder.binary("and", self, other)

    def __or__(self, other: Arg) -> Val:
        return self.builder.binary("or", self, other)

    def __xor__(self, other: Arg) -> Val:
        return self.builder.binary("xor", self, other)

    def __invert__(self) -> Val:
        return self ^ -1

    def __lshift__(self, other: Arg) -> Val:
        return self.builder.binary("shl", self, other)

    def __rshift__(self, other: Arg) -> Val:
        return self.builder.binary("ashr", self, other)

    __radd__ = __add__
    __rmul__ = __mul__
    __rand__ = __and__
    __ror__ = __or__

    def __lt__(self, other: Arg) -> Val:
        return self._compare("slt", "olt", other)

    def __le__(self, other: Arg) -> Val:
        return self._compare("sle", "ole", other)

    def __gt__(self, other: Arg) -> Val:
        return self._compare("sgt", "ogt", other)

    def __ge__(self, other: Arg) -> Val:
        return self._compare("sge", "oge", other)

    def eq(self, other: Arg) -> Val:
        return self._compare("eq", "oeq", other)

    def ne(self, other: Arg) -> Val:
        """True for a NaN, as in C."""
        return self._compare("ne", "une", other)


type Arg = Val | float
