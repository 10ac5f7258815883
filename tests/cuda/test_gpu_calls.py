"""The runtime's CUDA device, on the mock driver."""

import gc
import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.commands import eyas_command
from support.cuda_programs import load_on_gpu, sample, tensor
from support.programs import assert_close, build, module_bytes, module_of

import eyas
from eyas.compiler.graph import control_flow
from eyas.compiler.graph.builder import GraphBuilder
from eyas.compiler.graph.state import declare_state, load_state, update_state
from eyas.compiler.ir.core import Block
from eyas.compiler.ir.dims import symbol
from eyas.compiler.ir.location import NamedLocation
from eyas.format.dtypes import DType
from eyas.runtime.cuda import driver
from eyas.tools.profile import profile

N = symbol("n")
TABLE = sample(10, 8)


def centring():
    """Two dispatches, with the arena between them."""
    return build(lambda b, x: b.sub(x, b.reduce("max", x, [0], keep=True)), tensor(N, 8))


def lookup():
    def take(b, ids):
        b.location = NamedLocation("embedding")
        rows = b.insert_unit_dims(b.checked_index(ids, 10, wraps=False), [1])
        coordinates = [b.broadcast_to(rows, (N, 8)), b.iota((N, 8), 1)]
        return b.gather(b.constant(TABLE), coordinates)

    return build(take, tensor(N, dtype=DType.I64))


def test_a_shape_that_comes_again_is_one_graph_launch(emulated):
    model = load_on_gpu(centring())
    for scale in range(1, 5):
        before, x = emulated.calls.copy(), sample(5, 8) * scale
        assert_close(model(x), x - x.max(0))
    assert emulated.calls["cuGraphInstantiate"] == 1
    assert set(emulated.calls - before) == {
        "cuCtxPushCurrent",
        "cuMemcpyHtoDAsync",
        "cuGraphLaunch",
        "cuMemcpyDtoHAsync",
        "cuStreamSynchronize",
        "cuCtxPopCurrent",
    }
    assert emulated.context_depth == 0


def test_a_graph_follows_memory_that_a_larger_call_has_moved(gpu):
    model = load_on_gpu(centring())
    for scale, rows in enumerate((3, 3, 3, 500, 3, 500, 9000, 500, 3), 1):
        x = sample(rows, 8) * scale
        assert_close(model(x), x - x.max(0))


def test_graphs_are_bounded_and_everything_goes_with_the_module(emulated):
    model = load_on_gpu(centring())
    for rows in range(1, 71):
        model(sample(rows, 8)), model(sample(rows, 8))
    assert emulated.calls["cuGraphInstantiate"] - emulated.calls["cuGraphExecDestroy"] == 64
    del model
    gc.collect()
    assert not emulated.allocations and not emulated.objects


def test_weights_are_uploaded_once_for_all_sessions(emulated):
    model = load_on_gpu(lookup())
    for session in model, model.session(), model:
        assert_close(session(np.array([7, 2])), TABLE[[7, 2]])
    assert (emulated.calls["cuModuleLoadData"], emulated.calls["cuMemcpyHtoDAsync"]) == (1, 1 + 3)


def test_a_failed_index_check_names_its_source_and_is_then_forgotten(gpu):
    model = load_on_gpu(lookup())
    for _ in range(3):
        with pytest.raises(eyas.CheckError, match=r"embedding.* 12 .*10"):
            model(np.array([1, 12, 3]))
        assert_close(model(np.array([1, 2, 3])), TABLE[1:4])


def test_sizes_from_data_are_read_back_and_checked(gpu):
    def prefix(b, x, count):
        size = b.bind_size(b.checked_index(count, 9, wraps=False), "count")
        return b.add(b.slice_axis(x, 0, 0, size), 1)

    model = load_on_gpu(build(prefix, tensor(8), tensor(dtype=DType.I64)))
    for count in 3, 8, 0, 3:
        assert_close(model(sample(8), np.int64(count)), sample(8)[:count] + 1)
    with pytest.raises(eyas.CheckError, match="1000000000000"):
        model(sample(8), np.int64(10**12))
    assert model(sample(8), np.int64(2)).shape == (2,)


