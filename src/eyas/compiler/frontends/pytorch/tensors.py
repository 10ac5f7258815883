"""PyTorch's tensors and element types as NumPy's and ours. No data is copied."""

from typing import Any, Final

import torch

from eyas.format.dtypes import Array, DType

# PyTorch's types of under 8 bits are only placeholders.
DTYPES: Final[dict[Any, DType]] = {
    getattr(torch, dtype.numpy_name): dtype
    for dtype in DType
    if dtype is DType.BOOL or (dtype.bits >= 8 and hasattr(torch, dtype.numpy_name))
}
# The types that NumPy itself lacks cross as integers of their width.
_CARRIERS: Final = {
    theirs: torch.int16 if ours.bits == 16 else torch.uint8
    for theirs, ours in DTYPES.items()
    if ours.is_float and ours not in (DType.F16, DType.F32, DType.F64)
}
_CARRIED: Final = {DTYPES[theirs].numpy: theirs for theirs in _CARRIERS}


def as_array(tensor: Any) -> Array:
    """A view of the tensor's memory, if that is the host's."""
    carrier = _CARRIERS.get(tensor.dtype)
    array: Array = (tensor if carrier is None else tensor.detach().view(carrier)).numpy(force=True)
    return array if carrier is None else array.view(DTYPES[tensor.dtype].numpy)


def as_tensor(array: Array) -> Any:
    dtype = _CARRIED.get(array.dtype)
    if dtype is None:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)


def view_key(tensor: Any) -> tuple[object, ...]:
    """Equal for two tensors that are the same view of the same memory, as tied weights are."""
    return tensor.data_ptr(), tensor.dtype, tuple(tensor.shape), tensor.stride()
