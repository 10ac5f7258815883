"""Reads types. They print by `str`."""

import re
from typing import Final

from eyas.compiler.ir.dims import MAX_SIZE, Dim
from eyas.compiler.ir.text.scanner import DIGITS, IDENTIFIER, Scanner, abbreviated, token
from eyas.compiler.ir.text.sizes import read_size
from eyas.compiler.ir.types import OpaqueType, TensorType, Type
from eyas.compiler.limits import MAX_RANK, LimitError, check_shape
from eyas.format.dtypes import DType

_WHOLE_TYPE: Final = token(r"(tensor<[^<>\n]*+(?:<\w++>)?>|[\w!.$]++(?!<))")
_OPAQUE: Final = token(rf"!({IDENTIFIER}(?:<[^<>\n]*+>)?)")
_ELEMENT: Final = token(rf"(complex<\w++>|{IDENTIFIER})")
_STATIC_SIZE: Final = token(rf"({DIGITS})\s*+x")
_OPEN_SIZE: Final = re.compile(r"\{\s*+")


class TypeReader:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._by_text: dict[str, Type] = {}

    def read(self) -> Type:
        scanner = self._scanner
        whole = _WHOLE_TYPE.match(scanner.text, scanner.position)
        if whole and (type := self._by_text.get(whole[1])) is not None:
            scanner.position = whole.end()
            return type
        type = self._read_new()
        if whole and whole.end() == scanner.position:
            self._by_text[whole[1]] = type
        return type

    def read_list(self) -> list[Type]:
        """One or more types, or any number in parentheses."""
        if self._scanner.peek() == "(":
            return self._scanner.enclosed("(", self.read, ")")
        return self._scanner.separated(self.read)

    def read_signature(self) -> tuple[list[Type], list[Type]]:
        """`(inputs) -> results`."""
        inputs = self._scanner.enclosed("(", self.read, ")")
        self._scanner.expect("->")
        return inputs, self.read_list() if self._scanner.peek() == "(" else [self.read()]

    def _read_new(self) -> Type:
        scanner = self._scanner
        start = scanner.position
        if opaque := scanner.match(_OPAQUE):
            return OpaqueType(opaque[1])
        if not scanner.accept("tensor<"):
            return self._read_element("type")
        type = self._read_tensor(start)
        scanner.expect(">")
        return type

    def _read_tensor(self, start: int) -> TensorType:
        """The sizes and the element type."""
        shape = []
        while (size := self._read_size()) is not None:
            shape.append(size)
            if len(shape) > MAX_RANK:
                self._scanner.fail(f"a tensor has at most {MAX_RANK} axes", start)
        try:
            check_shape(shape)
        except LimitError as error:
            self._scanner.fail(f"the tensor is too large: {error}", start)
        return TensorType(tuple(shape), self._read_element("element type"))

    def _read_size(self) -> Dim | None:
        scanner = self._scanner
        start = scanner.position
        size: Dim
        if static := scanner.match(_STATIC_SIZE):
            size = int(static[1])
        elif scanner.match(_OPEN_SIZE):
            size = read_size(scanner)
            scanner.expect("}")
            scanner.expect("x")
        elif scanner.peek() == "?":
            scanner.fail("a dynamic size needs a name, as in tensor<{n}xf32>")
        else:
            return None
        if isinstance(size, int) and not 0 <= size <= MAX_SIZE:
            scanner.fail(f"the size {size} is not between 0 and {MAX_SIZE}", start)
        return size

    def _read_element(self, what: str) -> DType:
        found = self._scanner.require(_ELEMENT, "a type")
        dtype = DType.parse(found[1])
        return dtype or self._scanner.fail(
            f"unknown {what} '{abbreviated(found[1])}'", found.start()
        )


def format_types(types: list[Type]) -> str:
    return ", ".join(map(str, types))
