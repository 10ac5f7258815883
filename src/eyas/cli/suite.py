"""`eyas suite`."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

import eyas
from eyas.batch.executor import open_executor
from eyas.cli import options
from eyas.cli.batches import executor_options, progress_bar
from eyas.cli.bench import measure
from eyas.cli.inputs import complete_inputs
from eyas.cli.messages import printable
from eyas.cli.results import mismatch
from eyas.cli.values import match_values, parse_values
from eyas.format.atomic_file import atomic_file
from eyas.runtime.devices import choose_variant
from eyas.tools import suite
from eyas.tools.suite import report

_suite_options = options.all_of(
    click.argument("manifest"),
    click.option(
        "--root", default=".", metavar="DIR", show_default=True, help="Where the tree goes."
    ),
)


@click.group("suite")
def command() -> None:
    """Build and benchmark the models of a TOML manifest, under each of its configurations."""


@command.command()
@_suite_options
def paths(manifest: str, root: str) -> None:
    """List each model's MLIR and then its modules, whether or not they are built."""
    configs = suite.load_manifest(manifest)
    sources = suite.generate_model_artifacts_root(root, (c.imported_model.model for c in configs))
    for directory in suite.generate_artifacts_root(root, sources, configs).model_dir_map.values():
        click.echo(directory.imported_model_artifact.file_path)
        for module in directory.module_dir_map.values():
            click.echo(module.module_path)


@command.command()
@_suite_options
@executor_options
def build(manifest: str, root: str, jobs: int | None, scheduler: str | None) -> None:
    """Fetch, import and compile whatever has changed."""
    outcomes = _build(suite.load_manifest(manifest), root, jobs, scheduler)
    counts = Counter(outcome.status for outcome in outcomes if outcome.action == "compile")
    failed = counts[suite.Status.FAILED] + counts[suite.Status.BLOCKED]
    built, current = counts[suite.Status.BUILT], counts[suite.Status.CURRENT]
    click.echo(f"modules: {built} built, {current} up to date, {failed} failed")
    if failed:
        raise click.exceptions.Exit(1)


def _build(
    configs: Sequence[suite.ModuleGenerationConfig],
    root: str,
    jobs: int | None,
    scheduler: str | None,
) -> list[suite.Outcome]:
    bar = progress_bar("steps") if sys.stderr.isatty() else nullcontext(lambda done, total: None)
    with open_executor(jobs, scheduler) as executor, bar as progress:

        def show(outcome: suite.Outcome, done: int, total: int) -> None:
            if outcome.status is not suite.Status.CURRENT:
                head = f"[{done}/{total}] {outcome.action} {outcome.label}: {outcome.status}"
                lines = f"{head}: {outcome.message}".removesuffix(": ").split("\n")
                # Through `sys.stderr`, which the bar redirects so as to stay below the lines.
                print(*map(printable, lines), sep="\n", file=sys.stderr)
            progress(done, total)

        return suite.build(configs, root, executor=executor, on_outcome=show)


@command.command()
@_suite_options
@click.option("-o", "--output", metavar="FILE", help="The JSON report.  [default: ROOT/bench.json]")
@click.option("--baseline", metavar="FILE", help="An earlier report to compare with.")
@click.option(
    "--max-slowdown",
    type=click.FloatRange(0),
    metavar="PERCENT",
    help="Fail if a module is this much slower than in the baseline.",
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, 86400),
    default=1.0,
    show_default=True,
    help="How long to measure each module.",
)
@options.threads_option
@options.json_option
@executor_options
def bench(
    manifest: str,
    root: str,
    output: str | None,
    baseline: str | None,
    max_slowdown: float | None,
    seconds: float,
    threads: int | None,
    as_json: bool,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Build, then check and time each module on this machine, one at a time."""
    if max_slowdown is not None and baseline is None:
        raise click.UsageError("--max-slowdown needs a --baseline")
    configs = suite.load_manifest(manifest)
    earlier = report.read_baseline(baseline) if baseline else {}
    built = {o.label: o for o in _build(configs, root, jobs, scheduler) if o.action == "compile"}

    def timing(call: Callable[[], object]) -> dict[str, Any]:
        return measure(call, callers=1, warmup=3, iterations=None, seconds=seconds)

    results = []
    with atomic_file(output or Path(root, "bench.json")) as file, progress_bar("timed") as progress:
        for config in configs:
            results.append(_bench_module(config, built[config.label], threads, timing))
            progress(len(results), len(configs))
        results = report.compare(results, earlier)
        file.write(report.report_text(results).encode())
    click.echo(report.report_text(results) if as_json else _table(results), nl=False)
    limit = None if max_slowdown is None else 1 + max_slowdown / 100
    slower = [f"{r.model}/{r.config}" for r in results if limit and (r.ratio or 0) > limit]
    if slower:
        raise eyas.ExecutionError(f"over {max_slowdown:g}% slower: {', '.join(slower)}")
    if any(result.status == "failed" for result in results):
        raise click.exceptions.Exit(1)


def _bench_module(
    config: suite.ModuleGenerationConfig,
    outcome: suite.Outcome,
    threads: int | None,
    timing: Callable[[Callable[[], object]], dict[str, Any]],
) -> report.Result:
    model = config.imported_model.model
    ids = model.id, config.compile_config.id
    if not outcome.succeeded:
        return report.Result(*ids, "failed", f"not built: {outcome.message}")
    module = eyas.load(outcome.path, threads=threads)
    try:
        choose_variant(module.program.variants, module.options.device)
    except eyas.ExecutionError as error:
        return report.Result(*ids, "skipped", str(error))
    try:
        function = module[model.entry_function] if model.entry_function else module.main
        given = parse_values(f"@{model.inputs}") if model.inputs else []
        # An import step has fixed the shapes already.
        shapes = model.input_shapes if model.source_type == suite.SourceType.MLIR else {}
        inputs = complete_inputs(function, given, shapes, seed=0)
        expected = parse_values(f"@{model.expected_outputs}") if model.expected_outputs else []
        specs, returned = function.outputs, function.run(inputs)
        outputs = [returned] if len(specs) == 1 else returned
        for position, array in match_values(expected, specs, "output").items():
            if cause := mismatch(outputs[position], array, model.rtol, model.atol):
                return report.Result(*ids, "failed", f"output {specs[position].name!r}: {cause}")
        times = {"threads": module.options.threads, **timing(lambda: function.run(inputs))}
    except eyas.EyasError as error:
        return report.Result(*ids, "failed", str(error))
    return report.Result(*ids, "passed" if expected else "unchecked", timing=times)


def _table(results: Sequence[report.Result]) -> str:
    width = max(len(f"{result.model}/{result.config}") for result in results)
    lines = []
    for result in results:
        detail = result.message.partition("\n")[0]
        if result.timing:
            detail = f"{result.timing['median_ms']:12.4f} ms"
        if result.ratio is not None:
            detail += f"  {result.ratio - 1:+7.1%} against {result.baseline_median_ms:.4f} ms"
        label = f"{result.model}/{result.config}"
        lines.append(printable(f"{label:<{width}}  {result.status:<9} {detail}") + "\n")
    return "".join(lines)
