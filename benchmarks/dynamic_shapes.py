"""A dynamic MiniLM against ones of fixed sizes: `python -m benchmarks.dynamic_shapes MODEL`."""

import statistics
import time
from typing import Final

import click
import numpy as np

import eyas
from benchmarks.models import sentences
from benchmarks.report import markdown_table

_SIZES: Final = ((1, 8), (1, 33), (1, 128), (8, 128), (32, 512))
_TURNS: Final = 5


@click.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False))
def main(model: str) -> None:
    dynamic, rows = eyas.compile(model), [["size", "dynamic ms", "static ms", "ratio"]]
    for size in _SIZES:
        inputs = sentences(np.random.default_rng(0), *size)
        times = {dynamic: [], eyas.compile(model, shapes=dict.fromkeys(inputs, size)): []}
        for _ in range(_TURNS):
            for module, samples in times.items():
                end = time.perf_counter() + 0.3
                while (start := time.perf_counter()) < end:
                    module(**inputs)
                    samples.append(time.perf_counter() - start)
        ours, fixed = (1e3 * statistics.median(samples) for samples in times.values())
        rows.append(["{}x{}".format(*size), f"{ours:.2f}", f"{fixed:.2f}", f"{ours / fixed:.2f}"])
    click.echo(markdown_table(rows))


if __name__ == "__main__":
    main()
