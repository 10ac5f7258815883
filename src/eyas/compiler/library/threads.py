"""Generates the code that hosts the module's thread pool.

The pool's threads never return, but a library's code goes away at `dlclose`. The pool reaches libc
only through a table, so the library puts functions of its own there: one starts each thread under
a `setjmp`, and one jumps back to it when a thread would go to sleep in a library that is unloading.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

from eyas.compiler.library.contents import Contents
from eyas.compiler.library.records import Field, Record, Struct
from eyas.compiler.library.runtime_unit import RuntimeUnit, exchange, load_atomic, pointer
from eyas.compiler.targets.kernel.builder import KernelBuilder
from eyas.compiler.targets.kernel.values import I8, I32, I64, PTR, Val
from eyas.format.abi import LIBC_FUNCTIONS, MAX_THREADS, POOL_BYTES

_THREAD: Final = Struct(
    Field("jump_buffer", I64, 64),  # More than any libc's `jmp_buf`.
    Field("handle", PTR),
    Field("start", PTR),
    Field("argument", PTR),
)
_POOL: Final = Struct(
    Field("memory", I8, POOL_BYTES),
    Field("is_stopping", I64),
    Field("mutex", PTR),
    Field("condition", PTR),
    Field("thread_count", I64),
    Field("threads", I8, MAX_THREADS * _THREAD.size_bytes),
)
_ONCE: Final = Struct(Field("control", I64))
_REFUSED: Final = 1


class Threads:
    def __init__(self, runtime: RuntimeUnit, contents: Contents) -> None:
        self._runtime, variant = runtime, contents.variants[0]
        pool_init, pool_run = contents.add_image(variant.pool_image, variant.pool_offsets)
        self._define_table_entries()
        self._define_start(pool_init)
        self._define_stop()
        with runtime.function("pool.run", [PTR, PTR, PTR, I64, I64], I64) as b:
            with b.when(self._is_stopping(b)):  # The caller then runs the workgroups itself.
                b.leave(b.const(I64, 0))
            b.leave(b.call_for(I64, pointer(b, pool_run), *b.parameters))

    def prepare(self, b: KernelBuilder) -> tuple[Val, Val]:
        """Gives the words POOL and PARALLEL_FOR of a call."""
        once = self._runtime.variable(b, "pool.once", _ONCE)
        self._runtime.libc(b, "pthread_once", once.pointer, b.symbol("pool.start"))
        return self._pool(b).address("memory"), b.symbol("pool.run")

    def _pool(self, b: KernelBuilder) -> Record:
        return self._runtime.variable(b, "pool.state", _POOL)

    def _is_stopping(self, b: KernelBuilder) -> Val:
        return load_atomic(self._pool(b).address("is_stopping")).ne(0)

    @contextmanager
    def _each_thread(self, b: KernelBuilder) -> Iterator[Record]:
        pool = self._pool(b)
        with b.loop(0, pool["thread_count"]) as index:
            yield _THREAD.at(pool.address("threads"), index)

    @contextmanager
    def _locked(self, b: KernelBuilder) -> Iterator[None]:
        mutex = self._pool(b)["mutex"]
        self._runtime.libc(b, "pthread_mutex_lock", mutex)
        yield
        self._runtime.libc(b, "pthread_mutex_unlock", mutex)

    def _define_table_entries(self) -> None:
        runtime, libc = self._runtime, self._runtime.libc
        for name, field in ("pthread_mutex_init", "mutex"), ("pthread_cond_init", "condition"):
            with runtime.function(f"pool.{name}", [PTR, PTR], I32) as b:
                self._pool(b)[field] = b.parameters[0]
                b.leave(libc(b, name, *b.parameters))
        with runtime.function("pool.thread", [PTR], PTR) as b:
            thread = _THREAD.at(b.parameters[0])
            with b.when(libc(b, "_setjmp", thread.address("jump_buffer")).eq(0)):
                b.call_for(PTR, thread["start"], thread["argument"])
            b.leave(b.const(PTR, 0))
        with runtime.function("pool.pthread_create", [PTR] * 4, I32) as b:
            _, attributes, start, argument = b.parameters
            pool, error = self._pool(b), b.variable(b.const(I32, _REFUSED))
            with self._locked(b), b.when(~self._is_stopping(b)):
                thread = _THREAD.at(pool.address("threads"), pool["thread_count"])
                thread.update(start=start, argument=argument)
                handle, body = thread.address("handle"), b.symbol("pool.thread")
                error.set(libc(b, "pthread_create", handle, attributes, body, thread.pointer))
                with b.when(error.get().eq(0)):
                    pool["thread_count"] += 1
            b.leave(error.get())
        with runtime.function("pool.pthread_detach", [PTR], I32) as b:
            b.leave(b.const(I32, 0))  # They will be joined.
        with runtime.function("pool.pthread_cond_wait", [PTR, PTR], I32) as b:
            with b.when(self._is_stopping(b)), self._each_thread(b) as thread:  # noqa: SIM117
                with b.when(thread["handle"].eq(libc(b, "pthread_self"))):
                    libc(b, "pthread_mutex_unlock", b.parameters[1])
                    libc(b, "_longjmp", thread.address("jump_buffer"), 1)
            b.leave(libc(b, "pthread_cond_wait", *b.parameters))

    def _define_start(self, pool_init: str) -> None:
        runtime = self._runtime
        table = [
            f"@pool.{name}" if f"pool.{name}" in runtime.unit.entries else runtime.declare(name)
            for name in LIBC_FUNCTIONS
        ]
        with runtime.function("pool.reset", []) as b:
            pool = self._pool(b)
            runtime.libc(b, "memset", pool.address("memory"), 0, POOL_BYTES)
            pool["thread_count"] = 0
            table_address = pointer(b, runtime.array(PTR, table))
            b.call(pointer(b, pool_init), pool.address("memory"), table_address)
        with runtime.function("pool.start", []) as b:
            b.call("pool.reset")
            # A child has none of the threads, and may have inherited a lock that one of them held.
            runtime.libc(b, "pthread_atfork", 0, 0, b.symbol("pool.reset"))

    def _define_stop(self) -> None:
        runtime = self._runtime
        with runtime.function("pool.stop", []) as b:
            pool = self._pool(b)
            # At exit other threads may still be calling. They go on without the pool.
            exchange(pool.address("is_stopping"), 1)
            with b.when(pool["mutex"].ne(0)):
                with self._locked(b):
                    runtime.libc(b, "pthread_cond_broadcast", pool["condition"])
                with self._each_thread(b) as thread:
                    runtime.libc(b, "pthread_join", thread["handle"], 0)
        runtime.run_at_unload("pool.stop")