def test_a_loop_runs_launch_by_launch_until_its_timeout(gpu):
    def count(b, x, steps):
        names = (f"s{i}" for i in range(100))
        trips = b.bind_size(steps, "steps")
        return control_flow.repeat(
            b, trips, [x], lambda i, values: [b.add(values[0], 1)], lambda _: next(names)
        )

    model = load_on_gpu(build(count, tensor(4), tensor(dtype=DType.I64)))
    with pytest.raises(eyas.DeadlineError):
        model.run([sample(4), np.int64(10**12)], timeout=0.05)
    assert_close(model(sample(4), np.int64(5)), sample(4) + 5)


def test_state_stays_on_the_gpu_and_is_updated_in_place(gpu):
    block = Block([tensor(1, 4), tensor(dtype=DType.I64)])
    b, (row, position) = GraphBuilder(block), block.arguments
    coordinates = [b.broadcast_to(position, (1, 4)), b.iota((1, 4), 1)]
    cache = b.scatter(load_state(b, "cache", tensor(3, 4)), coordinates, row)
    total = b.reduce("add", cache, [0])
    update_state(b, {"cache": cache})
    module = module_of(block, [total])
    declare_state(module, "cache", np.ones((3, 4), np.float32))
    model, fives = load_on_gpu(module), np.full((1, 4), 5, np.float32)

    assert [model(fives, np.int64(i))[0] for i in range(3)] == [7, 11, 15]
    assert gpu.launched is None or gpu.launched[:2] == ["update", "map"]
    assert model.session()(fives, np.int64(0))[0] == 7
    assert (pickle.loads(pickle.dumps(model)).state["cache"] == 5).all()
    model.state["cache"] = np.zeros((3, 4))
    assert model(fives, np.int64(0))[0] == 5
    model.state.reset()
    assert model(fives, np.int64(0))[0] == 7
    with pytest.raises(ValueError, match="read-only"):
        model.state["cache"][0] = 0


def test_arguments_and_buffers_are_held_to_the_signature(gpu):
    model, x, out = load_on_gpu(centring()), sample(8, 3).T, np.empty((3, 8), np.float32)
    assert model.run([x.astype(np.float64)], out=out) is out
    assert_close(out, x - x.max(0))
    with pytest.raises(eyas.ArgumentError, match=r"must have shape \[4, 8\]"):
        model.run([sample(4, 8)], out=out)
    with pytest.raises(eyas.ArgumentError, match=r"must have shape \[n, 8\]"):
        model(sample(3, 7))
    assert_close(model(x), out)


