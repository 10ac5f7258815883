"""Draws the results of `speed --json`: `python -m benchmarks.chart RESULTS.json... OUT.svg`."""

import json
from typing import IO

import click


@click.command()
@click.argument("results", nargs=-1, required=True, type=click.File())
@click.argument("output", type=click.Path(dir_okay=False))
def main(results: tuple[IO[str], ...], output: str) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    models = [m for file in results for m in json.load(file)["models"] if m["ratios"]["speed"]]
    names, ratios = [m["model"] for m in models], [m["ratios"]["speed"] for m in models]
    figure = Figure(figsize=(7, 0.9 + 0.28 * len(models)), layout="constrained")
    axes = figure.subplots()
    axes.barh(names, ratios, color="#3b6ea5")
    goals = [model["goal"] for model in models]
    axes.scatter(goals, names, marker="|", s=200, color="#d9822b", label="goal", zorder=3)
    for name, ratio in zip(names, ratios, strict=True):
        axes.text(0.03, name, f"{ratio:.2f}", color="white", verticalalignment="center")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("Speed, as a multiple of the faster of ONNX Runtime and OpenVINO")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "eyas"}):
        figure.savefig(output, metadata={"Date": None} if output.endswith(".svg") else None)


if __name__ == "__main__":
    main()
