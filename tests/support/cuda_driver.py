"""Stands in for `cuda.bindings.driver`, with the real types, and runs kernels on the emulator.

Work on a stream is done only when something waits for it, so a missing wait shows in the results.
Device memory is host memory between guard pages.
"""

import collections
import ctypes
import functools
import itertools
import threading
import time
from types import SimpleNamespace

from cuda.bindings import driver as real
from support.cuda_emulator import EmulatedKernel
from support.guard_pages import guarded_bytes

from eyas.runtime.memory import address_of

DEFAULT_SHARED_BYTES = 48 << 10
ERRORS = real.CUresult


class DriverError(Exception):
    pass


def driver_function(method=None, *, needs_context=True):
    """Counts the call, and puts a status in front of its result."""
    if method is None:
        return functools.partial(driver_function, needs_context=needs_context)

    @functools.wraps(method)
    def call(self, *arguments):
        with self._lock:
            self.calls[method.__name__] += 1
            self.examples[method.__name__] = arguments
            if status := self.failures.get(method.__name__):
                return status, None
            assert self.context_depth or not needs_context, f"{method.__name__} without a context"
            try:
                result = method(self, *arguments)
            except DriverError as error:
                return error.args[0], None
        return (ERRORS.CUDA_SUCCESS,) if result is None else (ERRORS.CUDA_SUCCESS, result)

    return call


