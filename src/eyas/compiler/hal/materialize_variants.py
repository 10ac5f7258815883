"""Gives each executable one variant for each target."""

import re

from eyas.compiler.flow import ops as flow
from eyas.compiler.hal import ops as hal
from eyas.compiler.hal.backend import DEFAULT_TARGETS, backend_for
from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.core import Block, Builder
from eyas.compiler.ir.location import located
from eyas.errors import UnsupportedModelError


def materialize_variants(module: Module) -> None:
    """Replace each `flow.executable` by a `hal.executable`, for the module's `targets`.

    The targets are spelled out in full from here on, so that compilation can resume anywhere.
    """
    requested = module.targets or DEFAULT_TARGETS
    module.targets = tuple(dict.fromkeys(backend_for(target).target for target in requested))
    names = _variant_names(module.targets)
    for source in module.body.ops(flow.Executable):
        variants = Builder(Block(), None, source.location)
        for name, target in zip(names, module.targets, strict=True):
            b = Builder(Block(), None, source.location)
            b.create(hal.Export, sym_name=source.function.sym_name)
            b.block.insert(_kernel_for(target, source.function))
            variants.create(hal.Variant, regions=[b.block], sym_name=name, target=target)
        Builder(module.body, source, source.location).create(
            hal.Executable, regions=[variants.block], sym_name=source.sym_name
        )
        source.erase()


def _kernel_for(target: str, source: flow.KernelFunction) -> flow.KernelFunction:
    """Of a custom kernel's objects, the copy keeps the one that names the target most closely."""
    kernel = source.clone()
    best = max(filter(target.startswith, source.objects), key=len, default=None)
    if best is None and kernel.body.ops(flow.External):
        cause = f"the custom kernel @{source.sym_name} has no object code for {target}"
        raise UnsupportedModelError(located(source.location, cause))
    if source.objects:
        kernel.objects = {} if best is None else {best: source.objects[best]}
    return kernel


def _variant_names(targets: tuple[str, ...]) -> list[str]:
    """Identifiers that leave out the targets' tuning, where that is enough to tell them apart."""
    short = [target.partition(",")[0] for target in targets]
    return [re.sub(r"\W", "_", t) for t in (short if len(set(short)) == len(short) else targets)]
