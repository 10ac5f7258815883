"""The table of scalar ops: what each accepts, and its one NumPy definition.

All operands of an op have one type, but for the condition of `select`. Narrow floats are computed
in f32. Integers wrap around. No op traps.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from eyas.compiler.ir import conditions, dims
from eyas.compiler.ir.dims import Dim
from eyas.format.dtypes import Array, DType, Kind

FLOATS: Final = frozenset({Kind.FLOAT})
INTEGERS: Final = frozenset({Kind.SIGNED, Kind.UNSIGNED})
NUMBERS: Final = FLOATS | INTEGERS
BITS: Final = INTEGERS | {Kind.BOOL}
ORDERED: Final = NUMBERS | {Kind.BOOL}

# From this cost on, one op alone is bound by latency rather than by throughput.
LONG_CHAIN: Final = 10


@dataclass(frozen=True)
class ScalarOp:
    name: str
    arity: int
    kinds: frozenset[Kind]
    definition: Callable[..., Array]
    # The same on symbolic sizes, where there is one. A truth value is 0 or 1.
    on_sizes: Callable[..., Dim] | None = None
    compares: bool = False
    # About how many vector instructions it takes. Heuristics weigh it against a load or a store.
    cost: int = 1

    def evaluate(self, operands: Sequence[Array]) -> Array:
        dtype = DType.of(operands[-1].dtype)
        with np.errstate(all="ignore"):
            result = self.definition(*map(widened, operands))
            return np.asarray(result).astype(bool if self.compares else dtype.numpy, copy=False)


def widened(array: Array) -> Array:
    """The array in a type that NumPy has arithmetic for."""
    dtype = DType.of(array.dtype)
    if dtype.is_integer and dtype.bits < 8:
        return array.astype(np.int8 if dtype.kind is Kind.SIGNED else np.uint8)
    return array.astype(dtype.computed_as.numpy, copy=False)


def convert(array: Array, dtype: DType) -> Array:
    """Floats round to nearest even. To an integer they truncate and saturate, and NaN gives 0."""
    source = widened(array)
    with np.errstate(all="ignore"):
        if dtype is DType.BOOL:
            return np.asarray(source != 0)
        if dtype.is_integer and source.dtype.kind == "f":
            low, high = dtype.integer_range
            too_high = source >= float(high + 1)
            fitting = np.where(too_high | np.isnan(source), 0, np.maximum(source, low))
            whole = fitting.astype(np.int64 if low else np.uint64)
            return np.where(too_high, whole.dtype.type(high), whole).astype(dtype.numpy)
        return source.astype(dtype.numpy)


def _remainder(a: Array, b: Array) -> Array:
    """Has the sign of `a`. For integers, `a rem 0` is `a`."""
    return np.fmod(a, b) if a.dtype.kind == "f" else np.where(b == 0, a, np.fmod(a, b))


def _divide(a: Array, b: Array) -> Array:
    """Integers truncate, and a division by zero gives all ones."""
    if a.dtype.kind == "f":
        return np.asarray(a / b)
    return np.where(b == 0, ~np.zeros_like(a), (a - np.fmod(a, b)) // b)


def _divide_sizes(a: Dim, b: Dim) -> Dim:
    def sign(x: Dim) -> Dim:
        return conditions.select(x, 1, -1)

    return sign(a) * sign(b) * ((a * sign(a)) // (b * sign(b)))


def _power(a: Array, b: Array) -> Array:
    """An integer to a negative power is 0, unless it is 1 or -1."""
    if a.dtype.kind == "f":
        return np.asarray(np.power(a, b))
    result = np.power(a, np.where(b < 0, b & 1, b))
    return np.where((b < 0) & (np.abs(a) != 1), 0, result)


def _in_f64(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return np.vectorize(function, otypes=[np.float64])


def _logistic(x: Array) -> Array:
    decay = np.exp(-np.abs(x.astype(np.float64)))
    return np.asarray(np.where(x < 0, decay, 1) / (1 + decay))


def _gelu(x: Array) -> Array:
    return np.asarray(x * (_in_f64(math.erfc)(x.astype(np.float64) * -math.sqrt(0.5)) / 2))


def _exact_fma(a: float, b: float, c: float) -> float:
    try:
        return math.fma(a, b, c)
    except ValueError:
        return math.nan
    except OverflowError:
        return math.copysign(math.inf, a * b + c)


def _fma(a: Array, b: Array, c: Array) -> Array:
    if a.dtype == np.float64:
        return np.asarray(np.vectorize(_exact_fma, otypes=[np.float64])(a, b, c))
    # The product is exact. An inexact sum is made odd, so that it never passes for a tie.
    product = a.astype(np.float64) * b
    total = np.asarray(product + c)
    rest = total - product
    error = (product - (total - rest)) + (c - rest)
    is_moved = (np.abs(error) > 0) & (total.view(np.int64) % 2 == 0)
    odd = np.where(is_moved, np.nextafter(total, error * math.inf), total)
    return np.asarray(odd, np.float32)


def _equal_sizes(a: Dim, b: Dim) -> Dim:
    return conditions.indicator(conditions.equal(a, b))


_TABLE: Final = (
    ScalarOp("add", 2, NUMBERS, np.add, lambda a, b: a + b),
    ScalarOp("sub", 2, NUMBERS, np.subtract, lambda a, b: a - b),
    ScalarOp("mul", 2, NUMBERS, np.multiply, lambda a, b: a * b),
    # a * b + c, rounded once. Without an instruction for it, an f64 product has only 100 bits.
    ScalarOp("fma", 3, FLOATS, _fma),
    ScalarOp("div", 2, NUMBERS, _divide, _divide_sizes, cost=6),
    ScalarOp("rem", 2, NUMBERS, _remainder, lambda a, b: a - b * _divide_sizes(a, b), cost=30),
    ScalarOp("pow", 2, NUMBERS, _power, cost=120),
    # min and max pass a NaN on. Of two zeros they may give either.
    ScalarOp("min", 2, ORDERED, np.minimum, dims.minimum),
    ScalarOp("max", 2, ORDERED, np.maximum, dims.maximum),
    ScalarOp("neg", 1, NUMBERS, np.negative, lambda a: -a),
    ScalarOp("abs", 1, NUMBERS, np.abs, lambda a: dims.maximum(a, -a)),
    ScalarOp("copysign", 2, FLOATS, np.copysign),
    ScalarOp("floor", 1, FLOATS, np.floor),
    ScalarOp("ceil", 1, FLOATS, np.ceil),
    ScalarOp("trunc", 1, FLOATS, np.trunc),
    ScalarOp("round_even", 1, FLOATS, np.rint),
    ScalarOp("sqrt", 1, FLOATS, np.sqrt, cost=10),
    ScalarOp("exp", 1, FLOATS, np.exp, cost=17),
    # exp for x <= 0 or NaN, which may flush a denormal result to zero: all that softmax needs.
    ScalarOp("exp_nonpositive", 1, FLOATS, np.exp, cost=12),
    ScalarOp("expm1", 1, FLOATS, np.expm1, cost=20),
    ScalarOp("log", 1, FLOATS, np.log, cost=30),
    ScalarOp("log1p", 1, FLOATS, np.log1p, cost=30),
    ScalarOp("tanh", 1, FLOATS, np.tanh, cost=20),
    ScalarOp("logistic", 1, FLOATS, _logistic, cost=18),
    ScalarOp("erf", 1, FLOATS, _in_f64(math.erf), cost=24),
    # x * (1 + erf(x / sqrt(2))) / 2. As in that formula, a negative x's error scales with x.
    ScalarOp("gelu", 1, FLOATS, _gelu, cost=20),
    ScalarOp("sin", 1, FLOATS, np.sin, cost=45),
    ScalarOp("cos", 1, FLOATS, np.cos, cost=45),
    ScalarOp("tan", 1, FLOATS, np.tan, cost=60),
    ScalarOp("atan2", 2, FLOATS, np.arctan2, cost=36),
    ScalarOp("and", 2, BITS, np.bitwise_and),
    ScalarOp("or", 2, BITS, np.bitwise_or),
    ScalarOp("xor", 2, BITS, np.bitwise_xor),
    ScalarOp("not", 1, BITS, np.invert),
    # The count is taken as unsigned, and one past the width shifts everything out.
    ScalarOp("shift_left", 2, INTEGERS, np.left_shift),
    ScalarOp("shift_right", 2, INTEGERS, np.right_shift),  # Arithmetic for signed types.
    ScalarOp("eq", 2, ORDERED, np.equal, _equal_sizes, compares=True),
    ScalarOp("ne", 2, ORDERED, np.not_equal, lambda a, b: 1 - _equal_sizes(a, b), compares=True),
    ScalarOp("lt", 2, ORDERED, np.less, lambda a, b: conditions.indicator(b - a - 1), True),
    ScalarOp("le", 2, ORDERED, np.less_equal, lambda a, b: conditions.indicator(b - a), True),
    ScalarOp("select", 3, frozenset(Kind), np.where, lambda c, a, b: b + c * (a - b)),
)
SCALAR_OPS: Final = {op.name: op for op in _TABLE}

# The scalar ops that reductions, scans and scatters combine with. On bool, min is and, max is or.
COMBINERS: Final[dict[str, np.ufunc]] = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}


def identity(combiner: str, dtype: DType) -> int | float:
    """What a reduction over nothing gives."""
    if combiner in ("add", "mul"):
        return int(combiner == "mul")
    low, high = (-math.inf, math.inf) if dtype.is_float else dtype.integer_range
    return high if combiner == "min" else low
