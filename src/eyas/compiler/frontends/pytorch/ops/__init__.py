"""The importers, by family. Importing this package registers them."""

from eyas.compiler.frontends.pytorch.ops import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    control_flow,
    indexing,
    linear,
    normalization,
    numbers,
    reductions,
    shapes,
    slicing,
    sources,
)
