"""Generates the thread pool.

Each thread starts with its own run of workgroups and claims them from the front with an atomic
counter. Neighbouring workgroups thus share a cache, and a thread tends to get the rows that it
wrote in the dispatch before. One that runs out steals from the back of the others' runs, so nobody
ever waits for a thread that has not started.
"""

import enum
from collections.abc import Callable
from typing import Final

from eyas.compiler.targets.kernel.builder import KernelBuilder, Unit
from eyas.compiler.targets.kernel.values import I32, I64, PTR, Arg, Val
from eyas.compiler.targets.llvm_cpu.description import LINE_BYTES, CpuDescription
from eyas.format.abi import LIBC_FUNCTIONS, MAX_THREADS, POOL_BYTES

# The dispatch's words, the workgroup, the thread, and the workgroup it ran just before, or -1.
WORKER_PARAMETERS: Final = (PTR, I64, I64, I64)
ENTRY_POINTS: Final = ("pool_init", "pool_run")

# A run is one word: its next workgroup, its end, and how many threads may work on the dispatch.
_FIELD_BITS: Final = 26
MAX_WORKGROUPS: Final = (1 << _FIELD_BITS) - 1
# Some 200 microseconds: enough to bridge the gap between two calls in a loop.
_SPINS_BEFORE_SLEEP: Final = 1 << 13
_SPINS_BEFORE_YIELD: Final = 1 << 11


class _Field(enum.IntEnum):
    """Byte offsets into the pool. What different threads write is in different cache lines."""

    BUSY = 0
    STARTED = 8
    EPOCH = 64
    WORKER = 72
    WORDS = 80
    SLEEPERS = 88
    DONE = 128
    LIBC = 192
    MUTEX = 384
    CONDITION = 512
    # A line for each thread: its run, then the pool's address and its number, for its start.
    THREADS = 640


assert _Field.THREADS + MAX_THREADS * LINE_BYTES <= POOL_BYTES


class _Pool:
    def __init__(self, b: KernelBuilder, base: Val, cpu: CpuDescription) -> None:
        self.b, self.base, self._cpu = b, base, cpu

    def at(self, field: _Field) -> Val:
        return self.b.offset(self.base, field)

    def line_of(self, thread: Val) -> Val:
        return self.b.offset(self.at(_Field.THREADS), thread * LINE_BYTES)

    def load(self, address: Val) -> Val:
        return self.b.effect(I64, f"load atomic i64, {address} seq_cst, align 8")

    def release(self, address: Val, value: Arg) -> None:
        self.b.scopes.append(f"store atomic {self.b.typed(value, I64)}, {address} release, align 8")

    def add(self, field: _Field, amount: Arg) -> None:
        self.b.effect(I64, f"atomicrmw add {self.at(field)}, {self.b.typed(amount, I64)} seq_cst")

    def swap_if(self, address: Val, expected: Val, new: Val) -> Val:
        outcome = self.b.scopes.fresh_name("%x")
        self.b.scopes.append(f"{outcome} = cmpxchg {address}, {expected}, {new} seq_cst seq_cst")
        return self.b.effect(I64, f"extractvalue {{ i64, i1 }} {outcome}, 0").eq(expected)

    def libc(self, name: str, *arguments: Val) -> Val:
        entry = self.b.offset(self.at(_Field.LIBC), LIBC_FUNCTIONS.index(name), PTR)
        return self.b.call_for(I32, self.b.load(PTR, entry), *arguments)

    def spin_until(self, finished: Callable[[Val], Val]) -> None:
        """`finished` is given the number of spins so far."""
        b = self.b
        spins = b.variable(b.const(I64, 0))
        with b.forever():
            b.break_if(finished(spins.get()))
            spins.set(spins.get() + 1)
            if self._cpu.architecture == "x86_64":
                b.void_intrinsic("llvm.x86.sse2.pause")
            else:
                b.void_intrinsic("llvm.aarch64.isb", b.const(I32, 15))  # `yield` takes no time.
            # With more threads than CPUs, the one that is awaited may need this CPU.
            with b.when((spins.get() & (_SPINS_BEFORE_YIELD - 1)).eq(0)):
                self.libc("sched_yield")


def generate_pool(cpu: CpuDescription) -> Unit:
    unit = Unit()
    with unit.function("pool_init", [PTR, PTR]) as b:
        _emit_init(_Pool(b, b.parameters[0], cpu), b.parameters[1])
    with unit.function("pool_work", [PTR, I64]) as b:
        _emit_work(_Pool(b, b.parameters[0], cpu), b.parameters[1])
    with unit.function("pool_thread", [PTR], PTR) as b:
        (line,) = b.parameters
        _emit_thread(_Pool(b, b.load(PTR, b.offset(line, 8)), cpu), b.load(I64, b.offset(line, 16)))
    with unit.function("pool_run", [PTR, PTR, PTR, I64, I64], I64) as b:
        _emit_run(_Pool(b, b.parameters[0], cpu), *b.parameters[1:])
    return unit


