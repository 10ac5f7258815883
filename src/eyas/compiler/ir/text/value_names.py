"""Which value each `%name` in a text stands for."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Final

from eyas.compiler.ir.core import Value
from eyas.compiler.ir.text.scanner import (
    DIGITS,
    SPACE,
    Scanner,
    abbreviated,
    token,
    without_comments,
)

NAME: Final = r"%[\w$.-]++"

_USE: Final = rf"{NAME}(?:#\d++)?"
# `%pair:2` names two results, which are then `%pair#0` and `%pair#1`.
_RESULT: Final = rf"({NAME})(?::({DIGITS}))?"
_RESULTS: Final = token(rf"{_RESULT}{SPACE}(?:,{SPACE}{_RESULT}{SPACE})*+=")
# Names that an `=` follows are the results of the next op.
_OPERANDS: Final = token(rf"{_USE}{SPACE}(?:,{SPACE}{_USE}{SPACE})*+(?!=|:\d)")
_ONE_USE: Final = re.compile(_USE, re.ASCII)
_ONE_RESULT: Final = re.compile(_RESULT, re.ASCII)


class ValueNames:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._values: dict[str, Value] = {}

    @contextmanager
    def region(self, isolated: bool) -> Iterator[None]:
        """Names defined inside are forgotten at the end."""
        outer = self._values
        count = len(outer)
        if isolated:
            self._values = {}
        yield
        while len(outer) > count:
            outer.popitem()
        self._values = outer

    def define(self, name: str, value: Value, position: int) -> None:
        if self._values.setdefault(name, value) is not value:
            self._scanner.fail(f"{abbreviated(name)} is defined twice", position)

    def read_operands(self) -> list[Value]:
        found = self._scanner.match(_OPERANDS)
        if not found:
            return []
        values = []
        for use in _ONE_USE.finditer(without_comments(found[0])):
            value = self._values.get(use[0].removesuffix("#0"))
            if value is None:
                cause = f"{abbreviated(use[0])} is not defined here"
                self._scanner.fail(cause, found.start() + use.start())
            values.append(value)
        return values

    def read_results(self) -> list[tuple[str, int]]:
        """The names in front of an op's `=`, each with the number of results that it covers."""
        if self._scanner.peek() != "%":
            return []
        text = without_comments(self._scanner.require(_RESULTS, "result names, then '='")[0])
        return [(name, int(count or 1)) for name, count in _ONE_RESULT.findall(text)]

    def define_results(
        self, names: list[tuple[str, int]], results: Sequence[Value], position: int
    ) -> None:
        """Results that nothing uses may go without names."""
        named = sum(count for _, count in names)
        if names and named != len(results):
            self._scanner.fail(f"{named} results are named, but {len(results)} typed", position)
        values = iter(results)
        for name, count in names:
            for index in range(count):
                self.define(f"{name}#{index}" if index else name, next(values), position)
