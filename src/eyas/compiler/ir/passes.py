"""Passes, phases, and the manager that runs them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from eyas.compiler.ir.builtin import Container, Function, Module
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.location import LocatedText, located
from eyas.compiler.ir.text.elision import refuse_elided_constants
from eyas.compiler.ir.verifier import verify
from eyas.errors import CompileError, CrashError, EyasError, InvalidModelError


@dataclass(frozen=True)
class Pass:
    """A function that changes an op of class `anchor` in place. `Op` stands for any class.

    The function's keyword-only parameters are the options of the pass.
    """

    run: Callable[..., None]
    anchor: type[Op]
    name: str
    # Left out of a compile without `optimize`.
    optional: bool = False
    # Ops that only this pass makes. A compile of IR that holds one resumes after the pass.
    leaves: tuple[str, ...] = ()
    # Whether it is right on IR whose constants were elided.
    ignores_constants: bool = False
    is_builtin: bool = True
    # What a textual pipeline adds: the options, and the ops that lead down from the module.
    options: Mapping[str, Any] = field(default_factory=dict)
    within: tuple[type[Op], ...] = ()

    def targets(self, module: Module) -> list[Op]:
        roots: list[Op] = [module]
        for kind in self.within:
            inner = (op for root in roots for region in root.regions for op in region)
            roots = [op for op in inner if isinstance(op, Container) and kind in (Op, type(op))]
        return [op for root in roots for op in _outermost(root, self.anchor)]


def _outermost(op: Op, kind: type[Op]) -> Iterator[Op]:
    if kind in (Op, type(op)):
        yield op
    elif isinstance(op, Container) and not isinstance(op, Function):
        for inner in op.body:
            yield from _outermost(inner, kind)


def on(anchor: type[Op], run: Callable[..., None], **traits: Any) -> Pass:
    """The pass that is named after its function. `traits` are the fields of `Pass`."""
    return Pass(run, anchor, run.__name__.replace("_", "-"), **traits)


def on_module(run: Callable[..., None], **traits: Any) -> Pass:
    return on(Module, run, **traits)


def on_functions(run: Callable[..., None], **traits: Any) -> Pass:
    return on(Function, run, **traits)


@dataclass(frozen=True)
class Phase:
    name: str
    passes: tuple[Pass, ...]
    # The dialects, or single ops, that may be left outside executables.
    legal_after: frozenset[str]


@dataclass
class PassManager:
    # Entered around each pass, with its name.
    around: Callable[[str, Module], AbstractContextManager[Any]] = lambda name, ir: nullcontext()
    # Otherwise only the end of each phase is verified.
    verify_each: bool = False
    _has_all_constants: Module | None = None

    def run(self, module: Module, passes: Iterable[Pass]) -> None:
        for step in passes:
            with self.around(step.name, module):
                if not step.ignores_constants:
                    self.require_constants(module)
                _apply(step, module)
                if not step.is_builtin and module.phase in ("input", "graph"):
                    module.phase = ""  # It may have added ops that those phases must see.
                if self.verify_each:
                    _verify_after(module, step.name)

    def run_phases(self, module: Module, phases: Sequence[Phase]) -> None:
        for phase in phases:
            self.run(module, phase.passes)
            _verify_after(module, f"phase {phase.name}")
            if (op := first_illegal_op(module, phase)) is not None:
                cause = f"{op.name} is left after phase {phase.name}"
                raise CompileError(located(op.location, cause))
            module.phase = phase.name

    def require_constants(self, module: Module) -> None:
        if self._has_all_constants is not module:
            refuse_elided_constants(module)
            self._has_all_constants = module


def _apply(step: Pass, module: Module) -> None:
    for op in step.targets(module):
        try:
            step.run(op, **step.options)
        except EyasError, MemoryError:
            raise
        except Exception as error:
            cause = f"pass {step.name} raised {type(error).__name__}: {error}"
            raise CrashError(located(op.location, cause)) from error


def first_illegal_op(root: Op, phase: Phase) -> Op | None:
    for op in (op for region in root.regions for op in region):
        if op.name not in phase.legal_after and op.dialect not in phase.legal_after:
            return op
        if not op.name.endswith(".executable") and (inner := first_illegal_op(op, phase)):
            return inner
    return None


def _verify_after(module: Module, what: str) -> None:
    try:
        verify(module)
    except InvalidModelError as error:
        text = error.args[0] if isinstance(error.args[0], LocatedText) else None
        cause = f"the IR is invalid after {what}: {text.message if text else error}"
        raise CompileError(located(text.location, cause) if text else cause) from error
