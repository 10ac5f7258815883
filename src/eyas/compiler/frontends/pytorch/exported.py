"""Reads an `ExportedProgram`, and has PyTorch rewrite it if it cannot be imported as it is."""

import dataclasses
import os
import warnings
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.utils import _pytree as pytree

from eyas.compiler.frontends.names import SymbolNames
from eyas.compiler.frontends.pytorch import decomposition
from eyas.compiler.frontends.pytorch.program import AtenProgram
from eyas.compiler.frontends.pytorch.symbols import range_of
from eyas.errors import InvalidModelError, UnsupportedModelError, file_error


def load(path: str | os.PathLike[str]) -> Any:
    try:
        with open(path, "rb") as file:
            if not _is_program_archive(file):
                raise InvalidModelError(f"{path} is not an archive that torch.export.save wrote")
            file.seek(0)
            try:
                with warnings.catch_warnings(action="ignore"):
                    return torch.export.load(file)
            except Exception as error:  # PyTorch has no one exception for a bad archive.
                cause = f"PyTorch cannot read {path}: {decomposition.first_line(error)}"
                raise InvalidModelError(cause) from None
    except OSError as error:
        raise file_error("read", path, error) from None


def _is_program_archive(file: IO[bytes]) -> bool:
    try:
        names = zipfile.ZipFile(file).namelist()
    except zipfile.BadZipFile:
        return False
    return any(name.endswith(("archive_format", "exported_program.json")) for name in names)


def program_of(exported: Any, name: str = "<exported program>") -> AtenProgram:
    program = as_it_is(exported, name)
    if decomposition.imports_directly(program.graph_module):
        return program
    with decomposition.reporting_failures(name):
        rewritten = as_it_is(exported.run_decompositions(decomposition.table()), name)
    return dataclasses.replace(rewritten, symbol_names=program.symbol_names, guards=program.guards)


def as_it_is(exported: Any, name: str = "<exported program>") -> AtenProgram:
    signature = exported.graph_signature
    stored = {**exported.constants, **exported.state_dict}
    parameters, taken = enumerate(_parameters(exported)), SymbolNames()
    inputs, weights, buffers, placeholders = {}, {}, {}, {}
    input_paths: dict[str, str] = {}
    for spec in signature.input_specs:
        node_name = placeholders[spec.target or spec.arg.name] = spec.arg.name
        if spec.kind == InputKind.USER_INPUT:
            position, (parameter, path) = next(parameters)
            if not isinstance(spec.arg, ConstantArgument):
                inputs[node_name] = taken.fresh(node_name) if path else parameter
                input_paths |= dict.fromkeys(_spellings(position, parameter, path), node_name)
        elif isinstance(stored.get(spec.target), torch.Tensor):
            weights[node_name] = stored[spec.target]
            buffers[node_name] = spec.target
        else:
            cause = f"it holds {spec.target or node_name!r}, which is not a tensor"
            raise UnsupportedModelError(f"{name}: {cause}")
    leaf_names = _leaf_names(exported.call_spec.out_spec, "")
    outputs, writes = [], {}
    for position, spec in enumerate(signature.output_specs):
        outputs.append(next(leaf_names) if spec.kind == OutputKind.USER_OUTPUT else None)
        if spec.kind.name.endswith("_MUTATION"):
            writes[position] = placeholders[spec.target]
    symbol_names = _symbol_names(exported)
    ranges = {
        str(size): _range(limits, is_declared=str(size) in symbol_names)
        for size, limits in exported.range_constraints.items()
    }
    return AtenProgram(
        name,
        exported.graph_module,
        inputs,
        weights,
        outputs,
        buffers,
        writes,
        symbol_names,
        ranges,
        tuple(getattr(exported, "_guards_code", ())),
        input_paths,
    )


def _parameters(exported: Any) -> Iterator[tuple[str, str]]:
    """For each leaf of the arguments, its parameter of `forward`, and the path within that."""
    positional, keywords = exported.call_spec.in_spec.children()
    declared = exported.module_call_graph[0].signature.forward_arg_names or ()
    names = [*declared, *(f"arg_{i}" for i in range(len(declared), positional.num_children))]
    names = [*names[: positional.num_children], *keywords.context]
    for name, spec in zip(names, (*positional.children(), *keywords.children()), strict=True):
        for path in _leaf_paths(spec):
            yield name, path


def _spellings(position: int, parameter: str, path: str) -> Iterator[str]:
    """What a guard may call an input."""
    yield f"L['flat_args'][{position}]"  # After a strict export.
    yield f"L[{parameter!r}]{path}"
    stem, _, index = parameter.rpartition("_")
    if index.isdigit():  # It may be one of `*stem`.
        yield f"L[{stem!r}][{index}]{path}"


def _leaf_paths(spec: Any) -> Iterator[str]:
    """As PyTorch's guards spell them."""
    if spec.is_leaf():
        yield ""
    for key, child in _keyed_children(spec):
        is_item = not isinstance(key, str) or issubclass(_class_of(spec), dict)
        yield from ((f"[{key!r}]" if is_item else f".{key}") + rest for rest in _leaf_paths(child))


def _leaf_names(spec: Any, prefix: str) -> Iterator[str]:
    if spec.is_leaf():
        yield prefix or "output"
    for key, child in _keyed_children(spec):
        stem = prefix or ("" if isinstance(key, str) else "output")
        yield from _leaf_names(child, f"{stem}_{key}" if stem else key)


def _class_of(spec: Any) -> type:
    return spec.type if isinstance(spec.type, type) else tuple


def _keyed_children(spec: Any) -> Iterator[tuple[Any, Any]]:
    """By key or field name, or else by position."""
    keys = spec.context
    if pytree.is_namedtuple_class(keys):
        keys = list(keys._fields)
    elif dataclasses.is_dataclass(spec.type) and keys and isinstance(keys[0], list):
        keys = keys[0]  # The second list has the fields that are None.
    is_keyed = isinstance(keys, list) and len(keys) == spec.num_children
    if not is_keyed or not all(isinstance(key, str | int) for key in keys):
        keys = range(spec.num_children)
    return zip(keys, spec.children(), strict=True)


def _symbol_names(exported: Any) -> dict[str, str]:
    """The names of the user's `Dim`s. A .pt2 file does not keep them."""
    names: dict[str, str] = {}
    for node in exported.graph.find_nodes(op="placeholder"):
        for size in getattr(node.meta.get("val"), "shape", ()):
            if isinstance(size, torch.SymInt):
                env = size.node.shape_env
                for symbol in size.node.expr.free_symbols:
                    for source in env.var_to_sources.get(symbol, ()):
                        name = env.source_name_to_debug_name.get(source.name, source.name)
                        if name.isidentifier() and name != str(symbol):
                            names.setdefault(str(symbol), name)
    return names


def _range(limits: Any, *, is_declared: bool) -> tuple[int | None, int | None]:
    low, high = range_of(limits)
    # Tracing takes every size to be at least 2. That binds only if the user said so too.
    return 1 if low == 2 and not is_declared else low, high
