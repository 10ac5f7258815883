"""Imports JAX's lowered and exported functions, and StableHLO bytecode, by way of their text."""

import importlib
import os
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

import numpy as np
import xxhash

from eyas.compiler.frontends.mlir import import_mlir
from eyas.compiler.frontends.mlir.interface import Parameter
from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.ir.builtin import Module
from eyas.errors import EyasError, InvalidModelError, UnsupportedModelError, file_error
from eyas.format.dtypes import DType

_BYTECODE_MAGIC: Final = b"ML\xefR"


def import_jax(source: Any, options: ImportOptions | None = None) -> Module:
    """The source is a `Lowered`, an `Exported`, or bytes or a file of bytecode or of an export.

    The module's function takes the leaves of the JAX function's arguments, in order.
    """
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "<jax>"
    jax = _jax(name)
    if isinstance(source, str | os.PathLike | bytearray):
        source = _decoded(jax, source if isinstance(source, bytearray) else _read(name), name)
    parameters: list[Parameter]
    if isinstance(source, str):
        text, parameters = source, []
    elif isinstance(source, jax.export.Exported):
        text, parameters = _of_exported(jax, source, name)
    else:
        text, parameters = source.as_text(debug_info=True), _parameters_of_lowered(jax, source)
    module = import_mlir(text, name, options, parameters)
    module.source_hash = xxhash.xxh3_128_hexdigest(text.encode())
    return module


def _jax(name: str) -> Any:
    try:
        return importlib.import_module("jax")
    except ImportError:
        cause = f"reading {name} needs JAX; install Eyas with its `jax` extra"
        raise UnsupportedModelError(cause) from None


def _read(path: str) -> bytearray:
    try:
        return bytearray(Path(path).read_bytes())
    except OSError as error:
        raise file_error("read", path, error) from None


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    """JAX has no one exception for bytes that it cannot read."""
    try:
        yield
    except EyasError, MemoryError:
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0]
        cause = f"JAX cannot read {name} as StableHLO bytecode or as an export: {reason}"
        raise InvalidModelError(cause) from None


def _decoded(jax: Any, data: bytearray, name: str) -> Any:
    """An `Exported`, or text."""
    with _decoding(name):
        if not data.startswith(_BYTECODE_MAGIC):
            return jax.export.deserialize(data)
        stablehlo = importlib.import_module("jaxlib.mlir.dialects.stablehlo")
        with importlib.import_module("jax.interpreters.mlir").make_ir_context() as context:
            module = stablehlo.deserialize_portable_artifact(context, bytes(data))
            return module.operation.get_asm(enable_debug_info=True)


def _of_exported(jax: Any, exported: Any, name: str) -> tuple[str, list[Parameter]]:
    if exported.nr_devices != 1:
        cause = f"{name} was exported for {exported.nr_devices} devices, and a module runs on one"
        raise UnsupportedModelError(cause)
    parameters = _parameters(jax, exported.in_avals, exported.module_kept_var_idx)
    if len(platforms := exported.platforms) > 1:  # Then the first argument picks one.
        index = platforms.index("cpu") if "cpu" in platforms else 0
        parameters.insert(0, Parameter(value=np.array(index)))
    with _decoding(name):
        return exported.mlir_module(), parameters


def _parameters_of_lowered(jax: Any, lowered: Any) -> list[Parameter]:
    # JAX has no public way to ask which arguments it has dropped, or which constants it has added.
    lowering = lowered._lowering
    constants = [Parameter(value=np.asarray(x)) for x in getattr(lowering, "const_args", ())]
    kept = {i - len(constants) for i in lowering.compile_args["kept_var_idx"]}
    return constants + _parameters(jax, jax.tree.leaves(lowered.args_info), kept)


def _parameters(jax: Any, arrays: Sequence[Any], kept: Container[int]) -> list[Parameter]:
    parameters = []
    for i, array in enumerate(arrays):
        if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
            array = jax.eval_shape(
                jax.random.key_data, jax.ShapeDtypeStruct(array.shape, array.dtype)
            )
        sizes = tuple(size if isinstance(size, int) else str(size) for size in array.shape)
        dtype = DType.BOOL if array.dtype == jax.dtypes.float0 else DType.of(array.dtype)
        parameters.append(Parameter(sizes, None if i in kept else dtype))
    return parameters
