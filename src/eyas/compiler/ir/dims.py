"""Symbolic integers, for sizes and for the indices inside kernels.

A `Dim` is an int, or a polynomial over atoms kept in canonical form, so that `==` compares
structure. There is no remainder atom: `a % b` is `a - b * (a // b)`, which lets an index that was
split by a reshape add up to itself again. Division rounds down, and `a // 0` is 0.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Final

from eyas.compiler import limits

# No tensor has a longer axis. Calls are checked against it, so the simplifier may rely on it.
MAX_SIZE: Final = 1 << 48
# Integers from data saturate here, so that adding sizes to an "end" of 2**63 - 1 cannot overflow.
MAX_INTEGER: Final = 1 << 60


class Atom:
    """A factor that the polynomial cannot look into. `key` is its text, and its identity."""

    __slots__ = ("high", "key", "low", "symbols")
    key: str
    low: int
    high: int
    symbols: frozenset[Symbol]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __lt__(self, other: Atom) -> bool:
        return self.key < other.key

    def __repr__(self) -> str:
        return self.key

    @property
    def dim(self) -> Expr:
        return Expr({(self,): 1})


class Symbol(Atom):
    """A size, an index below `extent`, or, if the name starts with `$`, an integer from data."""

    __slots__ = ("extent", "name")

    def __init__(self, name: str, extent: Dim | None = None) -> None:
        self.name = name
        self.extent = extent
        # Proofs are cached by key, so indices that differ in their extents must differ in it too.
        self.key = name if extent is None else f"{name}[{extent}]"
        if name.startswith("$"):
            self.low, self.high = -MAX_INTEGER, MAX_INTEGER
        else:
            self.low, self.high = 0, MAX_SIZE if extent is None else max(bounds(extent)[1] - 1, 0)
        self.symbols = frozenset((self,))


class Call(Atom):
    """One of `floordiv`, `min`, `max` and `broadcast`, applied to operands."""

    __slots__ = ("function", "operands")

    def __init__(self, function: str, operands: Iterable[Dim]) -> None:
        self.function = function
        self.operands = tuple(operands if function == "floordiv" else sorted(operands, key=str))
        self.key = f"{function}({', '.join(map(str, self.operands))})"
        limits.check_size_text(self.key)
        self.symbols = symbols_of(self.operands)
        lows, highs = zip(*map(bounds, self.operands), strict=True)
        if function == "min":
            self.low, self.high = min(lows), min(highs)
        elif function == "max":
            self.low, self.high = max(lows), max(highs)
        elif function == "broadcast":
            self.low, self.high = 0, max(highs)
        elif lows[1] >= 0:
            divisors = (max(lows[1], 1), max(highs[1], 1))
            quotients = [n // d for n in (lows[0], highs[0]) for d in divisors]
            quotients += [0] if lows[1] == 0 else []
            self.low, self.high = min(quotients), max(quotients)
        else:
            self.high = max(-lows[0], highs[0])
            self.low = -self.high


type Monomial = tuple[Atom, ...]
type Terms = dict[Monomial, int]


class Expr:
    """A polynomial that is not a constant. Build one with `symbol` and arithmetic."""

    __slots__ = ("_bounds", "_hash", "_symbols", "_text", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._hash: int | None = None
        self._text: str | None = None
        self._bounds: tuple[int, int] | None = None
        self._symbols: frozenset[Symbol] | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __bool__(self) -> bool:
        raise TypeError(f"the size {self} is not known at compile time")

    def __add__(self, other: Dim) -> Dim:
        total = dict(self.terms)
        for monomial, coefficient in terms_of(other).items():
            total[monomial] = total.get(monomial, 0) + coefficient
        return from_terms(total)

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, int):
            return self if other == 1 else from_terms({m: c * other for m, c in self.terms.items()})
        limits.check_size_product(self.terms, other.terms)
        total: Terms = {}
        for left, a in self.terms.items():
            for right, b in terms_of(other).items():
                monomial = tuple(sorted(left + right))
                total[monomial] = total.get(monomial, 0) + a * b
        return from_terms(total)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return floordiv(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return floordiv(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - other * floordiv(self, other)

    def __rmod__(self, other: Dim) -> Dim:
        return other - self * floordiv(other, self)

    def __repr__(self) -> str:
        if self._text is None:
            text = ""
            for monomial, coefficient in self.ordered_terms():
                factors = [atom.key for atom in monomial]
                if abs(coefficient) != 1 or not factors:
                    factors.insert(0, str(abs(coefficient)))
                text += (" - " if coefficient < 0 else " + ") + " * ".join(factors)
            self._text = text[3:] if text[1] == "+" else "-" + text[3:]
        return self._text

    def ordered_terms(self) -> list[tuple[Monomial, int]]:
        """The terms in an order that does not depend on how the polynomial was built."""
        return sorted(self.terms.items(), key=lambda term: (not term[0], term[0]))


type Dim = int | Expr
type Shape = tuple[Dim, ...]


def symbol(name: str, extent: Dim | None = None) -> Expr:
    return Symbol(name, extent).dim


def terms_of(dim: Dim) -> Terms:
    return dim.terms if isinstance(dim, Expr) else {(): int(dim)}


def from_terms(terms: Terms) -> Dim:
    kept = {monomial: coefficient for monomial, coefficient in terms.items() if coefficient}
    return Expr(kept) if any(kept) else kept.get((), 0)


def as_atom(dim: Dim) -> Atom | None:
    """The atom that `dim` consists of, if it is nothing more."""
    if isinstance(dim, Expr) and len(dim.terms) == 1:
        ((monomial, coefficient),) = dim.terms.items()
        if coefficient == 1 and len(monomial) == 1:
            return monomial[0]
    return None


def as_symbol(dim: Dim) -> Symbol | None:
    atom = as_atom(dim)
    return atom if isinstance(atom, Symbol) else None


def outer_operation(dim: Expr) -> tuple[str, Sequence[Dim]]:
    """The last step in computing `dim`, which is no lone symbol: its function and its operands."""
    if (atom := as_atom(dim)) is not None:
        assert isinstance(atom, Call), f"{atom} is not bound"
        return atom.function, atom.operands
    terms = dim.ordered_terms()
    if len(terms) > 1:
        return "add", [from_terms(dict([term])) for term in terms]
    ((monomial, coefficient),) = terms
    factors: list[Dim] = [factor.dim for factor in monomial]
    return "mul", factors if coefficient == 1 else [*factors, coefficient]


def symbols_of(dims: Dim | Iterable[Dim]) -> frozenset[Symbol]:
    if isinstance(dims, int):
        return frozenset()
    if not isinstance(dims, Expr):
        return frozenset().union(*map(symbols_of, dims))
    if dims._symbols is None:
        dims._symbols = frozenset().union(*(atom.symbols for m in dims.terms for atom in m))
    return dims._symbols


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def bounds(dim: Dim) -> tuple[int, int]:
    """An interval that holds every value of `dim`."""
    if isinstance(dim, int):
        return dim, dim
    if dim._bounds is None:
        total_low = total_high = 0
        for monomial, coefficient in dim.terms.items():
            low = high = coefficient
            for atom in monomial:
                corners = (low * atom.low, low * atom.high, high * atom.low, high * atom.high)
                low, high = min(corners), max(corners)
            total_low += low
            total_high += high
        dim._bounds = total_low, total_high
    return dim._bounds


# Each step of a proof tries every min and max, and a product of clamped sizes has dozens.
_MAX_CHOICES: Final = 6


def known_at_most(a: Dim, b: Dim) -> bool:
    """Whether `a <= b` can be proved. False means only that it could not."""
    return _known_nonnegative(b - a, 4)


@lru_cache(maxsize=1 << 16)
def _known_nonnegative(dim: Dim, steps: int) -> bool:
    low, high = bounds(dim)
    if low >= 0 or high < 0 or steps == 0:
        return low >= 0
    # Replace one atom by its worst case. That needs its cofactor to have a known sign.
    # A key holds the keys of the atoms that it depends on, so longest first keeps those to cancel.
    # The order is total, or what is proved would depend on how `dim` was built.
    terms = terms_of(dim)
    uses = [(atom, monomial) for monomial in terms for atom in monomial]
    choices = sum(isinstance(a, Call) and a.function in ("min", "max") for a, _ in uses)
    if choices > _MAX_CHOICES:
        return False
    for atom, monomial in sorted(uses, key=lambda use: (-len(use[0].key), use)):
        position, coefficient = monomial.index(atom), terms[monomial]
        others = monomial[:position] + monomial[position + 1 :]
        if any(other.low < 0 for other in others):
            continue
        cofactor = from_terms({others: coefficient})
        rest = dim - cofactor * atom.dim
        if isinstance(atom, Symbol):
            if atom.extent is not None and coefficient < 0:
                return _known_nonnegative(rest + cofactor * (atom.extent - 1), steps)
        elif isinstance(atom, Call) and atom.function in ("min", "max"):
            quantifier = all if (atom.function == "min") == (coefficient > 0) else any
            cases = (_known_nonnegative(rest + cofactor * x, steps - 1) for x in atom.operands)
            if quantifier(cases):
                return True
        elif isinstance(atom, Call) and atom.function == "floordiv":
            numerator, divisor = atom.operands
            if isinstance(divisor, int):
                worst = numerator if coefficient < 0 else numerator - (divisor - 1)
                scaled = rest * divisor + cofactor * worst + (divisor - 1)
                return _known_nonnegative(scaled, steps - 1)
    return False


def _split_multiple(dim: Dim, divisor: Dim) -> tuple[Dim, Dim]:
    """Some q and r with `dim == q * divisor + r`, where q takes all that divides evenly."""
    if isinstance(divisor, int):
        terms = terms_of(dim)
        quotient = from_terms(
            {m: c // divisor for m, c in terms.items() if not m or c % divisor == 0}
        )
        return quotient, dim - quotient * divisor
    # Long division by the leading term. It only counts if the remainder gets no longer.
    leading, scale = max(divisor.terms.items(), key=lambda term: (len(term[0]), term[0]))
    quotient, rest = 0, dim
    for _ in range(len(terms_of(dim))):
        for monomial, coefficient in sorted(terms_of(rest).items(), key=lambda t: t[0]):
            factors = list(monomial)
            if coefficient % scale or any(factors.count(a) < leading.count(a) for a in leading):
                continue
            for atom in leading:
                factors.remove(atom)
            step = from_terms({tuple(factors): coefficient // scale})
            smaller = rest - step * divisor
            if smaller == 0 or len(terms_of(smaller)) < len(terms_of(rest)):
                quotient, rest = quotient + step, smaller
                break
        else:
            break
    return quotient, rest


@lru_cache(maxsize=1 << 16)
def floordiv(numerator: Dim, divisor: Dim) -> Dim:
    """`numerator // divisor`. Symbols cancel, as if they were not 0: `a * b // b` is `a`."""
    if divisor == 0:
        return 0
    if isinstance(divisor, int):
        if isinstance(numerator, int):
            return numerator // divisor
        if divisor < 0:
            return floordiv(-numerator, -divisor)
    quotient, rest = _split_multiple(numerator, divisor)
    if rest == 0 or (known_at_most(0, rest) and known_at_most(rest + 1, divisor)):
        return quotient
    return quotient + _irreducible_quotient(rest, divisor)


def _irreducible_quotient(numerator: Dim, divisor: Dim) -> Dim:
    if not isinstance(divisor, int):
        common = math.gcd(*terms_of(numerator).values(), *divisor.terms.values())
        if common > 1:
            return floordiv(numerator // common, divisor // common)
        return Call("floordiv", (numerator, divisor)).dim
    # (g * a + r) // (g * d) is a // d when 0 <= r < g: the lanes of a vector share a quotient.
    factors = {math.gcd(c, divisor) for m, c in terms_of(numerator).items() if m}
    for factor in sorted(factors - {1}, reverse=True):
        coarse, fine = _split_multiple(numerator, factor)
        low, high = bounds(fine)
        if low >= 0 and high < factor:
            return floordiv(coarse, divisor // factor)
    # (a // b + c) // d is (a + b * c) // (b * d).
    for monomial, coefficient in sorted(terms_of(numerator).items()):
        inner = monomial[0] if len(monomial) == 1 and coefficient == 1 else None
        if isinstance(inner, Call) and inner.function == "floordiv":
            a, b = inner.operands
            offset = numerator - inner.dim
            if isinstance(b, int) and isinstance(offset, int):
                return floordiv(a + b * offset, b * divisor)
    return Call("floordiv", (numerator, divisor)).dim


def ceildiv(numerator: Dim, divisor: Dim) -> Dim:
    return floordiv(numerator + divisor - 1, divisor)


def round_up(dim: Dim, multiple: int) -> Dim:
    return ceildiv(dim, multiple) * multiple


def _flattened(function: str, dims: Iterable[Dim]) -> list[Dim]:
    flat: list[Dim] = []
    for dim in dims:
        atom = as_atom(dim)
        flat += atom.operands if isinstance(atom, Call) and atom.function == function else [dim]
    return list(dict.fromkeys(flat))


def _extreme(function: str, dims: Iterable[Dim]) -> Dim:
    def beats(a: Dim, b: Dim) -> bool:
        return known_at_most(a, b) if function == "min" else known_at_most(b, a)

    kept: list[Dim] = []
    for dim in _flattened(function, dims):
        if not any(beats(other, dim) for other in kept):
            kept = [*(other for other in kept if not beats(dim, other)), dim]
    return kept[0] if len(kept) == 1 else Call(function, kept).dim


def minimum(*dims: Dim) -> Dim:
    return _extreme("min", dims)


def maximum(*dims: Dim) -> Dim:
    return _extreme("max", dims)


def clamp(dim: Dim, low: Dim, high: Dim) -> Dim:
    return minimum(maximum(dim, low), high)


def unit_together(a: Dim, b: Dim) -> bool:
    """Whether two sizes are known to be 1 in just the same cases, as n and min(n, 512) are."""

    def deciding(dim: Dim) -> set[Dim]:
        return {x for x in _flattened("min", [dim]) if bounds(x)[0] < 2}

    return deciding(a) == deciding(b)


def broadcast(*sizes: Dim) -> Dim:
    """The size that NumPy's broadcasting gives, if the sizes are compatible at all."""
    kept: list[Dim] = []
    # Shortest first, so that of n and min(n, 512) the plainer one stays.
    for size in sorted(_flattened("broadcast", sizes), key=lambda s: (len(str(s)), str(s))):
        if size != 1 and not any(unit_together(size, other) for other in kept):
            kept.append(size)
    never_unit = [size for size in kept if size == 0 or bounds(size)[0] > 1]
    if never_unit:
        return next((size for size in never_unit if isinstance(size, int)), never_unit[0])
    return Call("broadcast", kept).dim if len(kept) > 1 else kept[0] if kept else 1


