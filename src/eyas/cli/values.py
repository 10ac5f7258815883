"""Tensors on the command line, spelled as for `iree-run-module`."""

import math
import os
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np

from eyas.errors import ArgumentError, file_error, unknown_name
from eyas.format.dtypes import Array, DType, Kind
from eyas.runtime.signature import TensorSpec

_TYPE: Final = r"(?P<sizes>(?:\d{1,18}x)*)(?P<dtype>(?:[su]?i|b?f)\d\w*|complex<f\d+>)"
_TYPED: Final = re.compile(rf"{_TYPE}\s*(?:=(?P<elements>.*))?", re.DOTALL | re.ASCII)
_NAMED: Final = re.compile(rf"(?P<name>.+?)=(?P<value>@.*|{_TYPE}\s*(?:=.*)?|[^=]*)", re.DOTALL)
_BOOLEANS: Final = {"0": False, "1": True, "false": False, "true": True}
_EXAMPLES: Final = "such as '2x2xf32=1 2 3 4', '1x8xi64=0', @x.npy or NAME=@x.npy"


class ValueSyntaxError(ArgumentError):
    """The text is no value, whatever the files and the model are."""


@dataclass(frozen=True)
class Given:
    """A value for the input or output called `name`, or else for the next one."""

    name: str | None
    array: Array


def parse_values(text: str) -> list[Given]:
    """The one value that `text` spells, or all those in the archive that it names."""
    name, text = split_name(text.strip())
    if not text.startswith("@"):
        return [Given(name, _parse_literal(text))]
    values = _read_arrays(os.path.expanduser(text[1:]))
    if name is None:
        return values
    chosen = values if len(values) == 1 else [value for value in values if value.name == name]
    if not chosen:
        raise ArgumentError(f"{text[1:]} has no array called {name!r}")
    return [Given(name, chosen[0].array)]


def split_name(text: str) -> tuple[str | None, str]:
    typed = _TYPED.fullmatch(text)
    is_bare = typed and (typed["sizes"] or _element_type(typed["dtype"]))
    named = None if is_bare or text.startswith("@") else _NAMED.fullmatch(text)
    return (named["name"], named["value"]) if named else (None, text)


def _element_type(spelling: str) -> DType | None:
    return DType.parse(spelling.removeprefix("s"))


def _parse_literal(text: str) -> Array:
    typed = _TYPED.fullmatch(text)
    if typed is None:
        for bare in (DType.I64, DType.F64, DType.BOOL):  # The input's own type decides later.
            try:
                return _parse_elements([text], bare).reshape(())
            except ValueSyntaxError:
                continue
        raise ValueSyntaxError(f"{text[:60]!r} is not a value, {_EXAMPLES}")
    dtype = _element_type(typed["dtype"])
    if dtype is None:
        raise ValueSyntaxError(unknown_name("element type", typed["dtype"], [*map(str, DType)]))
    shape = tuple(map(int, typed["sizes"].split("x")[:-1]))
    count, elements = math.prod(shape), (typed["elements"] or "").strip()
    if elements.startswith("@"):
        array = _read_raw(os.path.expanduser(elements[1:]), dtype)
    else:
        array = _parse_elements(re.findall(r"[^\s,\[\]]+", elements) or ["0"], dtype)
    is_splat = array.size == 1 and not elements.startswith("@")
    if array.size != count and not is_splat:
        spelling = typed["sizes"] + typed["dtype"]
        raise ValueSyntaxError(f"{spelling} has {count} elements, but {array.size} are given")
    try:
        return np.full(shape, array[0], dtype.numpy) if is_splat else array.reshape(shape)
    except ValueError, MemoryError:
        raise ValueSyntaxError(f"an array of shape {list(shape)} is too large") from None


