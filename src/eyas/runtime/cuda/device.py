"""The code and the weights of a module on the GPU, and a queue of dispatches for each call."""

import threading
from collections.abc import Sequence
from typing import Final

import numpy as np

from eyas.errors import ExecutionError
from eyas.format.abi import ALIGNMENT_BYTES, WORD_BYTES, Call
from eyas.format.cuda_image import Failure, Image
from eyas.format.dtypes import Array
from eyas.format.mapping import ModuleFile
from eyas.format.module import Variant
from eyas.runtime.cuda.driver import Allocation, Gpu, Stream, the_gpu
from eyas.runtime.cuda.kernels import Graph, Kernels
from eyas.runtime.devices import Words

_PREFIX: Final = "cuda:sm_"
# A warp's widest load then starts at the start of a cache line.
_WEIGHT_ALIGNMENT_BYTES: Final = 4 * ALIGNMENT_BYTES


def best_variant(variants: Sequence[Variant]) -> Variant:
    """PTX runs on the GPU that it was written for, and on all later ones."""
    own = the_gpu().capability
    names = (variant.target.removeprefix(_PREFIX).partition(",")[0] for variant in variants)
    by_capability = dict(zip(map(int, names), variants, strict=True))
    best = max((capability for capability in by_capability if capability <= own), default=None)
    if best is None:
        needed = min(by_capability)
        raise ExecutionError(f"this GPU is sm_{own}, but the module needs sm_{needed} or later")
    return by_capability[best]


class CheckFailed(Exception):
    """Ends the host program, which was about to use the results of a kernel that failed."""


class Queue(Stream):
    """Dispatches return at once. A failed check shows when the host next waits."""

    def __init__(self, gpu: Gpu, kernels: Kernels) -> None:
        super().__init__(gpu)
        self.kernels = kernels
        self.failure = Allocation(gpu, Failure.WORD_COUNT * WORD_BYTES)
        self._words = np.zeros(Failure.WORD_COUNT, np.int64)
        self.may_have_failed = False
        self.clear(self.failure)

    def dispatch(self, call: Words, kernel: int, operands: Sequence[int]) -> int:
        self.may_have_failed |= call[Call.SITE] >= 0
        for launch in self.kernels.launches(
            kernel, operands, self.failure.address, call[Call.SITE]
        ):
            launch.enqueue(self)
        return 0

    def read(self, address: int, size_bytes: int) -> Array:
        data = np.empty(size_bytes, np.uint8)
        self.download(data, address)
        if self._settle():
            raise CheckFailed
        return data

    def _settle(self) -> bool:
        if self.may_have_failed:
            self.download(self._words, self.failure.address)
        self.wait()
        self.may_have_failed = False
        return bool(self._words[Failure.SITE])

    def finish(self, call: Words) -> bool:
        """Wait for all work. Gives whether a check failed, and then describes it in `call`."""
        if not self._settle():
            return False
        site, call[Call.DETAILS], call[Call.DETAILS + 1] = self._words.tolist()
        call[Call.SITE] = site - 1
        self._words[:] = 0
        self.clear(self.failure)
        return True


class CudaDevice:
    """Its own `dispatch` is for tools: it times the kernel, and waits for it."""

    def __init__(self, variant: Variant) -> None:
        self._variant = variant
        self.gpu = gpu = the_gpu()
        self._lock = threading.Lock()
        self._busy_ns = 0
        with gpu:
            self.kernels = Kernels(gpu, Image.read(variant.image))
            self._queue = Queue(gpu, self.kernels)
            events = (gpu.call("cuEventCreate", 0) for _ in range(2))
            self._events = [gpu.own(self, event, "cuEventDestroy") for event in events]

    def place_constants(self, file: ModuleFile) -> list[int]:
        offsets, size_bytes = {}, 0
        for extent in dict.fromkeys(self._variant.constants):
            offsets[extent] = size_bytes
            size_bytes += extent.size_bytes + -extent.size_bytes % _WEIGHT_ALIGNMENT_BYTES
        with self.gpu:
            self._weights = Allocation(self.gpu, size_bytes)
            for extent, offset in offsets.items():
                self._queue.upload(self._weights.address + offset, file.constant(extent))
            self._queue.wait()
        return [self._weights.address + offsets[extent] for extent in self._variant.constants]

    def prepare(self, call: Words) -> None:
        call[Call.THREADS] = 1  # A kernel's scratch memory is for its whole grid.

    def entry(self, function: int) -> None:
        return None

    def dispatch(self, call: Words, kernel: int, operands: Sequence[int]) -> int:
        with self._lock, self.gpu as gpu:
            launches = self.kernels.launches(kernel, operands, self._queue.failure.address, 0)
            # In a graph, no time on the host can come between the events and the launches.
            graph = Graph(gpu, launches, self._events, may_overlap=self.kernels.may_overlap)
            graph.enqueue(self._queue)
            self._queue.may_have_failed = True
            has_failed = self._queue.finish(call)
            self._busy_ns += round(1e6 * gpu.call("cuEventElapsedTime", *self._events))
            return call[Call.SITE] + 1 if has_failed else 0

    def read(self, address: int, size_bytes: int) -> Array:
        with self._lock, self.gpu:
            return self._queue.read(address, size_bytes)

    def clock_ns(self) -> int:
        return self._busy_ns
