"""When and how PyTorch rewrites a graph into ops that we import. It retraces, which is slow."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final

import torch
from torch._decomp import get_decompositions

from eyas.compiler.frontends.pytorch import mutation
from eyas.compiler.frontends.pytorch.program import graphs_in
from eyas.compiler.frontends.pytorch.registry import IMPORTERS, op_name
from eyas.compiler.frontends.pytorch.walker import unsupported_nodes
from eyas.errors import EyasError, UnsupportedModelError

# PyTorch has rules for these, but leaves them out of its table for Core ATen.
ALSO_DECOMPOSED: Final = (
    "embedding_dense_backward",
    "native_group_norm_backward",
    "native_layer_norm_backward",
)


def imports_directly(graph_module: Any) -> bool:
    main, *inner = graphs_in(graph_module)
    return (
        not unsupported_nodes(graph_module)
        and mutation.writes_are_plain(main, to_inputs=True)
        and all(mutation.writes_are_plain(graph, to_inputs=False) for graph in inner)
    )


def table() -> dict[Any, Any]:
    """PyTorch's decompositions to Core ATen, less those of the ops that we import whole."""
    decompositions = torch.export.default_decompositions().materialize()
    decompositions |= get_decompositions(
        [getattr(torch.ops.aten, name) for name in ALSO_DECOMPOSED]
    )
    # Only their decompositions show what these write to, or share memory with.
    whole = IMPORTERS.keys() - {"batch_norm", "type_as"}
    return {op: rule for op, rule in decompositions.items() if op_name(op) not in whole}


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextmanager
def reporting_failures(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except EyasError, MemoryError:
        raise
    except Exception as error:  # Tracing may raise anything.
        cause = f"{name}: PyTorch cannot lower it to Core ATen: {first_line(error)}"
        raise UnsupportedModelError(cause) from error
