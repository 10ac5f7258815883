"""Many threads on one module, with random shapes: `python -m benchmarks.soak`. Linux only."""

import concurrent.futures
import itertools
import mmap
import os
from pathlib import Path

import click
import numpy as np
import onnx.parser
from onnx import numpy_helper

import eyas

_WIDTH, _VOCABULARY = 32, 100
_SAMPLES = 10
_TOLERANCE = 1e-4
# From the first half to the end. A leak of 200 bytes in each of 100,000 calls is more.
_FLAT_BYTES = 8 << 20
_MODEL = """
<ir_version: 10, opset_import: ["" : 20]>
attention (int64[batch, seq] ids) => (y, large) {
    x = Gather(table, ids)
    q = MatMul(x, projection)
    keys = Transpose<perm = [0, 2, 1]>(x)
    scores = MatMul(q, keys)
    weights = Softmax(scores)
    y = MatMul(weights, x)
    half = Constant<value_int = 50>()
    is_large = Greater(ids, half)
    large = NonZero(is_large)
}"""


class _Workload:
    def __init__(self) -> None:
        numbers, model = np.random.default_rng(0), onnx.parser.parse_model(_MODEL)
        self._table = numbers.standard_normal((_VOCABULARY, _WIDTH), np.float32) / 2
        self._projection = numbers.standard_normal((_WIDTH, _WIDTH), np.float32) / 4
        for name, array in ("table", self._table), ("projection", self._projection):
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        self._model = eyas.compile(model, cache=False)

    def is_right(self, seed: int) -> bool:
        """One call in 100 has a bad index and must fail, and one in 10 has a deadline."""
        numbers = np.random.default_rng(seed)
        shape = numbers.integers(1, 9), round(2 ** numbers.uniform(0, 8))
        ids = numbers.integers(0, _VOCABULARY, shape)
        is_bad = seed % 100 == 99
        ids[-1, -1] += is_bad * _VOCABULARY
        try:
            y, large = self._model.run([ids], timeout=600 if seed % 10 == 0 else None)
        except eyas.CheckError:
            return is_bad
        return (
            not is_bad
            and y.shape == (*shape, _WIDTH)
            and np.allclose(y, self._expected(ids), rtol=0, atol=_TOLERANCE)
            and np.array_equal(large, np.nonzero(ids > 50))
        )

    def _expected(self, ids: np.ndarray) -> np.ndarray:
        x = self._table[ids]
        scores = x @ self._projection @ x.swapaxes(1, 2)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True) @ x


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


@click.command()
@click.option("--threads", type=click.IntRange(1), default=8, show_default=True)
@click.option("--calls", type=click.IntRange(_SAMPLES), default=100_000, show_default=True)
def main(threads: int, calls: int) -> None:
    """Check each result against NumPy. The status is 1 if one is wrong, or if memory grows."""
    workload, wrong, sizes = _Workload(), 0, []

    def count_wrong(seeds: range) -> int:
        return sum(not workload.is_right(seed) for seed in seeds)

    click.echo("| Calls | Wrong | Resident MiB | Mappings | Threads |\n|---:|---:|---:|---:|---:|")
    with concurrent.futures.ThreadPoolExecutor(threads) as callers:
        for start, end in itertools.pairwise(calls * i // _SAMPLES for i in range(_SAMPLES + 1)):
            shares = [range(start + i, end, threads) for i in range(threads)]
            wrong += sum(callers.map(count_wrong, shares))
            sizes.append(_resident_bytes())
            mappings = len(Path("/proc/self/maps").read_text().splitlines())
            tasks = len(os.listdir("/proc/self/task"))
            click.echo(f"| {end:,} | {wrong} | {sizes[-1] / 2**20:.1f} | {mappings} | {tasks} |")
    growth_bytes = sizes[-1] - max(sizes[: _SAMPLES // 2])
    click.echo(f"\n{wrong} wrong; {growth_bytes / 2**20:+.1f} MiB over the most in the first half")
    raise SystemExit(wrong > 0 or growth_bytes > _FLAT_BYTES)


if __name__ == "__main__":
    main()
