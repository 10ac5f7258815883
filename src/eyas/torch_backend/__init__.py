"""`torch.compile(model, backend="eyas")`. PyTorch finds `backend` through an entry point."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func

from eyas.compiler.frontends.pytorch import decomposition
from eyas.errors import ArgumentError, unknown_name
from eyas.torch_backend.gradients import with_gradients
from eyas.torch_backend.runner import Runner

__all__ = ["backend"]


def backend(
    graph_module: Any,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, object] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """With `options={"freeze": False}`, weights are read in each call and not compiled in.

    `mode` chooses among Inductor's settings, and means nothing here.
    """
    for name in (options or {}).keys() - {"freeze"}:
        raise ArgumentError(unknown_name("option", name, ["freeze"]))
    freezes = bool((options or {}).get("freeze", True))
    written: set[int] = set()

    def compile_forward(aten_graph: Any, inputs: Sequence[Any]) -> Runner:
        facts = torch._guards.TracingContext.get().fw_metadata
        written.update(facts.mutated_inp_runtime_indices)
        weights = set(facts.static_input_indices) - written if freezes else set()
        return Runner(aten_graph, weights)

    def lowered() -> Callable[..., Any]:
        """PyTorch's wrapper writes changed inputs back, and restores the results that are views."""
        wrapper: Callable[..., Any] = aot_autograd(
            fw_compiler=compile_forward,
            bw_compiler=lambda aten_graph, inputs: make_boxed_func(aten_graph.forward),
            decompositions=decomposition.table(),
        )(graph_module, example_inputs)
        return wrapper

    results = graph_module.graph.output_node().args[0]
    traced = [getattr(result, "meta", {}).get("example_value") for result in results]
    differentiable = [getattr(result, "requires_grad", False) for result in traced]
    is_recorded = torch.is_grad_enabled() and any(
        getattr(x, "requires_grad", False) for x in example_inputs
    )
    if not is_recorded:
        return lowered()
    with torch.no_grad():
        forward = lowered()
    if written or torch.is_autocast_enabled("cpu"):
        # Running it again would not give the same, so the forward pass keeps its activations.
        return lowered()
    return with_gradients(forward, graph_module, differentiable)
