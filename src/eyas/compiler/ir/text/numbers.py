"""The elements of constants as words. Every bit pattern has a spelling that gives it back."""

import re
from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from eyas.compiler.ir.text.scanner import DIGITS, abbreviated
from eyas.format.dtypes import Array, DType, Kind

HEX: Final = r"0x[0-9A-Fa-f]{1,64}+"
DECIMAL: Final = r"-?\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?"

_HEX: Final = re.compile(HEX)
_DECIMAL: Final = re.compile(DECIMAL, re.ASCII)
_INTEGER: Final = re.compile(f"-?(?:{HEX}|{DIGITS})", re.ASCII)
_BOOLEANS: Final = {"false": 0, "true": 1, "0": 0, "1": 1, "-1": 1}
_COMPLEX_PARTS: Final = {DType.C64: DType.F32, DType.C128: DType.F64}


class BadNumber(Exception):
    """The word at `index` is no value of the type. Whoever knows its place words the error."""

    def __init__(self, index: int, word: str, problem: str) -> None:
        super().__init__(f"'{abbreviated(word)}' {problem}")
        self.index = index


def bits_of(values: Array, dtype: DType) -> Array:
    """Real elements as unsigned integers, less the unused bits of a type narrower than a byte."""
    bits = values.view(_unsigned(dtype))
    if dtype is DType.BOOL:
        return bits.astype(np.bool_).view(np.uint8)
    return bits & ((1 << dtype.bits) - 1) if dtype.bits < 8 else bits


def format_numbers(values: Array, dtype: DType) -> list[str]:
    """One word for each element of a flat, contiguous array."""
    if part := _COMPLEX_PARTS.get(dtype):
        words = format_numbers(values.view(part.numpy), part)
        return [f"({real}, {imag})" for real, imag in zip(words[::2], words[1::2], strict=True)]
    if dtype is DType.BOOL:
        return ["true" if value else "false" for value in values.tolist()]
    if dtype.is_integer:
        return [str(int(value)) for value in values.tolist()]
    bits = bits_of(values, dtype)
    with np.errstate(all="ignore"):
        shown = values if dtype is DType.F16 else values.astype(dtype.computed_as.numpy)
        finite = np.isfinite(shown)
    words = [_with_point(np.format_float_scientific(value)) for value in np.where(finite, shown, 1)]
    # Decimals are read through f64, and for a few the second rounding gives a neighbour.
    exact = finite & (bits_of(read_numbers(words, dtype), dtype) == bits)
    for index in np.flatnonzero(~exact):
        words[index] = f"0x{bits[index]:0{2 * dtype.size_bytes}X}"
    return words


def format_float(value: float) -> str:
    (word,) = format_numbers(np.array([value], np.float64), DType.F64)
    return f"{word} : f64" if word.startswith("0x") else word


def _with_point(decimal: str) -> str:
    mantissa, e, exponent = repr(float(decimal)).partition("e")
    return (mantissa if "." in mantissa else f"{mantissa}.0") + e + exponent


def read_integer(word: str) -> int | None:
    return int(word, 16 if "x" in word else 10) if _INTEGER.fullmatch(word) else None


def read_numbers(words: Sequence[str], dtype: DType) -> Array:
    """A flat array. A complex element takes two words. For a float, hex digits are its bits."""
    real = _COMPLEX_PARTS.get(dtype, dtype)
    if real.is_float:
        return _read_floats(words, real).view(dtype.numpy)
    bits = [_integer_bits(index, word, dtype) for index, word in enumerate(words)]
    return np.array(bits, _unsigned(dtype)).view(dtype.numpy)


def _integer_bits(index: int, word: str, dtype: DType) -> int:
    value = _BOOLEANS.get(word) if dtype.kind is Kind.BOOL else read_integer(word)
    if value is None:
        raise BadNumber(index, word, f"is not a value of type {dtype}")
    # MLIR's `i8` has no sign, so 255 is another spelling of -1.
    if not dtype.integer_range[0] <= value < 1 << dtype.bits:
        raise BadNumber(index, word, f"does not fit in {dtype}")
    return value & ((1 << dtype.bits) - 1)


def _read_floats(words: Sequence[str], dtype: DType) -> Array:
    decimals = []
    patterns = {}
    for index, word in enumerate(words):
        if _DECIMAL.fullmatch(word):
            decimals.append(float(word))
        elif not _HEX.fullmatch(word):
            raise BadNumber(index, word, f"is not a value of type {dtype}")
        elif int(word, 16) >> dtype.bits:
            raise BadNumber(index, word, f"has more bits than {dtype}")
        else:
            decimals.append(1.0)
            patterns[index] = int(word, 16)
    values = _rounded(np.array(decimals, np.float64), dtype)
    bits = values.view(_unsigned(dtype))
    for index, pattern in patterns.items():
        bits[index] = pattern
    return values


def _rounded(values: Array, dtype: DType) -> Array:
    with np.errstate(all="ignore"):
        if dtype.bits < 32:
            # ml_dtypes converts through f32. Rounding to odd there keeps that from making a tie.
            single = values.astype(np.float32)
            bits = single.view(np.uint32)
            inexact = single != values
            bits -= np.abs(single) > np.abs(values)
            bits |= inexact
            values = single
        return values.astype(dtype.numpy)


def _unsigned(dtype: DType) -> np.dtype[Any]:
    return np.dtype(f"u{dtype.size_bytes}")
