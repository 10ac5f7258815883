"""Checks and times the CUDA target on a GPU: `python -m benchmarks.gpu [STEP]...`.

It needs no network. The models have their published shapes, and seeded random weights.
"""

import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import click
import numpy as np
import torch
import torch._inductor.config
import transformers as hf
from torch import nn

import eyas
from benchmarks.exports import _calibrated, _Outputs
from benchmarks.models import TOLERANCE, relative_error
from eyas.runtime.cuda.driver import the_gpu

_DEVICE: Final = "cuda"
_HALF_TOLERANCE: Final = 1e-2
_SANITIZERS: Final = ("memcheck", "racecheck", "synccheck", "initcheck")
_WARM_UP_CALLS: Final = 10
_ROUNDS: Final = 5
_CALLS_PER_ROUND: Final = 40
# Without PyTorch, whose own kernels would be checked too. The second call is a graph.
_TWO_CALLS: Final = (
    "import sys, eyas, numpy; model = eyas.load(sys.argv[1], device='cuda');"
    "[model(numpy.load(sys.argv[2])) for _ in range(2)]"
)

# A line of the report, and whether it meets its goal.
type Finding = tuple[str, bool]
type Step = Callable[[Case], Iterator[Finding]]


def _minilm() -> nn.Module:
    config = hf.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    return _Outputs(hf.BertModel(config, add_pooling_layer=False), "last_hidden_state")


def _resnet50() -> nn.Module:
    model = hf.ResNetForImageClassification(hf.ResNetConfig(num_labels=1000))
    return _calibrated(_Outputs(model, "logits"))


def _vit() -> nn.Module:
    return _Outputs(hf.ViTForImageClassification(hf.ViTConfig(num_labels=1000)), "logits")


def _gpt2() -> nn.Module:
    return _Outputs(hf.GPT2Model(hf.GPT2Config()), "last_hidden_state", use_cache=False)


# Each with the shape of one input. Those with one axis take tokens.
_MODELS: Final = {
    "minilm": (_minilm, (128,)),
    "resnet50": (_resnet50, (3, 224, 224)),
    "vit": (_vit, (3, 224, 224)),
    "gpt2": (_gpt2, (64,)),
}


@dataclass(frozen=True)
class Case:
    name: str
    batch: int
    dtype: torch.dtype
    folder: Path
    target: str

    def __str__(self) -> str:
        return f"{self.name}-{self.batch}-{str(self.dtype).removeprefix('torch.')}"

    def network(self) -> nn.Module:
        torch.manual_seed(0)
        model = _MODELS[self.name][0]()
        # Biases start as zeros and scales as ones, which a compiler could drop.
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter.data += 0.02 * torch.randn_like(parameter)
        return model.eval().to(self.dtype)

    def example(self) -> torch.Tensor:
        shape = (self.batch, *_MODELS[self.name][1])
        generator = torch.Generator().manual_seed(1)
        if len(shape) == 2:
            return torch.randint(1000, 30000, shape, generator=generator)
        return torch.randn(shape, generator=generator).to(self.dtype)

    def path(self, suffix: str) -> Path:
        return self.folder / f"{self}.{suffix}"

    @property
    def module_path(self) -> Path:
        return self.path("eyas")


