"""The inputs and outputs of a function, and turning what a user passes into what it takes."""

import numbers
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Final

import numpy as np

from eyas.errors import ArgumentError, OutOfMemoryError
from eyas.format.dtypes import Array, DType, Kind
from eyas.format.mapping import ModuleFile
from eyas.format.module import Parameter

_EXACT_INTEGERS: Final = 1 << 53  # In f64.


@dataclass(frozen=True)
class TensorSpec:
    """An input or an output. A size that varies is a name, or an expression over such names."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    # What an input that may be left out stands for then.
    default: Array | None = field(default=None, repr=False, compare=False)

    @staticmethod
    def read(parameter: Parameter, file: ModuleFile) -> TensorSpec:
        element = DType.parse(parameter.dtype)
        assert element is not None
        shape = tuple(int(size) if size.isdigit() else size for size in parameter.shape)
        default = None
        if parameter.default is not None:
            default = file.constant(parameter.default).view(element.numpy)
            default = default.reshape(parameter.default_shape)
        return TensorSpec(parameter.name, element.numpy, shape, default)

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype.name}{shape_text(self.shape)}"

    def check_shape(self, shape: Sequence[int]) -> None:
        if len(shape) != len(self.shape) or any(
            isinstance(size, int) and size != actual
            for size, actual in zip(self.shape, shape, strict=True)
        ):
            raise ArgumentError(
                f"input {self.name!r} must have shape {shape_text(self.shape)}, "
                f"not {shape_text(shape)}"
            )

    def convert(self, value: object) -> Array:
        """A dense array of this type. Nothing is lost, except by rounding f64 to a float type."""
        try:
            array = self._as_array(value)
            if array.dtype != self.dtype:
                array = self._cast(array)
            return np.require(array, requirements=("C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"))
        except MemoryError as error:
            raise OutOfMemoryError(f"cannot copy input {self.name!r}: {error}") from None

    def _as_array(self, value: Any) -> Array:
        if isinstance(value, np.ndarray):
            # Only for a subclass, as `np.ma` is slow to import.
            if type(value) is not np.ndarray and np.ma.is_masked(value):
                raise ArgumentError(f"input {self.name!r} has masked elements; fill them first")
            return np.asarray(value)
        try:
            if hasattr(value, "__dlpack__") and not isinstance(value, np.generic):
                return _from_dlpack(value)
            array = np.asarray(value)
        except (TypeError, ValueError, RuntimeError, BufferError) as error:
            raise ArgumentError(f"input {self.name!r} is not an array: {error}") from error
        # NumPy makes floats of a list's integers if no one integer type holds them all.
        is_inexact = array.dtype == np.float64 and self.dtype.kind in "iu"
        if is_inexact and (np.abs(array) >= _EXACT_INTEGERS).any():
            return np.asarray(value, object)
        return array

    def _cast(self, array: Array) -> Array:
        refusal = f"input {self.name!r} must be {self.dtype.name}, not {array.dtype.name}"
        target = DType.of(self.dtype)
        with np.errstate(all="ignore"):
            if array.dtype == object:
                cast, kept = _cast_objects(array, target)
            elif _is_numeric(array.dtype):
                cast, kept = _cast_numbers(array, target)
            else:
                raise ArgumentError(refusal)
        if not np.all(kept):
            changed = array[~kept][0]
            raise ArgumentError(f"{refusal}: converting would change {changed!s:.60}")
        return cast


def _is_numeric(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufc" or any(dtype.name == known.numpy_name for known in DType)


def _cast_numbers(array: Array, target: DType) -> tuple[Array, Any]:
    """The array as this type, and which of its elements count as kept."""
    if array.dtype.kind == "c" and target.kind is not Kind.COMPLEX:
        cast, _ = _cast_numbers(array.real, target)
        return cast, cast.astype(array.dtype) == array
    cast = _astype(array, target.numpy)
    if array.dtype.name == "float64" and target.is_float:
        return cast, True
    plain = cast if array.dtype.kind == "c" else cast.real
    # A cast between signed and unsigned comes back whole, and so can one that saturates.
    before, after = (x.real.astype(np.float64) for x in (array, plain))
    kept = (_astype(plain, array.dtype) == array) & (before == after)
    for integers, floats in (array, plain), (plain, array):
        if integers.dtype.kind in "iu" and floats.dtype.kind not in "iu":
            kept &= before < float(np.iinfo(integers.dtype).max + 1)
    return cast, kept | ((cast != cast) & (array != array))


def _astype(array: Array, dtype: np.dtype[Any]) -> Array:
    """Some narrow types have no casts to each other."""
    if not np.can_cast(array.dtype, dtype, "unsafe"):
        array = array.real.astype(np.float64)
    return array.astype(dtype, order="C")


def _cast_objects(array: Array, target: DType) -> tuple[Array, Array]:
    """As `_cast_numbers`, one at a time: Python compares its own numbers exactly."""
    cast, kept = np.zeros(array.shape, target.numpy), np.zeros(array.shape, bool)
    for index in np.ndindex(array.shape):
        element = array[index]
        element = element.item() if isinstance(element, np.generic) else element
        if isinstance(element, numbers.Number):
            with suppress(ArithmeticError, TypeError, ValueError):
                cast[index] = element
                is_rounded = isinstance(element, float) and target.is_float
                kept[index] = is_rounded or cast[index].item() == element
    return cast, kept


def _from_dlpack(value: Any) -> Array:
    # A tensor that records gradients refuses DLPack, though reading it is harmless.
    return np.from_dlpack(value.detach() if getattr(value, "requires_grad", False) else value)


def shape_text(shape: Sequence[int | str]) -> str:
    return f"[{', '.join(map(str, shape))}]"
