"""What a user may say about a model when importing it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from numpy.typing import ArrayLike


@dataclass(frozen=True)
class ImportOptions:
    # Fixes the sizes of inputs. A named dimension is fixed on every input that shares the name.
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # Binds inputs to values, which removes them from the signature.
    constants: Mapping[str, ArrayLike] = field(default_factory=dict)
    # The values to return in place of the model's own outputs. The inputs stay as they are.
    outputs: Sequence[str] | None = None
