"""Generates the checks of a caller's tensors and buffers."""

from typing import Final

from eyas.compiler.library import state
from eyas.compiler.library.contexts import Context, Layout, leave
from eyas.compiler.library.interface import (
    BUFFER,
    DTYPE_NAMES,
    FUNCTION,
    SPEC,
    TENSOR,
    Status,
    dtype_number,
)
from eyas.compiler.library.records import Record
from eyas.compiler.library.runtime_unit import pointer
from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.values import I32, I64, PTR, Arg, Ty, Val
from eyas.format.dtypes import DType

_I128: Final = Ty("i", 128)
_LARGEST: Final = (1 << 63) - 1
_ABSENT: Final = DTYPE_NAMES.index("absent")


def define_checks(layout: Layout) -> None:
    # The context, the input's number, the caller's tensor or null, and where its sizes go.
    with layout.runtime.function("call.bind_input", [PTR, I64, PTR, PTR], I32) as b:
        _emit_bind_input(layout, b)
    # The context and the output's number.
    with layout.runtime.function("call.check_buffer", [PTR, I64], I32) as b:
        _emit_check_buffer(layout, b)


def size_bytes_of(spec: Record, shape: Val) -> Val:
    """For sizes that are not negative. It saturates, as a later size of 0 may undo an overflow."""
    b = shape.builder
    total = b.variable(spec["element_bytes"])
    with b.loop(0, spec["rank"]) as axis:
        size = b.load(I64, b.offset(shape, axis, I64))
        exact = b.resize(total.get(), _I128) * b.resize(size, _I128)
        total.set(b.resize(b.min(exact, _LARGEST), I64))
    return total.get()


def _dtype_name(layout: Layout, number: Val) -> Val:
    b, runtime = number.builder, layout.runtime
    names = runtime.array(PTR, [*map(runtime.string, (*DTYPE_NAMES, "an unknown type"))])
    index = b.intrinsic("umin", number, len(DTYPE_NAMES))
    return b.load(PTR, b.offset(pointer(b, names), index, PTR))


def _overlap(a: Val, a_bytes: Val, other: Val, other_bytes: Arg) -> Val:
    b = a.builder
    distance = b.cast("ptrtoint", other, I64) - b.cast("ptrtoint", a, I64)
    either = b.compare("ult", distance, a_bytes) | b.compare("ult", -distance, other_bytes)
    return either & a_bytes.ne(0) & b.typed(other_bytes, I64).ne(0)


def _check_memory(
    layout: Layout, context: Context, spec: Record, data: Val, size_bytes: Val, what: str
) -> None:
    b, dtype = data.builder, spec["dtype"]
    is_complex = dtype.eq(dtype_number(DType.C64)) | dtype.eq(dtype_number(DType.C128))
    alignment = spec["element_bytes"] >> b.resize(is_complex, I64, signed=False)
    is_misaligned = (b.cast("ptrtoint", data, I64) & (alignment - 1)).ne(0)
    context.fail_if(is_misaligned, f"{what} must be aligned to %lld bytes", spec["name"], alignment)
    # A call may write the state before it has read its inputs.
    is_state = _overlap(data, size_bytes, context["state_memory"], state.mapping_bytes(layout))
    context.fail_if(is_state, f"{what} overlaps the state; pass a copy", spec["name"])


def _emit_bind_input(layout: Layout, b: KernelBuilder) -> None:
    context, (_, index, given, sizes) = layout.at(b.parameters[0]), b.parameters
    spec = SPEC.at(FUNCTION.at(context["function"])["inputs"], index)
    name, wanted, chosen = spec["name"], spec["type_text"], b.variable(spec["default_value"])
    with b.when(given.ne(0)), b.when(TENSOR.at(given)["dtype"].ne(_ABSENT)):
        chosen.set(given)
    tensor = TENSOR.at(chosen.get())
    context.fail_if(tensor.pointer.eq(0), "missing input '%s': %s", name, wanted)
    rank, shape, data = tensor["rank"], tensor["shape"], tensor["data"]
    mismatch = "input '%s' must be %s, not "
    dtype = _dtype_name(layout, tensor["dtype"])
    context.fail_if(tensor["dtype"].ne(spec["dtype"]), mismatch + "%s", name, wanted, dtype)
    context.fail_if(rank.ne(spec["rank"]), mismatch + "of rank %lld", name, wanted, rank)
    context.fail_if((rank > 0) & shape.eq(0), "the shape of input '%s' is NULL", name)
    with b.loop(0, rank) as axis:
        size, fixed = (b.load(I64, b.offset(start, axis, I64)) for start in (shape, spec["shape"]))
        context.fail_if(
            (size < 0) | ((fixed >= 0) & size.ne(fixed)),
            mismatch + "%s",
            *(name, wanted, dtype),
            then=lambda: context.say_shape(shape, rank),
        )
        b.store(size, b.offset(sizes, axis, I64))
    size_bytes = size_bytes_of(spec, sizes)
    context.fail_if(
        size_bytes.eq(_LARGEST),
        "the size of input '%s' overflows 64 bits",
        name,
        status=Status.SIZE_OVERFLOW,
    )
    context.fail_if(
        b.compare("ult", tensor["size_bytes"], size_bytes),
        "input '%s' has %llu bytes, but its shape needs %lld",
        *(name, tensor["size_bytes"], size_bytes),
    )
    context.fail_if((size_bytes > 0) & data.eq(0), "the data of input '%s' is NULL", name)
    _check_memory(layout, context, spec, data, size_bytes, "input '%s'")
    BUFFER.at(context.address("buffers"), index).update(data=data, capacity_bytes=size_bytes)
    leave(b, Status.OK)


def _emit_check_buffer(layout: Layout, b: KernelBuilder) -> None:
    context, index = layout.at(b.parameters[0]), b.parameters[1]
    function, what = FUNCTION.at(context["function"]), "the buffer for output '%s'"
    spec, buffer = SPEC.at(function["outputs"], index), BUFFER.at(context["supplied"], index)
    data, capacity = buffer["data"], buffer["capacity_bytes"]
    with b.when(data.eq(0)):
        leave(b, Status.OK)
    _check_memory(layout, context, spec, data, capacity, what)
    for kind, others, count in (
        ("an input", context.address("buffers"), function["input_count"]),
        ("another output", context["supplied"], index),
    ):
        with b.loop(0, count) as position:
            other = BUFFER.at(others, position)
            overlaps = _overlap(data, capacity, other["data"], other["capacity_bytes"])
            context.fail_if(overlaps & other["data"].ne(0), f"{what} overlaps {kind}", spec["name"])
    leave(b, Status.OK)
