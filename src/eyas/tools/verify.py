"""Runs compiled and reference kernels side by side, to find the first that goes wrong.

Both get the inputs that the compiled code produced, so an error shows where it is made and does
not add up along the model.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, Literal

import numpy as np

from eyas.errors import ArgumentError
from eyas.format.dtypes import Array, DType, Kind
from eyas.format.module import Parameter
from eyas.runtime.devices import Device, Words
from eyas.runtime.function import LoadedVariant
from eyas.runtime.memory import address_of
from eyas.runtime.module import Module
from eyas.tools.tracing import Dispatch, copied_session, select_function, traced

# What to compile a model for, in order to verify it on this machine.
TARGETS: Final = ("llvm-cpu", "reference")
DEFAULT_TOLERANCE: Final = 1e-4
# A type too narrow for the tolerance may be off by this many of its roundings.
_ROUNDINGS: Final = 2
# A launch's operands are its scratch memory and that memory's stride, then its bindings.
_FIRST_BINDING: Final = 2


@dataclass(frozen=True)
class Finding:
    kind: Literal["divergence", "nan"]
    dispatch: int
    kernel: str
    nodes: tuple[str, ...]
    detail: str

    @property
    def summary(self) -> str:
        verb = "diverges from the reference" if self.kind == "divergence" else "makes the first NaN"
        return f"dispatch {self.dispatch} ({self.kernel}) {verb}: {self.detail}"


@dataclass(frozen=True)
class Verification:
    """`launches` counts those compared. `largest_error` is over those that agreed."""

    launches: int
    largest_error: float
    finding: Finding | None

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def verify(
    module: Module,
    inputs: Mapping[str, object] | Sequence[object],
    *,
    function: str | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    allow_nan: bool = False,
) -> Verification:
    """Stop at the first dispatch that diverges or, unless `allow_nan`, makes a NaN from numbers.

    The module needs a `reference` variant beside the compiled one: see `TARGETS`. An element's
    error is relative to the largest finite element of its tensor. Integers must be equal.
    """
    if not tolerance >= 0:
        raise ArgumentError(f"the tolerance must not be negative, but is {tolerance}")
    devices = {variant.device for variant in module.program.variants}
    if module.options.device == "reference":
        raise ArgumentError("the reference device cannot be verified against itself")
    if "reference" not in devices or len(devices) == 1:
        raise ArgumentError(
            "verifying needs both a compiled and a reference variant; give the model itself, "
            f"or compile it for the targets {' and '.join(TARGETS)}"
        )
    if module.program.source_map is None:
        raise ArgumentError("verifying needs the source map, which was stripped from this module")
    compiled = LoadedVariant(module.file, module.options.device)
    comparer = _Comparer(compiled, LoadedVariant(module.file, "reference"), tolerance, allow_nan)
    session = copied_session(module)
    try:
        traced(session, select_function(session, function), compiled, comparer).run(inputs)
    except _Found as found:
        return Verification(comparer.launches, comparer.largest_error, found.finding)
    return Verification(comparer.launches, comparer.largest_error, None)


class _Found(Exception):
    def __init__(self, kind: Literal["divergence", "nan"], at: Dispatch, detail: str) -> None:
        self.finding = Finding(kind, at.index, at.kernel_name, at.nodes, detail)


class _Comparer:
    def __init__(
        self, compiled: LoadedVariant, reference: LoadedVariant, tolerance: float, allow_nan: bool
    ) -> None:
        self._reference = reference
        self._tolerance, self._allow_nan = tolerance, allow_nan
        # The compiled code's weights are packed, and the reference has its own in row-major order.
        self._row_major = {
            packed: plain
            for packed, plain, extent in zip(
                compiled.constants, reference.constants, compiled.variant.constants, strict=True
            )
            if extent.size_bytes
        }
        self.launches = 0
        self.largest_error = 0.0

    def __call__(self, device: Device, call: Words, at: Dispatch, operands: Sequence[int]) -> int:
        assert at.source is not None
        first_result = _FIRST_BINDING + len(at.source.arguments)

        def array(binding: Parameter, address: int) -> Array:
            owner = self._reference.device if address in self._row_major else device
            start, shape = self._row_major.get(address, address), at.shape(binding, operands)
            return _array_at(owner, start, binding.dtype, shape)

        def results() -> list[Array]:
            return [
                *map(
                    array,
                    at.source.results if at.source else (),
                    operands[first_result:],
                    strict=False,
                )
            ]

        arguments = [*map(array, at.source.arguments, operands[_FIRST_BINDING:], strict=False)]
        expected = [result.copy() for result in results()]
        redirected = [*operands[:_FIRST_BINDING], *map(address_of, (*arguments, *expected))]
        redirected += operands[len(redirected) :]
        # The reference goes first, since a kernel may overwrite an argument.
        should_fail = self._reference.device.dispatch(call, at.kernel, redirected)
        makes_nan = (
            not (self._allow_nan or should_fail)
            and any(map(_has_nan, expected))
            and not any(map(_has_nan, arguments))
        )
        failed = device.dispatch(call, at.kernel, operands)
        self.launches += 1
        if bool(failed) != bool(should_fail):
            which = "compiled code" if failed else "reference"
            raise _Found("divergence", at, f"only the {which} finds an index out of range")
        if failed:
            return failed
        for found, wanted in zip(results(), expected, strict=True):
            self._compare(at, found, wanted)
        if makes_nan:
            nans = next(result != result for result in expected if _has_nan(result))
            where = _position(int(nans.argmax()), nans.shape)
            detail = f"{nans.sum()} of {nans.size} elements, from {where} on, in the reference too"
            raise _Found("nan", at, detail)
        return 0

    def _compare(self, at: Dispatch, actual: Array, expected: Array) -> None:
        dtype = DType.of(expected.dtype)
        if dtype.kind in (Kind.FLOAT, Kind.COMPLEX):
            errors = _relative_errors(actual, expected)
            allowed = self._tolerance
            if dtype.computed_as is not dtype:
                allowed = max(allowed, _ROUNDINGS * float(dtype.float_limits.eps))
        else:
            errors, allowed = np.where(actual == expected, 0.0, math.inf), 0.0
        if wrong := np.count_nonzero(errors > allowed):
            worst = int(errors.argmax())
            raise _Found(
                "divergence",
                at,
                f"{wrong} of {errors.size} elements differ; {_position(worst, errors.shape)} is "
                f"{actual.flat[worst]!s}, but should be {expected.flat[worst]!s}",
            )
        self.largest_error = max(self.largest_error, float(errors.max(initial=0.0)))


def _array_at(device: Device, address: int, dtype: str, shape: tuple[int, ...]) -> Array:
    element = DType.parse(dtype)
    assert element is not None
    memory = device.read(address, math.prod(shape) * element.size_bytes)
    return np.ndarray(shape, element.numpy, memory)


def _has_nan(array: Array) -> bool:
    with np.errstate(invalid="ignore"):
        return bool((array != array).any())


def _position(flat_index: int, shape: tuple[int, ...]) -> str:
    return f"element [{', '.join(map(str, np.unravel_index(flat_index, shape)))}]"


def _relative_errors(actual: Array, expected: Array) -> Array:
    """Infinite where one is NaN or infinite and the other is not the same."""
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(wide), expected.astype(wide)
        # Kernels may flush denormals, so a tensor of nothing else is compared as zeros.
        floor = float(np.finfo(np.float32).tiny / np.finfo(np.float32).eps)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=floor)
        same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        errors = np.where(same, 0.0, np.abs(actual - expected) / scale)
    return np.asarray(np.where(np.isnan(errors), math.inf, errors))
