"""PyTorch models through both entry points, timed beside eager PyTorch and Inductor.

Run `python -m benchmarks.pytorch_models --help`. The weights are seeded, and all is in f32.
"""

import importlib
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Final

import click
import numpy as np
import torch
import transformers
from torch.export import Dim

import eyas
from benchmarks.engines import EngineError, execute
from benchmarks.models import relative_error
from benchmarks.report import markdown_table
from benchmarks.worker import latencies

MODELS: Final[dict[str, Callable[[], Any]]] = {
    "resnet50": lambda: transformers.ResNetModel(transformers.ResNetConfig()),
    "bert": lambda: transformers.BertModel(transformers.BertConfig()),
    "vit": lambda: transformers.ViTModel(transformers.ViTConfig()),
    "t5": lambda: transformers.T5Model(transformers.T5Config(use_cache=False)),
}
OURS: Final = ("export", "backend")
PEERS: Final = ("eager", "inductor", "inductor-freezing")
_MAX_RELATIVE_ERROR: Final = 1e-4


def inputs_for(name: str, batch: int = 1, length: int = 128) -> dict[str, Any]:
    if name in ("resnet50", "vit"):
        return {"pixel_values": torch.randn(batch, 3, 224, 224)}
    ids = torch.randint(30000, (batch, length))
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    return inputs | ({"decoder_input_ids": ids[:, :32].clone()} if name == "t5" else {})


def prepared(name: str, model: Any, engine: str) -> Callable[..., Any]:
    """BERT's batch and length are dynamic in every engine."""
    is_dynamic = name == "bert"
    if engine == "eager":
        return model
    if engine == "export":
        example = inputs_for(name, 2 if is_dynamic else 1)
        axes = {0: Dim("batch"), 1: Dim("length", max=512)} if is_dynamic else None
        shapes = dict.fromkeys(example, axes)
        return eyas.compile(torch.export.export(model, (), example, dynamic_shapes=shapes))
    if engine == "backend":
        return torch.compile(model, backend="eyas", dynamic=is_dynamic)
    importlib.import_module("torch._inductor.config").freezing = engine.endswith("freezing")
    return torch.compile(model, dynamic=is_dynamic)


@torch.no_grad()
def work(name: str, engine: str, seconds: float, output: str) -> None:
    """What each engine's process does."""
    torch.manual_seed(0)
    model, inputs = MODELS[name]().eval(), inputs_for(name)
    call = prepared(name, model, engine)
    np.save(output, np.asarray(call(**inputs)[0]))
    print(json.dumps(statistics.median(latencies(lambda: call(**inputs), seconds))))


def _seconds(name: str, engine: str, duration: float, folder: Path) -> float | None:
    """The median time of a call. A result that differs from eager's is a failure."""
    output = folder / f"{engine}.npy"
    job = json.dumps([name, engine, duration, str(output)])
    try:
        printed = execute([sys.executable, "-m", "benchmarks.pytorch_models", "--job", job])
        error = relative_error([np.load(output)], [np.load(folder / "eager.npy")])
        if error > _MAX_RELATIVE_ERROR:
            raise EngineError(f"its result differs from eager PyTorch's by {error:.1e}")
    except (EngineError, OSError) as failure:
        click.echo(f"{name} on {engine}: {failure}", err=True)
        return None
    return float(printed.splitlines()[-1])


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(MODELS)))
@click.option("--seconds", default=3.0, help="How long to time each engine on each model.")
@click.option("--inductor/--no-inductor", default=True, help="It compiles for minutes.")
@click.option("--job", hidden=True)
def main(names: Sequence[str], seconds: float, inductor: bool, job: str | None) -> None:
    """Time the named models, or all. A ratio above 1 means Eyas is faster than the best peer."""
    if job:
        work(*json.loads(job))
        return
    peers, failed = PEERS if inductor else PEERS[:1], False
    rows = [["model", *(f"{e} ms" for e in (*peers, *OURS)), *(f"{e} ratio" for e in OURS)]]
    for name in names or MODELS:
        with tempfile.TemporaryDirectory() as folder:
            times = {e: _seconds(name, e, seconds, Path(folder)) for e in (*peers, *OURS)}
        best = min(filter(None, map(times.get, peers)), default=None)
        ratios = [f"{best / time:.2f}" if best and (time := times[e]) else "-" for e in OURS]
        rows.append([name, *(f"{t * 1e3:.2f}" if t else "-" for t in times.values()), *ratios])
        failed |= "-" in ratios
    click.echo(markdown_table(rows))
    if failed:
        raise click.ClickException("Eyas or eager PyTorch failed on a model")


if __name__ == "__main__":
    main()
