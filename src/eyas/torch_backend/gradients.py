"""Gradients of a graph that was compiled for inference, by running it again in eager PyTorch.

A forward pass outside `torch.no_grad()` then costs next to nothing more than one inside.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch


def with_gradients(
    compiled: Callable[..., Any], eager: Callable[..., Any], differentiable: Sequence[bool]
) -> Callable[..., Any]:
    """`differentiable` says which of the results have a gradient."""

    def forward(context: Any, *arguments: Any) -> tuple[Any, ...]:
        results = tuple(compiled(*arguments))
        context.save_for_backward(*(x if isinstance(x, torch.Tensor) else None for x in arguments))
        context.others = [None if isinstance(x, torch.Tensor) else x for x in arguments]
        pairs = zip(results, differentiable, strict=True)
        context.mark_non_differentiable(*(y for y, has in pairs if torch.is_tensor(y) and not has))
        context.set_materialize_grads(False)
        return results

    def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
        saved = zip(context.saved_tensors, context.others, context.needs_input_grad, strict=True)
        arguments = [other if x is None else x.detach().requires_grad_(n) for x, other, n in saved]
        with torch.enable_grad():
            pairs = zip(eager(*arguments), gradients, strict=True)
        reached = [(y, g) for y, g in pairs if g is not None and y.requires_grad]
        results, seeds = [y for y, _ in reached], [g for _, g in reached]
        wanted = [x for x, needs in zip(arguments, context.needs_input_grad, strict=True) if needs]
        found = iter(torch.autograd.grad(results, wanted, seeds, allow_unused=True))
        return tuple(next(found) if needs else None for needs in context.needs_input_grad)

    once = torch.autograd.function.once_differentiable(backward)
    methods = {"forward": staticmethod(forward), "backward": staticmethod(once)}
    function: Any = type("Eyas", (torch.autograd.Function,), methods)
    apply: Callable[..., Any] = function.apply
    return apply
