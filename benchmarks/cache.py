"""A first compile against a second: `python -m benchmarks.cache MODEL...`."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

import click

# Each is a new process. The first times only the call; the second is timed from outside.
_LIBRARY = (
    "import eyas, sys, time; clocks = lambda: (time.perf_counter(), time.process_time());"
    "before = clocks(); eyas.compile(sys.argv[1]); print(*map(float.__sub__, clocks(), before))"
)
_COMMAND = "from eyas.cli.main import main; main()"


def _library(model: str, folder: str) -> list[float]:
    return [*map(float, _python(folder, _LIBRARY, model).split())]


def _command(model: str, folder: str) -> list[float]:
    def clocks() -> tuple[float, float]:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    before = clocks()
    _python(folder, _COMMAND, "compile", model, "-o", os.path.join(folder, "module.eyas"))
    return [now - then for now, then in zip(clocks(), before, strict=True)]


def _python(folder: str, *arguments: str) -> str:
    environment = {**os.environ, "EYAS_CACHE_DIR": folder}
    return subprocess.check_output([sys.executable, "-c", *arguments], env=environment, text=True)


@click.command()
@click.argument("models", nargs=-1, required=True, type=click.Path(exists=True))
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
def main(models: tuple[str, ...], rounds: int) -> None:
    """Print median seconds, from an empty cache and then from a full one."""
    click.echo(
        "| Model | Through | Wall, first / second | CPU, first / second |\n|---|---|---|---|"
    )
    for model in models:
        for name, run in ("`eyas.compile`", _library), ("`eyas compile`", _command):
            samples = []
            for _ in range(rounds):
                with tempfile.TemporaryDirectory() as folder:
                    samples.append([*run(model, folder), *run(model, folder)])
            medians = [*map(statistics.median, zip(*samples, strict=True))]
            pairs = zip(medians[:2], medians[2:], strict=True)
            cells = " | ".join(f"{a:.2f} / {b:.2f} s ({a / b:.1f}x)" for a, b in pairs)
            click.echo(f"| {os.path.basename(model)} | {name} | {cells} |")


if __name__ == "__main__":
    main()
