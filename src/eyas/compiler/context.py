"""Contexts and modules: the compiler, one stage at a time."""

import dataclasses
import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import IO, Any, ClassVar, Final

from numpy.typing import ArrayLike

from eyas.compiler import driver, llvm
from eyas.compiler.blob import OpaqueBlob
from eyas.compiler.diagnostics import Capture, Diagnostic, Severity, capture, emit_diagnostic
from eyas.compiler.failures import ParseFailure, as_compile_error, compile_failure
from eyas.compiler.frontends.options import ImportOptions
from eyas.compiler.frontends.sources import import_source
from eyas.compiler.frontends.text import import_text
from eyas.compiler.hal.backend import BACKENDS
from eyas.compiler.instrumentation import Instrumentation
from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.pass_pipeline import parse_pipeline
from eyas.compiler.ir.passes import Pass
from eyas.compiler.ir.text import print_op
from eyas.compiler.ir.text.files import write_text
from eyas.compiler.options import PHASE_NAMES, WEIGHT_BITS, CompileOptions
from eyas.compiler.passes import STEPS
from eyas.compiler.reproducer import Recipe, write_reproducer, written_if_killed
from eyas.compiler.resume import latest_phase
from eyas.errors import (
    ArgumentError,
    FileAccessError,
    InvalidModelError,
    UnsupportedModelError,
)

PathLike = str | os.PathLike[str]
type OnStep = Callable[[str], None] | None

_PIPELINE_FAILED: Final = "Error running pass pipelines:"
_COMPILE_FAILED: Final = "Error compiling module:"
_SERIALIZING_FAILED: Final = "Error serializing to flatbuffer:"


class CompilerContext:
    """Makes modules, and gathers their diagnostics. Contexts do not affect each other."""

    # Where a failure leaves its reproducer, for contexts that have no path of their own.
    default_crash_reproducer_path: ClassVar[PathLike | None] = None

    def __init__(self, crash_reproducer_path: PathLike | None = None) -> None:
        self.crash_reproducer_path = crash_reproducer_path
        # Run LLVM in workers, so that its crash is an exception. A reproducer path implies it.
        self.isolates_llvm = False
        self._diagnostics = Capture()

    def parse_asm(self, text: str, path: PathLike = "<string>") -> CompilerModule:
        """Read IR of any phase, StableHLO or linalg.

        `path` is for locations, and the files that the text refers to are looked for beside it.
        """
        if not isinstance(text, str):
            raise ArgumentError(f"parse_asm takes a str, not {type(text).__name__}")
        with self._reporting_bad_source("Error parsing ASM:"):
            return CompilerModule(self, import_text(text, os.fspath(path), ImportOptions()))

    def import_model(
        self,
        source: Any,
        *,
        shapes: Mapping[str, Sequence[int]] | None = None,
        constants: Mapping[str, ArrayLike] | None = None,
        outputs: Sequence[str] | None = None,
        weights: str | None = None,
    ) -> CompilerModule:
        """Read any source that `eyas.compile` takes. The options are as there."""
        options = ImportOptions(shapes or {}, constants or {}, outputs)
        if weights is not None and weights not in list(WEIGHT_BITS):
            raise ArgumentError(
                f"weights must be {' or '.join(map(repr, WEIGHT_BITS))}, not {weights!r}"
            )
        with self._reporting_bad_source("Error parsing ASM or importing the model:"):
            module = CompilerModule(self, import_source(source, options))
        if weights is not None:
            if module.phase not in (None, "input"):
                raise ArgumentError(f"IR from the phase {module.phase} on cannot be quantised")
            module.operation.weights = weights
        return module

    def get_diagnostics(self) -> str:
        """Return what has gathered, and clear it."""
        return self._diagnostics.consume()

    def clear_diagnostics(self) -> None:
        self._diagnostics.take()

    def capture_diagnostics(self) -> AbstractContextManager[Capture]:
        """Gather this thread's diagnostics within a block. What is not consumed goes outwards."""
        return capture(self._diagnostics)

    @contextmanager
    def _reporting_bad_source(self, heading: str) -> Iterator[None]:
        with self.capture_diagnostics() as captured:
            try:
                yield
            except (InvalidModelError, UnsupportedModelError) as error:
                captured.add(Diagnostic.of_error(error))
                raise ParseFailure(f"{heading}\n{captured.consume().rstrip()}") from error


