"""A variant's PTX on the GPU, and the launches that a dispatch turns into."""

import ctypes
from collections.abc import Sequence
from typing import Any, Final

from eyas.errors import ExecutionError
from eyas.format.abi import WORD_BYTES
from eyas.format.bytecode import Opcode, decode
from eyas.format.cuda_image import MAX_BLOCKS, Generation, Image
from eyas.runtime.cuda.driver import Gpu, Stream
from eyas.runtime.interpreter import ARITHMETIC

# The first driver whose graphs can start a kernel before the one in front of it has ended.
_OVERLAP_VERSION: Final = 12030


class Launch:
    """The driver reads `parameters` during each call that it is given them in, and not later."""

    def __init__(
        self, function: Any, blocks: int, threads: int, shared_bytes: int, parameters: Sequence[int]
    ) -> None:
        self._function, self._blocks, self._threads = function, blocks, threads
        self._shared_bytes = shared_bytes
        self.parameters = (ctypes.c_int64 * len(parameters))(*parameters)
        first = ctypes.addressof(self.parameters)
        places = range(first, first + WORD_BYTES * len(parameters), WORD_BYTES)
        self._pointers = (ctypes.c_void_p * len(parameters))(*places)

    def enqueue(self, stream: Stream) -> None:
        shape = self._blocks, 1, 1, self._threads, 1, 1, self._shared_bytes
        pointers = ctypes.addressof(self._pointers)
        stream.gpu.call("cuLaunchKernel", self._function, *shape, stream.handle, pointers, 0)

    def as_node(self, gpu: Gpu) -> Any:
        node = gpu.api.CUDA_KERNEL_NODE_PARAMS()
        node.func, node.sharedMemBytes = self._function, self._shared_bytes
        node.gridDimX, node.gridDimY, node.gridDimZ = self._blocks, 1, 1
        node.blockDimX, node.blockDimY, node.blockDimZ = self._threads, 1, 1
        node.kernelParams = ctypes.addressof(self._pointers)
        return node


class Kernels:
    def __init__(self, gpu: Gpu, image: Image) -> None:
        self._gpu, self._image = gpu, image
        self._programs = [[*decode(kernel.bytecode)] for kernel in image.kernels]
        own = Generation.OWN if gpu.capability == image.capability else Generation.LATER
        # The driver compiles the PTX now, and keeps the result in its own cache on disk.
        self._modules = {
            generation: gpu.own(
                self, gpu.call("cuModuleLoadData", text.encode() + b"\0"), "cuModuleUnload"
            )
            for generation, text in image.ptx.items()
            if generation in (Generation.ALL, own)
        }
        self._functions: dict[str, Any] = {}
        self.may_overlap = image.may_overlap and gpu.call("cuDriverGetVersion") >= _OVERLAP_VERSION

    def binding_count(self, kernel: int) -> int:
        return self._image.kernels[kernel].bindings

    def _function(self, entry: str, generation: Generation) -> Any:
        if entry not in self._functions:
            gpu = self._gpu
            function = gpu.call("cuModuleGetFunction", self._modules[generation], entry.encode())
            limit = gpu.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            most_bytes = gpu.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
            gpu.call("cuFuncSetAttribute", function, limit, most_bytes)
            self._functions[entry] = function
        return self._functions[entry]

    def launches(
        self, kernel: int, operands: Sequence[int], failure: int, site: int
    ) -> list[Launch]:
        """`operands` are those of `Opcode.DISPATCH`."""
        scratch, _, *rest = operands
        values: list[int] = []
        for opcode, _, immediates, registers in self._programs[kernel]:
            if opcode in ARITHMETIC:
                values.append(ARITHMETIC[opcode](*(values[register] for register in registers)))
            else:
                values.append(rest[immediates[0]] if opcode is Opcode.SIZE else immediates[0])
        launches = []
        for launch in self._image.kernels[kernel].launches:
            blocks, shared_bytes = values[launch.blocks], values[launch.shared_bytes]
            if blocks <= 0 or launch.generation not in self._modules:
                continue
            if any(values[condition] < 0 for condition in launch.conditions):
                continue
            if blocks > MAX_BLOCKS:
                raise ExecutionError(
                    f"a kernel needs {blocks:,} blocks, more than a GPU can launch"
                )
            parameters = [scratch, failure, site, launch.pass_number, *rest]
            function = self._function(launch.entry, launch.generation)
            launches.append(Launch(function, blocks, launch.threads, shared_bytes, parameters))
        return launches


class Graph:
    """Launches, one after another, that start with one call to the driver."""

    def __init__(
        self, gpu: Gpu, launches: Sequence[Launch], events: Sequence[Any] = (), *, may_overlap: bool
    ) -> None:
        """Of two `events`, one is recorded before the launches and one after them."""
        self._gpu = gpu
        # An update names a node of the original graph, which must therefore stay.
        graph = gpu.own(self, gpu.call("cuGraphCreate", 0), "cuGraphDestroy")
        chain: list[Any] = []

        def add(function: str, what: Any, *, overlaps: bool = False) -> Any:
            before = [] if overlaps else chain[-1:]
            chain.append(gpu.call(function, graph, before, len(before), what))
            if overlaps:
                _add_overlapping_edge(gpu, graph, *chain[-2:])
            return chain[-1]

        for event in events[:1]:
            add("cuGraphAddEventRecordNode", event)
        self._descriptions = [launch.as_node(gpu) for launch in launches]
        self._nodes = [
            add("cuGraphAddKernelNode", node, overlaps=may_overlap and number > 0)
            for number, node in enumerate(self._descriptions)
        ]
        for event in events[1:]:
            add("cuGraphAddEventRecordNode", event)
        self._runnable = gpu.own(
            self, gpu.call("cuGraphInstantiate", graph, 0), "cuGraphExecDestroy"
        )

    def refresh(self, number: int) -> None:
        """Take up the present parameters of one launch."""
        node, description = self._nodes[number], self._descriptions[number]
        self._gpu.call("cuGraphExecKernelNodeSetParams", self._runnable, node, description)

    def enqueue(self, stream: Stream) -> None:
        self._gpu.call("cuGraphLaunch", self._runnable, stream.handle)


def _add_overlapping_edge(gpu: Gpu, graph: Any, earlier: Any, later: Any) -> None:
    api, edge = gpu.api, gpu.api.CUgraphEdgeData()
    edge.type = api.CUgraphDependencyType.CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC.value
    edge.from_port = api.CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC
    # From version 13 on, the bindings have only this form, under the plain name.
    suffix = "_v2" * (api.CUDA_VERSION < 13000)
    gpu.call(f"cuGraphAddDependencies{suffix}", graph, [earlier], [later], [edge], 1)
