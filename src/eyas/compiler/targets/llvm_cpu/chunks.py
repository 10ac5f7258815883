"""Compiles LLVM functions in chunks, which other processes start on while more are generated.

The chunks depend on the code alone, so a module's bytes are the same on any number of cores.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Final

from eyas.batch.helpers import Helpers
from eyas.batch.partition import partition
from eyas.compiler.hal.backend import LinkOptions
from eyas.compiler.targets.kernel.builder import Unit
from eyas.compiler.targets.kernel.llvm import Workers, kernel_level, run_job
from eyas.compiler.targets.kernel.llvm_worker import Job
from eyas.compiler.targets.llvm_cpu.description import CpuDescription
from eyas.compiler.targets.llvm_cpu.external import EXTERNAL_PREFIX
from eyas.compiler.targets.llvm_cpu.llvm import object_job

# LLVM takes about a tenth of a second for this much of our IR, as a worker does to start.
_CHUNK_BYTES: Final = 60_000
_WAVE_CHUNKS: Final = 2

_REFERENCE: Final = re.compile(r"@([-\w$.]+)")


class _Chunker:
    """Cuts functions into waves in their order, however many come at once, and balances each."""

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}
        self._functions: list[str] = []
        self._size_bytes = 0

    def add(self, entries: Mapping[str, str]) -> Iterator[Unit]:
        """Gives the chunks that are now full. `entries` has all that its functions use."""
        new = {name: text for name, text in entries.items() if name not in self._entries}
        self._entries |= new
        for name, text in new.items():
            if text.startswith("define "):
                self._functions.append(name)
                self._size_bytes += len(text)
                if self._size_bytes >= _WAVE_CHUNKS * _CHUNK_BYTES:
                    yield from self.rest()

    def rest(self) -> Iterator[Unit]:
        count = min(max(self._size_bytes // _CHUNK_BYTES, 1), _WAVE_CHUNKS)
        groups = partition(
            self._functions,
            group=lambda _: None,  # All are for one target.
            size=lambda name: len(self._entries[name]),
            max_per_chunk=max(math.ceil(len(self._functions) / count), 1),
        )
        self._functions, self._size_bytes = [], 0
        yield from map(self._standalone, groups.get(None, ()))

    def _standalone(self, functions: list[str]) -> Unit:
        """With the constants that they use, and declarations of all that they call."""
        chosen = {name: self._entries[name] for name in functions}
        used = {found for text in chosen.values() for found in _REFERENCE.findall(text)}
        used |= {EXTERNAL_PREFIX + name for name in used}
        others = sorted((used & self._entries.keys()) - chosen.keys())
        return Unit(chosen | {name: _declaration(self._entries[name]) for name in others})


def _declaration(entry: str) -> str:
    if not entry.startswith("define "):
        return entry
    return "declare" + entry[: entry.index(" {\n")].removeprefix("define")


class _Compilation:
    def __init__(self, options: LinkOptions) -> None:
        self.options, self.workers = options, Workers()
        self.helpers = Helpers(self.workers.run)
        self.chunkers: dict[CpuDescription, _Chunker] = defaultdict(_Chunker)

    def start(self, job: Job) -> None:
        if not self.options.llvm_arguments:  # What those make LLVM print stays in order.
            self.helpers.start(job)


_current: Final[ContextVar[_Compilation | None]] = ContextVar("compilation", default=None)


@contextmanager
def compiling_ahead(options: LinkOptions) -> Iterator[_Compilation]:
    """Within the block, `anticipate` has an effect. It may be nested."""
    if (outer := _current.get()) is not None and outer.options == options:
        yield outer
        return
    compilation = _Compilation(options)
    token = _current.set(compilation)
    try:
        yield compilation
    finally:
        _current.reset(token)
        compilation.helpers.close()
        compilation.workers.stop()


def anticipate(code: Mapping[str, str], cpu: CpuDescription) -> None:
    """A hint that `code` is the next part of what `compile_objects` will be given."""
    if (compilation := _current.get()) is not None:
        for unit in compilation.chunkers[cpu].add(code):
            compilation.start(object_job(unit, cpu, kernel_level(compilation.options)))


def compile_objects(
    kernels: Mapping[str, str], host: Mapping[str, str], cpu: CpuDescription, options: LinkOptions
) -> list[bytes]:
    """Objects that, linked together, define every function of both.

    The host program is not optimised: it runs each instruction once, and can have very many.
    """
    jobs = []
    with compiling_ahead(options) as compilation:
        for code, level in (kernels, kernel_level(options)), (host, 0):
            chunker = _Chunker()
            for unit in chunker.add(code):
                jobs.append(object_job(unit, cpu, level))
                compilation.start(jobs[-1])
            jobs += (object_job(unit, cpu, level) for unit in chunker.rest())
        return compilation.helpers.finish(jobs, lambda job: run_job(job, options))
