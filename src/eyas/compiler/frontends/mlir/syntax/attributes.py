"""MLIR's attributes. An `array<...>` is a tuple, like a list, and a unit attribute is True."""

import re
from dataclasses import dataclass
from typing import Any, Final

from eyas.compiler.frontends.mlir.syntax.affine import read_affine_map
from eyas.compiler.frontends.mlir.syntax.scanner import SourceScanner
from eyas.compiler.frontends.mlir.syntax.types import SourceTypeReader
from eyas.compiler.ir.attributes import Dense, SymbolRef
from eyas.compiler.ir.text.attributes import AttributeReader
from eyas.compiler.ir.text.dense import read_resource
from eyas.compiler.ir.text.locations import LocationReader
from eyas.compiler.ir.text.scanner import IDENTIFIER, abbreviated, keyword, token, without_comments
from eyas.compiler.ir.text.strings import read_name
from eyas.compiler.ir.types import Type

_NAMED: Final = token(f"(#{IDENTIFIER})")
_BUILTIN: Final = keyword("(array|affine_map|affine_set|strided|unit|index|tuple|si\\d++)")
_RESOURCE: Final = token(r'dense_resource<\s*+(?!__elided__)("[^"\n]*+"|[\w$.]++)\s*+>')
_RESOURCE_ENTRY: Final = re.compile(r'[{,]\s*+("[^"\n]*+"|[\w$.]++)\s*+:\s*+(?="0x)')
_SHORT_CONSTANT: Final = re.compile(r"dense<[-+\w., \[\]]{1,80}+> : tensor<\w++>")
_FIELD: Final = re.compile(r"(\w++)\s*+=\s*+(?:\[([^\]]*+)\]|(-?\d{1,20}+))")
_FIELD_ITEM: Final = re.compile(r"-?\d{1,20}")


@dataclass(frozen=True)
class FunctionType:
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]


@dataclass(frozen=True)
class DialectAttribute:
    """`#name<body>`. The body is kept as text, so that unknown dialects need no syntax."""

    name: str
    body: str

    @property
    def word(self) -> str:
        """The case of an enumeration: `#stablehlo<transpose ADJOINT>`, `#linalg.fn<add>`."""
        return "".join(self.body.split()[-1:])

    @property
    def fields(self) -> dict[str, int | tuple[int, ...]]:
        """The entries `key = 1` and `key = [1, 2]`."""
        return {
            key: int(number) if number else tuple(map(int, _FIELD_ITEM.findall(items)))
            for key, items, number in _FIELD.findall(without_comments(self.body))
        }


class SourceAttributeReader(AttributeReader):
    _scanner: SourceScanner

    def __init__(
        self, scanner: SourceScanner, types: SourceTypeReader, locations: LocationReader
    ) -> None:
        super().__init__(scanner, types, locations)
        self.aliases: dict[str, Any] = {}
        self._constants: dict[str, Dense] = {}
        self._resource_starts: dict[str, int] | None = None

    def read(self) -> Any:
        scanner = self._scanner
        start, first = scanner.position, scanner.peek()
        if first == "#":
            return self._read_named()
        if first == "(":
            inputs, results = self._types.read_signature()
            return FunctionType(tuple(inputs), tuple(results))
        if scanner.accept("@"):
            path = [read_name(scanner)]
            while scanner.accept("::@"):
                path.append(read_name(scanner))
            return SymbolRef("::".join(path))
        if resource := scanner.match(_RESOURCE):
            return self._read_resource(resource[1].strip('"'), start)
        if short := _SHORT_CONSTANT.match(scanner.text, start):
            return self._read_short_constant(short[0])
        builtin = scanner.match(_BUILTIN)
        match builtin and builtin[1]:
            case None:
                return super().read()
            case "array":
                return self._read_array()
            case "affine_map":
                return read_affine_map(scanner)
            case "unit":
                return True
            case "affine_set" | "strided" as name:
                return DialectAttribute(name, scanner.bracketed())
        scanner.position = start
        return self._types.read()

    def _read_short_constant(self, text: str) -> Dense:
        """Programs repeat a few scalars very often."""
        if text not in self._constants:
            self._constants[text] = super().read()
        else:
            self._scanner.move_to(self._scanner.position + len(text))
        return self._constants[text]

    def _read_named(self) -> Any:
        scanner = self._scanner
        start = scanner.position
        name = scanner.require(_NAMED, "an attribute")[1]
        if scanner.peek() == "<":
            return DialectAttribute(name[1:], scanner.bracketed())
        if name in self.aliases:
            return self.aliases[name]
        if "." in name:
            return DialectAttribute(name[1:], "")
        scanner.position = start
        return self._locations.read_alias()

    def _read_array(self) -> tuple[Any, ...]:
        scanner = self._scanner
        scanner.expect("<")
        self._types.read()
        scanner.enter()
        items = scanner.separated(self.read) if scanner.accept(":") else []
        scanner.leave()
        scanner.expect(">")
        return tuple(items)

    def _read_resource(self, name: str, start: int) -> Dense:
        scanner = self._scanner
        if self._resource_starts is None:
            section = scanner.text.rfind("{-#")
            entries = _RESOURCE_ENTRY.finditer(scanner.text, section) if section >= 0 else ()
            self._resource_starts = {entry[1].strip('"'): entry.end() for entry in entries}
        if name not in self._resource_starts:
            scanner.fail(f"the text does not hold the resource {abbreviated(name)!r}", start)
        return read_resource(scanner, self._types, self._resource_starts[name])
