"""Notices when a weight that was compiled in as a constant has changed.

PyTorch does not count writes through `.data` or in inference mode. But it clears a storage's
copy-on-write mark whenever it hands out a pointer that could write, so we set that mark, which
copies nothing, and read the contents again only when it is gone.
"""

import ctypes
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Final

import torch
import xxhash

_MAPPINGS: Final = Path("/proc/self/maps")
# The tensor, and the storage's Python object.
_OWN_USES: Final = 2


class _Contents:
    """One for each storage, so that no graph sets the mark again behind another's back."""

    def __init__(self, storage: Any) -> None:
        self._storage = storage  # Kept alive, so that no other can take its address.
        self._digest: bytes | None = None

    def digest(self, tensor: Any) -> bytes | None:
        """None if a write could go unnoticed."""
        if self._digest is None or not torch._C._is_cow_tensor(tensor):
            self._digest = None
            if self._mark(tensor):
                data = ctypes.c_char * self._storage.nbytes()
                address = torch._C._data_address(tensor)
                self._digest = xxhash.xxh3_128_digest(data.from_address(address))
        return self._digest

    def _mark(self, tensor: Any) -> bool:
        storage = self._storage
        # A storage that NumPy has seen is no longer resizable, and each array is a use.
        if not storage.resizable() and torch._C._storage_Use_Count(storage._cdata) > _OWN_USES:
            return False
        if not storage.resizable() and _is_private_copy_of_a_file(torch._C._data_address(tensor)):
            storage._swap_data_ptr_(storage.clone())  # Only memory of PyTorch's own takes the mark.
        try:
            tensor.detach()._lazy_clone()
        except RuntimeError:  # It is NumPy's memory, or is shared with another process.
            return False
        return True


def _is_private_copy_of_a_file(address: int) -> bool:
    """As the weights from a safetensors file are."""
    for line in _MAPPINGS.read_bytes().splitlines() if _MAPPINGS.exists() else ():
        span, permissions, _, _, inode, *_ = line.split()
        start, end = (int(bound, 16) for bound in span.split(b"-"))
        if start <= address < end:
            return permissions.endswith(b"p") and inode != b"0"
    return False


_CONTENTS: Final[weakref.WeakValueDictionary[int, _Contents]] = weakref.WeakValueDictionary()


class FrozenWeights:
    """`weights` has those of the `candidates`, by position, to which every write will be seen."""

    def __init__(self, candidates: Mapping[int, Any]) -> None:
        self.weights: dict[int, Any] = {}
        self._seen: dict[int, tuple[Any, int, _Contents, bytes]] = {}
        for position, tensor in candidates.items():
            storage = tensor.untyped_storage()
            contents = _CONTENTS.setdefault(storage._cdata, _Contents(storage))
            if (digest := contents.digest(tensor)) is not None:
                self.weights[position] = tensor
                self._seen[position] = tensor, tensor.const_data_ptr(), contents, digest

    def changed_in(self, arguments: Sequence[Any] | Mapping[int, Any]) -> list[int]:
        """The positions of the weights that are no longer as they were."""
        return [
            position
            for position, (tensor, address, contents, digest) in self._seen.items()
            if arguments[position] is not tensor
            or tensor.const_data_ptr() != address
            or contents.digest(tensor) != digest
        ]