FUNCTIONS: Final = {"floordiv": floordiv, "min": minimum, "max": maximum, "broadcast": broadcast}


def substitute(dim: Dim, values: Mapping[Symbol, Dim]) -> Dim:
    if isinstance(dim, int) or values.keys().isdisjoint(symbols_of(dim)):
        return dim
    total: Dim = 0
    for monomial, coefficient in dim.terms.items():
        term: Dim = coefficient
        for atom in monomial:
            if isinstance(atom, Call):
                operands = (substitute(operand, values) for operand in atom.operands)
                term = term * FUNCTIONS[atom.function](*operands)  # type: ignore[operator]
            else:
                assert isinstance(atom, Symbol)
                term = term * values.get(atom, atom.dim)
        total = total + term
    return total


def linear_coefficient(dim: Dim, variable: Symbol) -> Dim | None:
    """By how much `dim` grows with `variable`, or None if that is not the same everywhere."""
    found: Terms = {}
    for monomial, coefficient in terms_of(dim).items():
        involved = [atom for atom in monomial if variable in atom.symbols]
        if involved == [variable]:
            found[tuple(atom for atom in monomial if atom != variable)] = coefficient
        elif involved:
            return None
    return from_terms(found)


def estimate(dim: Dim, typical_size: int = 64) -> int:
    """A guess at the value, for heuristics."""
    value = substitute(dim, dict.fromkeys(symbols_of(dim), typical_size))
    assert isinstance(value, int)
    return value
