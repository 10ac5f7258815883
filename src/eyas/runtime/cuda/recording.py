"""The launches of a call, recorded once for its shapes and replayed at any addresses."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Final

from eyas.errors import OutOfMemoryError
from eyas.format.abi import Call
from eyas.format.cuda_image import Parameter
from eyas.format.dtypes import Array
from eyas.runtime.cuda.device import Queue
from eyas.runtime.cuda.kernels import Graph, Launch
from eyas.runtime.devices import Words

# While a call is recorded, each buffer has a range of negative addresses, of this many bits.
_BUFFER_BITS: Final = 44


def placeholder(buffer: int) -> int:
    return ~buffer << _BUFFER_BITS


class Recording:
    """The host program runs on this once, in place of a device. Nothing is launched meanwhile."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        # By buffer: the results and the arena blocks.
        self.sizes_bytes: dict[int, int] = {}
        self.result_shapes: list[tuple[int, ...]] = []
        self._launches: list[Launch] = []
        self._has_checks = False
        # For each buffer, the launch, the parameter and the offset of every address in it.
        self._uses: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        self._addresses: dict[int, int] = {}
        self._graph: Graph | None = None
        self._has_run = False

    def reserve(self, buffer: int, size_bytes: int) -> int:
        if size_bytes >> _BUFFER_BITS:
            raise OutOfMemoryError(f"cannot allocate {size_bytes:,} bytes on the GPU")
        self.sizes_bytes[buffer] = max(size_bytes, self.sizes_bytes.get(buffer, 0))
        return placeholder(buffer)

    def dispatch(self, call: Words, kernel: int, operands: Sequence[int]) -> int:
        kernels, site = self._queue.kernels, call[Call.SITE]
        self._has_checks |= site >= 0
        bindings = range(Parameter.OPERANDS, Parameter.OPERANDS + kernels.binding_count(kernel))
        for launch in kernels.launches(kernel, operands, self._queue.failure.address, site):
            for parameter in (Parameter.SCRATCH, *bindings):
                if (address := launch.parameters[parameter]) < 0:
                    buffer = ~(address >> _BUFFER_BITS)
                    offset = address - placeholder(buffer)
                    self._uses[buffer].append((len(self._launches), parameter, offset))
            self._launches.append(launch)
        return 0

    def read(self, address: int, size_bytes: int) -> Array:
        raise AssertionError("a function whose sizes come from data is not recorded")

    def replay(self, addresses: Sequence[int]) -> None:
        """With these addresses of the buffers. Shapes that come only once never pay for a graph."""
        moved = {b: addresses[b] for b in self._uses if addresses[b] != self._addresses.get(b)}
        if moved:
            self._relocate(moved)
        self._queue.may_have_failed = self._has_checks
        if self._graph is None and self._has_run and self._launches:
            queue = self._queue
            self._graph = Graph(queue.gpu, self._launches, may_overlap=queue.kernels.may_overlap)
        if self._graph is not None:
            self._graph.enqueue(self._queue)
            return
        for launch in self._launches:
            launch.enqueue(self._queue)
        self._has_run = True

    def _relocate(self, moved: dict[int, int]) -> None:
        changed = set()
        for buffer, address in moved.items():
            self._addresses.pop(buffer, None)  # In case this is interrupted.
            for number, parameter, offset in self._uses[buffer]:
                self._launches[number].parameters[parameter] = address + offset
                changed.add(number)
        if self._graph is not None:
            for number in changed:
                self._graph.refresh(number)
        self._addresses.update(moved)
