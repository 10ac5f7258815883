"""Turns a model's declared inputs, and what the user says about them, into argument types."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from eyas.compiler.frontends.names import SymbolNames
from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.frontends.specialization import ShapesNeededError
from eyas.compiler.graph import scalar_ops
from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim
from eyas.compiler.ir.location import Location, located
from eyas.compiler.ir.types import TensorType
from eyas.errors import InvalidModelError
from eyas.format.dtypes import Array, DType

# A size as declared: a number, a name, or nothing.
type DeclaredSize = int | str | None


@dataclass(frozen=True)
class Signature:
    arguments: dict[str, TensorType]  # Those without a default come first.
    defaults: dict[str, Array]
    constants: dict[str, Array]


@dataclass(frozen=True)
class DeclaredInput:
    dtype: DType
    shape: tuple[DeclaredSize, ...] | None
    location: Location

    def invalid(self, cause: str) -> InvalidModelError:
        return InvalidModelError(located(self.location, cause))

    def expect_to_fit(self, sizes: Sequence[int], origin: str) -> None:
        if self.shape is not None and (
            len(sizes) != len(self.shape)
            or any(isinstance(a, int) and a != b for a, b in zip(self.shape, sizes, strict=True))
        ):
            declared = ", ".join("?" if size is None else str(size) for size in self.shape)
            raise self.invalid(f"its shape is [{declared}], but {origin} has {list(sizes)}")


def resolve_signature(
    inputs: Mapping[str, DeclaredInput],
    initializers: Mapping[str, Callable[[], Array]],
    options: ImportOptions,
    symbol_names: SymbolNames,
    at: Location,
) -> Signature:
    for option, names in ("shapes", options.shapes), ("constants", options.constants):
        for name in names:
            if name not in inputs:
                listed = ", ".join(map(repr, list(inputs)[:10])) or "none"
                cause = f"{option}= names {name!r}, which is not an input (inputs: {listed})"
                raise InvalidModelError(located(at, cause))

    constants = {name: _constant(inputs[name], x) for name, x in options.constants.items()}
    fixed = {name: _sizes(inputs[name], sizes) for name, sizes in options.shapes.items()}
    for name, array in constants.items():
        if fixed.setdefault(name, array.shape) != array.shape:
            raise inputs[name].invalid("shapes= and constants= give it different shapes")
    named_sizes = _fixed_names(inputs, fixed)

    def size_of(declared: DeclaredSize, hint: str) -> Dim:
        if declared is None:
            return dims.symbol(symbol_names.fresh(hint))
        if isinstance(declared, str) and declared not in named_sizes:
            named_sizes[declared] = dims.symbol(symbol_names.fresh(declared))
        return named_sizes[declared] if isinstance(declared, str) else declared

    arguments, defaults = {}, {}
    for name, input in inputs.items():
        if name in constants:
            continue
        default = initializers[name]() if name in initializers else None
        shape = fixed.get(name, input.shape)
        if shape is None and default is not None:
            shape = default.shape
        if shape is None:
            text = located(
                input.location, "its rank is not declared", "pass shapes= with its sizes"
            )
            raise ShapesNeededError(text, [name])
        sizes = tuple(size_of(size, f"{name}_{axis}") for axis, size in enumerate(shape))
        arguments[name] = TensorType(sizes, input.dtype)
        if default is not None:
            if default.dtype != input.dtype.numpy:
                raise input.invalid(f"its type is {input.dtype}, but its initializer's is not")
            known = tuple(size if isinstance(size, int) else None for size in sizes)
            DeclaredInput(input.dtype, known, input.location).expect_to_fit(
                default.shape, "its initializer"
            )
            defaults[name] = default
    return Signature(arguments, defaults, constants)


def _sizes(input: DeclaredInput, given: Iterable[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, given))
    except TypeError:
        raise input.invalid(f"shapes= must give it a list of integers, not {given!r}") from None
    if not all(0 <= size <= dims.MAX_SIZE for size in sizes):
        raise input.invalid(f"shapes= gives it {list(sizes)}, which no tensor can have")
    input.expect_to_fit(sizes, "shapes=")
    return sizes


def _constant(input: DeclaredInput, given: ArrayLike) -> Array:
    try:
        array = np.array(given, order="C")
        dtype = DType.of(array.dtype)
    except KeyError, ValueError:
        raise input.invalid("constants= must give it an array of numbers") from None
    input.expect_to_fit(array.shape, "the value in constants=")
    array = array.astype(dtype.numpy, copy=False)  # To the machine's byte order.
    if dtype is input.dtype:
        return array
    converted = scalar_ops.convert(array, input.dtype)
    rounds = input.dtype.is_float and (dtype.is_float or dtype.is_integer)
    if not rounds and converted.tolist() != array.tolist():
        raise input.invalid(f"the value in constants= does not fit its type, {input.dtype}")
    return converted


def _fixed_names(
    inputs: Mapping[str, DeclaredInput], fixed: Mapping[str, tuple[int, ...]]
) -> dict[str, Dim]:
    sizes: dict[str, Dim] = {}
    for name, shape in fixed.items():
        for declared, size in zip(inputs[name].shape or (), shape, strict=False):
            if isinstance(declared, str) and sizes.setdefault(declared, size) != size:
                cause = f"dimension {declared!r} is given as both {sizes[declared]} and {size}"
                raise inputs[name].invalid(cause)
    return sizes
