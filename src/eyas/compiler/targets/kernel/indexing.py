"""From symbolic indices to addresses, loads and stores.

Indices stay symbolic until an element is touched. By then all views have been applied, and the
offset says by itself whether the lanes of a vector are one element, a run, or scattered.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Final

from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.dims import Atom, Call, Dim, Expr, Symbol
from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.values import I1, I32, I64, Ty, Val


@dataclass(frozen=True)
class Lanes:
    """The lanes of a vector: `symbol` counts up along them, from a multiple of `count`."""

    symbol: Symbol | None = None
    count: int = 1
    # Lanes that are off must not touch memory. At least one is on.
    mask: Val | None = None
    # If known, how many are on. They are then the first ones.
    length: int | None = None

    @property
    def unmasked(self) -> Lanes:
        """For scratch memory, which is padded to whole vectors."""
        return replace(self, mask=None, length=None)

    def within(self, mask: Val) -> Lanes:
        return replace(self, mask=mask if self.mask is None else self.mask & mask, length=None)


SCALAR: Final = Lanes()
_VECTOR: Final = Symbol("#vector")
# Beyond this many loads and shuffles for a vector, loading each lane is as fast.
_MAX_RUNS: Final = 4


class Indexer:
    def __init__(self, b: KernelBuilder) -> None:
        self.b = b
        self._values: dict[Symbol, Val] = {}
        self._lookahead_bytes = 0

    def define(self, symbol: Symbol, value: Val) -> None:
        self._values[symbol] = value

    def name(self, value: Val, extent: Dim | None = None) -> Expr:
        """A symbol for an i64, or a vector of them, below `extent` if one is given."""
        prefix = "$#" if extent is None else "#"
        symbol = Symbol(f"{prefix}{len(self._values)}", extent)
        self._values[symbol] = value
        return symbol.dim

    def index(self, value: Val, extent: Dim) -> Dim:
        if extent == 1 or value.constant is not None:
            return int(value.constant or 0)
        return self.name(value, extent)

    def lanes_from(self, first: Val, extent: Dim, count: int) -> tuple[Dim, Lanes]:
        """The index and the lanes of the vector that starts at `first`."""
        if count == 1:
            return self.index(first, extent), SCALAR
        index = self.name(first, extent)
        return index, Lanes(dims.as_symbol(index), count)

    def first_lanes(self, remaining: Val, count: int) -> Val:
        """A mask of the lanes below `remaining`."""
        b = self.b
        limit = b.resize(b.max(b.min(remaining, count), 0), I32)
        return b.const_vector(I32, range(count)) < limit

    # Loops

    @contextmanager
    def loop(self, extent: Dim, span: tuple[Val, Val] | None = None) -> Iterator[Dim]:
        """Over an axis, or the part of it in `span`."""
        with self.b.loop(*(span or (0, self.value(extent)))) as i:
            yield self.index(i, extent)

    @contextmanager
    def loops(self, shape: Iterable[Dim]) -> Iterator[tuple[Dim, ...]]:
        with ExitStack() as nest:
            yield tuple(nest.enter_context(self.loop(extent)) for extent in shape)

    def for_vectors(
        self,
        extent: Dim,
        count: int,
        body: Callable[[Dim, Lanes], None],
        span: tuple[Val, Val] | None = None,
        widest: int = 0,
    ) -> None:
        """Whole vectors along an axis, then a masked one if the axis ends inside it.

        Vectors of `widest` lanes go first, if that is more: their parts' latencies overlap. A span
        starts at a multiple of the lanes, and ends at one or at the end of the axis.
        """
        b = self.b
        start, stop = span or (b.const(I64, 0), self.value(extent))
        if count < widest <= dims.estimate(extent):
            wide_stop = stop if extent % widest == 0 else b.max(stop & -widest, start)
            with b.loop(start, wide_stop, widest) as first:
                body(*self.lanes_from(first, extent, widest))
            if extent % widest == 0:
                return
            start = wide_stop
        is_ragged = extent % count != 0
        whole_stop = stop & -count if is_ragged else stop
        if dims.bounds(extent)[1] >= count:
            with b.loop(start, whole_stop, count) as first:
                body(*self.lanes_from(first, extent, count))
        if is_ragged:
            with b.when((whole_stop < stop) & (start <= whole_stop)):
                last = self.value(extent // count * count)
                index, lanes = self.lanes_from(last, extent, count)
                rest = extent % count
                mask = self.first_lanes(self.value(rest), count)
                length = rest if isinstance(rest, int) else None
                body(index, replace(lanes, mask=mask, length=length))

    # Arithmetic

    def value(self, dim: Dim) -> Val:
        """As an i64. For the symbol of some lanes, that is the first lane."""
        return self._sum(self._terms(dim, self._values.__getitem__))

    def _sum(self, terms: list[Val]) -> Val:
        return functools.reduce(lambda a, b: a + b, terms)

    def _terms(self, dim: Dim, symbol_value: Callable[[Symbol], Val]) -> list[Val]:
        """The terms from the outermost loop's inwards, so that partial sums are hoisted.

        The constant comes last, so that unrolled accesses share all but a displacement.
        """
        if isinstance(dim, int):
            return [self.b.const(I64, dim)]
        terms = []
        for monomial, coefficient in dim.ordered_terms():
            factors = sorted((self._atom(a, symbol_value) for a in monomial), key=_outermost_first)
            terms.append(functools.reduce(lambda a, b: a * b, factors, self.value(coefficient)))
        return sorted(terms, key=lambda term: (term.constant is not None, _outermost_first(term)))

    def _atom(self, atom: Atom, symbol_value: Callable[[Symbol], Val]) -> Val:
        if isinstance(atom, Symbol):
            return symbol_value(atom)
        assert isinstance(atom, Call)
        operands = [self._sum(self._terms(operand, symbol_value)) for operand in atom.operands]
        if atom.function == "floordiv":
            return floor_divide(*operands, signed=any(dims.bounds(x)[0] < 0 for x in atom.operands))
        return functools.reduce(lambda a, b: combine_sizes(atom.function, a, b), operands)

    def stride(self, dim: Dim, lanes: Lanes) -> Dim | None:
        """By how much `dim` grows from one lane to the next, if always by the same."""
        if any(self._values[symbol].lanes > 1 for symbol in dims.symbols_of(dim)):
            return None
        return 0 if lanes.symbol is None else lane_stride(dim, lanes.symbol, lanes.count)

    def per_lane(self, dim: Dim, lanes: Lanes) -> Val:
        """The value in each lane: a vector, or a scalar if all are the same."""
        steps = self.b.const_vector(I64, range(lanes.count))
        stride = self.stride(dim, lanes)
        if stride is not None:
            return self.value(dim) if stride == 0 else steps * self.value(stride) + self.value(dim)

        def symbol_value(symbol: Symbol) -> Val:
            return self._values[symbol] + steps if symbol == lanes.symbol else self._values[symbol]

        return self._sum(self._terms(dim, symbol_value))

    def holds(self, tests: Iterable[Dim], lanes: Lanes = SCALAR) -> Val:
        """Whether none of `tests` is negative: a mask, or a scalar if all lanes agree."""
        result = self.b.const(I1, 1)
        for test in tests:
            known, stride = conditions.decide(test), self.stride(test, lanes)
            if known is not None:
                result &= known
            elif self.stride(test // lanes.count, lanes) == 0:
                result &= self.value(test) >= 0
            elif stride == -1:
                result &= self.first_lanes(self.value(test + 1), lanes.count)
            elif stride == 1:
                result &= ~self.first_lanes(self.value(-test), lanes.count)
            else:
                result &= self.per_lane(test, lanes) >= 0
        return result

    def holds_throughout(self, tests: Iterable[Dim], lanes: Lanes) -> Val:
        """Whether `holds` in every lane. Of a test that is linear, only the worse end is tried."""
        result = self.b.const(I1, 1)
        for test in tests:
            stride = self.stride(test, lanes)
            if stride is None:
                result &= ~self.b.any(~self.holds([test], lanes))
            else:
                result &= self.value(test + dims.minimum(stride, 0) * (lanes.count - 1)) >= 0
        return result

    # Memory

    @contextmanager
    def looking_ahead(self, distance_bytes: int) -> Iterator[None]:
        """Within the block, each run that is loaded also fetches the memory that far after it."""
        self._lookahead_bytes = distance_bytes
        yield
        self._lookahead_bytes = 0

    def address(self, base: Val, offset: Dim, element: Ty) -> Val:
        for term in self._terms(offset, self._values.__getitem__):
            base = self.b.offset(base, term, element)
        return base

    def load(self, base: Val, offset: Dim, element: Ty, lanes: Lanes, *, fixed: bool) -> Val:
        """A scalar if all lanes read the same element. See `KernelBuilder.load` for `fixed`."""
        b, count = self.b, lanes.count
        vector, stride = element.vector(count), self.stride(offset, lanes)

        def run(start: Dim, ty: Ty, mask: Val | None = None) -> Val:
            return b.load(ty, self.address(base, start, element), mask, fixed=fixed)

        def scattered() -> Val:
            if lanes.mask is not None:
                addresses = b.offset(base, self.per_lane(offset, lanes), element)
                return b.load(vector, addresses, lanes.mask, fixed=fixed)
            if stride is not None:
                return b.join([run(offset + stride * i, element) for i in range(count)])
            # Indices from data, or from a reshape, often turn out to be neighbours.
            offsets = b.splat(self.per_lane(offset, lanes), count)
            first = b.lane(offsets, 0)

            def each() -> Val:
                places = (b.offset(base, b.lane(offsets, i), element) for i in range(count))
                return b.join([b.load(element, place, fixed=fixed) for place in places])

            is_broken = b.any(offsets.ne(b.const_vector(I64, range(count)) + first))
            return b.choose(
                vector, is_broken, each, lambda: b.load(vector, b.offset(base, first, element))
            )

        if stride == 0:
            return run(offset, element)
        if stride == 1:
            if self._lookahead_bytes:
                b.prefetch(b.offset(self.address(base, offset, element), self._lookahead_bytes))
            return run(offset, vector, lanes.mask)
        is_symbolic = all(self._values[symbol].lanes == 1 for symbol in dims.symbols_of(offset))
        symbol = lanes.symbol if is_symbolic else None
        pattern = lane_pattern(offset, symbol, count) if symbol is not None else None
        if pattern and (lanes.mask is None or len({*pattern}) == count):

            def part(start: int, length: int) -> Val:
                mask = None if lanes.mask is None else _needed(lanes.mask, pattern, start, length)
                return run(offset + start, element.vector(length), mask)

            return _picked(pattern, part)
        if stride is not None and dims.bounds(stride) == (0, 1):  # A size that may be 1.
            repeats = self.value(stride).eq(0)
            return b.choose(
                vector,
                repeats,
                lambda: run(offset, element),
                lambda: run(offset, vector, lanes.mask),
            )
        return scattered()

    def store(self, value: Val, base: Val, offset: Dim, lanes: Lanes) -> None:
        b, element = self.b, value.ty.element
        value, stride = b.splat(value, lanes.count), self.stride(offset, lanes)
        if stride == 1 and lanes.length is not None:
            # On AMD's cores a masked store is slower than a few plain ones.
            start = 0
            while start < lanes.length:
                part = range(start, start + (1 << (lanes.length - start).bit_length() - 1))
                piece = b.shuffle(value, value, part) if len(part) > 1 else b.lane(value, start)
                b.store(piece, self.address(base, offset + start, element))
                start = part.stop
        elif stride == 1 or lanes.count == 1:
            b.store(value, self.address(base, offset, element), lanes.mask)
        elif stride is not None and lanes.mask is None:
            for i in range(lanes.count):
                b.store(b.lane(value, i), self.address(base, offset + stride * i, element))
        else:
            offsets = b.splat(self.per_lane(offset, lanes), lanes.count)
            b.store(value, b.offset(base, offsets, element), lanes.mask)


def _outermost_first(value: Val) -> tuple[int, int]:
    return value.lanes, value.depth


def _aligned(dim: Dim, symbol: Symbol, count: int) -> tuple[Dim, Symbol]:
    """`dim` over a vector's number and a lane, in place of `symbol`. Also gives that lane."""
    lane = Symbol("#lane", count)
    return dims.substitute(dim, {symbol: count * _VECTOR.dim + lane.dim}), lane


