"""ONNX's element types and stored tensors."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Final

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from eyas.compiler import limits
from eyas.compiler.frontends.onnx.files import ModelFile
from eyas.compiler.ir.location import Location, located
from eyas.errors import InvalidModelError, UnsupportedModelError
from eyas.format.dtypes import Array, DType

# Where ONNX's name for a type is not NumPy's without the underscores.
_SPELLINGS: Final = {
    "float32": "float",
    "float64": "double",
    "float4e2m1fn": "float4e2m1",
    "float8e8m0fnu": "float8e8m0",
}


@cache
def type_name(dtype: DType) -> str:
    """The type as operator schemas spell it."""
    name = dtype.numpy_name.replace("_", "")
    return _SPELLINGS.get(name, name)


@cache
def type_code(dtype: DType) -> int:
    return int(TensorProto.DataType.Value(type_name(dtype).upper()))


_BY_NAME: Final = {type_name(dtype): dtype for dtype in DType}
# The usual lists of numbers are read here, since `numpy_helper` would import `ml_dtypes`.
_LISTED_IN: Final = {DType.F32: "float_data", DType.I64: "int64_data"} | dict.fromkeys(
    (DType.I8, DType.U8, DType.I32), "int32_data"
)


def element_type(code: int, at: Location) -> DType:
    if code == TensorProto.UNDEFINED or code not in TensorProto.DataType.values():
        raise InvalidModelError(located(at, f"{code} is not an element type"))
    name = TensorProto.DataType.Name(code).lower()
    if name not in _BY_NAME:
        raise UnsupportedModelError(located(at, f"{name} tensors are not supported"))
    return _BY_NAME[name]


def initializer_readers(
    graph: onnx.GraphProto, model: ModelFile, at: Location
) -> dict[str, Callable[[], Array]]:
    """A reader for each stored tensor, so that those which no node uses are never touched."""
    mapped = model.mapped_weights if graph is model.proto.graph else {}
    readers: dict[str, Callable[[], Array]] = {
        tensor.name: partial(read_tensor, tensor, model, at, mapped.get(position))
        for position, tensor in enumerate(graph.initializer)
    }
    for sparse in graph.sparse_initializer:
        readers[sparse.values.name] = partial(read_tensor, sparse, model, at)
    readers.pop("", None)
    return readers


def read_tensor(
    tensor: TensorProto | onnx.SparseTensorProto,
    model: ModelFile,
    at: Location,
    raw_data: memoryview | None = None,
) -> Array:
    """The tensor's elements. Where they are in a file, the array is a view of its mapping."""
    if isinstance(tensor, onnx.SparseTensorProto):
        return _read_sparse(tensor, model, at)
    dtype = element_type(tensor.data_type, at)
    limits.check_shape(tensor.dims)
    try:
        if any(size < 0 for size in tensor.dims):
            raise ValueError(f"its shape {list(tensor.dims)} has a negative size")
        if tensor.data_location == TensorProto.EXTERNAL:
            raw_data = _external_data(tensor, dtype, model)
        elif raw_data is None and tensor.HasField("raw_data"):
            raw_data = memoryview(tensor.raw_data)
        if raw_data is None and dtype in _LISTED_IN:
            numbers = np.array(getattr(tensor, _LISTED_IN[dtype]))
            return numbers.astype(dtype.numpy).reshape(tensor.dims)
        if raw_data is None:
            return numpy_helper.to_array(tensor)
        return _from_bytes(tensor, dtype, raw_data)
    except (ValueError, OverflowError) as error:
        raise InvalidModelError(
            located(at, f"cannot read tensor {tensor.name!r}: {error}")
        ) from None


def _size_bytes(tensor: TensorProto, dtype: DType) -> int:
    bits = 8 if dtype is DType.BOOL else dtype.bits
    return (math.prod(tensor.dims) * bits + 7) // 8


def _from_bytes(tensor: TensorProto, dtype: DType, data: memoryview) -> Array:
    if len(data) != (size_bytes := _size_bytes(tensor, dtype)):
        raise ValueError(f"it has {len(data)} bytes, and its shape and type need {size_bytes}")
    if dtype is DType.BOOL:
        return np.frombuffer(data, np.uint8).reshape(tensor.dims).astype(bool)
    if dtype.bits < 8:
        packed = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=bytes(data))
        return numpy_helper.to_array(packed)
    return np.frombuffer(data, dtype.numpy).reshape(tensor.dims)


def _external_data(tensor: TensorProto, dtype: DType, model: ModelFile) -> memoryview:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location")
    if not location or not isinstance(location, str):
        raise ValueError("it names no file for its external data")
    data = model.external_file(location)
    offset = int(entries.get("offset") or 0)
    length = int(entries.get("length") or 0) or _size_bytes(tensor, dtype)
    if not 0 <= offset <= offset + length <= len(data):
        raise ValueError(
            f"its data is at bytes {offset} to {offset + length} of {location!r}, "
            f"which has {len(data)} bytes"
        )
    return data[offset : offset + length]


def _read_sparse(tensor: onnx.SparseTensorProto, model: ModelFile, at: Location) -> Array:
    values, indices = (read_tensor(part, model, at) for part in (tensor.values, tensor.indices))
    limits.check_shape(tensor.dims)
    model.sparse_growth_bytes += abs(math.prod(tensor.dims)) * values.itemsize - values.nbytes
    what = "the number of bytes that filling in the sparse tensors takes"
    limits.check_at_most(model.sparse_growth_bytes, limits.MAX_SPARSE_GROWTH_BYTES, what)
    try:
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        flat = np.ravel_multi_index(tuple(indices.T), dense.shape) if indices.ndim == 2 else indices
        dense.reshape(-1)[flat] = values
    except (ValueError, IndexError, TypeError, MemoryError) as error:
        cause = f"cannot read sparse tensor {tensor.values.name!r}: {error}"
        raise InvalidModelError(located(at, cause)) from None
    return dense
