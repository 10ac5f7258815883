"""MLIR's types, as the IR's own where they can be.

A `?` is the size `DYNAMIC`, `index` is i64, and a signed or signless integer is signed.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final

from eyas.compiler.frontends.mlir.syntax.scanner import SourceScanner
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.text.scanner import IDENTIFIER, abbreviated, token
from eyas.compiler.ir.text.types import TypeReader
from eyas.compiler.ir.types import OpaqueType, TensorType, Type
from eyas.compiler.limits import MAX_TUPLE_PARTS
from eyas.format.dtypes import DType

DYNAMIC: Final = dims.symbol("?")
# Of a value whose op was skipped because its syntax is not known.
UNREAD: Final = OpaqueType("unread")

_DYNAMIC_SIZE: Final = token(r"\?\s*+x")
_TENSOR: Final = token(r"(?:tensor|vector)\s*+<")  # linalg writes strides as a vector.
_NAMED: Final = token(f"(!{IDENTIFIER})")
_ELEMENT: Final = token(rf"(complex<\w++>|!?{IDENTIFIER})")
_OTHER_ELEMENT: Final = re.compile(r"[su]?i\d+|t?f\d+\w*|complex<.*|!.*|memref")
_SYNONYMS: Final = {"index": "i64", **{f"si{bits}": f"i{bits}" for bits in (2, 4, 8, 16, 32, 64)}}


@dataclass(frozen=True, slots=True)
class TupleType(OpaqueType):
    members: tuple[Type, ...] = ()
    # With aliases written out.
    height: int = 1
    parts: int = 1

    def __str__(self) -> str:
        return f"tuple<{spelled(self.members)}>"


def spelled(types: Iterable[Type]) -> str:
    return ", ".join(map(str, types)).replace("{?}", "?")


def as_tensor(type: Type) -> TensorType | None:
    """A scalar is imported as a tensor of rank 0."""
    if isinstance(type, DType):
        return TensorType((), type)
    return type if isinstance(type, TensorType) else None


class SourceTypeReader(TypeReader):
    _scanner: SourceScanner

    def __init__(self, scanner: SourceScanner) -> None:
        super().__init__(scanner)
        self.aliases: dict[str, Type] = {}

    def _read_new(self) -> Type:
        scanner = self._scanner
        start = scanner.position
        if named := scanner.match(_NAMED):
            if scanner.peek() == "<":
                return OpaqueType(f"{named[1][1:]}<{scanner.bracketed()}>")
            if "." not in named[1] and named[1] not in self.aliases:
                scanner.fail(f"{abbreviated(named[1])} is not defined", start)
            return self.aliases.get(named[1]) or OpaqueType(named[1][1:])
        if scanner.accept("tuple"):
            return self._read_tuple(start)
        if not scanner.match(_TENSOR):
            return self._read_element("type")
        if scanner.peek() == "*":
            scanner.refuse("tensors of unknown rank are not supported", start)
        type = self._read_tensor(start)
        if scanner.accept(","):
            if not scanner.accept("#stablehlo.bounds"):
                scanner.refuse("tensors with an encoding are not supported", start)
            scanner.bracketed()  # Sizes need no bounds here.
        scanner.expect(">")
        return type

    def _read_tuple(self, start: int) -> TupleType:
        scanner = self._scanner
        scanner.enter()
        members = scanner.enclosed("<", self.read, ">")
        scanner.leave()
        inner = [member for member in members if isinstance(member, TupleType)]
        height = 1 + max((member.height for member in inner), default=0)
        parts = len(members) + sum(member.parts for member in inner)
        scanner.check_depth(height)
        if parts > MAX_TUPLE_PARTS:
            scanner.fail(f"a tuple has at most {MAX_TUPLE_PARTS} members in all", start)
        return TupleType("tuple", tuple(members), height, parts)

    def _read_size(self) -> Dim | None:
        if self._scanner.match(_DYNAMIC_SIZE):
            return DYNAMIC
        return super()._read_size() if self._scanner.peek().isdigit() else None

    def _read_element(self, what: str) -> DType:
        found = self._scanner.require(_ELEMENT, "a type")
        word = found[1]
        dtype = DType.parse(_SYNONYMS.get(word, word)) or self.aliases.get(word)
        if isinstance(dtype, DType):
            return dtype
        if _OTHER_ELEMENT.fullmatch(word):
            self._scanner.refuse(f"the {what} {abbreviated(word)} is not supported", found.start())
        return self._scanner.fail(f"unknown {what} '{abbreviated(word)}'", found.start())
