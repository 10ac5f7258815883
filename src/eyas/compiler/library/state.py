"""Generates the code for a context's state, which is all in one mapping."""

import itertools
import math
from typing import Final

from eyas.compiler.library.contents import dtype_of
from eyas.compiler.library.contexts import Context, Layout, leave
from eyas.compiler.library.interface import MODEL, SPEC, TENSOR, Status
from eyas.compiler.library.runtime_unit import pointer
from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.values import I32, I64, PTR, Val
from eyas.format.abi import ALIGNMENT_BYTES

# Linux's numbers, which are the same on both architectures.
_READ_WRITE: Final = 0x3
_PRIVATE_ANONYMOUS: Final = 0x22
_FIXED: Final = 0x10


def define_state(layout: Layout) -> None:
    runtime = layout.runtime
    with runtime.function("state.reset", [PTR], I32) as b:
        if layout.contents.program.state:
            _emit_reset(layout, b)
        leave(b, Status.OK)
    with runtime.export("reset_state") as b:
        layout.exclusively(b, "state.reset")
    with runtime.function("state.get", [PTR, PTR, PTR], I32) as b:
        _emit_get(layout, b)
    with runtime.export("get_state") as b:
        layout.exclusively(b, "state.get")


def release(layout: Layout, context: Context) -> None:
    b, memory = context.pointer.builder, context["state_memory"]
    with b.when(memory.ne(0)):
        layout.runtime.libc(b, "munmap", memory, mapping_bytes(layout))


def mapping_bytes(layout: Layout) -> int:
    return _offsets_bytes(layout)[-1]


def _sizes_bytes(layout: Layout) -> list[int]:
    state = layout.contents.program.state
    return [math.prod(map(int, piece.shape)) * dtype_of(piece).size_bytes for piece in state]


def _offsets_bytes(layout: Layout) -> list[int]:
    """Of each piece, and of the end. Even an empty piece has an address of its own."""
    spans = (size + ALIGNMENT_BYTES - size % ALIGNMENT_BYTES for size in _sizes_bytes(layout))
    return [*itertools.accumulate(spans, initial=0)]


def _look_up(layout: Layout, numbers: list[int], index: Val) -> Val:
    b = index.builder
    return b.load(I64, b.offset(pointer(b, layout.runtime.array(I64, numbers)), index, I64))


def _emit_reset(layout: Layout, b: KernelBuilder) -> None:
    """Mapping fresh pages over the old ones zeroes them untouched, and keeps their addresses."""
    libc, context = layout.runtime.libc, layout.at(b.parameters[0])
    model, size_bytes = MODEL.at(pointer(b, layout.tables.model)), mapping_bytes(layout)
    old = context["state_memory"]
    flags = b.select(old.eq(0), b.const(I32, _PRIVATE_ANONYMOUS), _PRIVATE_ANONYMOUS | _FIXED)
    memory = libc(b, "mmap", old, size_bytes, _READ_WRITE, flags, -1, 0)
    context.fail_if(
        b.cast("ptrtoint", memory, I64).eq(-1),
        f"cannot allocate {size_bytes} bytes of state",
        status=Status.OUT_OF_MEMORY,
        then=lambda: context.update(failure=Status.OUT_OF_MEMORY),
    )
    context["state_memory"] = memory
    with b.loop(0, model["state_count"]) as index:
        address = b.offset(memory, _look_up(layout, _offsets_bytes(layout), index))
        b.store(address, context.address("state", index))
        initial = TENSOR.at(SPEC.at(model["state"], index)["default_value"])
        with b.when(initial.pointer.ne(0)):
            libc(b, "memcpy", address, initial["data"], initial["size_bytes"])


def _emit_get(layout: Layout, b: KernelBuilder) -> None:
    context, (_, name, result) = layout.at(b.parameters[0]), b.parameters
    model = MODEL.at(pointer(b, layout.tables.model))
    context.fail_if(name.eq(0) | result.eq(0), "the name and the tensor must not be NULL")
    with b.loop(0, model["state_count"]) as index:
        spec = SPEC.at(model["state"], index)
        with b.when(layout.runtime.libc(b, "strcmp", name, spec["name"]).eq(0)):
            TENSOR.at(result).update(
                data=b.load(PTR, context.address("state", index)),
                size_bytes=_look_up(layout, _sizes_bytes(layout), index),
                **{field: spec[field] for field in ("dtype", "rank", "shape")},
            )
            leave(b, Status.OK)
    context.say("there is no state called '%s'", name)
    leave(b, Status.INVALID_ARGUMENT)
