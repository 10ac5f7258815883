"""Reads the inputs that a graph declares."""

from collections.abc import Callable, Mapping, Sequence

import onnx

from eyas.compiler import limits
from eyas.compiler.frontends.names import SymbolNames
from eyas.compiler.frontends.onnx.tensors import element_type
from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.frontends.signature import (
    DeclaredInput,
    DeclaredSize,
    Signature,
    resolve_signature,
)
from eyas.compiler.ir import dims
from eyas.compiler.ir.location import Location, NamedLocation, located
from eyas.errors import InvalidModelError, UnsupportedModelError
from eyas.format.dtypes import Array


def build_signature(
    declared: Sequence[onnx.ValueInfoProto],
    initializers: Mapping[str, Callable[[], Array]],
    options: ImportOptions,
    symbol_names: SymbolNames,
    at: Location,
) -> Signature:
    inputs: dict[str, DeclaredInput] = {}
    for info in sorted(declared, key=lambda info: info.name in initializers):
        if info.name in inputs or not info.name or not isinstance(info.name, str):
            raise InvalidModelError(
                located(at, f"the input name {info.name!r} is not valid or repeats")
            )
        inputs[info.name] = _declared_input(info, NamedLocation(f"input {info.name!r}", at))
    return resolve_signature(inputs, initializers, options, symbol_names, at)


def _declared_input(info: onnx.ValueInfoProto, at: Location) -> DeclaredInput:
    kind = info.type.WhichOneof("value")
    if kind is None:
        raise InvalidModelError(located(at, "it has no type"))
    if kind != "tensor_type":
        cause = f"{kind.removesuffix('_type').replace('_', ' ')} inputs are not supported"
        raise UnsupportedModelError(located(at, cause))
    type = info.type.tensor_type
    shape = tuple(map(_declared_size, type.shape.dim)) if type.HasField("shape") else None
    if any(isinstance(size, int) and size > dims.MAX_SIZE for size in shape or ()):
        raise InvalidModelError(located(at, "it has a size that no tensor can have"))
    limits.check_shape(shape or ())
    return DeclaredInput(element_type(type.elem_type, at), shape, at)


def _declared_size(dimension: onnx.TensorShapeProto.Dimension) -> DeclaredSize:
    # Some exporters write -1, or a name such as "?", for every size that they do not know.
    if dimension.HasField("dim_value"):
        return dimension.dim_value if dimension.dim_value >= 0 else None
    return None if dimension.dim_param in ("", "?", "-1", "None") else str(dimension.dim_param)
