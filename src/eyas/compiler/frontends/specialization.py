"""Refusals that a user can lift by saying more about the inputs, and which inputs those are."""

from collections.abc import Mapping, Sequence

from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Op, Value
from eyas.compiler.ir.dims import Dim, Symbol
from eyas.compiler.ir.location import Location, located
from eyas.errors import UnsupportedModelError


class SpecializationError(UnsupportedModelError):
    """Importing needs to know more about the model's `inputs`."""

    def __init__(self, message: str, inputs: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.inputs = tuple(inputs)


class ConstantsNeededError(SpecializationError):
    """The values of `inputs` decide a rank or an axis, so they must be given in `constants`."""


class ShapesNeededError(SpecializationError):
    """The sizes of `inputs` decide a rank or an axis, so they must be given in `shapes`."""


def not_known_error(
    unknown: Value | Dim,
    what: str,
    at: Location,
    earlier: Sequence[Op],
    inputs: Mapping[Value, str],
) -> UnsupportedModelError:
    """The error for `what`, which depends on a tensor or a size that only a call can tell."""
    values, symbols = _sources(unknown, earlier)
    cause = f"{what} is only known at run time"
    if names := [name for value, name in inputs.items() if value in values]:
        remedy = f"pass constants= with a value for {', '.join(map(repr, names))}"
        return ConstantsNeededError(located(at, cause, remedy), names)
    if names := [name for value, name in inputs.items() if symbols & dims.symbols_of(value.shape)]:
        remedy = f"pass shapes= with the sizes of {', '.join(map(repr, names))}"
        return ShapesNeededError(located(at, cause, remedy), names)
    return UnsupportedModelError(located(at, cause, "store it in the model as a constant"))


def _sources(unknown: Value | Dim, earlier: Sequence[Op]) -> tuple[set[Value], set[Symbol]]:
    """All that `unknown` is computed from. Reading a tensor's shape does not read the tensor."""
    values = {unknown} if isinstance(unknown, Value) else set()
    symbols = set() if isinstance(unknown, Value) else set(dims.symbols_of(unknown))
    for op in reversed(earlier):
        if not symbols.isdisjoint(op.bound_symbols()) or not values.isdisjoint(op.results):
            for inner in op.walk():
                values.update(inner.operands)
                symbols.update(inner.symbols())
    return values, symbols
