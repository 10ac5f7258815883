"""Writes the files that benchmarks/suite.toml names: `python -m benchmarks.suite_data`."""

import os
from pathlib import Path

import click
import numpy as np
import platformdirs

from benchmarks.models import SETS

_DATA = Path(__file__).parents[1] / "build/suite-data"


@click.command()
@click.option(
    "--models",
    "folder",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=platformdirs.user_cache_path("eyas-benchmarks"),
    show_default=True,
    help="The folder of NAME.onnx files. Those missing are downloaded or exported.",
)
def main(folder: Path) -> None:
    """Write each model's inputs, and ONNX Runtime's outputs for them."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    _DATA.mkdir(parents=True, exist_ok=True)
    (_DATA / "models").unlink(missing_ok=True)
    (_DATA / "models").symlink_to(folder)
    for model in SETS["main"]:
        inputs = model.inputs()
        np.savez(_DATA / f"{model.name}.inputs.npz", **inputs)
        if not model.approximates:
            outputs = onnxruntime.InferenceSession(model.fetch(folder)).run(None, inputs)
            np.savez(_DATA / f"{model.name}.expected.npz", *outputs)
        click.echo(model.name, err=True)


if __name__ == "__main__":
    main()
