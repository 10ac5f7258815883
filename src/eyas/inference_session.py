"""Stands in for ONNX Runtime's Python API, so that a script moves over by changing its import."""

import enum
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from numpy.typing import ArrayLike

from eyas.errors import ArgumentError, InvalidModelError, file_error, unknown_name
from eyas.format.dtypes import Array
from eyas.onnx_model import OnnxModel
from eyas.runtime.signature import TensorSpec

_PROVIDER: Final = "CPUExecutionProvider"

# A size is a number, the model's name for it, or None.
Size = int | str | None
Provider = str | tuple[str, Mapping[str, Any]]


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class SessionOptions:
    """Only `intra_op_num_threads` has an effect. The others tune what Eyas does not have."""

    intra_op_num_threads: int = 0  # With 0, as many as this process may run at once.
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    # These two ask for files, so a session warns that it does not write them.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise ArgumentError(unknown_name("entry", key, list(self._entries)))
        return self._entries[key]


@dataclass(slots=True)
class RunOptions:
    """These tune a log, and Eyas writes none."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str  # As in "tensor(float)".
    shape: list[Size]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def get_available_providers() -> list[str]:
    return [_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect, as Eyas writes no log."""


class InferenceSession:
    """Compiles a model for this machine. Any number of threads may call `run` at once.

    If an input decides a rank or an axis, the model is compiled for each value that it is run with.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | onnx.ModelProto,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        self._options = options = sess_options or SessionOptions()
        if not hasattr(options, "intra_op_num_threads"):
            raise ArgumentError(f"sess_options must be a SessionOptions, not {options!r:.60}")
        for name in "enable_profiling", "optimized_model_filepath":
            if getattr(options, name):
                remedy = "see `eyas profile` and `eyas compile`"
                warnings.warn(f"Eyas writes no file for {name}; {remedy}", stacklevel=2)
        _warn_of_other_providers(providers)
        self._model = OnnxModel(
            _source(path_or_bytes), threads=options.intra_op_num_threads or None
        )
        self._positions = {name: i for i, name in enumerate(self._model.output_names)}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """The named outputs, or all of them if none is named."""
        if not isinstance(input_feed, Mapping):
            raise ArgumentError(f"input_feed must be a dictionary by name, not {input_feed!r:.60}")
        if isinstance(output_names, str):
            raise ArgumentError(f"output_names takes a list of names, such as [{output_names!r}]")
        if not output_names:
            return self._model.run(input_feed)
        for name in output_names:
            if name not in self._positions:
                raise ArgumentError(unknown_name("output", name, list(self._positions)))
        results = self._model.run(input_feed)
        return [results[self._positions[name]] for name in output_names]

    def get_inputs(self) -> list[NodeArg]:
        return list(map(_declared, self._model.required_inputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(map(_declared, self._model.optional_inputs))

    def get_outputs(self) -> list[NodeArg]:
        declared = list(map(_declared, self._model.proto.graph.output))
        if (module := self._model.versions.general) is None:
            return declared
        inputs = [*self.get_inputs(), *self.get_overridable_initializers()]
        shapes = {argument.name: argument.shape for argument in inputs}
        own_names: dict[Size, Size] = {
            symbol: name
            for spec in module.inputs
            for symbol, name in zip(spec.shape, shapes[spec.name], strict=False)
        }
        pairs = zip(declared, module.outputs, strict=True)
        return [_completed(output, compiled, own_names) for output, compiled in pairs]

    def get_modelmeta(self) -> ModelMetadata:
        model = self._model.proto
        return ModelMetadata(
            producer_name=model.producer_name,
            graph_name=model.graph.name,
            domain=model.domain,
            description=model.doc_string,
            graph_description=model.graph.doc_string,
            # ONNX Runtime's value for "none".
            version=model.model_version if model.HasField("model_version") else 2**63 - 1,
            custom_metadata_map={entry.key: entry.value for entry in model.metadata_props},
        )

    def get_providers(self) -> list[str]:
        return [_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_PROVIDER: {}}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        _warn_of_other_providers(providers)

    def get_session_options(self) -> SessionOptions:
        return self._options


def _source(given: object) -> str | os.PathLike[str] | onnx.ModelProto:
    if isinstance(given, onnx.ModelProto):
        return given
    if isinstance(given, str | os.PathLike):
        if Path(given).suffix.lower() in (".onnx", ".onnxtxt"):
            return given
        try:  # The compiler goes by the suffix, and ONNX Runtime does not.
            given = Path(given).read_bytes()
        except OSError as error:
            raise file_error("read", given, error) from None
    if not isinstance(given, bytes | bytearray | memoryview):
        raise ArgumentError(f"a model is a path or bytes, not {type(given).__name__}")
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(bytes(given))
    except DecodeError:
        raise InvalidModelError("the data is not an ONNX model, or is truncated") from None
    return model


def _warn_of_other_providers(providers: Sequence[Provider] | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or ():
        if (name := provider if isinstance(provider, str) else provider[0]) != _PROVIDER:
            warnings.warn(f"Eyas has no {name}, and runs the model on the CPU", stacklevel=3)


def _type_text(code: int) -> str:
    return f"tensor({onnx.TensorProto.DataType.Name(code).lower()})"


def _declared(info: onnx.ValueInfoProto) -> NodeArg:
    def size(dim: onnx.TensorShapeProto.Dimension) -> Size:
        is_number = dim.HasField("dim_value") and dim.dim_value >= 0
        return dim.dim_value if is_number else dim.dim_param or None

    type = info.type.tensor_type
    return NodeArg(info.name, _type_text(type.elem_type), list(map(size, type.shape.dim)))


def _completed(output: NodeArg, compiled: TensorSpec, own_names: Mapping[Size, Size]) -> NodeArg:
    """An output as the model declares it, with the gaps filled in from what the compiler found."""
    rank = len(compiled.shape)
    declared = output.shape if len(output.shape) == rank else [None] * rank
    shape = [
        found if isinstance(found, int) else own_names.get(found) if size is None else size
        for size, found in zip(declared, compiled.shape, strict=True)
    ]
    code = onnx.helper.np_dtype_to_tensor_dtype(compiled.dtype)
    return NodeArg(output.name, _type_text(code), shape)
