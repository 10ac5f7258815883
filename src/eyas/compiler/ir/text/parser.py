"""Reads ops, in the uniform syntax and in MLIR's generic form."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from eyas.compiler.ir.builtin import Container, Definition, Function, Module, Return
from eyas.compiler.ir.core import OP_CLASSES, Block, Op, Value
from eyas.compiler.ir.location import Location
from eyas.compiler.ir.text.attributes import AttributeReader
from eyas.compiler.ir.text.locations import LocationReader
from eyas.compiler.ir.text.printer import SHORT_NAMES, VISIBILITIES
from eyas.compiler.ir.text.scanner import IDENTIFIER, Scanner, abbreviated, keyword, token
from eyas.compiler.ir.text.strings import read_name, read_string
from eyas.compiler.ir.text.types import TypeReader, format_types
from eyas.compiler.ir.text.value_names import NAME, ValueNames
from eyas.compiler.ir.types import Type
from eyas.compiler.ir.verifier import verify
from eyas.errors import InvalidModelError

_FULL_NAMES: Final = {short: full for full, short in SHORT_NAMES.items()}

_OP_NAME: Final = token(f"({IDENTIFIER})")
_ARGUMENT: Final = token(f"({NAME})")
_LABEL: Final = token(r"\^[\w$.-]++")
_ATTRIBUTES: Final = keyword("attributes")
_VISIBILITY: Final = keyword(f"({'|'.join(VISIBILITIES)})")


def parse_module(text: str, path: str = "<string>") -> Module:
    """The verified module in `text`. Ops that are not inside one module are put in a new one.

    Only the ops of dialects that have been imported are known. Raises `InvalidModelError`.
    """
    return _Parser(Scanner(text, path)).read_module()


@dataclass(slots=True)
class _Parts:
    """What follows the name of an op."""

    operands: list[Value] = field(default_factory=list)
    result_types: list[Type] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    regions: list[Block] = field(default_factory=list)


class _Parser:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._types = TypeReader(scanner)
        self._locations = LocationReader(scanner)
        self._attributes = AttributeReader(scanner, self._types, self._locations)
        self._names = ValueNames(scanner)
        self._starts: dict[Op, int] = {}
        self._stated_locations: dict[Op, Location] = {}

    def read_module(self) -> Module:
        scanner = self._scanner
        body = Block()
        location = scanner.location(0)
        while first := scanner.peek():
            if first == "#":
                self._locations.read_definition()
            else:
                body.insert(self._read_op())
        if isinstance(module := body.first, Module) and module is body.last:
            module.detach()
        else:
            module = Module(regions=[body], location=location)
        self._verify(module)
        # Only now, so that what the verifier finds is reported at its place in this text.
        for op, stated in self._stated_locations.items():
            op.location = stated
        return module

    def _verify(self, module: Module) -> None:
        try:
            verify(module)
        except InvalidModelError as error:
            message = str(error)
            for op, start in self._starts.items():
                if message.startswith(prefix := f"{op.location}: "):
                    self._scanner.fail(message.removeprefix(prefix), start)
            raise

    def _read_op(self) -> Op:
        scanner = self._scanner
        start = scanner.position
        location = scanner.location(start)
        result_names = self._names.read_results()
        generic = scanner.peek() == '"'
        op_class = self._read_op_class(generic)
        parts = self._read_generic(op_class) if generic else self._read_uniform(op_class)
        op = op_class(parts.operands, parts.result_types, parts.attributes, parts.regions, location)
        self._starts[op] = start
        if stated := self._locations.read_optional():
            self._stated_locations[op] = stated
        self._names.define_results(result_names, op.results, start)
        return op

    def _read_op_class(self, quoted: bool) -> type[Op]:
        scanner = self._scanner
        start = scanner.position
        name = read_string(scanner) if quoted else scanner.require(_OP_NAME, "an op")[1]
        op_class = OP_CLASSES.get(_FULL_NAMES.get(name, name))
        return op_class or scanner.fail(_unknown_op(abbreviated(name)), start)

    def _read_uniform(self, op_class: type[Op]) -> _Parts:
        scanner, parts = self._scanner, _Parts()
        if issubclass(op_class, Definition):
            if visibility := scanner.match(_VISIBILITY):
                parts.attributes["sym_visibility"] = visibility[1]
            if scanner.accept("@"):
                parts.attributes["sym_name"] = read_name(scanner)
        parts.operands = self._names.read_operands()
        if issubclass(op_class, Function):
            self._read_function(parts)
        elif issubclass(op_class, Container):
            if scanner.match(_ATTRIBUTES):
                self._read_attributes(parts)
            parts.regions = [self._read_region(op_class)]
        else:
            if scanner.peek() == "{":
                self._read_attributes(parts)
            if scanner.peek() == "(":
                parts.regions = self._read_regions(op_class)
        if scanner.accept(":"):
            start = scanner.position
            types = self._types.read_list()
            if op_class is Return:
                self._check_types("the operands", parts.operands, types, start)
            else:
                parts.result_types = types
        return parts

    def _read_generic(self, op_class: type[Op]) -> _Parts:
        """`(operands) <{attributes}> (regions) {attributes} : (types) -> types`."""
        scanner, parts = self._scanner, _Parts()
        is_function = issubclass(op_class, Function)
        scanner.expect("(")
        parts.operands = self._names.read_operands()
        scanner.expect(")")
        if scanner.accept("<"):
            self._read_attributes(parts, is_function)
            scanner.expect(">")
        if scanner.peek() == "(":
            parts.regions = self._read_regions(op_class)
        if scanner.peek() == "{":
            self._read_attributes(parts, is_function)
        scanner.expect(":")
        start = scanner.position
        operand_types, parts.result_types = self._types.read_signature()
        self._check_types("the operands", parts.operands, operand_types, start)
        if is_function and "function_type" in parts.attributes and parts.regions:
            signature = parts.attributes.pop("function_type")
            if signature is True:
                scanner.fail("function_type needs a value", start)
            start, inputs, outputs = signature
            self._check_types("the arguments", parts.regions[0].arguments, inputs, start)
            self._check_returned(parts.regions[0], outputs, start)
        return parts

    def _read_attributes(self, parts: _Parts, with_signature: bool = False) -> None:
        start = self._scanner.position
        readers = {"function_type": self._read_placed_signature} if with_signature else None
        attributes = self._attributes.read_dictionary(readers)
        for key in parts.attributes:
            if key in attributes:
                self._scanner.fail(f"the attribute {abbreviated(key)!r} is given twice", start)
        parts.attributes.update(attributes)

    def _read_placed_signature(self) -> tuple[int, list[Type], list[Type]]:
        return self._scanner.position, *self._types.read_signature()

    def _read_function(self, parts: _Parts) -> None:
        scanner, body = self._scanner, Block()
        with self._names.region(isolated=True):
            self._read_arguments(body)
            start = scanner.position
            result_types = self._types.read_list() if scanner.accept("->") else []
            if scanner.match(_ATTRIBUTES):
                self._read_attributes(parts)
            scanner.expect("{")
            self._read_ops(body)
        self._check_returned(body, result_types, start)
        parts.regions = [body]

    def _read_regions(self, op_class: type[Op]) -> list[Block]:
        return self._scanner.enclosed("(", lambda: self._read_region(op_class), ")")

    def _read_region(self, op_class: type[Op]) -> Block:
        scanner, block = self._scanner, Block()
        scanner.expect("{")
        with self._names.region(op_class.isolated):
            if scanner.match(_LABEL):
                if scanner.peek() == "(":
                    self._read_arguments(block)
                scanner.expect(":")
            self._read_ops(block)
        return block

    def _read_ops(self, block: Block) -> None:
        """The rest of a region, with its closing brace."""
        scanner = self._scanner
        scanner.enter()
        while not scanner.accept("}"):
            if not (first := scanner.peek()):
                scanner.expected("'}'")
            if first == "^":
                scanner.fail("a region has only one block")
            block.insert(self._read_op())
        scanner.leave()

    def _read_arguments(self, block: Block) -> None:
        block.arguments = self._scanner.enclosed("(", self._read_argument, ")")

    def _read_argument(self) -> Value:
        name = self._scanner.require(_ARGUMENT, "an argument, such as '%x: tensor<f32>'")
        self._scanner.expect(":")
        value = Value(self._types.read())
        self._locations.read_optional()  # Values have no locations.
        self._names.define(name[1], value, name.start())
        return value

    def _check_returned(self, body: Block, stated: list[Type], start: int) -> None:
        if isinstance(body.last, Return):  # The verifier reports a missing return.
            self._check_types("the returned values", body.last.operands, stated, start)

    def _check_types(
        self, what: str, values: Sequence[Value], stated: list[Type], start: int
    ) -> None:
        actual = [value.type for value in values]
        if actual != stated:
            cause = f"{what} have the types ({format_types(actual)}), not ({format_types(stated)})"
            self._scanner.fail(cause, start)


def _unknown_op(name: str) -> str:
    dialect, _, short = name.rpartition(".")
    # Within a dialect all names start alike, so only the rest can tell which are near.
    scope = [known for known in OP_CLASSES if known.startswith(f"{dialect}.")] or OP_CLASSES
    endings = {known: known.rpartition(".")[2] for known in sorted(scope)}
    near = difflib.get_close_matches(short, set(endings.values()))
    suggestions = [known for ending in near for known in endings if endings[known] == ending]
    hint = f"; did you mean {' or '.join(suggestions[:3])}?" if suggestions else ""
    return f"unknown op {name!r}{hint}"
