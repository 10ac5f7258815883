"""Prints ops. IR that does not verify prints too, since that is when it is most needed."""

from collections.abc import Iterable
from typing import Any, Final

from eyas.compiler.ir.attributes import hashable
from eyas.compiler.ir.builtin import Container, Definition, Function, Module, Return
from eyas.compiler.ir.core import Attribute, Block, Op, Value
from eyas.compiler.ir.text.attributes import format_dictionary
from eyas.compiler.ir.text.locations import LocationAliases, format_location
from eyas.compiler.ir.text.strings import format_name
from eyas.compiler.ir.text.types import format_types

SHORT_NAMES: Final = {Module.name: "module", Return.name: "return"}
VISIBILITIES: Final = ("public", "private", "nested")


def print_op(
    op: Op, *, debug_info: bool = False, pretty: bool = False, large_element_limit: int = -1
) -> str:
    """The canonical text of `op`: values are numbered, attributes sorted and defaults left out.

    With `debug_info`, each op has its location: in place if `pretty`, or else by an alias.
    Constants of more than `large_element_limit` elements are elided, unless that is negative.
    """
    printer = _Printer(debug_info, pretty, large_element_limit)
    printer.write_op(op, "")
    printer.pieces += (f"{definition}\n" for definition in printer.aliases.definitions)
    return "".join(printer.pieces)


class _Names:
    """The names of the values in one isolated op."""

    def __init__(self) -> None:
        self._names: dict[Value, str] = {}
        self._counts = {"%": 0, "%arg": 0, "%outside": 0}

    def define(self, value: Value, prefix: str) -> str:
        name = self._names[value] = f"{prefix}{self._counts[prefix]}"
        self._counts[prefix] += 1
        return name

    def use(self, value: Value) -> str:
        return self._names.get(value) or self.define(value, "%outside")


class _Printer:
    def __init__(self, debug_info: bool, pretty: bool, element_limit: int) -> None:
        self._debug_info = debug_info
        self._pretty = pretty
        self._element_limit = element_limit
        self._names = _Names()
        self.aliases = LocationAliases()
        self.pieces: list[str] = []

    def write_op(self, op: Op, indent: str) -> None:
        write, names = self.pieces.append, self._names
        operands = ", ".join(map(names.use, op.operands))
        results = ", ".join(names.define(result, "%") for result in op.results)
        write(f"{indent}{results} = " if results else indent)
        write(SHORT_NAMES.get(op.name, op.name))
        attributes = _stated_attributes(op)
        if isinstance(op, Definition) and attributes.get("sym_visibility") in VISIBILITIES:
            write(f" {attributes.pop('sym_visibility')}")
        if isinstance(op, Definition) and isinstance(attributes.get("sym_name"), str):
            write(f" @{format_name(attributes.pop('sym_name'))}")
        if operands:
            write(f" {operands}")
        if op.isolated:
            self._names = _Names()
        if isinstance(op, Container) and len(op.regions) == 1:
            self._write_container(op, attributes, indent)
        else:
            self._write_attributes(" ", attributes)
            for index, region in enumerate(op.regions):
                write(", " if index else " (")
                self._write_region(region, indent)
            if op.regions:
                write(")")
        self._names = names
        if typed := (op.operands if op.name == Return.name else op.results):
            write(f" : {format_types([value.type for value in typed])}")
        if self._debug_info and self._pretty:
            write(f" {format_location(op.location)}")
        elif self._debug_info:
            write(f" loc({self.aliases.name(op.location)})")
        write("\n")

    def _write_container(self, op: Container, attributes: dict[str, Any], indent: str) -> None:
        write = self.pieces.append
        if isinstance(op, Function):
            write(f"({self._arguments(op.arguments)})")
            if isinstance(op.body.last, Return) and op.returned:
                types = format_types([value.type for value in op.returned])
                write(f" -> {types}" if len(op.returned) == 1 else f" -> ({types})")
        self._write_attributes(" attributes ", attributes)
        write(" ")
        self._write_region(op.body, indent, with_arguments=not isinstance(op, Function))

    def _write_attributes(self, prefix: str, attributes: dict[str, Any]) -> None:
        if attributes:
            self.pieces += prefix, format_dictionary(attributes, self._element_limit)

    def _write_region(self, region: Block, indent: str, with_arguments: bool = True) -> None:
        self.pieces.append("{\n")
        if with_arguments and region.arguments:
            self.pieces.append(f"{indent}^bb0({self._arguments(region.arguments)}):\n")
        for op in region:
            self.write_op(op, indent + "  ")
        self.pieces.append(indent + "}")

    def _arguments(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self._names.define(value, '%arg')}: {value.type}" for value in values)


def _stated_attributes(op: Op) -> dict[str, Any]:
    def is_default(key: str, value: Any) -> bool:
        declared = op.declared.get(key)
        return (
            isinstance(declared, Attribute)
            and type(value) is type(declared.default)
            and hashable(value) == hashable(declared.default)
        )

    return {key: item for key, item in sorted(op.attributes.items()) if not is_default(key, item)}
