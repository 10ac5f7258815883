"""Calls one function of a loaded module."""

import ctypes
import math
import numbers
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from eyas.errors import (
    ArgumentError,
    CheckError,
    DeadlineError,
    ExecutionError,
    OutOfMemoryError,
    unknown_name,
)
from eyas.format.abi import DETAIL_COUNT, Attention, Call, Status
from eyas.format.dtypes import Array
from eyas.format.mapping import ModuleFile
from eyas.runtime.devices import DEVICES, Device, Entry, Words, choose_variant
from eyas.runtime.frame import CallWords, Frame
from eyas.runtime.interpreter import Interpreter
from eyas.runtime.memory import DATA_OFFSET, allocate_pages, pointer_at
from eyas.runtime.results import Results
from eyas.runtime.signature import TensorSpec
from eyas.runtime.state import State, is_state
from eyas.runtime.watchdog import watched

_ABSENT: Final = object()
# How often a call that waits for its turn on a session looks at its deadline.
_TURN_SECONDS: Final = 0.01


@dataclass(frozen=True)
class RunOptions:
    device: str
    threads: int
    # Run the bytecode, even where there is a native host program.
    interpret: bool = False
    allocate_block: Callable[[int], Array] = allocate_pages


class LoadedVariant:
    """What the functions of a module share once one of them is called."""

    def __init__(self, file: ModuleFile, device_name: str) -> None:
        self.variant = choose_variant(file.program.variants, device_name)
        self.device: Device = DEVICES[self.variant.device](self.variant)
        self.own_device = self.device  # A tool may wrap `device`, to observe its dispatches.
        addresses = self.device.place_constants(file)
        self.constants = (ctypes.c_int64 * len(addresses))(*addresses)


