"""JAX programs, timed beside `jax.jit` and IREE. Run `python -m benchmarks.jax_programs --help`."""

import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import click
import jax
import numpy as np
from jax import lax
from jax import numpy as jnp

from benchmarks.engines import IREE_FLAGS, SETUPS, EngineError, execute, installed_version, script
from benchmarks.report import markdown_table
from eyas.format.dtypes import Array


@dataclass(frozen=True)
class Program:
    """`arguments` is a tuple of trees of arrays. With `shapes`, the export is polymorphic."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    shapes: Any = None

    def export(self) -> jax.export.Exported:
        specs = jax.export.symbolic_args_specs(self.arguments, self.shapes)
        return jax.export.export(jax.jit(self.function))(*specs)


def _normal(rng: np.random.Generator, *shape: int) -> Array:
    return rng.standard_normal(shape, np.float32)


def _weights(rng: np.random.Generator, *shape: int) -> Array:
    return _normal(rng, *shape) / np.float32(np.prod(shape[:-1]) ** 0.5)


def _layer_norm(x: Any) -> Any:
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)


def transformer(rng: np.random.Generator, small: bool) -> Program:
    """A causal decoder's forward pass, from tokens to logits."""
    layers, length, width, heads, words = (1, 9, 16, 2, 50) if small else (4, 128, 256, 4, 4096)

    def forward(parameters: Any, tokens: Any) -> Any:
        x = parameters["words"][tokens] + parameters["positions"]
        for layer in parameters["layers"]:
            mixed = (_layer_norm(x) @ layer["qkv"]).reshape(*tokens.shape, 3, heads, -1)
            q, k, v = jnp.moveaxis(mixed, 2, 0)
            scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(width // heads)
            weights = jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -jnp.inf))
            x += jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape) @ layer["out"]
            x += jax.nn.gelu(_layer_norm(x) @ layer["up"]) @ layer["down"]
        return _layer_norm(x) @ parameters["words"].T

    sizes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
    parameters = {
        "words": _weights(rng, words, width),
        "positions": _weights(rng, length, width),
        "layers": [
            {name: _weights(rng, m * width, n * width) for name, (m, n) in sizes.items()}
            for _ in range(layers)
        ],
    }
    return Program(forward, (parameters, rng.integers(words, size=(2, length), dtype=np.int32)))


