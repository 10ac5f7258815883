"""Generates the exports that call a function, and the `reserve` of the entry ABI."""

from typing import Final

from eyas.compiler.library.arguments import define_checks, size_bytes_of
from eyas.compiler.library.contents import PAGE_BYTES
from eyas.compiler.library.contexts import Context, Layout, leave, pass_on_failure
from eyas.compiler.library.interface import BUFFER, FUNCTION, MODEL, SPEC, TENSOR, Status
from eyas.compiler.library.records import Record
from eyas.compiler.library.runtime_unit import load_atomic, pointer
from eyas.compiler.library.tables import SITE, VARIANT
from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.values import I32, I64, PTR, Val
from eyas.format.abi import ALIGNMENT_BYTES, Call

_MISSING: Final = -1  # A capacity that nothing fits, so that the callee asks.
_HUGE_PAGE_BYTES: Final = 1 << 21
_MADV_HUGEPAGE: Final = 14
# A larger block goes back to the system when a call needs under a quarter of it.
_MOST_KEPT_BYTES: Final = 256 << 20
# No machine has this much, and sums of such sizes do not overflow.
_MOST_BYTES: Final = 1 << 56


def define_calls(layout: Layout) -> None:
    runtime = layout.runtime
    define_checks(layout)
    with runtime.function("call.allocate", [PTR, I64, I64], PTR) as b:
        _emit_allocate(layout, b)
    with runtime.function("call.reserve", [PTR, I64, I64], I64) as b:
        _emit_reserve(layout, b)
    with runtime.function("call.run", [PTR, I32, PTR, I32, PTR, I32, PTR], I32) as b:
        _emit_run(layout, b)
    with runtime.export("call") as b:
        layout.exclusively(b, "call.run", b.const(PTR, 0))
    with runtime.export("call_into") as b:
        layout.exclusively(b, "call.run")


def _emit_allocate(layout: Layout, b: KernelBuilder) -> None:
    """Gives the address of a block of at least that size, or null."""
    libc, (context, index, size_bytes) = layout.runtime.libc, b.parameters
    block = layout.at(context).block(index)
    capacity = block["capacity_bytes"]
    is_wasteful = (capacity > _MOST_KEPT_BYTES) & (size_bytes < (capacity >> 2))
    with b.when(block["base"].ne(0) & (size_bytes <= capacity) & ~is_wasteful):
        b.leave(block["address"])
    libc(b, "free", block["base"])
    block["base"] = 0
    # Pages cost nothing until they are touched, and a block that keeps growing is seldom replaced.
    capacity = size_bytes + (size_bytes >> 2)
    is_large = capacity >= 2 * _HUGE_PAGE_BYTES
    # A load is held up by an earlier store whose address has the same low 12 bits.
    stagger = b.select(is_large, (index + 1) * 17 * ALIGNMENT_BYTES & (PAGE_BYTES - 1), 0)
    alignment, made = b.select(is_large, _HUGE_PAGE_BYTES, ALIGNMENT_BYTES), b.alloca(PTR)
    with b.when(size_bytes > _MOST_BYTES):
        b.leave(b.const(PTR, 0))
    with b.when(libc(b, "posix_memalign", made, alignment, b.max(capacity + stagger, 1)).ne(0)):
        b.leave(b.const(PTR, 0))
    base = b.load(PTR, made)
    with b.when(is_large):
        libc(b, "madvise", base, capacity & -_HUGE_PAGE_BYTES, _MADV_HUGEPAGE)
    block.update(base=base, address=b.offset(base, stagger), capacity_bytes=capacity)
    b.leave(block["address"])


def _emit_reserve(layout: Layout, b: KernelBuilder) -> None:
    context, (_, index, size_bytes) = layout.at(b.parameters[0]), b.parameters
    function = FUNCTION.at(context["function"])
    output, outputs = index - function["input_count"], function["output_count"]

    def give(address: Val, capacity: Val) -> None:
        BUFFER.at(context.address("buffers"), index).update(data=address, capacity_bytes=capacity)
        b.leave(b.cast("ptrtoint", address, I64))

    context["refused_bytes"] = size_bytes
    with b.when((output < outputs) & context["supplied"].ne(0)):
        buffer = BUFFER.at(context["supplied"], output)
        with b.when(buffer["data"].ne(0)):
            with b.when(b.compare("ule", size_bytes, buffer["capacity_bytes"])):
                give(buffer["data"], size_bytes)
            context["refused_buffer"] = output
            b.leave(b.const(I64, 0))
    result_block = context["bank"] * layout.most_outputs + output
    block = b.select(output < outputs, result_block, 2 * layout.most_outputs + output - outputs)
    address = b.call_for(PTR, "call.allocate", context.pointer, block, size_bytes)
    give(address, context.block(block)["capacity_bytes"])


