"""Watches the steps of a compile: progress, IR dumps and timing."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final

from eyas.compiler import llvm
from eyas.compiler.ir.builtin import Module
from eyas.compiler.ir.passes import PassManager
from eyas.compiler.ir.text import print_op

# Weights would bury the ops.
_DUMPED_ELEMENTS: Final = 100


class Instrumentation:
    """Takes its settings from `eyas.compiler.llvm` when it is made. Prints to standard error."""

    def __init__(self, on_step: Callable[[str], None] | None = None) -> None:
        self._on_step = on_step
        self._dumps = [
            when for when in ("Before", "After") if llvm.is_on(f"print-ir-{when.lower()}-all")
        ]
        self._reports_time = llvm.is_on("pass-timing")
        self._seconds: dict[str, float] = defaultdict(float)
        # The step that is running, or that raised.
        self.current: str | None = None

    def manager(self, verify_each: bool = False) -> PassManager:
        return PassManager(self._pass, verify_each)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        self.current, start = name, time.perf_counter()
        if self._on_step:
            self._on_step(name)
        yield
        self._seconds[name] += time.perf_counter() - start
        self.current = None

    @contextmanager
    def _pass(self, name: str, module: Module) -> Iterator[None]:
        self._dump("Before", name, module)
        with self.step(name):
            yield
        self._dump("After", name, module)

    def _dump(self, when: str, name: str, module: Module) -> None:
        if when in self._dumps:
            text = print_op(module, large_element_limit=_DUMPED_ELEMENTS)
            sys.stderr.write(f"// -----// IR Dump {when} {name} //----- //\n{text}\n")

    def report(self) -> None:
        if self._reports_time:
            total = sum(self._seconds.values())
            rows = [
                f"{seconds:10.4f} s {seconds / (total or 1):7.1%}  {name}\n"
                for name, seconds in [*self._seconds.items(), ("Total", total)]
            ]
            sys.stderr.write("".join(["=== Pass execution timing report ===\n", *rows]))
