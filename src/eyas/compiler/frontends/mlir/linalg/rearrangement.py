"""Undoes the detour that a tensor makes through the axes of a loop nest."""

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape


def with_one_transpose(b: GraphBuilder, x: Value) -> Value:
    """Merge the transposes that `x` comes from across reshapes that only add or drop unit axes.

    The transpose has the higher of the two ranks and leaves unit axes in place. That is how other
    front ends change layouts, and so what `choose_layouts` can cancel.
    """
    source, order = x, list(range(len(long_axes(x.shape))))
    while isinstance(op := source.producer, ops.Transpose | ops.Reshape):
        axes = long_axes(op.source.shape)
        if isinstance(op, ops.Transpose):
            moved = [axes.index(axis) for axis in op.permutation if axis in axes]
            order = [moved[i] for i in order]
        elif [n for n in op.source.shape if n != 1] != [n for n in source.shape if n != 1]:
            break
        source = op.source
    if source.rank <= x.rank:
        sizes = (n for n in source.shape if n != 1)
        source = b.reshape(source, [1 if n == 1 else next(sizes) for n in x.shape])
    axes = long_axes(source.shape)
    places = dict(zip(axes, (axes[i] for i in order), strict=True))
    return b.reshape(b.transpose(source, (places.get(i, i) for i in range(source.rank))), x.shape)


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1]
