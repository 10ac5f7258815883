"""`eyas.compile`: from a model to a loaded module."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from eyas.compiler import llvm
from eyas.compiler.cache.entry import Entry
from eyas.compiler.cache.recipe import Recipe
from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.options import FLATBUFFER_BINARY, CompileOptions
from eyas.errors import ArgumentError
from eyas.format.atomic_file import temporary_file
from eyas.format.mapping import ModuleFile
from eyas.runtime.module import Module, run_options

if TYPE_CHECKING:
    from eyas.compiler.context import CompilerModule


@dataclass(frozen=True)
class CompileRequest:
    """With the source and the options of `eyas.compiler.llvm`, all that decides the output."""

    # With none: those that the source names if it is IR, or else this machine.
    targets: tuple[str, ...] = ()
    imports: ImportOptions = field(default_factory=ImportOptions)
    weights: str | None = None
    options: CompileOptions = field(default_factory=CompileOptions)
    crash_reproducer_path: str | None = None


def compile(
    source: Any,
    *,
    targets: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    outputs: Sequence[str] | None = None,
    weights: str | None = None,
    cache: bool = True,
) -> Module:
    """Compile a model, given as a path or as an object such as an `onnx.ModelProto`.

    `targets` is this machine's CPU by default. `shapes` fixes the sizes of inputs, and other
    dynamic dimensions stay dynamic. `constants` binds inputs to values. `outputs` names the values
    to return in place of the model's own. `weights` quantises large weights to "int8" or "int4".

    A dictionary of models by name gives one module with a function for each.
    """
    for name, value in ("shapes", shapes), ("constants", constants):
        if not isinstance(value, Mapping | None):
            raise ArgumentError(f"{name}= takes a dictionary by input name, not {value!r:.60}")
    request = CompileRequest(
        targets=(targets,) if isinstance(targets, str) else tuple(targets or ()),
        imports=ImportOptions(shapes or {}, constants or {}, outputs),
        weights=weights,
    )
    return Module(compile_and_map(source, request, cache=cache), run_options())


def compile_and_map(
    source: Any,
    request: CompileRequest,
    *,
    cache: bool = True,
    on_step: Callable[[str], None] = lambda step: None,
) -> ModuleFile:
    entry = _cache_entry(source, request) if cache else None
    if entry and (hit := entry.load()):
        return hit
    with temporary_file() as file:
        with entry.storing(file) if entry else nullcontext():
            _compile_afresh(source, file, request, on_step)
        return ModuleFile.map(file, "the compiled module")


def compile_to_file(
    source: Any,
    file: IO[bytes],
    request: CompileRequest,
    *,
    cache: bool = True,
    on_step: Callable[[str], None] = lambda step: None,
) -> None:
    """Write the compiled model to an empty, seekable file.

    `cache` allows reusing an earlier result. `on_step` is told the name of each step as it starts.
    """
    entry = _cache_entry(source, request) if cache else None
    if entry and (hit := entry.load()):
        file.write(hit.data)
        return
    with entry.storing(file) if entry else nullcontext():
        _compile_afresh(source, file, request, on_step)


def import_model(source: Any, request: CompileRequest) -> CompilerModule:
    """The source in a context of its own. A bad one raises its first error as it is."""
    from eyas.compiler.context import CompilerContext
    from eyas.compiler.failures import ParseFailure
    from eyas.compiler.hal.backend import backend_for

    for target in request.targets:  # Before the import, which may be long.
        backend_for(str(target))
    context = CompilerContext(request.crash_reproducer_path)
    try:
        return context.import_model(source, **vars(request.imports), weights=request.weights)
    except ParseFailure as failure:
        assert failure.__cause__ is not None
        raise failure.__cause__ from None


def targets_for(module: CompilerModule, request: CompileRequest) -> tuple[str, ...]:
    return request.targets or module.targets or ("llvm-cpu",)


def _cache_entry(source: Any, request: CompileRequest) -> Entry | None:
    """Anything outside `request` that changes the output must be passed here too."""
    options = request.options
    is_watched = options.dump_executables is not None or any(map(llvm.is_on, llvm.OWN_OPTIONS))
    if is_watched or options.gives_ir or options.output_format is not FLATBUFFER_BINARY:
        return None
    settings = options.switches(), options.compile_mode, llvm.code_generation_arguments()
    decisive = request.targets, request.imports, request.weights, settings
    return Entry.find(source, request.targets, decisive)


def _compile_afresh(
    source: Any, file: IO[bytes], request: CompileRequest, on_step: Callable[[str], None]
) -> None:
    source, metadata = source.make() if isinstance(source, Recipe) else (source, {})
    on_step("import")
    module = import_model(source, request)
    if metadata:
        module.operation.metadata = {**module.operation.metadata, **metadata}
    module.compile_into(file, request.options, targets_for(module, request), on_step=on_step)
    if diagnostics := module.context.get_diagnostics():
        sys.stderr.write(diagnostics)
