"""Loads and runs one model in one engine, in a process that imports nothing else.

Its start-up time and peak memory are among the measurements.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

# Takes the inputs in the model's order, and gives the call to time and a way to list its outputs.
type Loaded = tuple[Callable[[], Any], Callable[[Any], Any]]
type Inputs = dict[str, Any]

# Calls are timed in batches at least this long, so that the clock is no part of a short one.
_BATCH_SECONDS = 2e-4


def _as_list(results: Any) -> Any:
    return results if isinstance(results, tuple | list) else [results]


def load_eyas(path: str, inputs: Inputs, threads: int, cache: str | None) -> Loaded:
    import eyas

    model = eyas.load(path, threads=threads)
    names = [spec.name for spec in model.inputs]
    arguments = [inputs[name] for name in (names if inputs.keys() >= {*names} else inputs)]
    return lambda: model(*arguments), _as_list


def load_onnxruntime(path: str, inputs: Inputs, threads: int, cache: str | None) -> Loaded:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if cache and Path(cache).exists():
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        path = cache
    elif cache:
        options.optimized_model_filepath = cache
        for key, value in ("file_name", f"{Path(cache).name}.data"), ("min_size_in_bytes", "1024"):
            options.add_session_config_entry(
                f"session.optimized_model_external_initializers_{key}", value
            )
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, inputs), _as_list


def load_openvino(path: str, inputs: Inputs, threads: int, cache: str | None) -> Loaded:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It then uses a stub.
    import openvino

    # Left to itself it would compute in bf16 on CPUs that have it.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    settings |= {"PERFORMANCE_HINT": "LATENCY"} | ({"CACHE_DIR": cache} if cache else {})
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True), lambda results: results.to_tuple()


def load_iree(path: str, inputs: Inputs, threads: int, cache: str | None) -> Loaded:
    import iree.runtime

    iree.runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
    module = iree.runtime.load_vm_flatbuffer_file(path, driver="local-task")
    name = module.vm_module.function_names[0].removesuffix("$async")
    function, arguments = module[name], [*inputs.values()]
    return lambda: [result.to_host() for result in _as_list(function(*arguments))], _as_list


def load_jax(path: str, inputs: Inputs, threads: int, cache: str | None) -> Loaded:
    """XLA takes all cores. The arguments are on its device already, and the results stay there."""
    import jax

    exported = jax.export.deserialize(bytearray(Path(path).read_bytes()))
    arguments, _ = jax.tree.unflatten(exported.in_tree, jax.device_put([*inputs.values()]))
    function = jax.jit(exported.call)
    return lambda: jax.block_until_ready(function(*arguments)), jax.tree.leaves


LOADERS = {
    "jax": load_jax,
    "eyas": load_eyas,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
    "iree": load_iree,
}


def _peak_bytes() -> int | None:
    # Not getrusage, whose figure a new process inherits from its parent.
    status = Path("/proc/self/status")
    for line in status.read_text().splitlines() if status.exists() else ():
        if line.startswith("VmHWM:"):
            return int(line.split()[1]) * 1024
    return None


def _seconds_each(call: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def latencies(call: Callable[[], object], seconds: float) -> list[float]:
    warm_until = time.perf_counter() + seconds / 5
    typical = _seconds_each(call, 1)
    while time.perf_counter() < warm_until:
        typical = min(typical, _seconds_each(call, 1))
    batch, deadline = int(_BATCH_SECONDS / typical) + 1, time.perf_counter() + seconds
    samples: list[float] = []
    while len(samples) < 3 or time.perf_counter() < deadline:
        samples.append(_seconds_each(call, batch))
    return samples


def main() -> None:
    job = json.loads(sys.argv[1])
    inputs = {name: np.load(path) for name, path in job["inputs"].items()}
    call, outputs_of = LOADERS[job["engine"]](job["path"], inputs, job["threads"], job["cache"])
    results = call()
    report: dict[str, Any] = {"first_result_at": time.monotonic(), "peak_bytes": _peak_bytes()}
    np.savez(job["outputs"], *outputs_of(results))
    del results
    report["latencies"] = latencies(call, job["seconds"]) if job["seconds"] else []
    print(json.dumps(report))


if __name__ == "__main__":
    main()
