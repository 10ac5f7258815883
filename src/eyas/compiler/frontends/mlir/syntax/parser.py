"""Reads ops in MLIR's generic form, and in the custom forms that dialects register."""

import re
from collections.abc import Callable, Sequence
from typing import Final

from eyas.compiler.frontends.mlir.syntax.attributes import SourceAttributeReader
from eyas.compiler.frontends.mlir.syntax.locations import SourceLocationReader
from eyas.compiler.frontends.mlir.syntax.scanner import SourceScanner
from eyas.compiler.frontends.mlir.syntax.source import TERMINATORS, Region, SourceOp, SourceValue
from eyas.compiler.frontends.mlir.syntax.types import UNREAD, SourceTypeReader, spelled
from eyas.compiler.ir.text.scanner import END_OF_WORD, IDENTIFIER, SPACE, abbreviated, token
from eyas.compiler.ir.types import Type

# Reads what follows the name of an op, less its location, and fills the op in.
type CustomForm = Callable[[Parser, SourceOp], None]

CUSTOM_FORMS: Final[dict[str, CustomForm]] = {}
MAX_RESULTS: Final = 100_000

_SHORT_NAMES: Final = {"module": "builtin.module", "return": "func.return", "call": "func.call"}
_ISOLATED: Final = {"builtin.module", "func.func", "util.func"}

_NAME: Final = r"%[\w$.-]++"
_RESULT: Final = token(rf"({_NAME})(?::(\d{{1,9}}+))?{SPACE}([,=])")
_USE: Final = token(rf"({_NAME})(?:#(\d{{1,9}}+))?")
_NEXT_USE: Final = token(rf",{SPACE}(?=%)")
_ARGUMENT: Final = token(f"({_NAME})")
_OP_NAME: Final = token(rf'({IDENTIFIER})|"([\w$.]++)"')
_WORD: Final = token(f"({IDENTIFIER})")
_INTEGER: Final = token(r"(-?\d{1,20}+)(?!\d)")
_LABEL: Final = token(r"\^[\w$.-]++")
_ALIAS: Final = token(rf"([#!]{IDENTIFIER}){SPACE}=")
_WORD_GOES_ON: Final = re.compile(f"(?!{END_OF_WORD})")


def custom_form(*names: str) -> Callable[[CustomForm], CustomForm]:
    def register(form: CustomForm) -> CustomForm:
        assert CUSTOM_FORMS.keys().isdisjoint(names), names
        CUSTOM_FORMS.update(dict.fromkeys(names, form))
        return form

    return register


def terminators(*names: str) -> None:
    """Register ops that end a region, with the form `%a, %b : type, type`."""
    TERMINATORS.update(names)
    custom_form(*names)(_read_terminator)


def _read_terminator(p: Parser, op: SourceOp) -> None:
    p.attribute_dictionary(op)
    op.operands = p.operands()
    p.attribute_dictionary(op)
    if op.operands or p.scanner.peek() == ":":
        p.scanner.expect(":")
        if p.scanner.peek() == "(":
            p.signature(op)
        else:
            p.operand_types(op.operands)