def _use_equal_precision() -> None:
    """By default PyTorch's convolutions round their operands to TF32."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True


def _compile(case: Case) -> None:
    """The export is kept between runs. The module is not, since Eyas may have changed."""
    if not (source := case.path("onnx")).exists():
        torch.onnx.export(case.network(), (case.example(),), source, verbose=False)
    targets = [case.target, *["llvm-cpu"] * (case.batch == 1)]
    eyas.compile(source, targets=targets, cache=False).save(case.module_path)
    np.save(case.path("npy"), case.example().numpy())
    # The driver keeps what it has compiled.
    eyas.load(case.module_path, device="cuda")(case.example().numpy())


def _fill_inductor_cache(case: Case) -> None:
    """What it measures now, beside other work, is not kept."""
    _use_equal_precision()
    with torch.no_grad(), torch._inductor.config.patch(autotune_local_cache=False):
        compiled = torch.compile(case.network().to(_DEVICE), mode="reduce-overhead")
        compiled(case.example().to(_DEVICE))


def agreement(case: Case) -> Iterator[Finding]:
    x, model = case.example(), eyas.load(case.module_path, device="cuda")
    expected = eyas.load(case.module_path)(x.numpy())
    results = [model(x.numpy()), model(x.numpy()), _on_host(model(x.to(_DEVICE)))]
    error = relative_error(results[:1], [expected])
    yield f"relative error against the CPU {error:.1e}", error <= TOLERANCE
    is_repeated = all(np.array_equal(result, results[0]) for result in results)
    yield "the same bits launch by launch, as a graph, and through DLPack", is_repeated


def sanitizer(case: Case) -> Iterator[Finding]:
    if shutil.which("compute-sanitizer") is None:
        yield "compute-sanitizer is not on the PATH", False
        return

    def run(tool: str) -> Finding:
        command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", sys.executable]
        command += ["-c", _TWO_CALLS, str(case.module_path), str(case.path("npy"))]
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
        is_clean = finished.returncode == 0
        details = "" if is_clean else f"\n{finished.stdout[:2000]}{finished.stderr[-1000:]}"
        return f"compute-sanitizer --tool {tool}{details}", is_clean

    with ThreadPoolExecutor() as threads:
        yield from threads.map(run, _SANITIZERS)


def speed(case: Case) -> Iterator[Finding]:
    """Inputs and results stay on the GPU, and each call is waited for."""
    network, x = case.network().to(_DEVICE), case.example().to(_DEVICE)
    engines: dict[str, Callable[[torch.Tensor], Any]] = {
        "eyas": eyas.load(case.module_path, device="cuda"),
        "eager": network,
        "torch.compile": torch.compile(network, mode="reduce-overhead"),
    }
    is_half = case.dtype is torch.float16
    with torch.no_grad():
        error = relative_error([_on_host(engines["eyas"](x))], [_on_host(network(x)[0])])
        seconds = _median_seconds(engines, x)
    torch.compiler.reset()
    tolerance = _HALF_TOLERANCE if is_half else TOLERANCE
    yield f"relative error against PyTorch {error:.1e}", error <= tolerance
    goals = {"torch.compile": 0.7} if is_half else {"eager": 2.0, "torch.compile": 1.0}
    for peer, goal in goals.items():
        ratio = seconds[peer] / seconds["eyas"]
        times = f"{1e3 * seconds['eyas']:.3f} ms, {peer} {1e3 * seconds[peer]:.3f} ms"
        yield f"{times}: {ratio:.2f} times as fast, goal {goal}", ratio >= goal


def _on_host(tensor: torch.Tensor) -> Any:
    return tensor.float().cpu().numpy()


def _median_seconds(engines: dict[str, Callable[[Any], Any]], x: Any) -> dict[str, float]:
    def timed(engine: Callable[[Any], Any]) -> float:
        start = time.perf_counter()
        engine(x)
        torch.cuda.synchronize()
        return time.perf_counter() - start

    samples: dict[str, list[float]] = {name: [] for name in engines}
    # In turns, so that a change of clock speed falls on all of them.
    for _ in range(_ROUNDS):
        for name, engine in engines.items():
            times = [timed(engine) for _ in range(_WARM_UP_CALLS + _CALLS_PER_ROUND)]
            samples[name] += times[_WARM_UP_CALLS:]
    return {name: statistics.median(times) for name, times in samples.items()}


def _run_tests() -> Finding:
    tests = Path(__file__).parent.parent / "tests" / "cuda"
    environment = os.environ | {"EYAS_TEST_GPU": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command = [sys.executable, "-m", "pytest", "-q", "-n", "8", "--tb=short", str(tests)]
    return "tests/cuda on this GPU", not subprocess.call(command, env=environment)


# Each with its batch sizes and types.
_STEPS: Final = {
    "agreement": (agreement, [(1, torch.float32)]),
    "speed": (speed, [(1, torch.float32)]),
    "half": (speed, [(32, torch.float16)]),
    "sanitizer": (sanitizer, [(1, torch.float32), (2, torch.float16)]),
}


def _prepare(work: list[tuple[Step, Case]]) -> None:
    """On all cores, before anything is timed."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(_fill_inductor_cache, case) for run, case in work if run is speed]
        jobs += [pool.submit(_compile, case) for case in dict.fromkeys(case for _, case in work)]
        for job in jobs:
            job.result()


@click.command()
@click.argument("steps", nargs=-1, type=click.Choice(["tests", *_STEPS]))
@click.option("--model", "names", multiple=True, type=click.Choice(list(_MODELS)))
@click.option("--target", default="cuda:sm_90", show_default=True)
@click.option("--folder", type=Path, default="build/gpu", show_default=True)
def main(steps: tuple[str, ...], names: tuple[str, ...], target: str, folder: Path) -> None:
    """Run some steps, or all, on some models, or all. The status is 1 if any goal is missed."""
    try:
        the_gpu()
    except eyas.ExecutionError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    _use_equal_precision()
    folder.mkdir(parents=True, exist_ok=True)
    work = [
        (run, Case(name, batch, dtype, folder, target))
        for step, (run, forms) in _STEPS.items()
        if step in steps or not steps
        for batch, dtype in forms
        for name in names or _MODELS
    ]
    outcomes = []

    def report(subject: object, text: str, is_met: bool) -> None:
        outcomes.append(is_met)
        click.echo(f"{'ok    ' if is_met else 'MISSED'} {subject}: {text}")

    def check(run: Step, case: Case) -> None:
        try:
            for finding in run(case):
                report(case, *finding)
        except eyas.EyasError as error:
            report(case, str(error), False)

    if "tests" in steps or not steps:
        report("tests", *_run_tests())
    _prepare(work)
    # The sanitizers come last, and only they run beside each other.
    with ThreadPoolExecutor(len(_MODELS)) as threads:
        untimed = []
        for run, case in work:
            if run is sanitizer:
                untimed.append(threads.submit(check, run, case))
            else:
                check(run, case)
        for job in untimed:
            job.result()
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
