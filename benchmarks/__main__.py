"""The benchmark's command line."""

import compileall
import json
import platform
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import click
import platformdirs

import eyas
from benchmarks import report
from benchmarks.agreement import Agreement, check_agreement
from benchmarks.engines import DISTRIBUTIONS, installed_version
from benchmarks.models import MODELS, SETS, Model
from benchmarks.speed import Settings, compare
from eyas.compiler.targets.llvm_cpu.llvm import host_cpu_name
from eyas.format.cpu_count import default_thread_count
from eyas.tools.profile import measure_limits


def _say(message: str) -> None:
    click.echo(message, err=True)


def _chooses_models(command: Callable[..., None]) -> Callable[..., None]:
    folder = click.option(
        "--models",
        "folder",
        type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
        default=platformdirs.user_cache_path("eyas-benchmarks"),
        show_default=True,
        help="The folder of NAME.onnx files. Those missing are downloaded or exported.",
    )
    names = click.argument("names", nargs=-1, type=click.Choice([*SETS, *MODELS]))
    return names(folder(command))


def _fetched(names: Sequence[str], folder: Path, *, quantized: bool = True) -> list[Model]:
    """All are fetched before any is measured, so that a missing one does not end a long run."""
    models: list[Model] = []
    for name in names or ["main"]:
        if name in SETS:
            models += [model for model in SETS[name] if quantized or not model.approximates]
        elif MODELS[name].approximates and not quantized:
            raise click.UsageError(f"{name} is quantised; `speed` checks its answers")
        else:
            models.append(MODELS[name])
    originals = [MODELS[model.approximates] for model in models if model.approximates]
    for model in *models, *originals:
        try:
            model.fetch(folder)
        except ImportError as error:
            remedy = "install the `bench` extra"
            raise click.ClickException(f"cannot make {model.name}: {error}; {remedy}") from error
        except OSError as error:
            raise click.ClickException(f"cannot fetch {model.name}: {error}") from error
    return list(dict.fromkeys(models))


_threads = click.option(
    "--threads", type=click.IntRange(1), default=default_thread_count, help="By default, all."
)


@click.group(invoke_without_command=True)
@click.pass_context
def main(context: click.Context) -> None:
    """Eyas beside ONNX Runtime, OpenVINO and IREE. Without a command, it runs `speed`.

    Each command takes the names of models or of sets; the default is the set `main`.
    """
    if context.invoked_subcommand is None:
        speed.main([], "benchmarks speed")


@main.command()
@_chooses_models
@_threads
@click.option(
    "--engine",
    "-e",
    "peers",
    multiple=True,
    type=click.Choice([engine for engine in DISTRIBUTIONS if engine != "eyas"]),
    help="A peer to run (repeatable). By default, all that are installed.",
)
@click.option("--rounds", type=click.IntRange(1), default=3, help="Processes for each setup.")
@click.option("--seconds", type=click.FloatRange(0.01), default=1.5, help="Timed in each process.")
@click.option("--json", "json_file", type=click.File("w"), help="Also write the results here.")
def speed(
    names: Sequence[str], folder: Path, peers: Sequence[str], json_file: IO[str] | None, **how: Any
) -> None:
    """Latency, start-up, memory and compile time. Fails if Eyas refuses a model or is wrong."""
    versions = {engine: installed_version(engine) for engine in ("eyas", *(peers or DISTRIBUTIONS))}
    for engine in (engine for engine, version in versions.items() if not version):
        if peers:
            raise click.UsageError(f"{engine} is not installed")
        _say(f"{engine} is not installed, so it is left out")
    if not versions.get("onnxruntime"):
        _say("without onnxruntime, no answer is checked")
    installed = {engine: version for engine, version in versions.items() if version}
    models = _fetched(names, folder)
    settings = Settings(folder, list(installed), **how)
    # As pip does for the peers. In a checkout, each new process might have to parse the source.
    compileall.compile_dir(Path(eyas.__file__).parent, quiet=2)
    limits = measure_limits(settings.threads)
    comparisons = [compare(model, settings, _say) for model in models]
    about = {"CPU": f"{platform.machine()} {host_cpu_name()}", **installed}
    click.echo(report.as_text(comparisons, limits, about))
    if json_file:
        json.dump(report.as_json(comparisons, limits, about), json_file, indent=2)
    if any(
        "eyas" in comparison.failures or comparison.is_wrong("eyas") for comparison in comparisons
    ):
        raise SystemExit(1)


@main.command()
@_chooses_models
@_threads
def agreement(names: Sequence[str], folder: Path, threads: int) -> None:
    """Relative L2 error against ONNX Runtime: MiniLM at five sizes, the others at one."""
    if not installed_version("onnxruntime"):
        raise click.UsageError("onnxruntime is not installed")
    results: list[Agreement] = []
    for model in _fetched(names, folder, quantized=False):
        _say(f"checking {model.name}")
        results += check_agreement(model, folder, threads)
    rows = [
        [r.model, r.size, "-" if r.failure else f"{r.error:.1e}", "ok" if r.holds else "FAILED"]
        for r in results
    ]
    click.echo(report.markdown_table([["model", "input", "error", "verdict"], *rows]))
    for result in (result for result in results if result.failure):
        click.echo(f"\n- {result.model} failed in {result.failure}")
    if not all(result.holds for result in results):
        raise SystemExit(1)


@main.command()
@_chooses_models
def fetch(names: Sequence[str], folder: Path) -> None:
    """Download or export the models, and print their paths."""
    for model in _fetched(names, folder):
        click.echo(model.fetch(folder))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
