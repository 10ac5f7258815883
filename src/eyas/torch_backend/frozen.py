"""Notices when a weight that was compiled in as a constant has changed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import attrgetter, is_, methodcaller
from typing import Any, Final

import numpy as np

from eyas.compiler.frontends.pytorch.tensors import as_array
from eyas.format.dtypes import Array

# Weights of this many bytes in all are compared whole. That takes about as long as the samples
# of a large model.
_WHOLE_BYTES: Final = 1 << 18
_SAMPLES: Final = 16

_address_of = methodcaller("data_ptr")
_version_of = attrgetter("_version")


class FrozenWeights:
    """PyTorch counts in-place writes, but not those through `.data`, so contents are probed too."""

    def __init__(self, weights: Mapping[int, Any]) -> None:
        self.positions, self.tensors = list(weights), list(weights.values())
        self._counted = [tensor for tensor in self.tensors if not tensor.is_inference()]
        self._addresses = list(map(_address_of, self.tensors))
        self._versions = list(map(_version_of, self._counted))
        # They keep the memory alive, so that no other tensor can take its address.
        arrays = [as_array(tensor) for tensor in self.tensors]
        is_small = sum(array.nbytes for array in arrays) <= _WHOLE_BYTES
        self._probes = arrays if is_small else [_probe(array) for array in arrays]
        self._contents = list(map(np.ndarray.tobytes, self._probes))

    def are_in(self, arguments: Sequence[Any]) -> bool:
        return (
            all(map(is_, map(arguments.__getitem__, self.positions), self.tensors))
            and list(map(_address_of, self.tensors)) == self._addresses
            and list(map(_version_of, self._counted)) == self._versions
            and list(map(np.ndarray.tobytes, self._probes)) == self._contents
        )

    def changed_in(self, arguments: Sequence[Any] | Mapping[int, Any]) -> set[int]:
        """The positions of the weights that are no longer as they were."""
        versions = dict(zip(map(id, self._counted), self._versions, strict=True))
        return {
            position
            for i, (position, tensor) in enumerate(zip(self.positions, self.tensors, strict=True))
            if arguments[position] is not tensor
            or tensor.data_ptr() != self._addresses[i]
            or (id(tensor) in versions and tensor._version != versions[id(tensor)])
            or self._probes[i].tobytes() != self._contents[i]
        }


def _probe(array: Array) -> Array:
    """A view of a few elements, spread over the rows and the columns."""
    if not array.flags.c_contiguous:
        return array[tuple(slice(None, None, size // 2 + 1) for size in array.shape)]
    return array.reshape(-1)[:: array.size // _SAMPLES | 1]