class MockDriver:
    def __init__(self, code_by_ptx):
        self.capability, self.memory_bytes = (9, 0), 8 << 30
        self.version = 13000
        # The order of blocks and threads. Memory ends at a guard page, or else starts at one.
        self.backwards = False
        self.failures, self.overruns = {}, 0
        self.calls, self.examples, self.launched = collections.Counter(), {}, []
        self.allocations, self.objects = {}, {}
        self._code_by_ptx, self._streams, self._edges = code_by_ptx, {}, set()
        self._numbers, self._lock, self._thread = (
            itertools.count(16),
            threading.RLock(),
            threading.local(),
        )

    def __getattr__(self, name):
        if name.endswith("_v2"):  # In the bindings before version 13.
            return getattr(self, name.removesuffix("_v2"))
        assert name.startswith("CU"), f"the mock has no {name}"
        return getattr(real, name)

    def _handle(self, kind, value, table=None):
        number = next(self._numbers)
        (self.objects if table is None else table)[number] = value
        return kind(number)

    @property
    def context_depth(self):
        return getattr(self._thread, "depth", 0)

    @driver_function(needs_context=False)
    def cuInit(self, flags):
        pass

    @driver_function(needs_context=False)
    def cuDriverGetVersion(self):
        return self.version

    @driver_function(needs_context=False)
    def cuDeviceGetCount(self):
        return 1

    @driver_function(needs_context=False)
    def cuDeviceGet(self, ordinal):
        return real.CUdevice(ordinal)

    @driver_function(needs_context=False)
    def cuDeviceGetAttribute(self, attribute, device):
        if attribute.name.endswith("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"):
            return {(7, 5): 64, (9, 0): 227}.get(self.capability, 99) << 10
        return self.capability[["MAJOR", "MINOR"].index(attribute.name.rpartition("_")[2])]

    @driver_function(needs_context=False)
    def cuDevicePrimaryCtxRetain(self, device):
        return real.CUcontext(1)

    @driver_function(needs_context=False)
    def cuCtxPushCurrent(self, context):
        self._thread.depth = self.context_depth + 1

    @driver_function
    def cuCtxPopCurrent(self):
        self._thread.depth -= 1
        return real.CUcontext(1)

    # Streams

    @driver_function
    def cuStreamCreate(self, flags):
        return self._handle(real.CUstream, collections.deque(), self._streams)

    @driver_function
    def cuStreamDestroy(self, stream):
        self._drain(self._streams.pop(int(stream)))

    def enqueue(self, stream, work):
        self._streams[int(stream)].append(work)

    def _drain(self, queue):
        # The collector may free memory, and so wait for everything, in the middle of this.
        if not getattr(self._thread, "is_draining", False):
            self._thread.is_draining = True
            try:
                while queue:
                    queue.popleft()()
            finally:
                queue.clear()  # A fault ends the work behind it.
                self._thread.is_draining = False

    @driver_function
    def cuStreamSynchronize(self, stream):
        self._drain(self._streams[int(stream)])

    @driver_function
    def cuCtxSynchronize(self):
        for queue in list(self._streams.values()):
            self._drain(queue)

    # Memory

    @driver_function
    def cuMemAlloc(self, size):
        assert size > 0
        if size >> 64:
            raise OverflowError
        if size + sum(size for _, size in list(self.allocations.values())) > self.memory_bytes:
            raise DriverError(ERRORS.CUDA_ERROR_OUT_OF_MEMORY)
        memory = guarded_bytes(size + -size % 16, "before" if self.backwards else "after")
        self.allocations[address_of(memory)] = memory, size
        return real.CUdeviceptr(address_of(memory))

    @driver_function
    def cuMemFree(self, pointer):
        memory, size = self.allocations.pop(int(pointer))
        # Alignment leaves a few bytes in front of the guard page.
        self.overruns += bool((memory[size:] != 0xFF).any())

    def _on_device(self, address, size):
        spans = list(self.allocations.items())
        assert any(start <= address <= start + length - size for start, (_, length) in spans)
        return address

    @driver_function
    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        self.enqueue(stream, lambda: ctypes.memmove(self._on_device(target, size), source, size))

    @driver_function
    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        self.enqueue(stream, lambda: ctypes.memmove(target, self._on_device(source, size), size))

    @driver_function
    def cuMemcpyDtoDAsync(self, target, source, size, stream):
        places = (self._on_device(address, size) for address in (target, source))
        self.enqueue(stream, lambda: ctypes.memmove(*places, size))

    @driver_function
    def cuMemsetD8Async(self, target, byte, size, stream):
        self.enqueue(stream, lambda: ctypes.memset(self._on_device(target, size), byte, size))

    # Kernels

    @driver_function
    def cuModuleLoadData(self, image):
        assert image.endswith(b"\0")
        return self._handle(real.CUmodule, self._code_by_ptx[image[:-1].decode()])

    @driver_function
    def cuModuleUnload(self, module):
        for number in [
            n for n, f in list(self.objects.items()) if getattr(f, "module", 0) == int(module)
        ]:
            del self.objects[number]
        del self.objects[int(module)]

    @driver_function
    def cuModuleGetFunction(self, module, name):
        function = SimpleNamespace(
            module=int(module), name=name.decode(), shared=DEFAULT_SHARED_BYTES
        )
        function.kernel = EmulatedKernel(self.objects[int(module)], function.name)
        return self._handle(real.CUfunction, function)

    @driver_function
    def cuFuncSetAttribute(self, function, attribute, value):
        assert attribute.name == "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"
        self.objects[int(function)].shared = value

    def _launch(self, handle, grid, block, shared_bytes, pointers):
        """The parameters are read now, and the kernel runs when the result is called."""
        function = self.objects[int(handle)]
        kernel, (blocks, *_), (threads, *_) = function.kernel, grid, block
        assert (*grid[1:], *block[1:]) == (1, 1, 1, 1) and 0 < blocks < 1 << 31
        assert threads % 32 == 0 and threads <= min(kernel.most_threads, 1024)
        assert shared_bytes <= function.shared
        places = (ctypes.POINTER(ctypes.c_int64) * kernel.parameter_count).from_address(pointers)
        parameters = [place[0] for place in places]

        def run():
            self.launched.append(function.name.rpartition("$")[2])
            kernel.launch(parameters, blocks, threads, shared_bytes, self.backwards)

        return run

    @driver_function
    def cuLaunchKernel(self, function, *arguments):
        *shape, shared_bytes, stream, pointers, _ = arguments
        self.enqueue(stream, self._launch(function, shape[:3], shape[3:], shared_bytes, pointers))

    # Graphs

    def _kernel_node(self, node):
        grid, block = (
            [getattr(node, f"{kind}Dim{a}") for a in "XYZ"] for kind in ("grid", "block")
        )
        return self._launch(node.func, grid, block, node.sharedMemBytes, node.kernelParams)

    def _add_node(self, graph, dependencies, count, work):
        nodes = self.objects[int(graph)]
        node = self._handle(real.CUgraphNode, work, nodes)
        self._edges.update((int(earlier), int(node)) for earlier in dependencies[:count])
        return node

    @driver_function
    def cuGraphAddDependencies(self, graph, earlier, later, edges, count):
        assert self.version >= 12030 and count == len(edges)
        self._edges.update(zip(map(int, earlier), map(int, later), strict=True))

    @driver_function
    def cuGraphCreate(self, flags):
        return self._handle(real.CUgraph, {})

    @driver_function
    def cuGraphAddKernelNode(self, graph, dependencies, count, node):
        return self._add_node(graph, dependencies, count, self._kernel_node(node))

    @driver_function
    def cuGraphAddEventRecordNode(self, graph, dependencies, count, event):
        times = self.objects[int(event)]
        return self._add_node(graph, dependencies, count, lambda: times.append(time.perf_counter()))

    @driver_function
    def cuGraphInstantiate(self, graph, flags):
        is_chain = self._edges.issuperset(itertools.pairwise(self.objects[int(graph)]))
        assert is_chain, "the mock runs only chains"
        return self._handle(real.CUgraphExec, (int(graph), dict(self.objects[int(graph)])))

    @driver_function
    def cuGraphExecKernelNodeSetParams(self, runnable, node, description):
        original, nodes = self.objects[int(runnable)]
        assert int(node) in self.objects[original]
        nodes[int(node)] = self._kernel_node(description)

    @driver_function
    def cuGraphLaunch(self, runnable, stream):
        for work in self.objects[int(runnable)][1].values():
            self.enqueue(stream, work)

    @driver_function
    def cuGraphDestroy(self, graph):
        del self.objects[int(graph)]

    @driver_function
    def cuGraphExecDestroy(self, runnable):
        del self.objects[int(runnable)]

    @driver_function
    def cuEventCreate(self, flags):
        return self._handle(real.CUevent, [])

    @driver_function
    def cuEventElapsedTime(self, start, stop):
        return 1e3 * (self.objects[int(stop)][-1] - self.objects[int(start)][-1])

    @driver_function
    def cuEventDestroy(self, event):
        del self.objects[int(event)]
