"""Generates the exports that make, query and destroy a context."""

from eyas.compiler.library import state
from eyas.compiler.library.contexts import Context, Layout, leave, pass_on_failure
from eyas.compiler.library.cpu_checks import default_thread_count, detect_features
from eyas.compiler.library.interface import Status
from eyas.compiler.library.runtime_unit import exchange, pointer
from eyas.compiler.library.tables import VARIANT
from eyas.compiler.library.threads import Threads
from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.values import I32, I64, PTR
from eyas.format.abi import MAX_THREADS, Attention, Call


def define_lifetime(layout: Layout) -> None:
    runtime = layout.runtime
    with runtime.function("context.choose_variant", [PTR], I32) as b:
        _emit_choice(layout, b)
    with runtime.function("context.initialize", [PTR, I32], I32) as b:
        _emit_initialize(layout, b)
    with runtime.export("context_create") as b:
        result, threads = b.parameters
        with b.when(result.eq(0)):
            leave(b, Status.INVALID_ARGUMENT)
        context = layout.at(runtime.libc(b, "calloc", 1, layout.struct.size_bytes))
        b.store(context.pointer, result)
        with b.when(context.pointer.eq(0)):
            leave(b, Status.OUT_OF_MEMORY)
        status = b.call_for(I32, "context.initialize", context.pointer, threads)
        context["failure"] = status
        b.leave(status)
    with runtime.export("context_destroy") as b:
        context = _context_or_leave(layout, b, None)
        with b.loop(0, layout.block_count) as index:
            runtime.libc(b, "free", context.block(index)["base"])
        state.release(layout, context)
        runtime.libc(b, "free", context.pointer)
    _define_accessors(layout)


def _context_or_leave(layout: Layout, b: KernelBuilder, result: str | int | None) -> Context:
    with b.when(b.parameters[0].eq(0)):
        if isinstance(result, str):
            b.leave(layout.runtime.text(b, result))
        else:
            b.leave(None if result is None else b.const(I32, result))
    return layout.at(b.parameters[0])


def _define_accessors(layout: Layout) -> None:
    runtime = layout.runtime
    with runtime.export("describe") as b:
        b.leave(pointer(b, layout.tables.model))
    with runtime.export("message") as b:
        b.leave(_context_or_leave(layout, b, "there is no context").address("message"))
    with runtime.export("thread_count") as b:
        context = _context_or_leave(layout, b, 0)
        b.leave(b.resize(b.load(I64, context.word(Call.THREADS)), I32))
    with runtime.export("chosen_target") as b:
        variant = _context_or_leave(layout, b, "")["variant"]
        with b.when(variant.eq(0)):
            b.leave(runtime.text(b, ""))
        b.leave(VARIANT.at(variant)["target"])
    for name, value in ("cancel_calls", Attention.CANCEL), ("resume_calls", 0):
        with runtime.export(name) as b:
            exchange(_context_or_leave(layout, b, None).word(Call.CANCELLED), value)


def _emit_choice(layout: Layout, b: KernelBuilder) -> None:
    runtime, variants, context = (
        layout.runtime,
        layout.contents.variants,
        layout.at(b.parameters[0]),
    )
    features = {feature for variant in variants for feature in variant.features}
    present = detect_features(runtime, b, layout.contents, features)
    for variant, address in zip(variants, layout.tables.variants, strict=True):
        is_runnable = b.const(I64, 0).eq(0)
        for feature in variant.features:
            is_runnable &= present[feature]
        with b.when(is_runnable):
            context["variant"] = pointer(b, address)
            leave(b, Status.OK)
    context.say("this CPU cannot run the library")
    for position, variant in enumerate(variants):
        context.say("%s %s needs", ";" if position else ":", variant.target)
        separator = b.variable(runtime.text(b, ""))
        for feature in variant.features:
            with b.when(~present[feature]):
                context.say("%s %s", separator.get(), feature)
                separator.set(runtime.text(b, ","))
    leave(b, Status.UNSUPPORTED_CPU)


def _emit_initialize(layout: Layout, b: KernelBuilder) -> None:
    runtime, context = layout.runtime, layout.at(b.parameters[0])
    asked = b.resize(b.parameters[1], I64)
    limits = f"threads must be from 1 to {MAX_THREADS}, or 0 for the default, not %lld"
    context.fail_if((asked < 0) | (asked > MAX_THREADS), limits, asked)
    pass_on_failure(b.call_for(I32, "context.choose_variant", context.pointer))
    pool, parallel_for = Threads(runtime, layout.contents).prepare(b)
    threads = b.choose(I64, asked > 0, lambda: asked, lambda: default_thread_count(runtime, b))
    for word, value in {
        Call.BUFFERS: context.address("buffers"),
        Call.CONSTANTS: VARIANT.at(context["variant"])["constants"],
        Call.STATE: context.address("state"),
        Call.RESERVE: b.symbol("call.reserve"),
        Call.PARALLEL_FOR: parallel_for,
        Call.POOL: pool,
        Call.THREADS: threads,
    }.items():
        b.store(value, context.word(word))
    b.leave(b.call_for(I32, "state.reset", context.pointer))