def lane_stride(dim: Dim, symbol: Symbol, count: int) -> Dim | None:
    """How `dim` grows within each aligned group of `count` values of `symbol`, if evenly."""
    stride = dims.linear_coefficient(dim, symbol)
    if stride is None:
        stride = dims.linear_coefficient(*_aligned(dim, symbol, count))
    return None if stride is None or _VECTOR in dims.symbols_of(stride) else stride


def lane_pattern(dim: Dim, symbol: Symbol, count: int) -> list[int] | None:
    """How far each lane is from the first, if that is fixed and all are within a few vectors."""
    aligned, lane = _aligned(dim, symbol, count)
    first = dims.substitute(aligned, {lane: 0})
    distances = []
    for i in range(count):
        distance = dims.substitute(aligned, {lane: i}) - first
        if not isinstance(distance, int) or abs(distance) >= _MAX_RUNS * count:
            return None
        distances.append(distance)
    return distances


def _needed(mask: Val, pattern: list[int], start: int, length: int) -> Val:
    """Which elements of a run are read by a lane that is on."""
    b, count = mask.builder, len(pattern)
    lanes = [pattern.index(i) if i in pattern else count for i in range(start, start + length)]
    return b.shuffle(b.splat(mask, count), b.const(I1.vector(count), 0), lanes)


