"""Derives the constants of the kernels' elementary functions. Needs `mpmath`.

python tools/fit_polynomials.py > src/eyas/compiler/targets/kernel/math/coefficients.py
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from mpmath import mp, mpf
from numpy.typing import NDArray

mp.prec = 200
Array = NDArray[np.longdouble]
Function = Callable[[Any], Any]


@dataclass(frozen=True)
class Fit:
    """A polynomial P that makes the largest `|P(x) - target(x)| * weight(x)` least.

    The weight turns an error of P into a relative error of the function that P is a part of.
    """

    name: str
    meaning: str
    terms: dict[int, int]  # By the width of the float.
    interval: tuple[float, float]
    target: Function
    weight: Function


def least_squares(columns: Array, target: Array) -> Array:
    """By Gram-Schmidt, as LAPACK has no extended precision."""
    rows = np.vstack([columns, target])
    count = len(columns)
    upper = np.zeros((count, count + 1), np.longdouble)
    for i in range(count):
        upper[i, i:] = rows[i:] @ rows[i] / (rows[i] @ rows[i])
        rows[i + 1 :] -= np.outer(upper[i, i + 1 :], rows[i])
    solution = np.zeros(count, np.longdouble)
    for i in reversed(range(count)):
        solution[i] = upper[i, -1] - upper[i, :-1] @ solution
    return solution


def minimax(columns: Array, target: Array) -> Array:
    """Lawson's iteration: least squares, with ever more emphasis where the error is large."""
    emphasis = np.ones_like(target)
    for _ in range(60):
        solution = least_squares(columns * np.sqrt(emphasis), target * np.sqrt(emphasis))
        emphasis *= np.abs(solution @ columns - target)
        emphasis = emphasis / emphasis.max() + 1e-12
    return solution


def solve(fit: Fit, bits: int) -> tuple[list[float], float]:
    """The coefficients, lowest power first, and the error in units of the type's epsilon."""
    low, high = fit.interval
    points = low + (high - low) * (1 - np.cos(np.pi * (np.arange(600) + 0.5) / 600)) / 2
    target, weight = (
        np.array([np.longdouble(mp.nstr(function(mpf(x)), 30)) for x in points])
        for function in (fit.target, fit.weight)
    )
    columns = points.astype(np.longdouble) ** np.arange(fit.terms[bits])[:, None] * weight
    rest = target * weight
    float_type = np.dtype(f"f{bits // 8}")
    coefficients = []
    # One at a time, so that the later coefficients make up for the rounding of the earlier.
    for i, column in enumerate(columns):
        rounded = float_type.type(minimax(columns[i:], rest)[0])
        rest = rest - rounded * column
        coefficients.append(float(str(rounded)))
    return coefficients, float(np.abs(rest).max() / np.finfo(float_type).eps)


