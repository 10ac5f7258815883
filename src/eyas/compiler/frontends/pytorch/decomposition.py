"""When and how PyTorch rewrites a graph into ops that we import. It retraces, which is slow."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from eyas.compiler.frontends.pytorch import mutation
from eyas.compiler.frontends.pytorch.program import graphs_in
from eyas.compiler.frontends.pytorch.registry import IMPORTERS, op_name
from eyas.compiler.frontends.pytorch.walker import unsupported_nodes
from eyas.errors import EyasError, UnsupportedModelError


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
    whole = IMPORTERS.keys() - {"batch_norm"}  # Only its decomposition shows what it writes to.
    return {op: rule for op, rule in decompositions.items() if op_name(op) not in whole}


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextmanager
def reporting_failures(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (EyasError, MemoryError):
        raise
    except Exception as error:  # Tracing may raise anything.
        cause = f"{name}: PyTorch cannot lower it to Core ATen: {first_line(error)}"
        raise UnsupportedModelError(cause) from error
