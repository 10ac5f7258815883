"""Eyas: an ahead-of-time compiler and runtime for machine-learning models."""

import importlib
from typing import TYPE_CHECKING, Any

from eyas.errors import (
    ArgumentError,
    CheckError,
    CompileError,
    DeadlineError,
    ExecutionError,
    EyasError,
    FileAccessError,
    InvalidModelError,
    InvalidModuleError,
    OutOfMemoryError,
    UnsupportedModelError,
)
from eyas.runtime.module import Module, load
from eyas.version import __version__

if TYPE_CHECKING:
    from eyas import onnx_backend
    from eyas.api import compile
    from eyas.inference_session import (
        ExecutionMode,
        GraphOptimizationLevel,
        InferenceSession,
        ModelMetadata,
        NodeArg,
        RunOptions,
        SessionOptions,
        get_available_providers,
        get_device,
        set_default_logger_severity,
    )

# Imported on first use, so that running a module needs neither the compiler nor its libraries.
_ON_DEMAND = {
    "compile": "eyas.api",
    "compiler": "eyas.compiler",
    "onnx_backend": "eyas.onnx_backend",
    "ExecutionMode": "eyas.inference_session",
    "GraphOptimizationLevel": "eyas.inference_session",
    "InferenceSession": "eyas.inference_session",
    "ModelMetadata": "eyas.inference_session",
    "NodeArg": "eyas.inference_session",
    "RunOptions": "eyas.inference_session",
    "SessionOptions": "eyas.inference_session",
    "get_available_providers": "eyas.inference_session",
    "get_device": "eyas.inference_session",
    "set_default_logger_severity": "eyas.inference_session",
}

__all__ = [
    "ArgumentError",
    "CheckError",
    "CompileError",
    "DeadlineError",
    "ExecutionError",
    "ExecutionMode",
    "EyasError",
    "FileAccessError",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidModelError",
    "InvalidModuleError",
    "ModelMetadata",
    "Module",
    "NodeArg",
    "OutOfMemoryError",
    "RunOptions",
    "SessionOptions",
    "UnsupportedModelError",
    "__version__",
    "compile",
    "get_available_providers",
    "get_device",
    "load",
    "onnx_backend",
    "set_default_logger_severity",
]


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module 'eyas' has no attribute {name!r}")
    module = importlib.import_module(_ON_DEMAND[name])
    return module if module.__name__ == f"eyas.{name}" else getattr(module, name)
