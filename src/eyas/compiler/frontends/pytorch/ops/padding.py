"""Padding. The amounts come in pairs, from the last axis backwards."""

from eyas.compiler.frontends.pytorch.node import Item, Node, tensor
from eyas.compiler.frontends.pytorch.ops.pooling import for_each_rank
from eyas.compiler.frontends.pytorch.registry import imports
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.composites import indexing, padding
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.dims import Shape

_MODES = {"reflect": "reflect", "replicate": "edge"}


@imports("pad")
def pad(
    b: GraphBuilder, node: Node, x: Value, amounts: Shape, mode: str, fill: Item | None
) -> Value:
    amounts = (*amounts, *(0,) * (2 * x.rank - len(amounts)))
    low, high = amounts[-2::-2], amounts[::-2]
    if mode == "constant":
        return padding.pad_or_crop(b, x, low, high, tensor(b, 0 if fill is None else fill, x.dtype))
    for axis, (before, size, after) in enumerate(zip(low, x.shape, high, strict=True)):
        if (before, after) == (0, 0):
            continue
        if mode == "circular":
            x = padding.pad_from_inside(
                b, x, axis, b.sizes(before), b.sizes(after), node.bind, "wrap"
            )
        else:  # What a negative amount crops can still be reflected.
            index = b.sub(indexing.positions(b, before + size + after), before)
            index = padding.folded_index(b, index, b.sizes(size), _MODES[mode])
            x = indexing.take_clamped(b, x, index, axis)
    return x


@imports("constant_pad_nd")
def pad_with_constant(b: GraphBuilder, node: Node, x: Value, amounts: Shape, fill: Item) -> Value:
    return pad(b, node, x, amounts, "constant", fill)


@imports(*for_each_rank("reflection_pad{}d"), *for_each_rank("replication_pad{}d"))
def pad_from_inside(b: GraphBuilder, node: Node, x: Value, amounts: Shape) -> Value:
    return pad(b, node, x, amounts, "reflect" if "reflect" in node.name else "replicate", None)
