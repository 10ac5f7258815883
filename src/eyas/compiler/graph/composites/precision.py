"""Computing composites on narrow floats in f32, so that the result is rounded once."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate

from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir.core import Value


def widened(b: GraphBuilder, x: Value) -> Value:
    return b.convert(x, x.dtype.computed_as)


def computed_wide[**P](
    function: Callable[Concatenate[GraphBuilder, Value, P], Value],
) -> Callable[Concatenate[GraphBuilder, Value, P], Value]:
    """Widen a composite's first operand, and narrow its result to match."""

    @wraps(function)
    def wrapper(b: GraphBuilder, x: Value, /, *args: P.args, **kwargs: P.kwargs) -> Value:
        return b.convert(function(b, widened(b, x), *args, **kwargs), x.dtype)

    return wrapper
