"""Calls one function of a module on the GPU."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eyas.errors import ArgumentError
from eyas.format.abi import Call
from eyas.format.cuda_image import BINDING_ALIGNMENT_BYTES
from eyas.format.dtypes import Array
from eyas.runtime.cuda.device import CudaDevice, Queue
from eyas.runtime.cuda.dlpack import Borrowed, DeviceArray, is_on_gpu, like
from eyas.runtime.cuda.frame import CudaFrame
from eyas.runtime.devices import Entry
from eyas.runtime.function import Function, with_state
from eyas.runtime.results import Results
from eyas.runtime.signature import TensorSpec
from eyas.runtime.watchdog import watched


class CudaFunction(Function):
    """Concurrent calls each have a stream. A call returns when the GPU has finished it.

    The results are of the same library as the first input that is on the GPU, or else NumPy's.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._idle_frames: list[tuple[CudaFrame, Entry]] = []

    def call(
        self,
        values: Sequence[Any],
        named: Mapping[str, object],
        out: Any = None,
        timeout: float | None = None,
    ) -> Any:
        if named or len(values) != len(self.inputs):
            values = self._in_order(values, named)
        try:
            frame, entry = idle = self._idle_frames.pop()
        except IndexError:
            frame, entry = idle = self._new_cuda_frame()
        try:
            on_gpu = [*map(is_on_gpu, values)]
            frame.results_stay_on_gpu = any(on_gpu)
            with frame.queue.gpu:
                frame.arguments = [
                    _from_gpu(spec, value, frame.queue) if is_there else _from_host(spec, value)
                    for spec, value, is_there in zip(self.inputs, values, on_gpu, strict=True)
                ]
                given = self._by_position(out)
                frame.supplied = [*given] if out is None else self._buffers(given, frame)
                if timeout is not None:
                    entry = watched(entry, frame.call, timeout, False)
                if status := entry(frame.address):
                    raise self._failure(status, frame)
            results = [
                like(values[on_gpu.index(True)], result)
                if isinstance(result, DeviceArray)
                else (result if buffer is None else buffer)
                for result, buffer in zip(frame.results, given, strict=True)
            ]
        finally:
            frame.arguments, frame.supplied, frame.results = [], [], []
            self._idle_frames.append(idle)
        if len(results) == 1:
            return results[0]
        several = Results(results)
        several.names = self._output_names
        return several

    def _new_cuda_frame(self) -> tuple[CudaFrame, Entry]:
        loaded = self._load()
        device = loaded.own_device
        assert isinstance(device, CudaDevice)
        with device.gpu:
            queue = Queue(device.gpu, device.kernels)
        observed = None if loaded.device is device else loaded.device
        frame = CudaFrame(self._description, self.inputs, self.outputs, queue, observed)
        frame.call[Call.CONSTANTS] = ctypes.addressof(loaded.constants)
        device.prepare(frame.call)
        return frame, with_state(frame.run, frame.call, self._state) if self._state else frame.run

    def _buffers(self, given: Sequence[Any], frame: CudaFrame) -> list[Array | Borrowed | None]:
        """Those on the GPU are written in place."""
        on_host = [None if is_on_gpu(buffer) else buffer for buffer in given]
        host_arguments = [a for a in frame.arguments if not isinstance(a, Borrowed)]
        buffers: list[Array | Borrowed | None] = [*self._supplied(on_host, host_arguments)]
        others = [a for a in frame.arguments if isinstance(a, Borrowed)]
        for position, (spec, buffer) in enumerate(zip(self.outputs, given, strict=True)):
            if not is_on_gpu(buffer):
                continue
            what = f"the buffer for output {spec.name!r}"
            array = buffers[position] = Borrowed(buffer, frame.queue, what)
            if array.dtype != spec.dtype:
                raise ArgumentError(f"{what} must be {spec.dtype.name}, not {array.dtype.name}")
            if not array.is_dense or array.address % BINDING_ALIGNMENT_BYTES:
                alignment = f"aligned to {BINDING_ALIGNMENT_BYTES} bytes"
                raise ArgumentError(f"{what} must be C-contiguous and {alignment}")
            if any(map(array.overlaps, others)):
                raise ArgumentError(f"{what} overlaps an input or another output")
            others.append(array)
        return buffers


def _from_host(spec: TensorSpec, value: Any) -> Array:
    is_ready = type(value) is np.ndarray and value.dtype is spec.dtype and value.flags.c_contiguous
    return value if is_ready else spec.convert(value)


def _from_gpu(spec: TensorSpec, value: object, queue: Queue) -> Array | Borrowed:
    """Another type or layout goes by way of the host, which has the rules for converting it."""
    array = Borrowed(value, queue, f"input {spec.name!r}")
    is_ready = array.is_dense and array.dtype == spec.dtype
    return array if is_ready else spec.convert(array.to_host(queue))
