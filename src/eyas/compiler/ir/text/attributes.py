"""Attributes as text."""

from collections.abc import Callable, Mapping
from typing import Any, Final

import numpy as np

from eyas.compiler.ir.attributes import Dense, SymbolRef
from eyas.compiler.ir.dims import Expr
from eyas.compiler.ir.location import Location
from eyas.compiler.ir.text.dense import format_dense, read_dense
from eyas.compiler.ir.text.locations import LocationReader, format_location
from eyas.compiler.ir.text.numbers import (
    DECIMAL,
    HEX,
    BadNumber,
    format_float,
    read_integer,
    read_numbers,
)
from eyas.compiler.ir.text.references import ReferenceReader
from eyas.compiler.ir.text.scanner import Scanner, abbreviated, keyword, token
from eyas.compiler.ir.text.sizes import read_size
from eyas.compiler.ir.text.strings import format_name, format_string, read_name, read_string
from eyas.compiler.ir.text.types import TypeReader
from eyas.compiler.ir.types import Type
from eyas.format.dtypes import DType, Kind

_NUMBER: Final = token(f"(-?{HEX}|{DECIMAL})")
_BOOLEAN: Final = keyword("(true|false)")
_STARTS_TYPE: Final = token(r"!|tensor|complex|(?:i|ui|f|bf)\d")


def format_attribute(value: Any, element_limit: int = -1) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        return str(int(value))
    if isinstance(value, tuple):
        return f"[{', '.join(format_attribute(item, element_limit) for item in value)}]"
    if isinstance(value, str):
        return format_string(value)
    if isinstance(value, float):
        return format_float(value)
    if isinstance(value, Expr):
        return f"#size<{value}>"
    if isinstance(value, Dense):
        return format_dense(value, element_limit)
    if isinstance(value, SymbolRef):
        return f"@{format_name(value.name)}"
    if isinstance(value, dict):
        return format_dictionary(value, element_limit)
    if isinstance(value, Location):
        return format_location(value)
    assert isinstance(value, Type), f"{value!r} is not an attribute"
    return str(value)


def format_dictionary(entries: Mapping[str, Any], element_limit: int) -> str:
    items = (
        f"{format_name(key)} = {format_attribute(value, element_limit)}"
        for key, value in entries.items()
    )
    return f"{{{', '.join(items)}}}"


class AttributeReader:
    def __init__(self, scanner: Scanner, types: TypeReader, locations: LocationReader) -> None:
        self._scanner = scanner
        self._types = types
        self._locations = locations
        self._references = ReferenceReader(scanner, types, self.read_dictionary)

    def read(self) -> Any:
        scanner = self._scanner
        if number := scanner.match(_NUMBER):
            return self._finish_number(number[1], number.start())
        first = scanner.peek()
        if first in ("[", "{"):
            scanner.enter()
            items = self.read_dictionary() if first == "{" else self._read_list()
            scanner.leave()
            return items
        if first == '"':
            return read_string(scanner)
        if scanner.accept("@"):
            return SymbolRef(read_name(scanner))
        if scanner.accept("#size<"):
            size = read_size(scanner)
            scanner.expect(">")
            return size
        if first == "#":
            return self._locations.read_alias()
        if boolean := scanner.match(_BOOLEAN):
            return boolean[1] == "true"
        if scanner.text.startswith("dense_file", scanner.position):
            return self._references.read()
        if scanner.text.startswith("dense", scanner.position):
            return read_dense(scanner, self._types)
        if _STARTS_TYPE.match(scanner.text, scanner.position):
            return self._types.read()
        return self._locations.read_optional() or scanner.expected("an attribute")

    def read_dictionary(
        self, readers: Mapping[str, Callable[[], Any]] | None = None
    ) -> dict[str, Any]:
        """A key with no value is true. `readers` has the keys whose values are not attributes."""
        scanner = self._scanner
        entries: dict[str, Any] = {}

        def read_entry() -> None:
            start = scanner.position
            key = read_name(scanner)
            if key in entries:
                scanner.fail(f"the key {abbreviated(format_string(key))} is given twice", start)
            read = readers.get(key, self.read) if readers else self.read
            entries[key] = read() if scanner.accept("=") else True

        scanner.enclosed("{", read_entry, "}")
        return entries

    def _read_list(self) -> tuple[Any, ...]:
        return tuple(self._scanner.enclosed("[", self.read, "]"))

    def _finish_number(self, word: str, start: int) -> Any:
        """A number may name its type, which checks or rounds it and is then forgotten."""
        scanner = self._scanner
        if not scanner.accept(":"):
            integer = read_integer(word)
            if integer is None and ("x" in word or word.lstrip("-").isdigit()):
                scanner.fail("the number has too many digits", start)
            return float(word) if integer is None else integer
        dtype = self._types.read()
        if not isinstance(dtype, DType) or dtype.kind is Kind.COMPLEX:
            scanner.fail(f"a number cannot have the type {dtype}", start)
        try:
            (value,) = read_numbers([word], dtype).tolist()
        except BadNumber as error:
            scanner.fail(str(error), start)
        return value
