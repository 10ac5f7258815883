"""The table of importers, by op.

An importer takes the builder, the node, and then the op's arguments in the order of its schema,
with the defaults filled in. The walker converts its results to the types that PyTorch inferred.
"""

from collections.abc import Callable
from typing import Any, Final

type Importer = Callable[..., Any]

IMPORTERS: Final[dict[str, Importer]] = {}
# For the nodes that take or give a complex tensor, which is a `Complex` in between.
COMPLEX_IMPORTERS: Final[dict[str, Importer]] = {}


def imports[ImporterT: Importer](
    *names: str, on_complex: bool = False
) -> Callable[[ImporterT], ImporterT]:
    """Register an importer for ops, as `op_name` spells them."""
    table = COMPLEX_IMPORTERS if on_complex else IMPORTERS

    def register(importer: ImporterT) -> ImporterT:
        for name in names:
            assert name not in table, name
            table[name] = importer
        return importer

    return register


def is_imported(name: str) -> bool:
    return name in IMPORTERS or name in COMPLEX_IMPORTERS


def op_name(target: Any) -> str:
    """Such as `relu`, `add.Tensor`, `prims::iota`, `higher_order::cond` or `python::mul`."""
    namespace = getattr(target, "namespace", "python")
    name = str(getattr(target, "__name__", target)).removesuffix(".default")
    return name if namespace == "aten" else f"{namespace}::{name}"