class CompilerModule:
    """IR at any phase. A call that fails leaves it as it was."""

    def __init__(self, context: CompilerContext, operation: Module) -> None:
        self.context = context
        # The root of the IR. A pipeline that succeeds replaces it.
        self.operation = operation

    @property
    def phase(self) -> str | None:
        """The last phase that the IR has been through, in whole or in part."""
        return latest_phase(self.operation)

    @property
    def targets(self) -> tuple[str, ...]:
        """What the phase `hal` makes variants for. With none, it takes this machine."""
        return driver.targets_of(self.operation)

    @targets.setter
    def targets(self, targets: Sequence[str]) -> None:
        driver.set_targets(self.operation, _as_list(targets))

    def to_asm(
        self, debug_info: bool = False, pretty: bool = False, large_element_limit: int = -1
    ) -> str:
        """Text that parses back to this module.

        `debug_info` adds locations: beside each op if `pretty`, or else in a table at the end.
        Constants of more than `large_element_limit` elements are elided, unless that is negative.
        """
        return print_op(
            self.operation,
            debug_info=debug_info,
            pretty=pretty,
            large_element_limit=large_element_limit,
        )

    __str__ = to_asm

    def save(self, path: PathLike, **options: Any) -> None:
        """Write `to_asm(**options)` to a file, and large weights to `<path>.weights`."""
        write_text(self.operation, path, **options)

    def run_pass_pipeline(self, pipelines: Sequence[str] = (), *, on_step: OnStep = None) -> None:
        """Run pipelines in MLIR's textual syntax, one after another."""
        texts = _as_list(pipelines)
        steps = [step for text in texts for step in parse_pipeline(text, STEPS)]
        recipe = Recipe(",".join(text for text in texts if text.strip()), llvm.current_options())
        watch, module, path = (
            Instrumentation(on_step),
            self.operation.clone(),
            self._reproducer_path,
        )
        # Only a user's pass can end the process: ours are Python, and keep LLVM in workers.
        may_kill = any(isinstance(step, Pass) and not step.is_builtin for step in steps)
        with (
            written_if_killed(path, recipe, self.operation) if path and may_kill else nullcontext(),
            self._reporting(_PIPELINE_FAILED, recipe, watch),
        ):
            driver.run_steps(module, steps, watch)
        watch.report()
        self.operation = module

    def compile(
        self, options: CompileOptions | None = None, target_backends: Sequence[str] = ()
    ) -> OpaqueBlob:
        """Go on from the module's phase to the end.

        With no `target_backends`, and none in the IR, it is for every back end that can compile it.
        """
        file = io.BytesIO()
        self.compile_into(file, options, target_backends)
        return OpaqueBlob(file.getbuffer())

    def compile_into(
        self,
        file: IO[bytes],
        options: CompileOptions | None = None,
        target_backends: Sequence[str] = (),
        *,
        on_step: OnStep = None,
    ) -> None:
        """As `compile`, but streams to an empty, seekable file."""
        watch = Instrumentation(on_step)
        compiled, recipe = self._compile(options or CompileOptions(), target_backends, watch)
        with self._reporting(_SERIALIZING_FAILED, recipe, watch), watch.step("serialize"):
            driver.write(compiled, file)
        watch.report()

    def lowered(
        self,
        options: CompileOptions,
        target_backends: Sequence[str] = (),
        *,
        on_step: OnStep = None,
    ) -> CompilerModule:
        """A new module: this one after the phase `options.compile_to`, or after the last."""
        watch = Instrumentation(on_step)
        options = dataclasses.replace(options, compile_to=options.compile_to or PHASE_NAMES[-1])
        compiled, _ = self._compile(options, target_backends, watch)
        watch.report()
        return CompilerModule(self.context, compiled.module)

    def _compile(
        self, options: CompileOptions, target_backends: Sequence[str], watch: Instrumentation
    ) -> tuple[driver.Compiled, Recipe]:
        options.check()
        requested = _as_list(target_backends)
        isolated = self.context.isolates_llvm or bool(self._reproducer_path)
        phases = PHASE_NAMES[: PHASE_NAMES.index(options.compile_to or PHASE_NAMES[-1]) + 1]
        recipe = Recipe(",".join(phases), llvm.current_options(), requested, options)

        def compile_for(targets: Sequence[str]) -> driver.Compiled:
            return driver.compile_module(self.operation, options, targets, watch, isolated)

        with self._reporting(_COMPILE_FAILED, recipe, watch):
            targets = requested or self.targets
            compiled = compile_for(targets) if targets else _for_all_that_can(compile_for, watch)
        return compiled, recipe

    @property
    def _reproducer_path(self) -> PathLike | None:
        return self.context.crash_reproducer_path or self.context.default_crash_reproducer_path

    @contextmanager
    def _reporting(self, heading: str, recipe: Recipe, watch: Instrumentation) -> Iterator[None]:
        """Turn a failure into one exception that holds the diagnostics, and leave a reproducer."""
        with self.context.capture_diagnostics() as captured:
            cause = None
            try:
                yield
            except OSError, MemoryError:
                raise  # Not the fault of the IR.
            except Exception as error:
                cause = as_compile_error(error)
                captured.add(Diagnostic.of_error(cause))
            if not captured.has_errors:
                return
            lines = [heading, captured.consume().rstrip()]
            if watch.current:
                lines.append(f"[NOTE]: while running {watch.current}")
            if path := self._reproducer_path:
                try:
                    write_reproducer(path, recipe, self.operation)
                    lines.append(f"[NOTE]: wrote a reproducer to {path}")
                except FileAccessError as error:
                    lines.append(f"[NOTE]: there is no reproducer: {error}")
            raise compile_failure("\n".join(lines), cause) from cause


def _for_all_that_can(
    compile_for: Callable[[Sequence[str]], driver.Compiled], watch: Instrumentation
) -> driver.Compiled:
    try:
        return compile_for(list(BACKENDS))
    except OSError, MemoryError:
        raise
    except Exception:
        failed_step, refusals = watch.current, {}
        for name in BACKENDS:
            try:
                compile_for([name])
            except Exception as error:
                refusals[name] = Diagnostic.of_error(as_compile_error(error))
        if len(refusals) in (0, len(BACKENDS)):
            watch.current = failed_step
            raise
    for name, refusal in refusals.items():
        message = f"the back end {name} is left out: {refusal.message}"
        emit_diagnostic(Severity.WARNING, message, refusal.location)
    return compile_for([name for name in BACKENDS if name not in refusals])


def _as_list(names: Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())
