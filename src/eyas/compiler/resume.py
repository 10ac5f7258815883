"""Finds how far a module has come, so that compilation can go on from there."""

import dataclasses

from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.location import located
from eyas.compiler.ir.passes import Phase
from eyas.compiler.options import PHASE_NAMES
from eyas.compiler.pipeline import PIPELINE
from eyas.errors import CompileError, unknown_name


def remaining_phases(module: Module, last: str = PHASE_NAMES[-1]) -> list[Phase]:
    """What has still to run, up to and including the phase `last`. The first may be cut short.

    A module's `phase` says which was finished last. Its ops may show that it is further on.
    """
    if module.phase and module.phase not in PHASE_NAMES:
        cause = unknown_name("phase", module.phase, PHASE_NAMES)
        raise CompileError(located(module.location, cause))
    present = {op.name for op in module.walk()}
    remaining: list[Phase] = []
    for phase in PIPELINE:
        done = [i + 1 for i, step in enumerate(phase.passes) if not present.isdisjoint(step.leaves)]
        if phase.name == module.phase:
            remaining = []
        elif done:
            remaining = [dataclasses.replace(phase, passes=phase.passes[done[-1] :])]
        else:
            remaining.append(phase)
    wanted = PHASE_NAMES[: PHASE_NAMES.index(last) + 1]
    return [phase for phase in remaining if phase.name in wanted]


def latest_phase(module: Module) -> str | None:
    """The last phase of which any pass is known to have run."""
    remaining = remaining_phases(module)
    untouched = sum(phase in PIPELINE for phase in remaining)
    return PHASE_NAMES[-1 - untouched] if untouched < len(PIPELINE) else None