def _emit_init(pool: _Pool, table: Val) -> None:
    b = pool.b
    for i in range(len(LIBC_FUNCTIONS)):
        b.store(b.load(PTR, b.offset(table, i, PTR)), b.offset(pool.at(_Field.LIBC), i, PTR))
    pool.libc("pthread_mutex_init", pool.at(_Field.MUTEX), b.const(PTR, 0))
    pool.libc("pthread_cond_init", pool.at(_Field.CONDITION), b.const(PTR, 0))


def _emit_work(pool: _Pool, thread: Val) -> None:
    """Run workgroups until there is none left to claim.

    The dispatch cannot end while this thread holds a claim or has not reported one, so its worker
    and words are read only then. A late thread simply joins the next dispatch, if that allows it.
    """
    b = pool.b
    completed, previous = b.variable(b.const(I64, 0)), b.variable(b.const(I64, -1))
    distance = b.variable(b.const(I64, 0))
    victim = b.variable(thread)
    with b.forever():
        line = pool.line_of(victim.get())
        run = pool.load(line)
        front, end = run & MAX_WORKGROUPS, (run >> _FIELD_BITS) & MAX_WORKGROUPS
        threads = run >> (2 * _FIELD_BITS)
        b.break_if((thread >= threads) | (distance.get() >= threads))

        def move_on() -> None:
            distance.set(distance.get() + 1)
            victim.set(b.select(victim.get() + 1 < threads, victim.get() + 1, 0))

        def claim() -> None:
            is_own = victim.get().eq(thread)
            with b.when(pool.swap_if(line, run, run + b.select(is_own, 1, -1 << _FIELD_BITS))):
                number = b.select(is_own, front, end - 1)
                worker, words = (b.load(PTR, pool.at(f)) for f in (_Field.WORKER, _Field.WORDS))
                b.call(worker, words, number, thread, previous.get())
                previous.set(number)
                completed.set(completed.get() + 1)

        b.branch(front < end, claim, move_on)
    with b.when(completed.get() > 0):
        pool.add(_Field.DONE, completed.get())


def _emit_thread(pool: _Pool, thread: Val) -> None:
    b, epoch, mutex = pool.b, pool.at(_Field.EPOCH), pool.at(_Field.MUTEX)
    with b.forever():
        seen = pool.load(epoch)
        b.call("pool_work", pool.base, thread)
        pool.spin_until(lambda spins: pool.load(epoch).ne(seen) | (spins >= _SPINS_BEFORE_SLEEP))
        with b.when(pool.load(epoch).eq(seen)):
            pool.libc("pthread_mutex_lock", mutex)
            # This count is written before the epoch is read, and `pool_run` does the reverse, so
            # one of the two always sees the other.
            pool.add(_Field.SLEEPERS, 1)
            with b.forever():
                b.break_if(pool.load(epoch).ne(seen))
                pool.libc("pthread_cond_wait", pool.at(_Field.CONDITION), mutex)
            pool.add(_Field.SLEEPERS, -1)
            pool.libc("pthread_mutex_unlock", mutex)


def _emit_run(pool: _Pool, worker: Val, words: Val, count: Val, threads: Val) -> None:
    """Gives 0, having done nothing, if another call has the pool: its CPUs are busy anyway."""
    b, zero = pool.b, pool.b.const(I64, 0)
    with b.when(~pool.swap_if(pool.at(_Field.BUSY), zero, zero + 1)):
        b.leave(zero)
    b.store(worker, pool.at(_Field.WORKER))
    b.store(words, pool.at(_Field.WORDS))
    pool.release(pool.at(_Field.DONE), 0)
    with b.loop(0, threads) as thread:
        front, end = (b.binary("udiv", count * t, b.max(threads, 1)) for t in (thread, thread + 1))
        pool.release(pool.line_of(thread), front | end << _FIELD_BITS | threads << 2 * _FIELD_BITS)
    pool.add(_Field.EPOCH, 1)
    with b.when(pool.load(pool.at(_Field.SLEEPERS)) > 0):
        pool.libc("pthread_mutex_lock", pool.at(_Field.MUTEX))
        pool.libc("pthread_mutex_unlock", pool.at(_Field.MUTEX))
        pool.libc("pthread_cond_broadcast", pool.at(_Field.CONDITION))
    _start_threads(pool, threads)
    b.call("pool_work", pool.base, zero)
    pool.spin_until(lambda spins: pool.load(pool.at(_Field.DONE)).eq(count))
    pool.release(pool.at(_Field.BUSY), 0)
    b.leave(zero + 1)


def _start_threads(pool: _Pool, threads: Val) -> None:
    """If the system refuses a thread, the others steal its share."""
    b, handle = pool.b, pool.b.alloca(PTR)
    with b.loop(b.load(I64, pool.at(_Field.STARTED)) + 1, threads) as thread:
        line = pool.line_of(thread)
        b.store(pool.base, b.offset(line, 8))
        b.store(thread, b.offset(line, 16))
        b.store(thread, pool.at(_Field.STARTED))
        error = pool.libc("pthread_create", handle, b.const(PTR, 0), b.symbol("pool_thread"), line)
        with b.when(error.eq(0)):
            pool.libc("pthread_detach", b.load(PTR, handle))
