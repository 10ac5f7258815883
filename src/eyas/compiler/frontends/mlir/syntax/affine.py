"""Affine maps, whose results are the IR's symbolic integers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final

from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim, Symbol
from eyas.compiler.ir.text.scanner import DIGITS, IDENTIFIER, Scanner, abbreviated, token

# Nested divisions and products can double the size of an expression with each operator.
MAX_EXPRESSION_CHARACTERS: Final = 2000

_NAME: Final = token(f"({IDENTIFIER})")
_NUMBER: Final = token(f"({DIGITS})")
_SIGN: Final = token(r"([-+])")
_PRODUCT: Final = token(r"(\*|floordiv\b|ceildiv\b|mod\b)")


@dataclass(frozen=True)
class AffineMap:
    dimensions: tuple[Symbol, ...]
    symbols: tuple[Symbol, ...]
    results: tuple[Dim, ...]

    def apply(self, dimensions: Sequence[Dim], symbols: Sequence[Dim] = ()) -> tuple[Dim, ...]:
        values = dict(zip(self.dimensions, dimensions, strict=True))
        values.update(zip(self.symbols, symbols, strict=True))
        return tuple(dims.substitute(result, values) for result in self.results)


def read_affine_map(scanner: Scanner) -> AffineMap:
    """`<(d0, d1)[s0] -> (d0 + s0, d1 floordiv 2)>`."""
    variables: dict[str, Symbol] = {}

    def declare(opening: str, closing: str, letter: str) -> tuple[Symbol, ...]:
        names = scanner.enclosed(opening, lambda: scanner.require(_NAME, "a name")[1], closing)
        declared = tuple(Symbol(f"${letter}{i}") for i in range(len(names)))
        variables.update(zip(names, declared, strict=True))
        return declared

    scanner.expect("<")
    dimensions = declare("(", ")", "d")
    symbols = declare("[", "]", "s") if scanner.peek() == "[" else ()
    scanner.expect("->")
    results = scanner.enclosed("(", lambda: _read_sum(scanner, variables), ")")
    scanner.expect(">")
    return AffineMap(dimensions, symbols, tuple(results))


def _read_sum(scanner: Scanner, variables: Mapping[str, Symbol]) -> Dim:
    total = _read_product(scanner, variables)
    while sign := scanner.match(_SIGN):
        term = _read_product(scanner, variables)
        total = _bounded(scanner, total + term if sign[1] == "+" else total - term)
    return total


def _read_product(scanner: Scanner, variables: Mapping[str, Symbol]) -> Dim:
    left = _read_factor(scanner, variables)
    while operator := scanner.match(_PRODUCT):
        right = _read_factor(scanner, variables)
        if operator[1] == "*":
            left = left * right
        elif isinstance(right, int) and right <= 0:
            scanner.fail("the divisor must be positive", operator.start())
        elif operator[1] == "mod":
            left = left % right
        else:
            left = dims.ceildiv(left, right) if operator[1] == "ceildiv" else left // right
        left = _bounded(scanner, left)
    return left


def _read_factor(scanner: Scanner, variables: Mapping[str, Symbol]) -> Dim:
    if number := scanner.match(_NUMBER):
        return int(number[1])
    if name := scanner.match(_NAME):
        if name[1] not in variables:
            scanner.fail(f"the map does not declare '{abbreviated(name[1])}'", name.start())
        return variables[name[1]].dim
    scanner.enter()
    if scanner.accept("-"):
        value = -_read_factor(scanner, variables)
    else:
        scanner.expect("(")
        value = _read_sum(scanner, variables)
        scanner.expect(")")
    scanner.leave()
    return value


def _bounded(scanner: Scanner, value: Dim) -> Dim:
    if len(str(value)) > MAX_EXPRESSION_CHARACTERS:
        scanner.fail(f"the expression expands to more than {MAX_EXPRESSION_CHARACTERS} characters")
    return value