def odd_tail(
    name: str, meaning: str, terms: dict[int, int], limit: float, function: Function
) -> Fit:
    """For function(x) = x + x^3 P(x^2)."""
    return Fit(
        name,
        meaning,
        terms,
        (0, limit**2),
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


HALF_LN2 = 0.3466
QUARTER_PI = 0.7854
LOG_RATIO = 0.1716  # The largest (m - 1) / (m + 1), at m = sqrt(2).

FITS = (
    Fit(
        "EXP",
        "exp(r) = 1 + r P(r)",
        {32: 5, 64: 11},
        (-HALF_LN2, HALF_LN2),
        lambda r: mp.expm1(r) / r,
        # An ULP is half as large below 1.
        lambda r: abs(r) * (2 if r < 0 else 1),
    ),
    Fit(
        "EXPM1",
        "exp(r) = 1 + r + r^2 P(r)",
        {32: 5, 64: 10},
        (-HALF_LN2, HALF_LN2),
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(mp.expm1(r)),
    ),
    odd_tail("ATANH", "atanh(s) = s + s^3 P(s^2)", {32: 3, 64: 7}, LOG_RATIO, mp.atanh),
    Fit(
        "ATANH_PRECISE",
        "atanh(s) = s + s^3 / 3 + s^5 P(s^2)",
        {64: 7},
        (0, LOG_RATIO**2),
        lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2,
    ),
    odd_tail("SIN", "sin(r) = r + r^3 P(r^2)", {32: 3, 64: 6}, QUARTER_PI, mp.sin),
    Fit(
        "COS",
        "cos(r) = 1 - r^2 / 2 + r^4 P(r^2)",
        {32: 3, 64: 6},
        (0, QUARTER_PI**2),
        lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2,
        lambda z: z**2,
    ),
    odd_tail("ATAN", "atan(t) = t + t^3 P(t^2)", {32: 8, 64: 20}, 1, mp.atan),
    Fit(
        "ERF_EXPONENT",
        "erfc(a) = exp(-a - a P(a))",
        {32: 8},
        (0, 4),
        lambda a: -mp.log(mp.erfc(a)) / a - 1,
        lambda a: a * mp.erfc(a) / mp.erf(a),
    ),
    Fit(
        "GELU_EXPONENT",
        "erfc(a / sqrt(2)) = 2^(a P(a))",
        {32: 7},
        (0, 5.75),
        lambda a: mp.log(2 * mp.ncdf(-a), 2) / a,
        lambda a: a * mp.ln2 * 2 * mp.ncdf(-a),
    ),
    Fit(
        "ERF_SMALL",
        "erf(x) = x + x P(x^2)",
        {64: 12},
        (0, 1),
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
    ),
    Fit(
        "LOG_ERFC",
        "erfc(1 + t) = exp(P(t))",
        {64: 18},
        (0, 5),
        lambda t: mp.log(mp.erfc(1 + t)),
        lambda t: mp.erfc(1 + t),
    ),
)


def pieces(value: Any, widths: list[int]) -> list[float]:
    """Floats of the given numbers of significant bits, whose sum is nearest to `value`."""
    result = []
    for width in widths:
        with mp.workprec(width):
            result.append(float(+value))
        value -= result[-1]
    return result


def sequence(numbers: list[Any], indent: str = "") -> str:
    return "(\n" + "".join(f"{indent}    {number},\n" for number in numbers) + f"{indent})"


def main() -> None:
    print('"""Generated by tools/fit_polynomials.py.\n')
    print('Polynomials are keyed by the width of the float, and start at the lowest power.\n"""\n')
    print("from typing import Final")
    for fit in FITS:
        print(f"\n# {fit.meaning}, for P's argument in [{fit.interval[0]}, {fit.interval[1]:.4g}].")
        print(f"{fit.name}: Final = {{")
        for bits in fit.terms:
            coefficients, error = solve(fit, bits)
            print(f"{fit.name} f{bits}: {error:.3g} epsilon", file=sys.stderr)
            print(f"    {bits}: {sequence(coefficients, '    ')},")
        print("}")
    print("\n# Sums whose leading terms are short, so that their products with integers are exact.")
    print(f"LN2: Final = {{\n    32: {tuple(pieces(+mp.ln2, [15, 24]))},")
    print(f"    64: {tuple(pieces(+mp.ln2, [42, 53]))},\n}}")
    print(f"HALF_PI_PIECES: Final = {sequence(pieces(mp.pi / 2, [33, 33, 33, 53]))}")
    print("\n# The nearest float, and what it leaves.")
    print(f"HALF_PI: Final = {{\n    32: {tuple(pieces(mp.pi / 2, [24, 24]))},")
    print(f"    64: {tuple(pieces(mp.pi / 2, [53, 53]))},\n}}")
    print("\n# The binary digits of 2 / pi, after one word of zeros for those before the point.")
    with mp.workprec(1400):
        words = [f"0x{int(mp.ldexp(2 / mp.pi, 64 * i)) % 2**64:016X}" for i in range(20)]
    print(f"TWO_OVER_PI_WORDS: Final = {sequence(words)}")


if __name__ == "__main__":
    main()
