"""The memory of one call at a time: the words of the entry ABI, and the arena."""

import contextlib
import ctypes
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Final

from eyas.errors import ArgumentError, OutOfMemoryError
from eyas.format.abi import POLL_BUFFER, Attention, Call
from eyas.format.dtypes import Array
from eyas.runtime.callbacks import guarded_callback
from eyas.runtime.memory import address_of
from eyas.runtime.results import ResultMemory
from eyas.runtime.signature import TensorSpec, shape_text

type Shapes = list[tuple[int, ...]]

# One huge call should not hold its arena for ever. Beside the work of such a call, faulting the
# pages in again costs little.
_MOST_KEPT_BYTES: Final = 256 << 20
_HUGE_SECONDS: Final = 10.0
MISSING: Final = -1  # A capacity that nothing fits, so that the callee asks.


class CallWords:
    """The words of the entry ABI. A subclass has the memory, on the host or on a device."""

    def __init__(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], arena_blocks: int
    ) -> None:
        self._inputs, self._outputs = inputs, outputs
        self._first_block = len(inputs) + len(outputs)
        self._size_starts = [0, *itertools.accumulate(len(s.shape) for s in (*inputs, *outputs))]
        self.buffers = (ctypes.c_int64 * (2 * (self._first_block + arena_blocks)))()
        self._sizes = (ctypes.c_int64 * self._size_starts[-1])()
        self.call = (ctypes.c_int64 * Call.WORD_COUNT)()
        self.address = ctypes.addressof(self.call)
        # Weakly, so that dropping a module frees its arenas without waiting for the collector.
        proxy = weakref.proxy(self)
        self._callback = guarded_callback(
            lambda call, index, size_bytes: proxy._reserve(index, size_bytes),
            functools.partial(setattr, proxy, "error"),
        )
        self.call[Call.BUFFERS] = ctypes.addressof(self.buffers)
        self.call[Call.SIZES] = ctypes.addressof(self._sizes)
        self.call[Call.RESERVE] = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        self._mark_missing(self._first_block, len(self.buffers) // 2)
        self.results: list[Any] = []
        self.error: BaseException | None = None

    def _reserve(self, index: int, size_bytes: int) -> int:
        raise NotImplementedError

    def _mark_missing(self, first: int, stop: int) -> None:
        for index in range(first, stop):
            self.buffers[2 * index + 1] = MISSING

    def set_input_shapes(self, shapes: Shapes) -> None:
        for spec, shape in zip(self._inputs, shapes, strict=True):
            spec.check_shape(shape)
        self._sizes[: self._size_starts[len(shapes)]] = [n for shape in shapes for n in shape]

    def shape_of(self, index: int) -> tuple[int, ...]:
        return tuple(self._sizes[self._size_starts[index] : self._size_starts[index + 1]])

    def check_result_shape(self, position: int, shape: Sequence[int], given: Sequence[int]) -> None:
        if given != shape:
            raise ArgumentError(
                f"the buffer for output {self._outputs[position].name!r} must have shape "
                f"{shape_text(shape)}, not {shape_text(given)}"
            )


class Frame(CallWords):
    """Results are allocated when the callee asks for them, unless their shapes can be foreseen."""

    def __init__(
        self,
        inputs: Sequence[TensorSpec],
        outputs: Sequence[TensorSpec],
        arena_blocks: int,
        allocate_block: Callable[[int], Array],
        drop_if_idle: Callable[[Frame], bool],
    ) -> None:
        super().__init__(inputs, outputs, arena_blocks)
        self._drop_if_idle = drop_if_idle
        self._expiry: threading.Timer | None = None
        self._allocate_block = allocate_block
        self._blocks: dict[int, Array] = {}
        self.input_shapes: Shapes | None = None
        self._result_memories = [ResultMemory(spec.dtype) for spec in outputs]
        self.foreseen_results: list[Callable[[], Array]] | None = None

    @property
    def _is_huge(self) -> bool:
        return sum(block.nbytes for block in list(self._blocks.values())) > _MOST_KEPT_BYTES

    def _expire_later(self) -> None:
        """No call with other shapes may ever come, and sizes may come from data."""
        reference = weakref.ref(self)

        def expire() -> None:
            if (frame := reference()) and frame._is_huge and not frame._drop_if_idle(frame):
                frame.input_shapes = None  # Its next call then starts by letting the arena go.
                frame._expire_later()

        if self._expiry:
            self._expiry.cancel()
        self._expiry = threading.Timer(_HUGE_SECONDS, expire)
        self._expiry.daemon = True
        with contextlib.suppress(RuntimeError):  # There may be no thread to be had.
            self._expiry.start()

    def _release_arena(self) -> None:
        self._blocks.clear()
        self._mark_missing(self._first_block, len(self.buffers) // 2)

    def set_input_shapes(self, shapes: Shapes) -> None:
        self.input_shapes = self.foreseen_results = None
        if self._is_huge:
            self._release_arena()
        super().set_input_shapes(shapes)
        self.input_shapes = shapes

    def foresee(self, results: Sequence[Array]) -> None:
        """Until the inputs' shapes change, calls give results of these shapes."""
        pairs = zip(self._result_memories, results, strict=True)
        self.foreseen_results = [memory.maker(result.shape) for memory, result in pairs]

    def ask_for_results(self, supplied: Sequence[Array | None]) -> None:
        """Have the callee ask for each result. It gets the supplied one, or else a new one."""
        self.results = list(supplied)
        self._mark_missing(len(self._inputs), self._first_block)

    def _reserve(self, index: int, size_bytes: int) -> int:
        if index == POLL_BUFFER:  # Coming here has run the handlers of any signals.
            if self.call[Call.CANCELLED] == Attention.POLL:
                self.call[Call.CANCELLED] = 0
            return 1
        try:
            if index < self._first_block:
                memory = self._result(index)
            else:
                self._blocks.pop(index, None)  # Before its successor is allocated.
                self.buffers[2 * index + 1] = MISSING
                memory = self._blocks[index] = self._allocate_block(size_bytes)
                if self._is_huge:
                    self._expire_later()
        except ArgumentError:
            raise
        except MemoryError, OSError, OverflowError, ValueError:
            raise OutOfMemoryError(f"cannot allocate {size_bytes:,} bytes") from None
        address = self.buffers[2 * index] = address_of(memory)
        self.buffers[2 * index + 1] = memory.nbytes
        return address

    def _result(self, index: int) -> Array:
        position = index - len(self._inputs)
        shape = self.shape_of(index)
        result: Array | None = self.results[position]
        if result is None:
            result = self.results[position] = self._result_memories[position].maker(shape)()
        self.check_result_shape(position, shape, result.shape)
        return result
