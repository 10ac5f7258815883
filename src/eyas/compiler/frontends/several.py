"""Several sources as the functions of one module."""

from collections.abc import Callable, Mapping
from typing import Any

import xxhash

from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.graph.state import Declare
from eyas.compiler.ir.builtin import Module
from eyas.errors import ArgumentError, InvalidModelError


def import_several(
    sources: Mapping[str, Any],
    options: ImportOptions,
    import_one: Callable[[Any, ImportOptions], Module],
) -> Module:
    """Equal weights are stored once, and state of one name is shared.

    In `options`, a name starts with that of its function and a dot.
    """
    if not sources or not all(isinstance(name, str) and name for name in sources):
        raise ArgumentError("a dictionary of sources needs a function's name for each")
    for key in (*options.shapes, *options.constants, *(options.outputs or ())):
        if not any(key.startswith(f"{name}.") for name in sources):
            example = f"{next(iter(sources))}.{key}"
            raise ArgumentError(f"with several functions, write {key!r} as in {example!r}")
    merged = Module.empty()
    for name, source in sources.items():
        outputs = _within(name, dict.fromkeys(options.outputs or ()))
        own = ImportOptions(
            _within(name, options.shapes), _within(name, options.constants), [*outputs] or None
        )
        _absorb(merged, import_one(source, own), name)
    return merged


def _within[T](function: str, named: Mapping[str, T]) -> dict[str, T]:
    prefix = f"{function}."
    return {key.removeprefix(prefix): v for key, v in named.items() if key.startswith(prefix)}


def _absorb(merged: Module, module: Module, name: str) -> None:
    if module.phase or len(module.functions) != 1:
        raise InvalidModelError(f"the source of {name!r} must be one function, not yet compiled")
    module.functions[0].sym_name = name
    declared = {op.sym_name: op.initial for op in merged.body.ops(Declare)}
    for op in module.body:
        if not isinstance(op, Declare) or op.sym_name not in declared:
            merged.body.insert(op)
        elif declared[op.sym_name] != op.initial:
            raise InvalidModelError(
                f"{name!r} and an earlier function both have the state {op.sym_name!r}, "
                "but with different types or initial values"
            )
    merged.metadata = {**module.metadata, **merged.metadata}
    merged.source_hash = xxhash.xxh3_128_hexdigest(
        f"{merged.source_hash}{module.source_hash}".encode()
    )
