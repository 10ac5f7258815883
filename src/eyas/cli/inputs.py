"""The arguments of a call: those that the user gave, and seeded random ones for the rest."""

from collections.abc import Mapping, Sequence

import numpy as np

from eyas.cli.messages import note, printable
from eyas.cli.values import Given, match_values
from eyas.errors import ArgumentError, CheckError, OutOfMemoryError, unknown_name
from eyas.format.dtypes import Array, DType
from eyas.runtime.function import Function
from eyas.runtime.signature import TensorSpec


def given_inputs(function: Function, values: Sequence[Given]) -> dict[str, Array]:
    specs = function.inputs
    matched = match_values(values, specs, "input")
    return {specs[i].name: specs[i].convert(array) for i, array in matched.items()}


def complete_inputs(
    function: Function, values: Sequence[Given], shapes: Mapping[str, Sequence[int]], seed: int
) -> dict[str, Array]:
    """By name, in order. An input that has a default keeps it. This may call `function`.

    Wide integers are usually indices or masks, so they are 0 or 1, or all 0 if a call refuses that.
    """
    given = given_inputs(function, values)
    wanted = [s for s in function.inputs if s.name not in given and s.default is None]
    known = {**shapes, **{name: array.shape for name, array in given.items()}}
    sizes = _dimension_sizes(function.inputs, known)
    dimensions = dict.fromkeys(size for spec in wanted for size in spec.shape)
    if unset := [size for size in dimensions if isinstance(size, str) and size not in sizes]:
        note(printable(f"[NOTE]: using size 1 for {', '.join(unset)}; --shape sets others"))
    rng, made = np.random.default_rng(seed), {}
    for spec in wanted:
        shape = [size if isinstance(size, int) else sizes.get(size, 1) for size in spec.shape]
        made[spec.name] = _random_array(rng, spec, known.get(spec.name, shape))
    if indices := [array for array in made.values() if array.dtype.kind in "iu"]:
        try:
            function.run(given | made)
        except CheckError:
            for array in indices:
                array[...] = 0
    inputs = given | made
    return {spec.name: inputs[spec.name] for spec in function.inputs if spec.name in inputs}


def _dimension_sizes(
    specs: Sequence[TensorSpec], shapes: Mapping[str, Sequence[int]]
) -> dict[str, int]:
    by_name = {spec.name: spec for spec in specs}
    dimensions = [size for spec in specs for size in spec.shape if isinstance(size, str)]
    sizes: dict[str, int] = {}
    for name, shape in shapes.items():
        if name in by_name:
            by_name[name].check_shape(shape)
            pairs = zip(by_name[name].shape, shape, strict=True)
            sizes |= {size: actual for size, actual in pairs if isinstance(size, str)}
        elif name in dimensions and len(shape) == 1:
            sizes[name] = shape[0]
        else:
            raise ArgumentError(unknown_name("input", name, list(by_name)))
    return sizes


def _random_array(rng: np.random.Generator, spec: TensorSpec, shape: Sequence[int]) -> Array:
    dtype = DType.of(spec.dtype)
    try:
        if dtype.is_integer or dtype is DType.BOOL:
            low, high = dtype.integer_range if dtype.bits <= 8 else (0, 1)
            return np.array(rng.integers(low, high, shape, endpoint=True)).astype(spec.dtype)
        return np.array(rng.standard_normal(shape, np.float32)).astype(spec.dtype)
    except MemoryError, ValueError:
        raise OutOfMemoryError(f"input {spec.name!r} of shape {list(shape)} is too large") from None
