"""DLPack: on the mock driver with a small library of its own, and on a GPU with the real ones."""

import ctypes
import gc

import ml_dtypes
import numpy as np
import pytest
from support.cuda_programs import load_on_gpu, sample, tensor
from support.programs import assert_close, build

import eyas
from eyas.compiler.ir.dims import symbol
from eyas.format.dtypes import DType
from eyas.runtime.cuda.dlpack import DeviceArray, tensor_in
from eyas.runtime.cuda.driver import Allocation, the_gpu

N = symbol("n")


class Foreign:
    """A view of the mock's device memory, whose contents come only on the consumer's stream."""

    def __init__(self, api, values, view=lambda array: array, device=0):
        with the_gpu() as gpu:
            self._memory = Allocation(gpu, values.nbytes)
        memory = (ctypes.c_char * values.nbytes).from_address(self._memory.address)
        self._whole = np.ndarray(values.shape, values.dtype, memory)
        self._api, self._values, self.array, self._device = api, values, view(self._whole), device

    def __dlpack_device__(self):
        return 2, self._device

    def __dlpack__(self, *, stream):
        self._api.enqueue(stream, lambda: np.copyto(self._whole, self._values))
        capsule = self.array.__dlpack__()
        described = tensor_in(capsule)
        described.device_type, described.device_id = self.__dlpack_device__()
        return capsule


class OnHost:
    """Lets NumPy, as an independent reader of DLPack, take a result in the mock's memory."""

    def __init__(self, result):
        self._result = result

    def __dlpack__(self, **options):
        capsule = self._result.__dlpack__(**options)
        described = tensor_in(capsule)
        assert (described.device_type, described.device_id) == (2, 0)
        described.device_type = 1
        return capsule


def taken(result):
    return np.from_dlpack(OnHost(result))


def doubling(dtype=DType.F32):
    return load_on_gpu(build(lambda b, x: b.add(x, x), tensor(N, 4, dtype=dtype)))


def test_arrays_come_and_go_without_copies_as_their_addresses_change(emulated):
    model, inputs = doubling(), [sample(3, 4) * scale for scale in range(5)]
    arrays = [Foreign(emulated, x) for x in inputs]
    results = [taken(model(array)) for array in arrays]
    for x, result in zip(inputs, results, strict=True):
        assert_close(result, 2 * x)
    assert emulated.calls["cuGraphInstantiate"] == 1
    assert not [name for name in emulated.calls if "Memcpy" in name]


def test_a_results_memory_is_used_again_only_after_its_readers(emulated):
    model, x = doubling(), Foreign(emulated, sample(3, 4))
    with the_gpu() as gpu:
        stream = gpu.call("cuStreamCreate", 1)
    first, seen = taken(model(x)), np.empty((3, 4), np.float32)
    address = first.ctypes.data
    emulated.enqueue(stream, lambda: ctypes.memmove(seen.ctypes.data, address, seen.nbytes))
    other = Foreign(emulated, np.zeros((3, 4), np.float32))
    del first
    assert taken(model(other)).ctypes.data == address
    assert_close(seen, 2 * sample(3, 4))


def test_a_result_outlives_its_module(emulated):
    result = taken(doubling()(Foreign(emulated, sample(3, 4))))
    gc.collect()
    assert_close(result, 2 * sample(3, 4))
    del result
    gc.collect()
    assert not emulated.allocations


@pytest.mark.parametrize(
    ("values", "view"),
    [
        (sample(13), lambda x: x[1:].reshape(3, 4)),
        (sample(4, 3), lambda x: x.T),
        (sample(6, 9), lambda x: x[::-2, 1::2]),
        (sample(3, 4, dtype=DType.F64), lambda x: x),
    ],
    ids=["misaligned", "transposed", "strided", "another type"],
)
def test_any_layout_is_taken(emulated, values, view):
    result = taken(doubling()(Foreign(emulated, values, view)))
    assert_close(result, 2 * view(values).astype(np.float32))


def test_a_type_that_numpy_lacks_goes_out_and_in_again(emulated):
    narrow = load_on_gpu(build(lambda b, x: b.convert(x, DType.BF16), tensor(N, 4)))
    result, out = narrow(Foreign(emulated, sample(3, 4))), np.empty((3, 4), ml_dtypes.bfloat16)
    assert isinstance(result, DeviceArray)
    capsule = result.__dlpack__(max_version=(1, 0))
    assert (tensor_in(capsule).code, tensor_in(capsule).bits) == (4, 16)
    doubling(DType.BF16).run([result], out=out)
    np.testing.assert_array_equal(out, 2 * sample(3, 4).astype(ml_dtypes.bfloat16))


def test_results_are_of_the_inputs_library(emulated):
    class Standard(Foreign):
        def __array_namespace__(self):
            return type("Namespace", (), {"from_dlpack": staticmethod(taken)})

    assert_close(doubling()(Standard(emulated, sample(3, 4))), 2 * sample(3, 4))


def test_a_buffer_on_the_gpu_is_written_in_place(emulated):
    model, x, out = doubling(), Foreign(emulated, sample(3, 4)), Foreign(emulated, sample(3, 4))
    assert model.run([x], out=out) is out
    assert_close(out.array, 2 * sample(3, 4))
    for buffer, message in [
        (x, "overlaps"),
        (Foreign(emulated, sample(4, 3), lambda a: a.T), "C-contiguous"),
        (Foreign(emulated, sample(2, 4)), r"must have shape \[3, 4\]"),
        (Foreign(emulated, sample(3, 4, dtype=DType.F64)), "must be float32"),
        (Foreign(emulated, sample(3, 4), device=1), "is on GPU 1"),
    ]:
        with pytest.raises(eyas.ArgumentError, match=message):
            model.run([x], out=buffer)


@pytest.mark.parametrize("library", ["torch", "cupy", "jax.numpy"])
def test_a_real_library(real, library):
    xp, model = pytest.importorskip(library), doubling()
    x = xp.ones(
        (1 << 22, 4), dtype=xp.float32, **({"device": "cuda"} if library == "torch" else {})
    )
    for _ in range(20):  # Neither side waits for the other's work unless it is made to.
        x = model(x * 0.25 + x * 0.25 + 1)
    assert type(x) is type(x + 1)
    assert float(x.min()) == float(x.max()) == 41
