"""The names that a pipeline may use: every phase, every pass, and the passes of users."""

import re
from collections.abc import Callable
from typing import Any, Final, overload

from eyas.compiler.graph.debug import strip_debug_ops
from eyas.compiler.graph.passes.canonicalize import canonicalize, cse
from eyas.compiler.hal.capture_executable_sources import capture_executable_sources
from eyas.compiler.hal.strip_symbols import strip_symbols
from eyas.compiler.ir.core import Op
from eyas.compiler.ir.pass_pipeline import NAME, Step, anchor_classes
from eyas.compiler.ir.passes import Pass, on, on_functions, on_module
from eyas.compiler.pipeline import PIPELINE
from eyas.compiler.vm.strip_locations import strip_source_map
from eyas.errors import ArgumentError, unknown_name

CAPTURE_SOURCES: Final = on_module(capture_executable_sources, ignores_constants=True)
STRIP_DEBUG_OPS: Final = on_functions(strip_debug_ops, ignores_constants=True)
STRIP_SOURCE_MAP: Final = on_module(strip_source_map, ignores_constants=True)
STRIP_SYMBOLS: Final = on_module(strip_symbols)

_BUILTIN: Final[tuple[Step, ...]] = (
    *PIPELINE,
    *(step for phase in PIPELINE for step in phase.passes),
    on(Op, canonicalize),
    on(Op, cse, ignores_constants=True),
    CAPTURE_SOURCES,
    STRIP_DEBUG_OPS,
    STRIP_SOURCE_MAP,
    STRIP_SYMBOLS,
)
STEPS: Final[dict[str, Step]] = {step.name: step for step in _BUILTIN}


@overload
def register_pass[F: Callable[..., None]](
    run: F, /, *, name: str | None = ..., anchor: str = ...
) -> F: ...
@overload
def register_pass[F: Callable[..., None]](
    run: str | None = ..., /, *, name: str | None = ..., anchor: str = ...
) -> Callable[[F], F]: ...
def register_pass(
    run: Any = None, /, *, name: str | None = None, anchor: str = "builtin.module"
) -> Any:
    """Make a function a pass that pipelines can name. Works as a decorator, with or without `()`.

    The function takes an op of the kind `anchor` and changes it in place. Its keyword-only
    parameters are the options. The name is by default the function's, with dashes.
    """
    if not callable(run):
        return lambda function: register_pass(function, name=name or run, anchor=anchor)
    name = name or run.__name__.replace("_", "-")
    if not re.fullmatch(NAME, name, re.ASCII):
        raise ArgumentError(f"{name!r} cannot be the name of a pass")
    if any(step.name == name for step in _BUILTIN):
        raise ArgumentError(f"{name} is a built-in pass; choose another name")
    anchors = anchor_classes()
    if anchor not in anchors:
        raise ArgumentError(unknown_name("op", anchor, list(anchors)))
    STEPS[name] = Pass(run, anchors[anchor], name, is_builtin=False)
    return run