def training_step(rng: np.random.Generator, small: bool) -> Program:
    """A convolutional net's loss and gradients, and an update with Adam."""
    batch, side, channels = (3, 8, 4) if small else (32, 32, 32)

    def loss_of(parameters: Any, images: Any, labels: Any) -> Any:
        x, layouts = images, ("NHWC", "HWIO", "NHWC")
        for kernel, bias in parameters["convolutions"]:
            x = lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layouts)
            tile = (1, 2, 2, 1)
            x = lax.reduce_window(jax.nn.relu(x + bias), -np.inf, lax.max, tile, tile, "VALID")
        scores = jax.nn.log_softmax(x.reshape(batch, -1) @ parameters["dense"])
        return -jnp.take_along_axis(scores, labels[:, None], 1).mean()

    def step(parameters: Any, mean: Any, square: Any, count: Any, images: Any, labels: Any) -> Any:
        loss, gradients = jax.value_and_grad(loss_of)(parameters, images, labels)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradients)
        square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, square, gradients)

        def updated(p: Any, m: Any, s: Any) -> Any:
            return p - 1e-3 * m / (1 - 0.9**count) / (jnp.sqrt(s / (1 - 0.999**count)) + 1e-8)

        return jax.tree.map(updated, parameters, mean, square), mean, square, loss

    parameters = {
        "convolutions": [
            (_weights(rng, 3, 3, m, n), _normal(rng, n) / 10)
            for m, n in ((3, channels), (channels, 2 * channels))
        ],
        "dense": _weights(rng, (side // 4) ** 2 * 2 * channels, 10),
    }
    mean = jax.tree.map(lambda p: p / 100, parameters)
    square = jax.tree.map(lambda p: p * p / 100 + 1e-4, parameters)
    data = _normal(rng, batch, side, side, 3), rng.integers(10, size=batch, dtype=np.int32)
    return Program(step, (parameters, mean, square, np.array(3, np.float32), *data))


def recurrent(rng: np.random.Generator, small: bool) -> Program:
    """A GRU under `scan`."""
    steps, batch, width = (5, 2, 8) if small else (100, 16, 256)

    def run(input_weights: Any, state_weights: Any, inputs: Any) -> Any:
        def cell(state: Any, x: Any) -> Any:
            fed, kept = jnp.split(x @ input_weights, 3, 1), jnp.split(state @ state_weights, 3, 1)
            reset, update = (jax.nn.sigmoid(fed[i] + kept[i]) for i in range(2))
            state = update * state + (1 - update) * jnp.tanh(fed[2] + reset * kept[2])
            return state, state

        return lax.scan(cell, jnp.zeros((batch, width)), inputs)

    weights = [_weights(rng, width, 3 * width) for _ in range(2)]
    return Program(run, (*weights, _normal(rng, steps, batch, width)))


def stencil(rng: np.random.Generator, small: bool) -> Program:
    """Heat spreading over a plate, under `fori_loop`."""
    steps, side = (4, 11) if small else (100, 512)

    def step(_: Any, u: Any) -> Any:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u.at[1:-1, 1:-1].set(0.2 * (u[1:-1, 1:-1] + around))

    return Program(lambda u: lax.fori_loop(0, steps, step, u), (_normal(rng, side, side),))


def sampling(rng: np.random.Generator, small: bool) -> Program:
    """Normal, Bernoulli and categorical samples from `jax.random`."""
    rows, columns = (4, 10) if small else (256, 1024)

    def sample(key: Any, logits: Any) -> Any:
        first, second, third = jax.random.split(key, 3)
        noise = jax.random.normal(first, logits.shape)
        kept = jax.random.bernoulli(second, 0.9, logits.shape)
        return jnp.where(kept, noise, 0), jax.random.categorical(third, logits)

    return Program(sample, (np.array([0, 42], np.uint32), _normal(rng, rows, columns)))


def polymorphic_batch(rng: np.random.Generator, small: bool) -> Program:
    """A perceptron that is exported for any batch size, and centres its batch."""
    batch, width = (5, 8) if small else (96, 512)

    def classify(layers: Any, x: Any) -> Any:
        x -= x.mean(0)
        for weights, bias in layers:
            x = jax.nn.silu(x @ weights + bias)
        return jax.nn.softmax(x)

    layers = [(_weights(rng, width, width), _normal(rng, width)) for _ in range(3)]
    return Program(classify, (layers, _normal(rng, batch, width)), (None, "batch, _"))


PROGRAMS: Final = {
    make.__name__: make
    for make in (transformer, training_step, recurrent, stencil, sampling, polymorphic_batch)
}
# Far above rounding, and far below what a wrong program gives.
_TOLERANCE: Final = 1e-3


def _compiled(program: Program, engine: str, flags: Sequence[str], folder: Path) -> Path:
    """IREE is given fixed sizes, which `jax.jit` also specialises for."""
    artifact, text, module = (folder / f"program.{end}" for end in ("jaxexport", "mlir", engine))
    artifact.write_bytes(program.export().serialize())
    if engine == "eyas":
        execute([script("eyas"), "compile", artifact, "-o", module, "--no-cache"])
    elif engine == "iree":
        lowered = jax.jit(program.function, keep_unused=True).lower(*program.arguments)
        text.write_text(lowered.as_text(), encoding="utf-8")
        execute([script("iree-compile"), text, "-o", module, *IREE_FLAGS, *flags])
    return artifact if engine == "jax" else module


def _seconds(program: Program, engine: str, flags: Sequence[str], duration: float) -> float:
    """The median time of a call, in a process of its own. Wrong results are an error."""
    expected = jax.tree.leaves(jax.jit(program.function)(*program.arguments))
    with tempfile.TemporaryDirectory() as name:
        folder, inputs = Path(name), {}
        for i, array in enumerate(jax.tree.leaves(program.arguments)):
            inputs[f"input{i}"] = str(folder / f"input{i}.npy")
            np.save(inputs[f"input{i}"], array)
        job = {
            "engine": engine,
            "path": str(_compiled(program, engine, flags, folder)),
            "cache": None,
            "inputs": inputs,
            "outputs": str(folder / "outputs.npz"),
            "threads": os.cpu_count(),
            "seconds": duration,
        }
        printed = execute([sys.executable, Path(__file__).with_name("worker.py"), json.dumps(job)])
        with np.load(folder / "outputs.npz") as archive:
            pairs = zip(archive.values(), expected, strict=True)
            if not all(np.allclose(*pair, _TOLERANCE, _TOLERANCE) for pair in pairs):
                raise EngineError("its results differ from those of jax.jit")
    return float(statistics.median(json.loads(printed.splitlines()[-1])["latencies"]))


def _best_seconds(name: str, program: Program, engine: str, duration: float) -> float | None:
    if engine == "iree" and not installed_version(engine):
        return None
    times = []
    for flags in [setup.flags for setup in SETUPS if setup.engine == engine] or [()]:
        try:
            times.append(_seconds(program, engine, flags, duration))
        except EngineError as error:
            click.echo(f"{name} on {engine}: {error}", err=True)
    return min(times, default=None)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(PROGRAMS)))
@click.option("--seconds", default=2.0, help="How long to time each engine on each program.")
def main(names: Sequence[str], seconds: float) -> None:
    """Time the named programs, or all, on all cores. A ratio above 1 means Eyas is faster."""
    rows, ratios = [["program", "Eyas ms", "jax.jit ms", "IREE ms", "vs jax.jit"]], []
    for name in names or PROGRAMS:
        program = PROGRAMS[name](np.random.default_rng(0), False)
        times = [_best_seconds(name, program, e, seconds) for e in ("eyas", "jax", "iree")]
        ratio = times[1] / times[0] if times[0] and times[1] else None
        ratios += [ratio] if ratio else []
        cells = [f"{time * 1e3:.3f}" if time else "-" for time in times]
        rows.append([name, *cells, f"{ratio:.2f}" if ratio else "-"])
    click.echo(markdown_table(rows))
    if len(ratios) < len(rows) - 1:
        raise click.ClickException("Eyas or JAX failed on a program")
    click.echo(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f} times jax.jit's speed")


if __name__ == "__main__":
    main()