class Parser:
    """Custom forms read with its methods, and with `scanner`, `types` and `attributes`."""

    def __init__(self, scanner: SourceScanner) -> None:
        self.scanner = scanner
        self.types = SourceTypeReader(scanner)
        self._locations = SourceLocationReader(scanner)
        self.attributes = SourceAttributeReader(scanner, self.types, self._locations)
        self._values: dict[str, Sequence[SourceValue]] = {}

    def read_file(self) -> list[SourceOp]:
        scanner, ops = self.scanner, []
        while first := scanner.peek():
            if first in "#!":
                self._read_alias()
            elif scanner.accept("{-#"):  # Constants read their resources for themselves.
                end = scanner.text.rfind("#-}", scanner.position)
                scanner.move_to(end + 3 if end >= 0 else scanner.fail("expected '#-}'"))
            else:
                ops.append(self._read_op())
        return ops

    # Words and numbers

    def accept_word(self, word: str) -> bool:
        scanner = self.scanner
        end = scanner.position + len(word)
        return not _WORD_GOES_ON.match(scanner.text, end) and scanner.accept(word)

    def expect_word(self, word: str) -> None:
        if not self.accept_word(word):
            self.scanner.expected(f"'{word}'")

    def word(self) -> str:
        return self.scanner.require(_WORD, "a word")[1]

    def integer(self) -> int:
        """Unlike an attribute, it leaves a following `: type` alone."""
        return int(self.scanner.require(_INTEGER, "an integer")[1])

    def integers(self) -> tuple[int, ...]:
        """`[1, 2]`."""
        return tuple(self.scanner.enclosed("[", self.integer, "]"))

    # Operands, types and attributes

    def operand(self) -> SourceValue:
        scanner = self.scanner
        use = scanner.require(_USE, "a value, such as %0")
        values = self._values.get(use[1])
        if values is None:
            scanner.fail(f"{abbreviated(use[1])} is not defined", use.start())
        index = int(use[2] or 0)
        if index >= len(values):
            scanner.fail(f"{abbreviated(use[1])} has only {len(values)} value(s)", use.start())
        return values[index]

    def operands(self) -> list[SourceValue]:
        """Any number, with commas between. A comma that leads on to something else is left."""
        if self.scanner.peek() != "%":
            return []
        values = [self.operand()]
        while self.scanner.match(_NEXT_USE):
            values.append(self.operand())
        return values

    def enclosed_operands(self, opening: str = "(", closing: str = ")") -> list[SourceValue]:
        return self.scanner.enclosed(opening, self.operand, closing)

    def check_types(self, values: Sequence[SourceValue], stated: Sequence[Type], at: int) -> None:
        actual = [value.type for value in values]
        if actual != stated and UNREAD not in actual and actual != list(stated):
            cause = f"the values have the types ({spelled(actual)}), not ({spelled(stated)})"
            self.scanner.fail(cause, at)

    def operand_types(self, values: Sequence[SourceValue]) -> list[Type]:
        """`type, type`, which must be the types of the values."""
        start = self.scanner.position
        types = self.scanner.separated(self.types.read)
        self.check_types(values, types, start)
        return types

    def signature(self, op: SourceOp) -> None:
        """`(types) -> types`: checks the operands, and sets the results."""
        start = self.scanner.position
        inputs, results = self.types.read_signature()
        self.check_types(op.operands, inputs, start)
        op.set_result_types(results)

    def attribute_dictionary(self, op: SourceOp) -> None:
        """`{key = value}`, if that comes next."""
        if self.scanner.peek() == "{":
            op.attributes.update(self.attributes.read_dictionary())

    # Regions

    def argument_name(self) -> str:
        return self.scanner.require(_ARGUMENT, "an argument, such as %x")[1]

    def argument(self) -> SourceValue:
        """`%x: type`. It comes into scope in the regions that it is handed to."""
        name = self.argument_name()
        self.scanner.expect(":")
        value = SourceValue(self.types.read(), name)
        self.argument_location(value)
        return value

    def argument_location(self, value: SourceValue) -> None:
        value.location = self._locations.read_optional()

    def region(self, op: SourceOp, arguments: Sequence[SourceValue] = ()) -> Region:
        """`{ ops }`, added to the op. The arguments are those given, or else follow a label."""
        scanner, outer = self.scanner, self._values
        region = Region(list(arguments))
        start = scanner.position
        scanner.expect("{")
        scanner.enter()
        if scanner.match(_LABEL):
            if scanner.peek() == "(":
                region.arguments = scanner.enclosed("(", self.argument, ")")
            scanner.expect(":")
        if op.name in _ISOLATED:
            self._values = {}
        outer_count = len(self._values)
        for value in region.arguments:
            self._define(value.name, [value], start)
        while not scanner.accept("}"):
            if (first := scanner.peek()) == "^":
                scanner.refuse("regions of several blocks are not supported", scanner.position)
            if not first or region.is_terminated:
                scanner.expected("'}'")
            region.ops.append(self._read_op())
        scanner.leave()
        while len(self._values) > outer_count:
            self._values.popitem()
        self._values = outer
        op.regions.append(region)
        return region

    def _define(self, name: str, values: Sequence[SourceValue], at: int) -> None:
        if name in self._values:
            self.scanner.fail(f"{abbreviated(name)} is defined twice", at)
        self._values[name] = values

    def _read_alias(self) -> None:
        scanner = self.scanner
        start = scanner.position
        name = scanner.require(_ALIAS, "an alias, such as '#name = ...'")[1]
        if name in self.types.aliases or name in self.attributes.aliases:
            scanner.fail(f"{abbreviated(name)} is defined twice", start)
        if name[0] == "!":
            self.types.aliases[name] = self.types.read()
        elif scanner.text.startswith("loc", scanner.position):
            scanner.position = start
            self._locations.read_definition()
        else:
            self.attributes.aliases[name] = self.attributes.read()

    def _read_op(self) -> SourceOp:
        scanner = self.scanner
        start = scanner.position
        groups = self._read_result_names() if scanner.peek() == "%" else []
        count = sum(size for _, size in groups)
        found = scanner.require(_OP_NAME, "an op")
        name = found[1] or found[2]
        op = SourceOp(_SHORT_NAMES.get(name, name), start, scanner.location(start))
        if found[2]:
            self._read_generic(op)
        elif form := CUSTOM_FORMS.get(op.name):
            form(self, op)
        elif "." in name and count <= MAX_RESULTS:
            # Reading on lets the importer name all the ops that it lacks at once.
            scanner.skip_op(found.end(1))
            op.attributes["unread"] = UNREAD
            op.set_result_types([UNREAD] * count)
        else:
            scanner.fail(f"expected an op, found '{abbreviated(name)}'", found.start())
        op.location = self._locations.read_optional() or op.location
        if groups and count != len(op.results):
            scanner.fail(f"{count} name(s) for {len(op.results)} result(s)", start)
        first = 0
        for name, size in groups:
            self._define(name, op.results[first : first + size], start)
            first += size
        return op

    def _read_result_names(self) -> list[tuple[str, int]]:
        groups = []
        while True:
            found = self.scanner.require(_RESULT, "a result, such as '%0 ='")
            groups.append((found[1], int(found[2] or 1)))
            if found[3] == "=":
                return groups

    def _read_generic(self, op: SourceOp) -> None:
        """`(operands) <{properties}> (regions) {attributes} : (types) -> types`."""
        scanner = self.scanner
        op.operands = self.enclosed_operands()
        if scanner.accept("<"):
            self.attribute_dictionary(op)
            scanner.expect(">")
        if scanner.peek() == "(":
            scanner.enclosed("(", lambda: self.region(op), ")")
        self.attribute_dictionary(op)
        scanner.expect(":")
        self.signature(op)
