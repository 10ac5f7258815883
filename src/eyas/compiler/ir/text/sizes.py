"""Reads symbolic sizes: what `Expr` prints, and also parentheses, `//` and `%`.

`//` divides here, so a size holds no comments and its patterns take only the space after them.
"""

import operator
import re
from collections import Counter
from collections.abc import Callable
from typing import Final

from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim, Monomial
from eyas.compiler.ir.text.scanner import DIGITS, Scanner, abbreviated

# Multiplying sums out, and each `%`, can double a size, so a short text could fill the memory.
MAX_EXPANDED_CHARACTERS: Final = 1 << 14
MAX_COEFFICIENT_BITS: Final = 256
MAX_CALL_OPERANDS: Final = 64

_OPERATORS: Final[dict[str, Callable[[Dim, Dim], Dim]]] = {
    "*": operator.mul,
    "//": dims.floordiv,
    "%": lambda a, b: a - b * dims.floordiv(a, b),
}


def _token(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"({pattern})\s*+", re.ASCII)


_SIGN: Final = _token(r"[-+]")
_OPERATOR: Final = _token(r"\*|//|%")
_FACTOR: Final = _token(rf"{DIGITS}|[A-Za-z_$]\w*+|[-(]")
_OPEN: Final = _token(r"\(")
_COMMA: Final = _token(",")
_CLOSE: Final = _token(r"\)")


def read_size(scanner: Scanner) -> Dim:
    total: Counter[Monomial] = Counter(dims.terms_of(_read_product(scanner)))
    while sign := scanner.match(_SIGN):
        add = total.update if sign[1] == "+" else total.subtract
        add(dims.terms_of(_read_product(scanner)))
    return dims.from_terms(total)


def _read_product(scanner: Scanner) -> Dim:
    depth = scanner.depth
    left = _read_factor(scanner)
    while found := scanner.match(_OPERATOR):
        scanner.enter()  # A chain of divisions nests, though the text is flat.
        right = _read_factor(scanner)
        a, b = len(dims.terms_of(left)), len(dims.terms_of(right))
        expanded = b * len(str(left)) + a * len(str(right))
        if (a * b > 1 or found[1] == "%") and expanded > MAX_EXPANDED_CHARACTERS:
            limit = f"{MAX_EXPANDED_CHARACTERS} characters"
            scanner.fail(f"the size is longer than {limit} when multiplied out", found.start())
        left = _OPERATORS[found[1]](left, right)
        if max(map(abs, dims.terms_of(left).values())) >> MAX_COEFFICIENT_BITS:
            scanner.fail(f"a number has more than {MAX_COEFFICIENT_BITS} bits", found.start())
    scanner.depth = depth
    return left


def _read_factor(scanner: Scanner) -> Dim:
    found = scanner.require(_FACTOR, "a size")
    word = found[1]
    if word.isdigit():
        return int(word)
    scanner.enter()
    size: Dim
    if word == "-":
        size = -_read_factor(scanner)
    elif word == "(":
        size = read_size(scanner)
        scanner.require(_CLOSE, "')'")
    elif scanner.match(_OPEN):
        size = _read_call(scanner, word, found.start())
    else:
        size = dims.symbol(word)
    scanner.leave()
    return size


def _read_call(scanner: Scanner, name: str, start: int) -> Dim:
    if name not in dims.FUNCTIONS:
        known = ", ".join(dims.FUNCTIONS)
        scanner.fail(f"unknown function '{abbreviated(name)}'; a size may call {known}", start)
    operands = [read_size(scanner)]
    while scanner.match(_COMMA):
        operands.append(read_size(scanner))
    scanner.require(_CLOSE, "',' or ')'")
    if name == "floordiv" and len(operands) != 2:
        scanner.fail(f"floordiv takes 2 operands, not {len(operands)}", start)
    if len(operands) > MAX_CALL_OPERANDS:
        scanner.fail(f"{name} takes at most {MAX_CALL_OPERANDS} operands", start)
    size: Dim = dims.FUNCTIONS[name](*operands)  # type: ignore[operator]
    return size
