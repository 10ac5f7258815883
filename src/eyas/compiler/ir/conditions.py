"""Conditions on sizes. A condition is a `Dim` that holds when it is not negative."""

from dataclasses import dataclass

from eyas.compiler.ir import dims
from eyas.compiler.ir.dims import Dim


def at_most(a: Dim, b: Dim) -> Dim:
    return b - a


def equal(a: Dim, b: Dim) -> Dim:
    return dims.minimum(a - b, b - a)


def either(*conditions: Dim) -> Dim:
    return dims.maximum(*conditions)


def both(*conditions: Dim) -> Dim:
    return dims.minimum(*conditions)


def decide(condition: Dim) -> bool | None:
    """Whether the condition holds, or None if only a call can tell."""
    if dims.known_at_most(0, condition):
        return True
    return False if dims.known_at_most(condition, -1) else None


def indicator(condition: Dim) -> Dim:
    """1 where the condition holds, and 0 elsewhere."""
    return dims.clamp(condition + 1, 0, 1)


def select(condition: Dim, if_true: Dim, if_false: Dim) -> Dim:
    return if_false + indicator(condition) * (if_true - if_false)


@dataclass(frozen=True)
class Requirement:
    """A condition, and what to say when it fails. `{0}` to `{3}` in the message show `values`."""

    condition: Dim
    message: str
    values: tuple[Dim, ...] = ()

    def __str__(self) -> str:
        return self.message.format(*self.values)