def _emit_run(layout: Layout, b: KernelBuilder) -> None:
    context, (*_, inputs, _, outputs, _, supplied) = layout.at(b.parameters[0]), b.parameters
    number, input_count, output_count = (b.resize(p, I64) for p in b.parameters[1:6:2])
    function = _checked_function(layout, context, number, input_count, output_count)
    is_null = ((input_count > 0) & inputs.eq(0)) | ((output_count > 0) & outputs.eq(0))
    context.fail_if(is_null, "the arrays of inputs and outputs must not be NULL")
    context.update(function=function.pointer, supplied=supplied, refused_buffer=-1)
    sizes = b.variable(context.address("sizes", context["bank"] * layout.most_sizes))
    b.store(sizes.get(), context.word(Call.SIZES))
    with b.loop(0, function["input_count"]) as index:
        given = b.select(index < input_count, TENSOR.at(inputs, index).pointer, 0)
        pass_on_failure(
            b.call_for(I32, "call.bind_input", context.pointer, index, given, sizes.get())
        )
        sizes.set(b.offset(sizes.get(), SPEC.at(function["inputs"], index)["rank"], I64))
    with b.when(supplied.ne(0)), b.loop(0, output_count) as index:
        pass_on_failure(b.call_for(I32, "call.check_buffer", context.pointer, index))
    with b.loop(function["input_count"], layout.most_buffers) as index:
        BUFFER.at(context.address("buffers"), index)["capacity_bytes"] = _MISSING
    entry = b.load(PTR, b.offset(VARIANT.at(context["variant"])["entries"], number, PTR))
    status = b.choose(
        I32,
        load_atomic(context.word(Call.CANCELLED)).eq(0),
        lambda: b.call_for(I32, entry, context.pointer),
        lambda: b.const(I32, Status.CANCELLED),
    )
    _describe_outputs(context, outputs, sizes.get(), status.eq(Status.OK))
    with b.when(status.eq(Status.OK)):
        context["bank"] ^= 1
        leave(b, Status.OK)
    _explain(layout, context, status)


def _checked_function(
    layout: Layout, context: Context, number: Val, input_count: Val, output_count: Val
) -> Record:
    b = number.builder
    model = MODEL.at(pointer(b, layout.tables.model))
    context.fail_if(
        b.compare("uge", number, model["function_count"]),
        "there is no function %lld: the library has %lld",
        *(number, model["function_count"]),
    )
    function = FUNCTION.at(model["functions"], number)
    for kind, count, test in ("input", input_count, "ugt"), ("output", output_count, "ne"):
        wanted = function[f"{kind}_count"]
        context.fail_if(
            b.compare(test, count, wanted),
            f"the {kind} count of '%s' is %lld, not %lld",
            *(function["name"], wanted, count),
        )
    return function


def _describe_outputs(context: Context, outputs: Val, first_shape: Val, succeeded: Val) -> None:
    """After a failure, only the one that did not fit its buffer."""
    b, function = outputs.builder, FUNCTION.at(context["function"])
    shape = b.variable(first_shape)
    with b.loop(0, function["output_count"]) as index:
        spec = SPEC.at(function["outputs"], index)
        with b.when(succeeded | index.eq(context["refused_buffer"])):
            buffer = BUFFER.at(context.address("buffers"), function["input_count"] + index)
            TENSOR.at(outputs, index).update(
                data=b.select(succeeded, buffer["data"], 0),
                size_bytes=size_bytes_of(spec, shape.get()),
                dtype=spec["dtype"],
                rank=spec["rank"],
                shape=shape.get(),
            )
        shape.set(b.offset(shape.get(), spec["rank"], I64))


def _explain(layout: Layout, context: Context, status: Val) -> None:
    b, refused, needed = status.builder, context["refused_buffer"], context["refused_bytes"]
    with b.when(refused >= 0):
        name = SPEC.at(FUNCTION.at(context["function"])["outputs"], refused)["name"]
        capacity = BUFFER.at(context["supplied"], refused)["capacity_bytes"]
        context.say("output '%s' needs %lld bytes, but its buffer has %llu", name, needed, capacity)
        leave(b, Status.BUFFER_TOO_SMALL)
    with b.when(status.eq(Status.CHECK_FAILED)):
        site = SITE.at(pointer(b, layout.tables.sites), b.load(I64, context.word(Call.SITE)))
        details = []
        for conversion in range(layout.tables.most_conversions):
            which = b.load(I64, b.offset(site["details"], conversion, I64))
            details.append(b.load(I64, context.word(which + Call.DETAILS)))
        context.say(site["format"], *details)
    for kind, format in {
        Status.OUT_OF_MEMORY: "cannot allocate %lld bytes",
        Status.SIZE_OVERFLOW: "the sizes in this call overflow 64 bits",
        Status.CANCELLED: "the call was cancelled",
    }.items():
        with b.when(status.eq(kind)):
            context.say(format, needed)
    b.leave(status)
