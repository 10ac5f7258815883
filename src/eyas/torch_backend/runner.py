"""Compiles one captured graph at its first call, when its weights are known, and calls it."""

import threading
from collections.abc import Collection, Sequence
from typing import Any, Final

import numpy as np
import torch

from eyas.api import CompileRequest, compile_and_map
from eyas.compiler.frontends.pytorch.captured import CapturedGraph, in_order
from eyas.compiler.frontends.pytorch.importer import refuse_unsupported_ops
from eyas.compiler.frontends.pytorch.tensors import as_array
from eyas.errors import UnsupportedModelError
from eyas.format.abi import MAX_THREADS
from eyas.runtime.module import Module, run_options
from eyas.torch_backend.frozen import FrozenWeights

# Beyond this, the weights change too often, or too many models share the graph, to compile them in.
_MAX_FROZEN_COMPILES: Final = 4


class _Variant:
    """The graph, compiled with some of its arguments as constants."""

    def __init__(
        self, graph: CapturedGraph, arguments: Sequence[Any], frozen: Collection[int]
    ) -> None:
        self.frozen = FrozenWeights({position: arguments[position] for position in sorted(frozen)})
        # Copies, since NumPy's views of the weights themselves could write to them unseen.
        copies = {position: x.detach().clone() for position, x in self.frozen.weights.items()}
        program, passed = graph.program(copies)
        self._passed = [(position, graph.orders[position]) for position in passed]
        self._output_count = graph.output_count
        options = run_options(threads=min(torch.get_num_threads(), MAX_THREADS))
        self._call = Module(compile_and_map(program, CompileRequest()), options).main.call

    def __call__(self, arguments: Sequence[Any]) -> Sequence[Any]:
        inputs = [
            as_array(in_order(x, order))
            if isinstance(x := arguments[i], torch.Tensor)
            else np.array(x)
            for i, order in self._passed
        ]
        outputs = self._call(inputs, {})
        return [outputs] if self._output_count == 1 else [*outputs]


class Runner:
    _boxed_call = True  # Tells PyTorch to pass the arguments as one list.

    def __init__(self, graph_module: Any, weights: Collection[int]) -> None:
        """`weights` are the positions of the arguments that may be compiled in."""
        self._graph = CapturedGraph(graph_module)
        for node in graph_module.graph.nodes:
            device = getattr(node.meta.get("val"), "device", None)
            if device is not None and device.type != "cpu":
                raise UnsupportedModelError(f"the backend runs on the CPU, not on {device}")
        refuse_unsupported_ops(self._graph.program({})[0])
        self._frozen = set(filter(self._graph.gains_as_constant, weights))
        self._variants: list[_Variant] = []
        self._compiles = 0
        self._lock = threading.Lock()

    def __call__(self, arguments: list[Any]) -> list[Any]:
        variant = self._find(arguments)
        if variant is None:
            with self._lock:
                variant = self._find(arguments) or self._compile(arguments)
        return self._graph.finish(arguments, variant(arguments))

    def _find(self, arguments: Sequence[Any]) -> _Variant | None:
        for variant in self._variants:
            if not variant.frozen.changed_in(arguments):
                return variant
        return None

    def _compile(self, arguments: Sequence[Any]) -> _Variant:
        kept = []
        for variant in self._variants:
            frozen = variant.frozen
            changed = frozen.changed_in(arguments)
            if 2 * len(changed) <= len(frozen.weights):  # The same model: they may change again.
                self._frozen.difference_update(changed)
            elif not frozen.changed_in(frozen.weights):
                kept.append(variant)  # It is another model's.
        self._compiles += 1
        wanted = self._frozen if self._compiles <= _MAX_FROZEN_COMPILES else ()
        variant = _Variant(self._graph, arguments, wanted)
        self._variants = [*kept, variant]
        return variant
