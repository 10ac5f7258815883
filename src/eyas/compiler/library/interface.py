"""The C API. The header and the generated code both come from here; docs/c-api.md describes it.

Headers of different libraries share the types, so their numbers and layouts never change.
"""

import enum
from dataclasses import dataclass
from typing import Final

from eyas.compiler.library.records import Field, Struct
from eyas.compiler.targets.kernel.values import I32, I64, PTR, Ty
from eyas.format import abi
from eyas.format.dtypes import DType


class Status(enum.IntEnum):
    OK = abi.Status.OK
    CHECK_FAILED = abi.Status.CHECK_FAILED
    OUT_OF_MEMORY = abi.Status.OUT_OF_MEMORY
    SIZE_OVERFLOW = abi.Status.SIZE_OVERFLOW
    CANCELLED = abi.Status.CANCELLED
    # The entry ABI may come to use the numbers between.
    INVALID_ARGUMENT = 32
    BUFFER_TOO_SMALL = 33
    UNSUPPORTED_CPU = 34
    BUSY = 35


# By their numbers in C. A new type goes at the end.
DTYPE_NAMES: Final = (
    *("absent", "bool", "int2", "int4", "int8", "int16", "int32", "int64"),
    *("uint2", "uint4", "uint8", "uint16", "uint32", "uint64", "float4_e2m1fn", "float8_e3m4"),
    *("float8_e4m3", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3b11fnuz", "float8_e5m2"),
    *("float8_e5m2fnuz", "float8_e8m0fnu", "float16", "bfloat16", "float32", "float64"),
    *("complex64", "complex128"),
)


def dtype_number(dtype: DType) -> int:
    return DTYPE_NAMES.index(dtype.numpy_name)


def machine_type(c_type: str) -> Ty:
    return PTR if "*" in c_type else I64 if c_type == "size_t" else I32


def _struct(name: str, about: str, *fields: tuple[str, str, str]) -> Struct:
    members = (
        Field(field, machine_type(c_type), 1, c_type, text) for c_type, field, text in fields
    )
    return Struct(*members, name=name, about=about)


TENSOR: Final = _struct(
    "eyas_tensor",
    "Dense and row-major. A type narrower than a byte takes a byte.",
    ("void *", "data", "Aligned as one element. An input is only read."),
    ("size_t", "size_bytes", ""),
    ("eyas_dtype", "dtype", "EYAS_ABSENT leaves out an input that has a default."),
    ("int", "rank", ""),
    ("const int64_t *", "shape", ""),
)
BUFFER: Final = _struct(
    "eyas_buffer",
    "The caller's memory for an output.",
    ("void *", "data", "NULL leaves this output to the context."),
    ("size_t", "capacity_bytes", ""),
)
SPEC: Final = _struct(
    "eyas_spec",
    "An input, an output or a piece of state.",
    ("const char *", "name", "UTF-8, as is all text."),
    ("eyas_dtype", "dtype", ""),
    ("int", "rank", ""),
    ("const int64_t *", "shape", "-1 for a size that varies."),
    ("size_t", "element_bytes", ""),
    ("const char *", "type_text", 'Such as "float32[batch, 10]".'),
    ("const eyas_tensor *", "default_value", "NULL if it has none. State then starts as zeros."),
)
FUNCTION: Final = _struct(
    "eyas_function",
    "A function's signature.",
    ("const char *", "name", ""),
    ("int", "input_count", ""),
    ("int", "output_count", ""),
    ("const eyas_spec *", "inputs", ""),
    ("const eyas_spec *", "outputs", ""),
)
MODEL: Final = _struct(
    "eyas_model",
    "What a library holds.",
    ("int", "function_count", ""),
    ("int", "state_count", ""),
    ("const eyas_function *", "functions", ""),
    ("const eyas_spec *", "state", ""),
)
STRUCTS: Final = (TENSOR, BUFFER, SPEC, FUNCTION, MODEL)


@dataclass(frozen=True)
class Export:
    """A function of the API. `$` stands for the library's prefix."""

    result: str
    # Each is a C type and a name.
    parameters: tuple[tuple[str, str], ...]
    about: str


_CONTEXT: Final = ("$_context *", "context")
_READ_CONTEXT: Final = ("const $_context *", "context")
_CALL: Final = (
    _CONTEXT,
    ("int", "function"),
    ("const eyas_tensor *", "inputs"),
    ("int", "input_count"),
    ("eyas_tensor *", "outputs"),
    ("int", "output_count"),
)
EXPORTS: Final = {
    "describe": Export("const eyas_model *", (), "The signatures. They never change."),
    "context_create": Export(
        "eyas_status",
        (("$_context **", "context"), ("int", "threads")),
        "A context serves one call at a time, on up to `threads` threads: 0 means as many as the "
        "process may run at once. Destroy it even if this fails: it holds the message.",
    ),
    "context_destroy": Export("void", (_CONTEXT,), "Frees all that it holds. NULL is allowed."),
    "call": Export(
        "eyas_status",
        _CALL,
        "Fills in `outputs`. Their data and shapes belong to the context and last until its next "
        "call returns, so they may be that call's inputs.",
    ),
    "call_into": Export(
        "eyas_status",
        (*_CALL, ("const eyas_buffer *", "buffers")),
        "The same, with a buffer for each output. After EYAS_BUFFER_TOO_SMALL, the entry of "
        "`outputs` that did not fit has the size that it needs.",
    ),
    "message": Export(
        "const char *", (_READ_CONTEXT,), 'Why the last use of the context failed, or "".'
    ),
    "cancel_calls": Export(
        "void",
        (_CONTEXT,),
        "Ends the running call, and refuses later ones until they are resumed. Any thread or "
        "signal handler may use it.",
    ),
    "resume_calls": Export("void", (_CONTEXT,), "Allows calls again."),
    "reset_state": Export("eyas_status", (_CONTEXT,), "Gives all state its initial value."),
    "get_state": Export(
        "eyas_status",
        (_CONTEXT, ("const char *", "name"), ("eyas_tensor *", "state")),
        "The state itself, not a copy. It may be read and written between calls.",
    ),
    "chosen_target": Export(
        "const char *", (_READ_CONTEXT,), 'The variant that this CPU runs, or "" if there is none.'
    ),
    "thread_count": Export("int", (_READ_CONTEXT,), "How many threads a call may use."),
}
