"""The ONNX front end."""

from eyas.compiler.frontends.onnx import deferred  # noqa: F401  Before anything imports `onnx`.
from eyas.compiler.frontends.onnx.importer import import_onnx

__all__ = ["import_onnx"]