def _picked(pattern: list[int], run: Callable[[int, int], Val]) -> Val:
    """Shuffle the elements at `pattern` out of runs that lie between the first and the last."""
    low, high = min(pattern), max(pattern) + 1
    length = min(len(pattern), 1 << (high - low).bit_length() - 1)
    if length == 1:
        return run(low, 1)
    result = None
    for start in range(low, high, length):
        start = min(start, high - length)
        part = run(start, length)
        inside = [start <= place < start + length for place in pattern]
        b = part.builder
        moved = b.shuffle(
            part, part, [(p - start) * on for p, on in zip(pattern, inside, strict=True)]
        )
        blend = [i + len(pattern) * on for i, on in enumerate(inside)]
        result = moved if result is None else b.shuffle(result, moved, blend)
    assert result is not None
    return result


def floor_divide(a: Val, b: Val, *, signed: bool = True) -> Val:
    """As `dims.floordiv`. It cannot trap, so it may be hoisted anywhere."""
    builder = a.builder
    if a.constant is not None and b.constant is not None:
        return builder.const(a.ty, dims.bounds(dims.floordiv(int(a.constant), int(b.constant)))[0])
    if b.constant is not None and b.constant > 0 and int(b.constant).bit_count() == 1:
        return a >> (int(b.constant).bit_length() - 1)
    if signed:
        flip = b < 0
        a, b = builder.select(flip, -a, a), builder.select(flip, -b, b)
    divisor = builder.max(b, 1)
    if signed:
        # For a negative a, a // b is ~(~a // b).
        sign = a >> 63
        quotient = builder.binary("udiv", a ^ sign, divisor) ^ sign
    else:
        quotient = builder.binary("udiv", a, divisor)
    return builder.select(b.eq(0), 0, quotient)


def ceil_divide(a: Val, b: Val | int) -> Val:
    """Of numbers that are not negative."""
    divisor = a.builder.typed(b, a.ty)
    return floor_divide(a + (divisor - 1), divisor, signed=False)


def combine_sizes(function: str, a: Val, b: Val) -> Val:
    """`min`, `max` or `broadcast`."""
    builder = a.builder
    if function == "broadcast":
        return builder.select(a.eq(1), b, a)
    return builder.min(a, b) if function == "min" else builder.max(a, b)
