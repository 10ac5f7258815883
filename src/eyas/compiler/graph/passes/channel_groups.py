"""Follows a channels-last image through ops on groups of its channels, as in a group norm.

A model reshapes [batch, channels, pixels...] to [batch, groups, rest...] for these, and no
transpose can move past that.
"""

import numpy as np

from eyas.compiler.graph import ops
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.ir import dims
from eyas.compiler.ir.core import Value
from eyas.compiler.ir.types import TensorType


class ChannelGroups:
    def __init__(self, channels_last: set[Value]) -> None:
        self._channels_last = channels_last
        # For tensors in groups, the images with the same elements. Those that stay unused are dead.
        self._images: dict[Value, Value] = {}

    def replacement(self, b: GraphBuilder, op: ops.GraphOp) -> Value | None:
        """To be given each op in order. Only one that leaves the groups gets a replacement."""
        image = next((self._images[v] for v in op.operands if v in self._images), None)
        if isinstance(op, ops.Reshape) and (image := image or self._image_under(op.source)):
            return self._reshape(b, op, image)
        if image is None:
            return None
        if isinstance(op, ops.Reduce) and op.axes == tuple(range(2, op.source.rank)):
            by_channel = b.reduce(op.combiner, image, range(1, image.rank - 1))
            shape = (*op.result.shape, image.shape[-1] // op.result.shape[1])
            return b.reduce(op.combiner, b.reshape(by_channel, shape), [2])
        if isinstance(op, ops.Pointwise):
            operands = [self._images.get(v) or _per_group(b, v, image) for v in op.operands]
            if all(v is not None and v.shape == image.shape for v in operands):
                type = TensorType(image.shape, op.result.dtype)
                inputs = [*filter(None, operands)]
                self._images[op.result] = b.emit(op.__class__, inputs, type, **op.attributes)
        return None

    def _image_under(self, value: Value) -> Value | None:
        turn, rank = value.producer, value.rank
        if not isinstance(turn, ops.Transpose) or turn.source not in self._channels_last:
            return None
        return turn.source if turn.permutation == (0, rank - 1, *range(1, rank - 1)) else None

    def _reshape(self, b: GraphBuilder, op: ops.Reshape, image: Value) -> Value | None:
        (batch, *_, channels), shape = image.shape, op.result.shape
        if op.source in self._images and shape[:2] == (batch, channels) and len(shape) > 2:
            image = b.reshape(image, (batch, *shape[2:], channels))
            self._channels_last.add(image)
            return b.move_axis(image, -1, 1)
        if len(shape) < 3 or shape[0] != batch or dims.symbols_of((shape[1], channels)):
            return None
        if shape[1] in range(1, dims.estimate(channels)) and channels % shape[1] == 0:
            self._images[op.result] = image
        return None


def _per_group(b: GraphBuilder, value: Value, image: Value) -> Value | None:
    """A broadcast that is the same throughout each group, in the shape of the image."""
    op = value.producer
    if not isinstance(op, ops.Broadcast) or set(op.source.shape[2:]) != {1}:
        return None
    (batch, groups), channels = op.source.shape[:2], image.shape[-1]
    if groups not in (1, value.shape[1]):
        return None
    small = b.reshape(op.source, (batch, groups))
    if groups != 1:
        # A gather is stored, where a view would leave a division to each lane.
        numbers = np.arange(dims.estimate(channels)) // dims.estimate(channels // groups)
        shape = batch, channels
        small = b.gather(
            small, [b.iota(shape, 0), b.broadcast_to(b.constant(numbers[None]), shape)]
        )
    return b.broadcast_to(b.insert_unit_dims(small, range(1, image.rank - 1)), image.shape)
