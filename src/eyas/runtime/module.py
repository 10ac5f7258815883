"""A loaded module."""

import os
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from eyas.errors import ArgumentError, unknown_name
from eyas.format.abi import MAX_THREADS
from eyas.format.cpu_count import default_thread_count
from eyas.format.dtypes import Array
from eyas.format.mapping import ModuleFile
from eyas.format.module import Program
from eyas.runtime.devices import DEVICES
from eyas.runtime.function import Function, LoadedVariant, RunOptions
from eyas.runtime.signature import TensorSpec
from eyas.runtime.state import State

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


def load(
    source: str | os.PathLike[str] | ReadableBuffer, device: str = "cpu", threads: int | None = None
) -> Module:
    """Load a module file, from its path or its bytes.

    `threads` is how many one call may use: by default, as many as this process may run at once.
    A module holds native code, so trust it as you would a shared library.
    """
    return Module(ModuleFile.open(source), run_options(device, threads))


def run_options(device: str = "cpu", threads: int | None = None) -> RunOptions:
    if device not in DEVICES:
        raise ArgumentError(unknown_name("device", device, list(DEVICES)))
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= MAX_THREADS):
        raise ArgumentError(f"threads must be from 1 to {MAX_THREADS}, not {threads!r}")
    return RunOptions(device, threads or default_thread_count())


def runtime_types(device: str) -> tuple[type[Function], type[State]]:
    """A device with memory of its own has its own way to make a call and to keep state."""
    if device != "cuda":
        return Function, State
    from eyas.runtime.cuda.function import CudaFunction
    from eyas.runtime.cuda.state import CudaState

    return CudaFunction, CudaState


class _VariantLoader:
    """Loads the code at the first call, so that a module for another machine can be handled."""

    def __init__(self, file: ModuleFile, device: str) -> None:
        self._file, self._device = file, device
        self._loaded: LoadedVariant | None = None
        self._locks: dict[int, threading.Lock] = {}  # By process: a child may inherit one held.

    def __call__(self) -> LoadedVariant:
        if self._loaded is None:
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                self._loaded = self._loaded or LoadedVariant(self._file, self._device)
        return self._loaded


class Module:
    """A compiled model. Calling it calls its main function, and `module[name]` gives another."""

    def __init__(
        self, file: ModuleFile, options: RunOptions, loader: _VariantLoader | None = None
    ) -> None:
        self.file = file
        self.options = options
        function_type, state_type = runtime_types(options.device)
        self.state = state_type(file)
        self._loader = loader = loader or _VariantLoader(file, options.device)
        self.functions = {
            description.name: function_type(file, index, options, loader, self.state)
            for index, description in enumerate(file.program.functions)
        }
        only = next(iter(self.functions.values())) if len(self.functions) == 1 else None
        self._main = self.functions.get("main", only)

    @property
    def program(self) -> Program:
        return self.file.program

    @property
    def main(self) -> Function:
        """The function called `main`, or the only one."""
        return self._main or self["main"]

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return self.main.inputs

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return self.main.outputs

    @property
    def metadata(self) -> dict[str, str]:
        """What the source model said about itself."""
        return {entry.key: entry.value for entry in self.program.metadata}

    def session(self) -> Module:
        """The same weights and code, with state of its own that has its initial values."""
        return Module(self.file, self.options, self._loader)

    def __getitem__(self, name: str) -> Function:
        if name not in self.functions:
            raise ArgumentError(unknown_name("function", name, list(self.functions)))
        return self.functions[name]

    def __call__(self, /, *positional: object, **named: object) -> Any:
        return (self._main or self["main"]).call(positional, named)

    def run(
        self,
        inputs: Mapping[str, object] | Sequence[object] | Array,
        out: Mapping[str, Array] | Sequence[Array | None] | Array | None = None,
        timeout: float | None = None,
    ) -> Any:
        """See `Function.run`."""
        return self.main.run(inputs, out, timeout)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the module file. It appears whole or not at all, and has the initial state."""
        from eyas.format.atomic_file import atomic_file  # A third of the runtime's import time.

        with atomic_file(path) as file:
            file.write(self.file.data)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.file.data[:], self.options.device, self.options.threads
        return load, arguments, dict(self.state) or None

    def __setstate__(self, values: Mapping[str, Array]) -> None:
        for name, value in values.items():
            self.state[name] = value

    def __repr__(self) -> str:
        return f"<eyas.Module {'; '.join(map(repr, self.functions.values()))}>"
