"""Prints, saves and checks the results of a call."""

import os
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO

import click
import numpy as np

from eyas.cli.messages import printable
from eyas.cli.values import format_type, format_value, match_names, split_name
from eyas.format.atomic_file import atomic_file
from eyas.format.dtypes import Array, DType
from eyas.runtime.signature import TensorSpec


@dataclass(frozen=True)
class Destination:
    """Where the results at `positions` go. Without a path they are printed."""

    positions: tuple[int, ...]
    path: str | None


def plan_outputs(texts: Sequence[str], specs: Sequence[TensorSpec]) -> list[Destination]:
    """Reads the `--output` options. With none, every result is printed."""
    everything = tuple(range(len(specs)))
    archives = [text for text in texts if text.startswith("@") and text.endswith(".npz")]
    singles = [split_name(text) for text in texts if text not in archives]
    plan = [Destination(everything, os.path.expanduser(text[1:])) for text in archives]
    positions = match_names([name for name, _ in singles], specs, "output")
    for position, (_, place) in zip(positions, singles, strict=True):
        if place == "-":
            plan.append(Destination((position,), None))
        elif place.startswith("@") and place != "@":
            plan.append(Destination((position,), os.path.expanduser(place[1:])))
        elif place:
            cause = f"expected @y.npy, NAME=@y.npy, @all.npz or -, not {place!r}"
            raise click.BadParameter(cause, param_hint="--output")
    paths = [os.path.realpath(item.path) for item in plan if item.path]
    if len(set(paths)) < len(paths):
        raise click.BadParameter("two results would go to one file", param_hint="--output")
    return plan if texts else [Destination(everything, None)]


def deliver(
    plan: Sequence[Destination],
    specs: Sequence[TensorSpec],
    results: Sequence[Array],
    max_elements: int,
) -> None:
    """No file appears unless all could be written."""
    with ExitStack() as files:
        for destination in plan:
            chosen = {specs[position].name: results[position] for position in destination.positions}
            if destination.path is None:
                for name, array in chosen.items():
                    click.echo(f"{printable(name)}={format_value(array, max_elements)}")
            else:
                _save(files.enter_context(atomic_file(destination.path)), destination.path, chosen)


def _save(file: IO[bytes], path: str, arrays: dict[str, Array]) -> None:
    def storable(array: Array) -> Array:
        return array if array.dtype.isbuiltin == 1 else array.view(f"V{array.itemsize}")

    if not path.endswith(".npz"):
        (array,) = arrays.values()
        np.save(file, storable(array), allow_pickle=False)
        return
    # `numpy.savez` would take a result called "file" for its own parameter.
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, storable(array), allow_pickle=False)


def mismatch(actual: Array, expected: Array, rtol: float | None, atol: float | None) -> str | None:
    """How `actual` differs, if it does. Integers are exact, and a NaN matches a NaN."""
    dtype = DType.of(actual.dtype)
    if expected.dtype.kind in "SUMm" or expected.dtype.type is np.void:
        return f"the expected value is not numeric, but of type {expected.dtype}"
    if actual.shape != expected.shape:
        return f"it is {format_type(actual)}, but the expected shape is {list(expected.shape)}"
    if dtype.is_integer or dtype is DType.BOOL:
        close = actual == expected
    else:
        default = 1e-4 if dtype.bits >= 32 else 1e-2
        wide = np.complex128 if "c" in (actual.dtype.kind, expected.dtype.kind) else np.float64
        close = np.isclose(
            actual.astype(wide),
            expected.astype(wide),
            default if rtol is None else rtol,
            default if atol is None else atol,
            equal_nan=True,
        )
    if close.all():
        return None
    index = np.unravel_index(np.argmin(close), close.shape)
    return (
        f"{close.size - np.count_nonzero(close)} of {close.size} elements differ; "
        f"the first, at {[*map(int, index)]}, is {actual[index]!s} instead of {expected[index]!s}"
    )