def test_concurrent_calls(gpu):
    model = load_on_gpu(centring())
    inputs = [sample(1 + i % 3, 8) * i for i in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for x, result in zip(inputs, pool.map(model, inputs), strict=True):
            assert_close(result, x - x.max(0))


def test_the_newest_variant_that_the_gpu_runs_is_taken(emulated):
    emulated.capability = 8, 6
    data = module_bytes(centring(), ["cuda:sm_90", "llvm-cpu", "cuda:sm_80", "cuda:sm_75"])
    assert_close(eyas.load(data, "cuda")(sample(3, 8)), eyas.load(data)(sample(3, 8)))
    assert b".target sm_80" in emulated.examples["cuModuleLoadData"][0]
    with pytest.raises(eyas.ExecutionError, match="is sm_86, but the module needs sm_90 or later"):
        load_on_gpu(centring())(sample(3, 8))


@pytest.mark.parametrize(
    ("function", "status", "message"),
    [
        ("cuInit", "NO_DEVICE", "there is no CUDA device"),
        ("cuModuleLoadData", "UNSUPPORTED_PTX_VERSION", "driver is too old"),
        ("cuLaunchKernel", "LAUNCH_FAILED", "cuLaunchKernel failed .CUDA_ERROR_LAUNCH_FAILED"),
    ],
)
def test_the_drivers_errors_are_named(emulated, function, status, message):
    emulated.failures[function] = getattr(emulated.CUresult, f"CUDA_ERROR_{status}")
    with pytest.raises(eyas.ExecutionError, match=message):
        load_on_gpu(centring())(sample(3, 8))
    assert emulated.context_depth == 0


def test_a_call_that_finds_no_memory_leaves_the_module_usable(emulated):
    model = load_on_gpu(build(lambda b, x: b.add(x, b.transpose(x, [1, 0])), tensor(N, 1)))
    emulated.memory_bytes = 1 << 20
    with pytest.raises(eyas.OutOfMemoryError, match="4,000,000 bytes on the GPU"):
        model(sample(1000, 1))
    assert_close(model(sample(9, 1)), sample(9, 1) + sample(9, 1).T)


def test_missing_bindings_name_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(eyas.ExecutionError, match="extra 'cuda'"):
        driver.bindings()


@pytest.fixture
def driverless_bindings():
    api = pytest.importorskip("cuda.bindings.driver")
    try:
        api.cuInit(0)
    except RuntimeError:
        return api
    pytest.skip("this machine has an NVIDIA driver")


def test_a_missing_driver_is_named(driverless_bindings):
    with pytest.raises(eyas.ExecutionError, match="NVIDIA driver cannot be loaded"):
        driver.Gpu(driverless_bindings)


def test_the_real_bindings_accept_what_the_mock_was_given(driverless_bindings, emulated):
    """They convert their arguments, and only then look for the driver."""
    model = load_on_gpu(centring())
    for rows in 3, 3, 90, 3:
        model(sample(rows, 8))
    profile(model, [sample(3, 8)], runs=1)
    with driver.the_gpu() as gpu:
        memory = driver.Allocation(gpu, 8)
        driver.Stream(gpu).copy(memory.address, memory.address + 4, 4)
    del model
    gc.collect()
    assert emulated.examples.keys() == {name for name in dir(emulated) if name.startswith("cu")}
    for name, arguments in emulated.examples.items():
        with pytest.raises(RuntimeError, match=r"NVIDIA|libcuda|not found"):
            getattr(driverless_bindings, name)(*arguments)


def test_the_commands_take_the_device(gpu, tmp_path):
    path, on_gpu = tmp_path / "model.eyas", ("--device", "cuda", "--input", "2xi64=7 2")
    path.write_bytes(module_bytes(lookup(), ["cuda", "reference"]))
    np.save(tmp_path / "y.npy", TABLE[[7, 2]])
    eyas_command("run", path, *on_gpu, "--expected-output", f"@{tmp_path / 'y.npy'}")
    assert "all 2 launches agree" in eyas_command("verify", path, *on_gpu).stdout
    report = json.loads(eyas_command("profile", path, *on_gpu, "--runs", 2, "--json").stdout)
    assert report["target"] == "cuda:sm_90" and len(report["dispatches"]) == 2
    report = json.loads(eyas_command("bench", path, *on_gpu, "--iterations", 2, "--json").stdout)
    assert report["device"] == "cuda"


@pytest.mark.parametrize(
    ("target", "version", "edges"),
    [("cuda:sm_90", 12030, 1), ("cuda:sm_90", 12020, 0), ("cuda:sm_80", 13000, 0)],
)
def test_launches_overlap_only_if_kernels_and_driver_can(emulated, target, version, edges):
    emulated.version = version
    model, x = load_on_gpu(centring(), target=target), sample(5, 8)
    for _ in range(2):
        assert_close(model(x), x - x.max(0))
    assert emulated.calls["cuGraphAddDependencies"] == edges
