"""An ONNX model that is ready to run: what `InferenceSession` and `onnx_backend` share."""

import os
from collections.abc import Mapping

import onnx
from numpy.typing import ArrayLike

from eyas.api import CompileRequest, compile_and_map
from eyas.compiler.frontends.onnx.files import read_model
from eyas.compiler.frontends.onnx.tensors import initializer_readers
from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.ir.location import NamedLocation
from eyas.format.dtypes import Array
from eyas.runtime.module import Module, run_options
from eyas.specializing import Specializer


class OnnxModel:
    def __init__(
        self,
        source: str | os.PathLike[str] | onnx.ModelProto,
        *,
        threads: int | None = None,
        target: str = "llvm-cpu",
    ) -> None:
        options = run_options(threads=threads)

        def compile(imports: ImportOptions) -> Module:
            return Module(compile_and_map(source, CompileRequest((target,), imports)), options)

        file = read_model(source)
        # From a file, it lacks the weights' data.
        self.proto = file.proto
        graph = self.proto.graph
        initializers = initializer_readers(graph, file, NamedLocation(file.name))
        self.versions = Specializer(compile, initializers)
        self.required_inputs = [info for info in graph.input if info.name not in initializers]
        # Before IR version 4 every initialiser had to be listed as an input.
        listed = graph.input if self.proto.ir_version >= 4 else ()
        self.optional_inputs = [info for info in listed if info.name in initializers]
        self.output_names = [info.name for info in graph.output]

    def run(self, inputs: Mapping[str, ArrayLike]) -> list[Array]:
        module, remaining = self.versions.select(inputs)
        results = module.main.call((), remaining)
        return list(results) if isinstance(results, tuple) else [results]