class Function:
    """Any number of threads may call it at once. Each call has an arena to itself.

    If the module has state, the calls on one session take turns.
    """

    def __init__(
        self,
        file: ModuleFile,
        index: int,
        options: RunOptions,
        load: Callable[[], LoadedVariant],
        state: State,
    ) -> None:
        self._state, self._has_state = state, bool(state)
        self._file, self._index, self._options, self._load = file, index, options, load
        self._description = description = file.program.functions[index]
        self.name = description.name
        self.inputs = tuple(TensorSpec.read(parameter, file) for parameter in description.inputs)
        self.outputs = tuple(TensorSpec.read(parameter, file) for parameter in description.outputs)
        self._input_dtypes = [spec.dtype for spec in self.inputs]
        self._output_names = [spec.name for spec in self.outputs]
        self._positions = {spec.name: position for position, spec in enumerate(self.inputs)}
        self._polls = description.polls
        self._idle: list[tuple[Frame, Entry]] = []

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, specs)) for specs in (self.inputs, self.outputs))
        return f"{self.name}({inputs}) -> ({outputs})"

    def __call__(self, /, *positional: object, **named: object) -> Any:
        """One result comes back as an array, several as a tuple that also takes names."""
        return self.call(positional, named)

    def run(
        self,
        inputs: Mapping[str, object] | Sequence[object] | Array,
        out: Mapping[str, Array] | Sequence[Array | None] | Array | None = None,
        timeout: float | None = None,
    ) -> Any:
        """As calling it. `out` gives buffers for some or all results, by name or by position.

        After `timeout` seconds the call ends, between two dispatches, with a `DeadlineError`.
        """
        if timeout is not None and not (isinstance(timeout, numbers.Real) and timeout > 0):
            raise ArgumentError(f"timeout must be a positive number of seconds, not {timeout!r}")
        if isinstance(inputs, Mapping):
            return self.call((), inputs, out, timeout)
        return self.call(inputs if isinstance(inputs, Sequence) else [inputs], {}, out, timeout)

    def _in_order(self, positional: Sequence[object], named: Mapping[str, object]) -> list[object]:
        extra = len(self.inputs) - len(positional)
        if extra < 0:
            raise ArgumentError(f"{len(positional)} inputs were given to {self!r}")
        values = [*positional, *[_ABSENT] * extra]
        for name, value in named.items():
            position = self._positions.get(name)
            if position is None:
                raise ArgumentError(unknown_name("input", name, list(self._positions)))
            if position < len(positional):
                raise ArgumentError(f"input {name!r} was given both by position and by name")
            values[position] = value
        if len(named) < extra:
            absent = [s for s, value in zip(self.inputs, values, strict=True) if value is _ABSENT]
            if missing := [str(spec) for spec in absent if spec.default is None]:
                raise ArgumentError(f"missing input {', '.join(missing)}")
            for spec in absent:
                values[self._positions[spec.name]] = spec.default
        return values

    def call(
        self,
        values: Sequence[Any],
        named: Mapping[str, object],
        out: Any = None,
        timeout: float | None = None,
    ) -> Any:
        # A small model's whole call is a few microseconds, so the usual path is all inline.
        if named or len(values) != len(self.inputs):
            values = self._in_order(values, named)
        if self._has_state:  # The call may overwrite state while it still reads its inputs.
            values = [value.copy() if is_state(value) else value for value in values]
        try:
            frame, entry = idle = self._idle.pop()
        except IndexError:
            frame, entry = idle = self._new_frame()
        try:
            buffers, arguments, shapes, word = frame.buffers, [], [], 0
            for array, dtype in zip(values, self._input_dtypes):  # noqa: B905
                if (
                    type(array) is not np.ndarray
                    or array.dtype is not dtype
                    or not ((flags := array.flags).c_contiguous and flags.aligned)
                ):
                    array = self.inputs[word // 2].convert(array)
                arguments.append(array)
                shapes.append(array.shape)
                buffers[word] = pointer_at(id(array) + DATA_OFFSET).value
                word += 2
            if shapes != frame.input_shapes:
                frame.set_input_shapes(shapes)
            results: list[Any]
            if frame.foreseen_results is None or out is not None:
                frame.foreseen_results = None
                frame.ask_for_results(self._supplied(out, arguments))
                results, foreseen = frame.results, False
            else:
                results, foreseen = [], True
                for make in frame.foreseen_results:
                    results.append(array := make())
                    buffers[word] = pointer_at(id(array) + DATA_OFFSET).value
                    word += 2
            if timeout is not None or self._polls:
                entry = watched(entry, frame.call, timeout or math.inf, self._polls)
            if status := entry(frame.address):
                raise self._failure(status, frame)
            if not foreseen:
                frame.results = []
                if self._description.has_foreseeable_results:
                    frame.foresee(results)
        finally:
            self._idle.append(idle)
        if len(results) == 1:
            return results[0]
        several = Results(results)
        several.names = self._output_names
        return several

    def _new_frame(self) -> tuple[Frame, Entry]:
        loaded, options = self._load(), self._options
        blocks = self._description.arena_blocks
        frame = Frame(self.inputs, self.outputs, blocks, options.allocate_block, _dropper(self))
        frame.call[Call.CONSTANTS] = ctypes.addressof(loaded.constants)
        frame.call[Call.THREADS] = options.threads
        loaded.device.prepare(frame.call)
        native = None if options.interpret else loaded.device.entry(self._index)
        entry = native or Interpreter(self._description, loaded.device)
        return frame, with_state(entry, frame.call, self._state) if self._state else entry

    def _by_position(self, out: Any) -> list[Any]:
        if out is None:
            return [None] * len(self.outputs)
        if isinstance(out, Mapping):
            for name in out.keys() - self._output_names:
                raise ArgumentError(unknown_name("output", name, self._output_names))
            out = [out.get(name) for name in self._output_names]
        supplied = list(out) if isinstance(out, Sequence) else [out]
        if len(supplied) != len(self.outputs):
            raise ArgumentError(f"{len(supplied)} output buffers were given to {self!r}")
        return supplied

    def _supplied(self, out: Any, arguments: list[Array]) -> list[Array | None]:
        supplied, others = self._by_position(out), list(arguments)
        for spec, buffer in zip(self.outputs, supplied, strict=True):
            if buffer is None:
                continue
            what = f"the buffer for output {spec.name!r}"
            if not isinstance(buffer, np.ndarray) or buffer.dtype != spec.dtype:
                raise ArgumentError(f"{what} must be a NumPy array of {spec.dtype.name}")
            if not buffer.flags.carray:
                raise ArgumentError(f"{what} must be writable, aligned and C-contiguous")
            if is_state(buffer) or any(np.may_share_memory(buffer, other) for other in others):
                raise ArgumentError(f"{what} overlaps an input or another output, or is state")
            others.append(buffer)
        return supplied

    def _failure(self, status: int, frame: CallWords) -> BaseException:
        error, frame.error, frame.results = frame.error, None, []
        if error is not None:
            return error
        if status == Status.CHECK_FAILED:
            site = self._file.program.sites[frame.call[Call.SITE]]
            cause = site.message.format(*frame.call[Call.DETAILS : Call.DETAILS + DETAIL_COUNT])
            return CheckError(f"{site.location}: {cause}" if site.location else cause)
        if status == Status.SIZE_OVERFLOW:
            return OutOfMemoryError("the sizes in this call overflow 64 bits")
        if status == Status.CANCELLED:
            return DeadlineError(f"the call of {self.name!r} ran past its timeout")
        return ExecutionError(f"the call ended with status {Status(status).name}")


def _dropper(function: Function) -> Callable[[Frame], bool]:
    reference = weakref.ref(function)

    def drop_if_idle(frame: Frame) -> bool:
        idle = owner._idle if (owner := reference()) else []
        try:
            idle.remove(next(pair for pair in list(idle) if pair[0] is frame))
        except StopIteration, ValueError:
            return False
        return True

    return drop_if_idle


def with_state(entry: Entry, call: Words, state: State) -> Entry:
    call[Call.STATE] = ctypes.addressof(state.addresses)

    def run(address: int) -> int:
        while not state.lock.acquire(timeout=_TURN_SECONDS):
            if call[Call.CANCELLED] == Attention.CANCEL:
                return Status.CANCELLED
        try:
            state.ensure_allocated()
            return entry(address)
        finally:
            state.lock.release()

    return run
