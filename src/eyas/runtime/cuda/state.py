"""The state of a session, in device memory."""

import math

import numpy as np

from eyas.errors import ArgumentError, unknown_name
from eyas.format.dtypes import Array
from eyas.format.mapping import ModuleFile
from eyas.runtime.cuda.dlpack import Borrowed, is_on_gpu
from eyas.runtime.cuda.driver import Allocation, Stream, the_gpu
from eyas.runtime.signature import TensorSpec
from eyas.runtime.state import State


class CudaState(State):
    """Reading a tensor gives a read-only copy. Tensors never move, since graphs point to them."""

    def __init__(self, file: ModuleFile) -> None:
        super().__init__(file)
        self._memory: dict[str, Allocation] = {}
        self._is_initialized = False

    def reset(self) -> None:
        with self.lock:
            self._is_initialized = False

    def ensure_allocated(self) -> None:
        if self._is_initialized:
            return
        with the_gpu() as gpu:
            if not self._memory:
                self._stream = Stream(gpu)
                self._memory = {
                    name: Allocation(gpu, math.prod(_shape(spec)) * spec.dtype.itemsize)
                    for name, spec in self._specs.items()
                }
                self.addresses[:] = [memory.address for memory in self._memory.values()]
            for name, spec in self._specs.items():
                if spec.default is None:
                    self._stream.clear(self._memory[name])
                else:
                    self._write(name, np.broadcast_to(spec.default, _shape(spec)))
            self._stream.wait()
        self._is_initialized = True

    def _write(self, name: str, value: Array) -> None:
        dense = np.ascontiguousarray(value)
        self._stream.upload(self._memory[name].address, dense)
        self._stream.wait()

    def _spec(self, name: str) -> TensorSpec:
        if name not in self._specs:
            raise KeyError(unknown_name("state", name, list(self._specs)))
        return self._specs[name]

    def __getitem__(self, name: str) -> Array:
        spec = self._spec(name)
        copy = np.empty(_shape(spec), spec.dtype)
        with self.lock, the_gpu():
            self.ensure_allocated()
            self._stream.download(copy, self._memory[name].address)
            self._stream.wait()
        copy.flags.writeable = False
        return copy

    def __setitem__(self, name: str, value: object) -> None:
        spec = self._spec(name)
        with self.lock, the_gpu():
            self.ensure_allocated()
            if is_on_gpu(value):
                value = Borrowed(value, self._stream, f"state {name!r}").to_host(self._stream)
            new = spec.convert(value)
            if new.shape != _shape(spec):
                raise ArgumentError(f"state {name!r} has shape {_shape(spec)}, not {new.shape}")
            self._write(name, new)


def _shape(spec: TensorSpec) -> tuple[int, ...]:
    return tuple(map(int, spec.shape))
