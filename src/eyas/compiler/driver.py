"""Takes a module through the pipeline, as `CompileOptions` ask."""

import dataclasses
import io
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import IO, Final

from eyas.compiler import llvm, passes
from eyas.compiler.flow.ops import ExecutableOp
from eyas.compiler.hal import ops as hal
from eyas.compiler.hal.backend import LinkOptions, backend_for
from eyas.compiler.hal.dump_executables import dump_executables
from eyas.compiler.instrumentation import Instrumentation
from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.pass_pipeline import Step
from eyas.compiler.ir.passes import Pass, Phase
from eyas.compiler.ir.text import print_op
from eyas.compiler.options import FLATBUFFER_TEXT, PHASE_NAMES, CompileOptions
from eyas.compiler.resume import latest_phase, remaining_phases
from eyas.compiler.targets.llvm_cpu.chunks import compiling_ahead
from eyas.compiler.vm.program_text import program_as_json
from eyas.compiler.vm.serialize import Linked, link_module, serialize
from eyas.compiler.vm.strip_locations import strip_folders
from eyas.errors import ArgumentError

_TRANSLATE: Final = "translate-executables"


@dataclass(frozen=True)
class Compiled:
    """All that is left is to write it. Without `linked`, the output is the IR."""

    module: Module
    options: CompileOptions
    linked: Linked | None
    llvm_arguments: tuple[str, ...]


def run_steps(module: Module, steps: Sequence[Step], watch: Instrumentation) -> None:
    """A phase first catches up with what must come before it, and runs only once."""
    for step in steps:
        if isinstance(step, Phase):
            watch.manager().run_phases(module, remaining_phases(module, step.name))
        else:
            watch.manager(verify_each=True).run(module, [step])


def targets_of(module: Module) -> tuple[str, ...]:
    """Those that the IR names, if it does."""
    variants = (variant for op in module.body.ops(hal.Executable) for variant in op.variants)
    return module.targets or tuple(dict.fromkeys(variant.target for variant in variants))


def compile_module(
    source: Module,
    options: CompileOptions,
    targets: Sequence[str],
    watch: Instrumentation,
    isolated: bool = False,
) -> Compiled:
    """Leaves `source` as it is. With `isolated`, a crash of LLVM is only an exception."""
    options.check()
    module, manager = source.clone(), watch.manager()
    manager.require_constants(module)
    set_targets(module, targets)
    if options.compile_mode == "hal-executable":
        _keep_only_executables(module)
    first, phases = _plan(module, options)
    link_options = LinkOptions(options.optimize, llvm.code_generation_arguments(), isolated)
    with nullcontext() if options.gives_ir else compiling_ahead(link_options):
        manager.run(module, first)
        manager.run_phases(module, phases)
        if options.strip_source_map:
            manager.run(module, [passes.STRIP_SOURCE_MAP])
        if options.dump_executables is not None:
            with watch.step("dump-executables"):
                dump_executables(module, options.dump_executables, link_options)
        linked = None
        if not options.gives_ir:
            strip_folders(module)
            with watch.step("generate-code"):
                linked = link_module(module, link_options)
    return Compiled(module, options, linked, link_options.llvm_arguments)


def write(compiled: Compiled, file: IO[bytes]) -> None:
    module, options = compiled.module, compiled.options
    if compiled.linked is None:
        file.write(print_op(module, debug_info=not options.strip_source_map).encode())
        return
    recorded = {
        "targets": " ".join(module.targets),
        **module.import_options,
        **({"weights": module.weights} if module.weights else {}),
        **{name: str(is_on).lower() for name, is_on in options.switches().items()},
        **({"llvm": " ".join(compiled.llvm_arguments)} if compiled.llvm_arguments else {}),
    }
    as_json = options.output_format is FLATBUFFER_TEXT
    program = serialize(
        module,
        io.BytesIO() if as_json else file,
        recorded,
        compiled.linked,
        with_source_map=not options.strip_source_map,
        with_sources=options.debug_sources,
    )
    if as_json:
        file.write(program_as_json(program).encode())


def set_targets(module: Module, targets: Sequence[str]) -> None:
    spelled = [backend_for(target).target for target in targets]
    if latest_phase(module) not in ("hal", "vm") or not targets_of(module):
        module.targets = tuple(targets)
        return
    present = {backend_for(target).target: target for target in targets_of(module)}
    if missing := [target for target in spelled if target not in present]:
        raise ArgumentError(
            f"the IR has variants for {' and '.join(present)}, but not for {missing[0]}; "
            "start from an earlier phase"
        )
    module.targets = tuple(dict.fromkeys(present[target] for target in spelled))


def _keep_only_executables(module: Module) -> None:
    if not module.body.ops(ExecutableOp):
        raise ArgumentError("the mode hal-executable needs IR that holds a hal.executable")
    for op in module.body:
        if not isinstance(op, ExecutableOp):
            op.erase()
    for op in module.walk():
        if isinstance(op, hal.Export):
            op.code = {}  # The kernel beside it may have been edited.
    module.phase = "flow"


def _plan(module: Module, options: CompileOptions) -> tuple[list[Pass], list[Phase]]:
    """The passes that the options put in front, and then the phases."""
    last, reached = options.compile_to or PHASE_NAMES[-1], latest_phase(module)
    if reached and PHASE_NAMES.index(reached) > PHASE_NAMES.index(last):
        raise ArgumentError(f"the IR is at phase {reached}, which comes after {last}")
    if options.dump_executables is not None and last not in ("hal", "vm"):
        raise ArgumentError(f"there are no executables to dump yet after phase {last}")
    first = [passes.STRIP_DEBUG_OPS] * options.strip_debug_ops
    on_variants = [passes.STRIP_SYMBOLS] * options.strip_symbols
    if options.debug_sources:
        capture = dataclasses.replace(passes.CAPTURE_SOURCES, options={"stage": "0.input"})
        on_variants.append(capture)
    phases = []
    for phase in remaining_phases(module, last):
        chosen: list[Pass] = []
        for step in phase.passes:
            if step.name == _TRANSLATE:
                chosen, on_variants = chosen + on_variants, []
            if options.optimize or not step.optional:
                chosen.append(step)
        phases.append(dataclasses.replace(phase, passes=tuple(chosen)))
    return first + on_variants, phases
