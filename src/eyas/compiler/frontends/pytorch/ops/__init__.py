"""The importers, by family. Importing this package registers them."""

from eyas.compiler.frontends.pytorch.ops import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    bags,
    complex_numbers,
    control_flow,
    convolution,
    gradients,
    indexing,
    linear,
    normalization,
    numbers,
    padding,
    pooling,
    reductions,
    resize,
    shapes,
    slicing,
    sources,
    strides,
)
