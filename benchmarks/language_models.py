"""Language models: `python -m benchmarks.language_models speed|position|agreement|perplexity`.

llama.cpp is `llama-cpp-python`, built from source for this CPU, with the `gguf` package.
"""

import functools
import math
import multiprocessing
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Final

import click
import numpy as np

from benchmarks.llama_cpp_peer import TYPES, LlamaCpp, write_gguf
from benchmarks.report import markdown_table
from eyas.format.cpu_count import default_thread_count
from eyas.tools import generate
from eyas.tools.profile import measure_limits

SMOL: Final = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2: Final = "openai-community/gpt2"
PROMPTS: Final = (
    "Why is the sky blue?",
    "Write a long story about a lighthouse keeper.",
    "def fibonacci(n):",
    "Explain, step by step, how to bake bread. " * 40,
)
_PREFILLED: Final = 512
_DECODED: Final = 128


def _in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _save(name: str, weights: str | None, path: Path) -> int:
    """Gives the bytes of weights, all of which a step reads."""
    model = generate.load(name, weights=weights)
    model.save(path)
    return sum(extent.size_bytes for extent in {*model.module.program.variants[0].constants})


def _step_seconds(model: Any, tokens: Any, first: int, count: int) -> float:
    model.logits(tokens[:first])
    start = time.perf_counter()
    for length in range(first + 1, first + count + 1):
        model.logits(tokens[:length]).argmax()
    return (time.perf_counter() - start) / count


def _rates(load: Callable[[], Any]) -> tuple[float, float, Any]:
    model, random = load(), np.random.default_rng(0)
    prompts = random.integers(100, 20000, (3, _PREFILLED))
    seconds = []
    for tokens in prompts:
        start = time.perf_counter()
        model.logits(tokens)
        seconds.append(time.perf_counter() - start)
    step = _step_seconds(model, prompts[0], 32, _DECODED)
    return _PREFILLED / statistics.mean(seconds[1:]), 1 / step, model.logits(prompts[0, :32]).copy()


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--rounds", default=3)
def speed(rounds: int) -> None:
    """Tokens a second, beside the faster of llama.cpp's two attention kernels."""
    from huggingface_hub import snapshot_download

    folder = Path(snapshot_download(SMOL, allow_patterns=["*.json", "*.safetensors"]))
    threads = default_thread_count()
    rows = [["weights", "prefill", "llama.cpp", "ratio", "decode", "llama.cpp", "ratio", "GB/s"]]
    for weights, (peer_type, _) in TYPES.items():
        with tempfile.TemporaryDirectory() as scratch:
            own, peer = Path(scratch, "model.eyas"), Path(scratch, "model.gguf")
            size_bytes = _in_own_process(_save, SMOL, weights, own)
            _in_own_process(write_gguf, folder, peer, weights)
            loaders = [functools.partial(generate.load, own)]
            loaders += [functools.partial(LlamaCpp, str(peer), threads, on) for on in (False, True)]
            runs = defaultdict(list)
            for _ in range(rounds):
                for load in loaders:
                    runs[load].append(_in_own_process(_rates, load))
        if np.corrcoef([done[0][2] for done in runs.values()]).min() < 0.8:
            raise click.ClickException("the engines do not run the same model")
        cells = []
        for measure in 0, 1:
            ours, *theirs = (statistics.median(r[measure] for r in done) for done in runs.values())
            cells += [f"{ours:.0f}", f"{max(theirs):.0f}", f"{ours / max(theirs):.2f}"]
        rows.append([f"{weights or 'bf16'}, {peer_type}", *cells, f"{ours * size_bytes / 1e9:.0f}"])
    click.echo(f"{markdown_table(rows)}\n\n{measure_limits(threads)}")


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


@main.command()
def position() -> None:
    """The time of a step, and memory, early and late in the context."""
    with tempfile.TemporaryDirectory() as scratch:
        _in_own_process(_save, SMOL, None, Path(scratch, "model.eyas"))
        model = generate.load(Path(scratch, "model.eyas"))
    tokens = np.random.default_rng(0).integers(100, 20000, 2100)
    row_bytes = sum(array[:, :, 0].nbytes for array in model.module.state.values())
    rows = [["position", "ms a token", "cache MB", "resident MB, less the cache"]]
    sessions = {100: model, 2000: model.session()}
    cache, memory, seconds = 0.0, {}, defaultdict(list)
    for first, session in sessions.items():
        _step_seconds(session, tokens, first, 20)
        cache += first * row_bytes / 1e6
        memory[first] = [f"{first * row_bytes / 1e6:.0f}", f"{_resident_megabytes() - cache:.0f}"]
    for _ in range(30):  # In turns, since the memory's speed drifts.
        for first, session in sessions.items():
            seconds[first].append(_step_seconds(session, tokens, first, 10))
    rows += [[str(n), f"{statistics.median(seconds[n]) * 1e3:.2f}", *memory[n]] for n in sessions]
    click.echo(f"{markdown_table(rows)}\n\n{measure_limits(default_thread_count())}")


@main.command()
def agreement() -> None:
    """Whether 64 greedy tokens are those of `transformers` in f32."""
    import torch
    import transformers

    differences = 0
    for name in SMOL, GPT2:
        ours = generate.load(name)
        theirs = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        for prompt in PROMPTS:
            result = ours.generate(prompt, max_tokens=64)
            given = torch.tensor([result.prompt_tokens])
            expected = theirs.generate(given, attention_mask=given >= 0, max_new_tokens=64)
            agrees = result.tokens == expected[0, given.shape[1] :].tolist()
            differences += not agrees
            verdict = "the same" if agrees else "DIFFERENT"
            click.echo(f"{name}, {given.shape[1]} + {len(result.tokens)} tokens: {verdict}")
    raise SystemExit(differences > 0)


@main.command()
@click.option("--model", "name", default=SMOL)
@click.option("--windows", default=8)
def perplexity(name: str, windows: int) -> None:
    """On windows of 512 tokens, evenly spread over the language reference that Python ships."""
    from pydoc_data.topics import topics

    for weights in TYPES:
        model, losses = generate.load(name, weights=weights), []
        tokens = np.array(model.tokenize("\n".join(topics.values()), raw=True))
        for start in np.linspace(0, len(tokens) - _PREFILLED, windows, dtype=int):
            for end in range(start + 1, start + _PREFILLED):
                logits = model.logits(tokens[start:end])
                logits -= logits.max()
                losses.append(math.log(np.exp(logits).sum()) - logits[tokens[end]])
        click.echo(f"{weights or 'exact'}: {math.exp(np.mean(losses)):.2f}")


if __name__ == "__main__":
    main()
