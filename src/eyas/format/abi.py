"""The entry ABI: how a host calls the code in a module. docs/module-format.md describes it in C.

An entry point is `int32_t entry(int64_t *call)`. Every field is one 64-bit word, so that the
runtime, the interpreter and generated code share these indices and nothing else.
"""

import enum
from typing import Final

ABI_VERSION: Final = 1

WORD_BYTES: Final = 8
# The alignment of arenas and constants. Arguments and results need only their elements'.
ALIGNMENT_BYTES: Final = 64
DETAIL_COUNT: Final = 4


class Call(enum.IntEnum):
    """The words of a call. Each concurrent call has its own."""

    # Pairs of address and capacity in bytes: the arguments, the results, then the arena blocks.
    BUFFERS = 0
    # The shape of each argument, then of each result. The callee writes the results' shapes.
    SIZES = 1
    CONSTANTS = 2  # The address of each constant.
    STATE = 3  # The address of each state tensor.
    # `int64_t reserve(int64_t *call, int64_t buffer, int64_t bytes)` replaces a buffer whose
    # capacity is too small and returns its address, or 0. A result's shape is set by then.
    RESERVE = 4
    # `int64_t pool_run(pool, worker, int64_t *words, int64_t count, int64_t threads)`. It gives 0
    # if the pool is busy, and the caller then runs the workgroups itself.
    PARALLEL_FOR = 5
    POOL = 6
    THREADS = 7
    CANCELLED = 8  # Zero, until another thread asks for `Attention`.
    SITE = 9  # After a failed check: its index in the module's sites.
    DETAILS = 10  # The values that its message shows.
    WORD_COUNT = DETAILS + DETAIL_COUNT


class Attention(enum.IntEnum):
    CANCEL = 1  # The call ends at the next dispatch or iteration.
    # Only for a function that says it `polls`. Its next iteration calls `reserve` for the buffer
    # POLL_BUFFER, which clears this, and ends the call by giving 0.
    POLL = 2


POLL_BUFFER: Final = -1


class Dispatch(enum.IntEnum):
    """The words that a kernel, `void kernel(int64_t *arguments)`, is given."""

    CALL = 0
    SCRATCH = 1  # Thread `i` owns the bytes from SCRATCH + i * SCRATCH_STRIDE.
    SCRATCH_STRIDE = 2
    FAILED_CHECK = 3  # Zero at first. A kernel stores 1 + the number of its check that failed.
    OPERANDS = 4  # The address of each binding, then each size of the workload.


class Status(enum.IntEnum):
    OK = 0
    CHECK_FAILED = 1
    OUT_OF_MEMORY = 2
    SIZE_OVERFLOW = 3
    CANCELLED = 4


# The C functions that the pool image calls, in the order of the table that it is given.
LIBC_FUNCTIONS: Final = (
    "pthread_create",
    "pthread_detach",
    "pthread_mutex_init",
    "pthread_mutex_lock",
    "pthread_mutex_unlock",
    "pthread_cond_init",
    "pthread_cond_wait",
    "pthread_cond_broadcast",
    "sched_yield",
)
# The host hands `pool_init(pool, libc_table)` this much zeroed memory, and keeps it for ever.
POOL_BYTES: Final = 1 << 15
MAX_THREADS: Final = 256