def _parse_elements(words: Sequence[str], dtype: DType) -> Array:
    def parse(word: str) -> complex:
        try:
            if dtype.kind is Kind.BOOL:
                return _BOOLEANS[word.lower()]
            if not dtype.is_integer:
                return float(word) if dtype.is_float else complex(word)
            value = int(word, 16 if "x" in word.lower() else 10)
        except KeyError, ValueError:
            raise ValueSyntaxError(f"{word[:60]!r} is not a value of type {dtype}") from None
        low, high = dtype.integer_range
        if not low <= value <= high:
            raise ValueSyntaxError(f"{word} does not fit in {dtype}")
        return value

    with np.errstate(over="ignore"):
        return np.array([*map(parse, words)], dtype.numpy)


def _read_raw(path: str, dtype: DType) -> Array:
    if path.endswith((".npy", ".npz")):
        raise ValueSyntaxError(f"{path} has its own type, so write just @{path}")
    try:
        return np.frombuffer(Path(path).read_bytes(), dtype.numpy)
    except OSError as error:
        raise file_error("read", path, error) from None
    except ValueError:
        raise ArgumentError(f"{path} does not hold a whole number of {dtype} elements") from None


def _read_arrays(path: str) -> list[Given]:
    try:
        with open(path, "rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return [Given(None, loaded)]
            # `numpy.savez` makes these names up for the arrays that it is given by position.
            unnamed = loaded.files == [f"arr_{i}" for i in range(len(loaded.files))]
            values = [Given(None if unnamed else name, loaded[name]) for name in loaded.files]
    except OSError as error:
        raise file_error("read", path, error) from None
    except ValueError, EOFError, zipfile.BadZipFile, zlib.error:
        values = []
    if not values or not all(isinstance(value.array, np.ndarray) for value in values):
        raise ArgumentError(f"{path} is not a whole .npy or .npz file of numeric arrays")
    return values


def match_names(names: Sequence[str | None], specs: Sequence[TensorSpec], kind: str) -> list[int]:
    """The position in `specs` of each name. Those that are None take the free ones, in order."""
    known = [spec.name for spec in specs]
    for name in filter(None, names):
        if name not in known:
            raise ArgumentError(unknown_name(kind, name, known))
        if names.count(name) > 1:
            raise ArgumentError(f"{kind} {name!r} is given twice")
    if len(names) > len(specs):
        raise ArgumentError(
            f"{len(names)} {kind}s are given, but there are {len(specs)}: {', '.join(known)}"
        )
    free = (position for position, name in enumerate(known) if name not in names)
    return [known.index(name) if name else next(free) for name in names]


def match_values(
    values: Sequence[Given], specs: Sequence[TensorSpec], kind: str
) -> dict[int, Array]:
    """The values by their position in `specs`."""
    matched = {}
    positions = match_names([value.name for value in values], specs, kind)
    for position, value in zip(positions, values, strict=True):
        array, dtype = value.array, specs[position].dtype
        # An .npy file stores the types that NumPy lacks, such as bfloat16, as plain bytes.
        is_untyped = array.dtype == np.dtype(f"V{dtype.itemsize}") and dtype.isbuiltin != 1
        matched[position] = array.view(dtype) if is_untyped else array
    return matched


def format_type(array: Array) -> str:
    return "".join(f"{size}x" for size in array.shape) + str(DType.of(array.dtype))


def format_value(array: Array, max_elements: int = -1) -> str:
    """Text that `parse_values` reads back to the same array, unless it is cut at `max_elements`."""
    dtype = DType.of(array.dtype)
    shown = array.reshape(-1)[: None if max_elements < 0 else max_elements]
    if dtype.is_integer or dtype is DType.BOOL:
        words = [str(int(value)) for value in shown.tolist()]
    else:
        scalars = shown if dtype is DType.F16 else shown.astype(dtype.computed_as.numpy)
        words = [str(value).removesuffix(".0").strip("()") for value in scalars]
    if shown.size < array.size:
        return f"{format_type(array)}={' '.join([*words, '...'])}"
    for depth, size in enumerate(reversed(array.shape[1:] if array.size else ())):
        gap = "" if depth else " "
        words = [f"[{gap.join(words[i : i + size])}]" for i in range(0, len(words), size)]
    return f"{format_type(array)}={('' if array.ndim > 1 else ' ').join(words)}"
