"""The stream and the device memory of one call at a time, and the calls that it has recorded."""

import weakref
from collections.abc import Sequence
from typing import Final

from eyas.format.abi import Status
from eyas.format.cuda_image import BINDING_ALIGNMENT_BYTES
from eyas.format.dtypes import Array
from eyas.format.module import Function
from eyas.runtime.cuda.device import CheckFailed, Queue
from eyas.runtime.cuda.dlpack import Borrowed, DeviceArray
from eyas.runtime.cuda.driver import Allocation
from eyas.runtime.cuda.recording import Recording, placeholder
from eyas.runtime.devices import Device
from eyas.runtime.frame import MISSING, CallWords
from eyas.runtime.interpreter import Interpreter
from eyas.runtime.results import ResultMemory
from eyas.runtime.signature import TensorSpec

_MOST_RECORDINGS: Final = 64
# In `y = model(x)`, the result of the call before is still alive.
_KEPT_RESULTS: Final = 2


class CudaFrame(CallWords):
    """`run` is its entry point. It takes `arguments` and `supplied`, and fills in `results`."""

    def __init__(
        self,
        description: Function,
        inputs: Sequence[TensorSpec],
        outputs: Sequence[TensorSpec],
        queue: Queue,
        observed: Device | None,
    ) -> None:
        """With an `observed` device, that runs each dispatch."""
        super().__init__(inputs, outputs, description.arena_blocks)
        self.queue = queue
        self._is_observed = observed is not None
        self._interpreter = Interpreter(description, observed or queue)
        is_fixed = description.has_foreseeable_results and not description.polls
        self._is_recorded = is_fixed and observed is None
        self._recordings: dict[tuple[tuple[int, ...], ...], Recording] = {}
        self._recording: Recording | None = None
        # By buffer: the arena, and the GPU's copies of arrays that come from or go to the host.
        self._own: dict[int, Allocation] = {}
        self._lent: list[list[tuple[Allocation, weakref.ref[DeviceArray]]]] = [[] for _ in outputs]
        self._host_results = [ResultMemory(spec.dtype) for spec in outputs]
        self.arguments: list[Array | Borrowed] = []
        self.supplied: list[Array | Borrowed | None] = []
        self.results_stay_on_gpu = False
        self._others_have_finished = False

    def run(self, address: int) -> int:
        """However it ends, nothing of the call is still running then."""
        self.results, self._others_have_finished = list(self.supplied), False
        try:
            status = self._replay() if self._is_recorded else self._interpret()
            for index, result in enumerate(self.results, len(self._inputs)):
                if status == Status.OK and not isinstance(result, Borrowed | DeviceArray | None):
                    self.queue.download(result, self.buffers[2 * index])
        except CheckFailed:
            status = Status.CHECK_FAILED
        finally:
            has_failed = self.queue.finish(self.call)
        if has_failed:  # It came before whatever the host program found.
            self.error = None
        return Status.CHECK_FAILED if has_failed else status

    def _interpret(self) -> int:
        self.set_input_shapes([argument.shape for argument in self.arguments])
        self._place_arguments()
        if self._is_observed:
            self.queue.wait()
        self._mark_missing(len(self._inputs), self._first_block)
        return self._interpreter(self.address)

    def _replay(self) -> int:
        shapes = tuple(argument.shape for argument in self.arguments)
        recording = self._recordings.pop(shapes, None)
        if recording is None:
            self.set_input_shapes(list(shapes))
            recording = Recording(self.queue)
            if status := self._record(recording):
                return status
            if len(self._recordings) >= _MOST_RECORDINGS:
                del self._recordings[next(iter(self._recordings))]  # The least recently used.
        self._recordings[shapes] = recording
        self._place_arguments()
        for index, size_bytes in recording.sizes_bytes.items():
            is_result = index < self._first_block
            shape = recording.result_shapes[index - len(self._inputs)] if is_result else ()
            self.buffers[2 * index] = self._place(index, size_bytes, shape)
        recording.replay(self.buffers[::2])
        return Status.OK

    def _record(self, recording: Recording) -> int:
        for index in range(len(self.buffers) // 2):
            self.buffers[2 * index : 2 * index + 2] = [placeholder(index), MISSING]
        self._recording = self._interpreter.device = recording
        status = self._interpreter(self.address)
        results = range(len(self._inputs), self._first_block)
        recording.result_shapes = [*map(self.shape_of, results)]
        return status

    def _place_arguments(self) -> None:
        for index, argument in enumerate(self.arguments):
            if not isinstance(argument, Borrowed):
                address = self._own_memory(index, argument.nbytes)
                self.queue.upload(address, argument)
            elif (address := argument.address) % BINDING_ALIGNMENT_BYTES:
                address = self._own_memory(index, argument.size_bytes)
                self.queue.copy(address, argument.address, argument.size_bytes)
            self.buffers[2 * index] = address

    def _reserve(self, index: int, size_bytes: int) -> int:
        if self._recording is not None:
            return self._recording.reserve(index, size_bytes)
        self.buffers[2 * index + 1] = MISSING
        shape = self.shape_of(index) if index < self._first_block else ()
        address = self._place(index, size_bytes, shape)
        self.buffers[2 * index : 2 * index + 2] = [address, size_bytes]
        return address

    def _own_memory(self, index: int, size_bytes: int) -> int:
        if index in self._own and self._own[index].size_bytes < size_bytes:
            del self._own[index]  # Before its successor is allocated.
            size_bytes += size_bytes // 4  # A block that keeps growing is then seldom replaced.
        if index not in self._own:
            self._own[index] = Allocation(self.queue.gpu, size_bytes)
        return self._own[index].address

    def _place(self, index: int, size_bytes: int, shape: tuple[int, ...]) -> int:
        """The address for an arena block, or for a result of this shape."""
        if index >= self._first_block:
            return self._own_memory(index, size_bytes)
        position = index - len(self._inputs)
        supplied = self.supplied[position]
        if supplied is None and self.results_stay_on_gpu:
            array = self.results[position] = self._lend(position, size_bytes, shape)
            return array.memory.address
        if supplied is not None:
            self.check_result_shape(position, shape, supplied.shape)
        if isinstance(supplied, Borrowed) and size_bytes:
            return supplied.address
        address = self._own_memory(index, size_bytes)
        if supplied is None:
            self.results[position] = self._host_results[position].maker(shape)()
        return address

    def _lend(self, position: int, size_bytes: int, shape: tuple[int, ...]) -> DeviceArray:
        """A result's memory is used again once nothing sees it."""
        lent, gpu = self._lent[position], self.queue.gpu
        for memory, borrower in lent:
            if borrower() is None and size_bytes <= memory.size_bytes <= 2 * size_bytes:
                # Its borrower may have let go with work still queued, on streams that DLPack does
                # not tell of.
                if not self._others_have_finished:
                    gpu.call("cuCtxSynchronize")
                    self._others_have_finished = True
                break
        else:
            memory = Allocation(gpu, size_bytes)
        array = DeviceArray(memory, shape, self._outputs[position].dtype)
        others = [entry for entry in lent if entry[0] is not memory]
        lent[:] = [(memory, weakref.ref(array)), *others[: _KEPT_RESULTS - 1]]
        return array
